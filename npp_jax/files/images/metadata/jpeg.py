"""Reading and writing of the JPEG marker segments that libvips does not handle."""

import re
import struct
from collections.abc import Iterator, Mapping

from npp_jax.files.images.metadata import exif, iptc
from npp_jax.files.images.metadata.fields import (
    APPENDED_DATA,
    EXIF,
    GAIN_MAP,
    IPTC,
    PREVIEWS,
    XMP,
    FileContent,
)

SIGNATURE = b"\xff\xd8"

_MAX_PAYLOAD_SIZE = 65533
_APP0, _APP1, _APP13, _COMMENT, _START_OF_SCAN = 0xE0, 0xE1, 0xED, 0xFE, 0xDA
_MARKER_PATTERN = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # Those that have a payload.
_BLOCK_HEADERS = {EXIF: exif.HEADER, XMP: b"http://ns.adobe.com/xap/1.0/\0", IPTC: iptc.HEADER}
# Maps the header of an application segment to its label. None means that nothing is lost.
_DROPPED_LABELS = {
    b"JFIF\0": None,
    b"ICC_PROFILE\0": None,
    b"Adobe": None,
    b"JFXX\0": PREVIEWS,
    b"MPF\0": APPENDED_DATA,
    b"urn:iso:std:iso:ts:21496": GAIN_MAP,
    b"http://ns.adobe.com/xmp/extension/": "extended XMP",
    b"JP": "content credentials",
}
_JFIF_HEADER_SIZE = 14  # Any further bytes are a thumbnail.


def read_blocks(content: FileContent, dropped: set[str]) -> dict[str, list[bytes]]:
    """Return the unfiltered EXIF, XMP and IPTC blocks of a JPEG file.

    libvips returns only one segment of each kind, and no XMP for an Ultra HDR file.
    """
    blocks: dict[str, list[bytes]] = {}
    for marker, start, end in _iterate_segments(content):
        if marker == _START_OF_SCAN:
            image_end = content.find(b"\xff\xd9", end)
            if image_end >= 0 and content[image_end + 2 :].strip(b"\0\xff\r\n"):
                dropped.add(APPENDED_DATA)
        elif marker == _COMMENT:
            dropped.add("JPEG comment")
        elif marker >= _APP0:
            _read_application_segment(content[start:end], blocks, dropped)
    if IPTC in blocks:  # A resource can span segments.
        blocks[IPTC] = [b"".join(blocks[IPTC])]
    return blocks


def write_blocks(content: bytes, blocks: Mapping[str, bytes]) -> tuple[bytes, set[str]]:
    """Return a JPEG file with the EXIF, XMP and IPTC `blocks`, and the names of those that fit.

    The blocks have no segment header. Only IPTC can span segments.
    """
    segments, written_names = [], set()
    for name, block in blocks.items():
        header, marker = _BLOCK_HEADERS[name], _APP13 if name == IPTC else _APP1
        capacity = _MAX_PAYLOAD_SIZE - len(header)
        if name == IPTC or len(block) <= capacity:
            written_names.add(name)
            for start in range(0, len(block), capacity):
                payload = header + block[start : start + capacity]
                segments.append(struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload)
    replaced_headers = tuple(_BLOCK_HEADERS[name] for name in written_names)
    for marker, start, end in _iterate_segments(content):
        if marker == _APP0:  # JFIF must be first.
            segments.insert(0, content[start - 4 : end])
        elif not content.startswith(replaced_headers, start):
            segments.append(content[start - 4 : end])
    return b"".join([SIGNATURE, *segments, memoryview(content)[end:]]), written_names


def _read_application_segment(
    payload: bytes, blocks: dict[str, list[bytes]], dropped: set[str]
) -> None:
    for name, header in _BLOCK_HEADERS.items():
        if payload.startswith(header):
            blocks.setdefault(name, []).append(payload.removeprefix(header))
            return
    if payload.startswith(b"JFIF\0") and len(payload) > _JFIF_HEADER_SIZE:
        dropped.add(PREVIEWS)
    labels = (label for header, label in _DROPPED_LABELS.items() if payload.startswith(header))
    if label := next(labels, "vendor JPEG segments"):
        dropped.add(label)


def _iterate_segments(content: FileContent) -> Iterator[tuple[int, int, int]]:
    """Yield each segment's marker and the start and end of its payload, up to the first scan."""
    end, marker = len(SIGNATURE), 0
    while marker != _START_OF_SCAN and (match := _MARKER_PATTERN.search(content, end)):
        marker, start = match[0][1], match.end() + 2
        end = match.end() + int.from_bytes(content[match.end() : start])
        yield marker, start, end
