"""The block names, labels and text validation that all metadata formats share."""

import mmap
import re

type FileContent = bytes | mmap.mmap

# The libvips field names.
ICC_PROFILE, EXIF, XMP, IPTC = "icc-profile-data", "exif-data", "xmp-data", "iptc-data"

# Labels for dropped data that more than one parser detects.
PREVIEWS, GAIN_MAP, APPENDED_DATA = "embedded previews", "HDR gain map", "appended images or video"

# Tab, line breaks and escape (which ISO 2022 encodings use) are valid in text.
_CONTROL_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f]")
# Base64 or hexadecimal digits, which may be split by line breaks or short delimiters.
_DIGITS = r"[\w+/=\\-]{32,}+"
_ENCODED_RUN_PATTERN = re.compile(rf"{_DIGITS}(?:(?:\s++|\W{{1,4}}){_DIGITS})*+", re.ASCII)
_MAX_ENCODED_LENGTH = 128  # A SHA-512 digest in hexadecimal.
_MIN_ALPHABET_SIZE = 8  # A run with fewer distinct characters is a separator line.


def is_plain_text(text: str | bytes) -> bool:
    """Return whether `text` contains no binary data, either raw or as base64 or hexadecimal.

    >>> is_plain_text("Brick wall, 1907"), is_plain_text(bytes(range(99)).hex())
    (True, False)
    """
    if isinstance(text, bytes):
        text = text.decode("latin-1")
    runs = (match[0] for match in _ENCODED_RUN_PATTERN.finditer(text))
    return not _CONTROL_PATTERN.search(text) and not any(
        len(run) > _MAX_ENCODED_LENGTH and len(set(run)) >= _MIN_ALPHABET_SIZE for run in runs
    )
