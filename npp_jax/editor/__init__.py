"""The editor: a local web server for the page in `static`.

- `launcher` parses the arguments and binds the port, and `server` runs the app.
- `access` checks each request, `schemas` validates its body, and `app` routes it.
- `workspace` holds the open `document`, whose history is stored by `files.documents`.
- `jobs` runs `operations`, which call the library, on threads. Only `library` imports JAX.
"""
