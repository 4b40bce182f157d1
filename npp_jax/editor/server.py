"""Running the app: the first photo, the browser, background compilation and uvicorn."""

import contextlib
import html
import socket
import threading
import time
import webbrowser
from pathlib import Path

import uvicorn

from npp_jax.config import FAST, override
from npp_jax.editor.app import create_app
from npp_jax.editor.library import precompile_fill
from npp_jax.editor.workspace import Workspace
from npp_jax.errors import InputError
from npp_jax.files.documents.store import Store

_REDIRECT_LIFETIME_SECONDS = 60
_PRECOMPILATION_DELAY_SECONDS = 0.5  # Imports hold the GIL, so the page's requests go first.


class _Server(uvicorn.Server):
    def capture_signals(self) -> contextlib.AbstractContextManager[None]:  # type: ignore[override]
        """Keep the launcher's signal handlers, which do not wait for open connections."""
        return contextlib.nullcontext()


def serve_editor(
    listener: socket.socket,
    token: str,
    storage_directory: Path,
    photo_path: Path | None,
    weights_directory: str,
    browser_url: str | None,
) -> None:
    """Serve on `listener` forever. Raises InputError if the storage or the photo is unusable."""
    try:
        store = Store(storage_directory)
    except OSError as error:
        raise InputError(
            f"{storage_directory}: work cannot be stored here ({error.strerror}); "
            "set NPP_JAX_EDITOR_DATA to another directory"
        ) from error
    workspace = Workspace(store)
    if photo_path is not None:
        workspace.open_local_file(photo_path)
    if browser_url is not None:
        threading.Thread(target=open_browser, args=(store, browser_url), daemon=True).start()
    config = override(FAST, [f"weights.folder={weights_directory}"]) if weights_directory else FAST
    settings = uvicorn.Config(
        create_app(workspace, token, config),
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
    )
    timer = threading.Timer(_PRECOMPILATION_DELAY_SECONDS, precompile_fill)
    timer.daemon = True
    timer.start()
    _Server(settings).run([listener])


def open_browser(store: Store, url: str) -> None:
    """Open `url` through a private file, since other users can read a browser's command line."""
    with contextlib.suppress(OSError, InputError), store.make_temporary_directory() as directory:
        path, link = directory / "open.html", html.escape(url)
        path.touch(0o600)
        path.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0;url={link}">'
            f'<title>npp_jax editor</title><a href="{link}">Open the editor</a>'
        )
        if webbrowser.open(path.as_uri()):
            time.sleep(_REDIRECT_LIFETIME_SECONDS)
