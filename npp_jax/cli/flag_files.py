"""Expansion of --flagfile. absl's own reads the locale's encoding, and keeps quotes and a BOM."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from npp_jax.errors import InputError
from npp_jax.files.text import read_lines, remove_quotes


def expand_flag_files(arguments: Iterable[str], ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """Replace each --flagfile in `arguments` by the flags in that file.

    Raises:
        InputError: A flag file is unreadable, or is one of `ancestors`, the files that include it.
    """
    remaining = iter(arguments)
    for argument in remaining:
        name, has_value, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield argument
        elif path := os.path.expanduser(value if has_value else next(remaining, "")):
            if (identity := os.path.realpath(path)) in ancestors:
                raise InputError(f"{path}: the flag file includes itself")
            yield from expand_flag_files(_read_flags(Path(path)), (*ancestors, identity))


def _read_flags(path: Path) -> Iterator[str]:
    for line in read_lines(path):
        if not line.startswith(("#", "//")):
            name, separator, value = remove_quotes(line).partition("=")
            yield name + separator + remove_quotes(value)
