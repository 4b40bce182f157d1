"""Reading and writing of TIFF image file directories (IFDs), the container format of EXIF.

Values stay as bytes. Pillow's `Exif` class would replace non-ASCII text and change field types.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from npp_jax.files.images.metadata.fields import FileContent

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, UTF8 = 1, 2, 3, 4, 5, 7, 129
CLASSIC_SIGNATURES, BIGTIFF_SIGNATURES = (b"II*\0", b"MM\0*"), (b"II+\0", b"MM\0+")

# The struct format of one value of each field type.
_TYPE_FORMATS = dict(enumerate(["B", "B", "H", "I", "2I", "b", "B", "h", "i", "2i", "f", "d"], 1))
_TYPE_FORMATS |= {13: "I", 16: "Q", 17: "q", 18: "Q", UTF8: "B"}


class Field(NamedTuple):
    """The value of a tag, in little-endian byte order."""

    field_type: int
    data: bytes


type Directory = dict[int, Field | Directory]  # Keyed by tag. A nested directory is a sub-IFD.


class Entry(NamedTuple):
    """An IFD entry, with the location of its value."""

    tag: int
    field_type: int
    offset: int
    size: int  # In bytes.


class TiffReader:
    """A reader of classic TIFF or BigTIFF. It raises `ValueError` if `content` is malformed."""

    def __init__(self, content: FileContent) -> None:
        if content[:4] not in CLASSIC_SIGNATURES + BIGTIFF_SIGNATURES:
            raise ValueError(f"invalid TIFF signature {content[:4]!r}")
        self._content = content
        self.is_little_endian = content[:2] == b"II"
        self._count_size, self._offset_size = (
            (8, 8) if content[:4] in BIGTIFF_SIGNATURES else (2, 4)
        )
        self._entry_size = 4 + 2 * self._offset_size
        self.first_offset = self.read_integer(self._offset_size, self._offset_size)

    def read_bytes(self, offset: int, size: int) -> bytes:
        if offset + size > len(self._content):
            raise ValueError(f"{size} bytes at offset {offset} are out of bounds")
        return self._content[offset : offset + size]

    def read_integer(self, offset: int, size: int) -> int:
        data = self.read_bytes(offset, size)
        return int.from_bytes(data, "little" if self.is_little_endian else "big")

    def get_entry_offsets(self, ifd_offset: int) -> range:
        """Return the offsets of an IFD's entries. The next IFD's offset is stored at `stop`."""
        count = min(self.read_integer(ifd_offset, self._count_size), 0xFFFF)
        start = ifd_offset + self._count_size
        return range(start, start + count * self._entry_size, self._entry_size)

    def iterate_entries(self, ifd_offset: int) -> Iterator[Entry]:
        """Yield the entries of an IFD, except those of an unknown field type."""
        for start in self.get_entry_offsets(ifd_offset):
            tag, field_type = self.read_integer(start, 2), self.read_integer(start + 2, 2)
            if field_type in _TYPE_FORMATS:
                size = self.read_integer(start + 4, self._offset_size) * _get_value_size(field_type)
                offset = start + 4 + self._offset_size
                if size > self._offset_size:
                    offset = self.read_integer(offset, self._offset_size)
                yield Entry(tag, field_type, offset, size)

    def read_field(self, entry: Entry) -> Field:
        field = Field(entry.field_type, self.read_bytes(entry.offset, entry.size))
        return field if self.is_little_endian else _swap_byte_order(field)


def read_tag(content: FileContent, tag: int) -> bytes:
    """Return the raw value of `tag` in the first IFD, or b"" if it is absent or malformed."""
    with suppress(ValueError):
        reader = TiffReader(content)
        for entry in reader.iterate_entries(reader.first_offset):
            if entry.tag == tag:
                return reader.read_bytes(entry.offset, entry.size)
    return b""


def serialize_tiff(directory: Directory) -> bytes:
    """Return a little-endian TIFF structure whose only top-level IFD is `directory`."""
    return b"II*\0\x08\0\0\0" + _serialize_directory(directory, 8, {}, bytes(4))


def add_fields(content: bytes, directory: Directory) -> bytes:
    """Return a classic little-endian TIFF file with `directory` merged into its first IFD.

    The merged IFD is appended, so every existing offset stays valid.
    """
    reader = TiffReader(content)
    offsets = reader.get_entry_offsets(reader.first_offset)
    entries = {reader.read_integer(start, 2): reader.read_bytes(start, 12) for start in offsets}
    padding = bytes(len(content) % 2)
    ifd_offset = len(content) + len(padding)
    ifd = _serialize_directory(directory, ifd_offset, entries, reader.read_bytes(offsets.stop, 4))
    header = content[:4] + struct.pack("<I", ifd_offset)
    return b"".join([header, memoryview(content)[8:], padding, ifd])


def _serialize_directory(
    directory: Directory, offset: int, existing_entries: Mapping[int, bytes], next_pointer: bytes
) -> bytes:
    """Return an IFD and its values, for storage at `offset`."""
    entries, values = dict(existing_entries), bytearray()
    values_offset = offset + 6 + 12 * len(entries.keys() | directory.keys())
    for tag in sorted(directory):
        field, value_offset = directory[tag], values_offset + len(values)
        pointer = struct.pack("<I", value_offset)
        if isinstance(field, dict):
            values += _serialize_directory(field, value_offset, {}, bytes(4))
            field = Field(LONG, pointer)
        elif len(field.data) > 4:
            values += field.data + bytes(len(field.data) % 2)
        count = len(field.data) // _get_value_size(field.field_type)
        inline_value = pointer if len(field.data) > 4 else field.data
        entries[tag] = struct.pack("<HHI4s", tag, field.field_type, count, inline_value)
    table = b"".join(entries[tag] for tag in sorted(entries))
    return struct.pack("<H", len(entries)) + table + next_pointer + values


def _get_value_size(field_type: int) -> int:
    return struct.calcsize("<" + _TYPE_FORMATS[field_type])


def _swap_byte_order(field: Field) -> Field:
    size = struct.calcsize("<" + _TYPE_FORMATS[field.field_type][-1])
    words = (field.data[start : start + size][::-1] for start in range(0, len(field.data), size))
    return field._replace(data=b"".join(words))
