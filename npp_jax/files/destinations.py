"""Validation of output paths, which runs before any image is processed."""

import os
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from npp_jax.errors import InputError
from npp_jax.runtime.atomic_write import make_write_error


def check_destinations(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise `InputError` if a path in `outputs` is in `inputs`, is a duplicate or is unwritable."""
    inputs_by_identity = {get_file_identity(path): path for path in inputs if path.exists()}
    output_names, writable_directories = set(), set()
    for path in outputs:
        target = Path(os.path.realpath(path))
        if path.exists():
            if input_path := inputs_by_identity.get(get_file_identity(path)):
                raise InputError(f"{path}: writing here would overwrite the input {input_path}")
            if not path.is_file():
                raise make_write_error(path, "it is not a regular file")
            if not os.access(path, os.W_OK):
                raise make_write_error(path, "it is read-only")
        if (name := normalize_file_name(str(target))) in output_names:
            raise InputError(f"{path}: two outputs have this path; give each a different one")
        output_names.add(name)
        if target.parent not in writable_directories:
            try:
                # Missing directories are created on write, so test the nearest existing one.
                ancestor = next(parent for parent in target.parents if parent.exists())
                tempfile.TemporaryFile(dir=ancestor).close()
            except OSError as error:
                raise make_write_error(path, error.strerror) from error
            writable_directories.add(target.parent)


def get_file_identity(path: Path) -> tuple[int, int]:
    """Return (device, inode), which is equal for all links to a file and all spellings of it."""
    status = path.stat()
    return status.st_dev, status.st_ino


def normalize_file_name(name: str) -> str:
    """Return a key that is equal for names that macOS or Windows treats as the same file."""
    return unicodedata.normalize("NFC", name).casefold()
