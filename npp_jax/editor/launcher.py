"""The entry point of `npp-jax-editor`. It prints the URL before it imports any large library."""

import argparse
import contextlib
import io
import os
import secrets
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from npp_jax.errors import InputError
from npp_jax.runtime.atomic_write import remove_partial_files
from npp_jax.runtime.environment import configure_jax

DEFAULT_PORT = 8731
_HOST = "127.0.0.1"


def run_editor() -> NoReturn:
    """Serve the editor with `sys.argv` until the process is interrupted."""
    arguments = parse_arguments(sys.argv[1:])
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, lambda *_: _exit_process(0))
    signal.signal(signal.SIGTERM, lambda *_: _exit_process(0))
    configure_jax()
    try:
        listener, token = bind_port(arguments.port), secrets.token_urlsafe(32)
        url = f"http://{_HOST}:{listener.getsockname()[1]}/#token={token}"
        print(url, flush=True)
        print("The editor is at that address. Press Ctrl+C to stop it.", file=sys.stderr)
        from npp_jax.editor.server import serve_editor

        serve_editor(
            listener,
            token,
            locate_storage_directory(),
            arguments.photo,
            arguments.weights,
            browser_url=None if arguments.nobrowser else url,
        )
    except InputError as error:
        print("error:", error, file=sys.stderr)
    except MemoryError:
        print("error: not enough memory", file=sys.stderr)
    _exit_process(1)


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse the command line, or print the usage and exit."""
    parser = argparse.ArgumentParser(
        "npp-jax-editor",
        description="Retouch photos in the browser. The server listens on this computer only.",
        epilog="Work is stored in $NPP_JAX_EDITOR_DATA, or else in the user's data directory.",
    )
    parser.add_argument("photo", nargs="?", type=Path, metavar="PHOTO", help="a photo to open")
    parser.add_argument(
        "--port",
        type=int,
        metavar="N",
        help=f"0 selects a free port; the default is {DEFAULT_PORT} if it is free",
    )
    parser.add_argument("--nobrowser", action="store_true", help="only print the URL")
    parser.add_argument(
        "--weights",
        default="",
        metavar="DIRECTORY",
        help="read pretrained weights from here instead of downloading them",
    )
    parsed = parser.parse_args(arguments)
    if parsed.port is not None and not 0 <= parsed.port <= 65535:
        parser.error(f"--port is {parsed.port}; expected 0 to 65535")
    if parsed.photo is not None and not os.path.isfile(parsed.photo):
        parser.error(f"{parsed.photo}: no such file")
    if parsed.weights and not os.path.isdir(parsed.weights):
        parser.error(f"--weights={parsed.weights}: no such directory")
    return parsed


def bind_port(port: int | None) -> socket.socket:
    """Listen on `port` of the loopback interface. None is `DEFAULT_PORT`, or else any free port."""
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server((_HOST, DEFAULT_PORT))
    try:
        return socket.create_server((_HOST, port or 0))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"--port={port} cannot be used ({cause}); choose another") from error


def locate_storage_directory() -> Path:
    """Return $NPP_JAX_EDITOR_DATA, or else a directory among the platform's user data."""
    if directory := os.environ.get("NPP_JAX_EDITOR_DATA"):
        return Path(directory).absolute()
    variable, default = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_DATA_HOME", "Library/Application Support"),
    }.get(sys.platform, ("XDG_DATA_HOME", ".local/share"))
    data_home = Path(os.environ.get(variable, ""))
    try:
        return (data_home if data_home.is_absolute() else Path.home() / default) / "npp_jax/editor"
    except RuntimeError as error:
        raise InputError("there is no home directory; set NPP_JAX_EDITOR_DATA") from error


def _exit_process(status: int) -> NoReturn:
    # Every acknowledged step is stored, so wait for neither jobs nor JAX's teardown.
    try:
        remove_partial_files()
    finally:
        os._exit(status)
