"""File names from users, which are only ever text."""

import re
from pathlib import PurePosixPath

_MAX_NAME_LENGTH = 200
_MAX_STEM_BYTES = 180  # File systems allow 255, with the kind and the suffix.


def clean_name(name: str) -> str:
    """Return `name` without control characters, and shortened from the start if it is long."""
    printable = "".join(character for character in name if character.isprintable())
    return printable.strip()[-_MAX_NAME_LENGTH:] or "photo"


def make_export_stem(name: str) -> str:
    r"""Return a stem that is safe in a download and in a ZIP archive on any platform.

    >>> make_export_stem('../..\\wall: "à".JPG'), make_export_stem("..")
    ('wall_ _à_', 'photo')
    """
    stem = PurePosixPath(name.replace("\\", "/")).stem
    stem = re.sub(r'[<>:"|?*]', "_", stem).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    return stem.strip(". ") or "photo"
