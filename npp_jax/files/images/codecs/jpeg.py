"""JPEG decoding with libvips, and detection of an early end-of-image marker.

libjpeg pads such a file with gray and emits a warning. It reports only its first warning, and
libvips cannot tell that one from a harmless one, so the data is checked here.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyvips

from npp_jax.files.images.codecs import vips
from npp_jax.files.images.codecs.source import ImageSource

# A marker that has a length field, or the end-of-image marker.
_MARKER_PATTERN = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")
_PROGRESSIVE_FRAME, _END_OF_IMAGE, _START_OF_SCAN = 0xC2, 0xD9, 0xDA
_HUFFMAN_FRAMES = (0xC0, 0xC1, _PROGRESSIVE_FRAME)
# Entropy-coded data, before and after each of the eight restart markers.
_PADDING = b"".join(bytes(range(1, 255)) + bytes([0xFF, 0xD0 + index % 8]) for index in range(9))


def open_image(path: Path) -> ImageSource:
    """Read the header of `path`. Decoding raises `EOFError` if the image data ends early."""
    source = vips.open_image(path)

    def decode_samples() -> np.ndarray:
        samples, content = source.decode_samples(), path.read_bytes()
        # A decoder ignores data after a complete scan, but reads on into it after a truncated one.
        if (end := _find_end_of_scans(content)) is not None:
            padded = content[:end].rstrip(b"\xff") + _PADDING + bytes([0xFF, _END_OF_IMAGE])
            # The Ultra HDR loader may round differently from the plain one.
            is_plain = source.metadata_image.get("vips-loader").startswith("jpeg")
            expected = samples if is_plain else _decode_plain_jpeg(content)
            if not np.array_equal(_decode_plain_jpeg(padded), expected):
                raise EOFError("the last scan is incomplete")
        return samples

    return replace(source, decode_samples=decode_samples)


def _decode_plain_jpeg(content: bytes) -> np.ndarray:
    image = pyvips.Image.jpegload_source(pyvips.Source.new_from_memory(content), memory=True)
    return np.atleast_3d(image.autorot().numpy())


def _find_end_of_scans(content: bytes) -> int | None:
    """Return the offset of the end-of-image marker, or None unless the file is Huffman-coded.

    Raises:
        EOFError: A scan is missing.
    """
    offset, frame_marker, missing_count = 0, None, 0
    while match := _MARKER_PATTERN.search(content, offset):
        if (marker := match[1][0]) == _END_OF_IMAGE:
            break
        offset = match.end() + int.from_bytes(content[match.end() : match.end() + 2])
        payload = content[match.end() + 2 : offset]
        if marker in _HUFFMAN_FRAMES:
            frame_marker, missing_count = marker, 64 * payload[5]  # Coefficients of all components.
        elif marker == _START_OF_SCAN:
            is_progressive = frame_marker == _PROGRESSIVE_FRAME
            first, last, approximation = payload[-3:] if is_progressive else (0, 63, 0)
            if approximation & 0xF == 0:  # This scan has the least significant bit.
                missing_count -= payload[0] * (last - first + 1)
    if missing_count > 0:
        raise EOFError(f"{missing_count} coefficients have no final scan")
    return match.start() if match and frame_marker else None
