"""Text files that list one entry on each line."""

import os
from pathlib import Path

from npp_jax.errors import InputError


def read_lines(path: Path) -> list[str]:
    """Return the nonblank lines of a UTF-8 file, without surrounding whitespace.

    Raises:
        InputError: The file is unreadable or has another encoding.
    """
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without a byte order mark is valid UTF-8.
        raise InputError(f"{path}: the file must be encoded as UTF-8")
    # Paths keep their UTF-8 bytes, even if the locale has another encoding.
    return [os.fsdecode(line.strip().encode()) for line in text.split("\n") if line.strip()]


def remove_quotes(text: str) -> str:
    """Remove one pair of enclosing quotes, as "Copy as path" adds on Windows.

    >>> remove_quotes('"my wall.jpg"'), remove_quotes("'a', 'b'"), remove_quotes("it's")
    ('my wall.jpg', "'a', 'b'", "it's")
    """
    is_quoted = len(text) > 1 and text[0] == text[-1] in "\"'" and text[0] not in text[1:-1]
    return text[1:-1] if is_quoted else text
