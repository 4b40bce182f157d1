"""Atomic file writes, through a temporary file that is renamed."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from npp_jax.errors import InputError

_partial_paths: set[Path] = set()


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` so that, even after a crash, `path` holds its old content or all of `data`.

    Parent directories are created, symbolic links are followed, and permissions are preserved.

    Raises:
        InputError: If the file cannot be written.
    """
    target = Path(os.path.realpath(path))
    partial_path = target.with_name(f".{secrets.token_hex(8)}.part")
    _partial_paths.add(partial_path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial_path.open("xb") as file:
            if target.exists():
                with contextlib.suppress(OSError):  # FAT file systems have no permissions.
                    shutil.copymode(target, partial_path)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(target)
    except OSError as error:
        raise make_write_error(path, error.strerror) from error
    finally:
        _remove_partial_file(partial_path)


def remove_partial_files() -> None:
    """Delete the temporary files of all writes in progress, before an immediate exit."""
    for partial_path in list(_partial_paths):
        _remove_partial_file(partial_path)


def _remove_partial_file(partial_path: Path) -> None:
    with contextlib.suppress(OSError):
        partial_path.unlink()
    _partial_paths.discard(partial_path)


def make_write_error(path: Path, cause: str | None) -> InputError:
    """Return the error for a `path` that cannot be written."""
    return InputError(f"{path}: cannot be written: {cause}")
