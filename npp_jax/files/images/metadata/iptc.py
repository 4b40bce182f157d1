"""The allow-lists of IPTC datasets and of the Photoshop resources that contain them."""

import struct
from collections.abc import Iterable, Iterator

from npp_jax.files.images.metadata.fields import PREVIEWS, is_plain_text

HEADER = b"Photoshop 3.0\0"

_IPTC_RESOURCE, _COPYRIGHT_FLAG_RESOURCE, _URL_RESOURCE = 0x0404, 0x040A, 0x040B
_THUMBNAIL_RESOURCES = (0x0409, 0x040C)
_UNREPORTED_RESOURCES = (0x03ED, 0x0425)  # The resolution and the digest of the IPTC data.

# Datasets are (record, number) pairs.
_VERSION_DATASETS = ((1, 0), (2, 0))
_TEXT_DATASETS = {
    (1, 90),  # The character set.
    *((2, number) for number in range(3, 123)),  # Title, keywords, dates, location and credits.
    (2, 135),  # The language.
    (2, 221),  # Photo Mechanic's rating.
}
_PREVIEW_DATASETS = ((2, 125), (2, 200), (2, 201), (2, 202), (8, 10))
_MAX_DATASET_SIZE = 0x7FFF  # Without an extended length.
_OTHER_LABEL = "non-descriptive IPTC or Photoshop fields"


def filter_iptc(blocks: Iterable[bytes], dropped: set[str]) -> bytes:
    """Return the allowed fields of `blocks` as a JPEG APP13 payload, or b"" if there are none.

    Each block is a sequence of either IPTC datasets or Photoshop resources.
    """
    resources: dict[int, bytes] = {}
    for block in blocks:
        try:
            for resource_id, data in _iterate_resources(block):
                if data := _filter_resource(resource_id, data, dropped):
                    resources.setdefault(resource_id, data)
        except (ValueError, struct.error):
            dropped.add("malformed IPTC")
    payload = b"".join(
        struct.pack(">4sHHI", b"8BIM", resource_id, 0, len(data)) + data + bytes(len(data) % 2)
        for resource_id, data in resources.items()
    )
    return HEADER + payload if payload else b""


def extract_datasets(block: bytes) -> bytes:
    """Return the IPTC datasets in `block`, a result of `filter_iptc`."""
    return dict(_iterate_resources(block)).get(_IPTC_RESOURCE, b"")


def _iterate_resources(block: bytes) -> Iterator[tuple[int, bytes]]:
    if block.startswith(b"\x1c"):
        yield _IPTC_RESOURCE, block
        return
    block = block.removeprefix(HEADER)
    offset, end = 0, len(block.rstrip(b"\0"))
    while offset < end:
        signature, resource_id, name_size = struct.unpack_from(">4sHB", block, offset)
        offset += 8 + name_size - name_size % 2
        (size,) = struct.unpack_from(">I", block, offset)
        if offset + 4 + size > len(block):
            raise ValueError(f"resource {resource_id:#x} of {size} bytes is truncated")
        yield resource_id if signature == b"8BIM" else 0, block[offset + 4 : offset + 4 + size]
        offset += 4 + size + size % 2


def _filter_resource(resource_id: int, data: bytes, dropped: set[str]) -> bytes:
    if resource_id == _IPTC_RESOURCE:
        return _filter_datasets(data, dropped)
    if resource_id == _COPYRIGHT_FLAG_RESOURCE:
        return data[:1]
    if resource_id == _URL_RESOURCE and is_plain_text(data):
        return data
    if resource_id not in _UNREPORTED_RESOURCES:
        dropped.add(PREVIEWS if resource_id in _THUMBNAIL_RESOURCES else _OTHER_LABEL)
    return b""


def _filter_datasets(data: bytes, dropped: set[str]) -> bytes:
    result = bytearray()
    offset, end = 0, len(data.rstrip(b"\0"))
    while offset < end:
        key, size = (
            tuple(data[offset + 1 : offset + 3]),
            int.from_bytes(data[offset + 3 : offset + 5]),
        )
        start = offset + 5
        if size > _MAX_DATASET_SIZE:  # The low bits give the size of an extended length.
            start += size & _MAX_DATASET_SIZE
            size = int.from_bytes(data[offset + 5 : start])
        if data[offset] != 0x1C or start + size > len(data):
            dropped.add("malformed IPTC")
            break
        value, offset = data[start : start + size], start + size
        is_text = key in _TEXT_DATASETS and is_plain_text(value.rstrip(b"\0"))
        if (is_text and size <= _MAX_DATASET_SIZE) or (key in _VERSION_DATASETS and size == 2):
            result += struct.pack(">3BH", 0x1C, *key, size) + value
        else:
            dropped.add(PREVIEWS if key in _PREVIEW_DATASETS else _OTHER_LABEL)
    return bytes(result)
