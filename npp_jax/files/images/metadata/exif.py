"""The EXIF allow-list."""

import re
import struct
from collections.abc import Collection
from fractions import Fraction

from npp_jax.files.images.metadata import tiff
from npp_jax.files.images.metadata.fields import PREVIEWS, FileContent, is_plain_text

HEADER = b"Exif\0\0"
# WhitePoint, PrimaryChromaticities, ColorSpace, the interoperability IFD and Gamma.
COLOR_SPACE_TAGS = frozenset({0x013E, 0x013F, 0xA001, 0xA005, 0xA500})

_ROOT_IFD, _EXIF_IFD, _GPS_IFD, _INTEROP_IFD = 0, 0x8769, 0x8825, 0xA005
_SUB_IFDS = {_ROOT_IFD: (_EXIF_IFD, _GPS_IFD), _EXIF_IFD: (_INTEROP_IFD,)}
_ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 0x0112, 0x011A, 0x011B, 0x0128
_COPYRIGHT = 0x8298
_WINDOWS_TAGS = range(0x9C9B, 0x9CA0)  # Title, comment, author, keywords and subject, in UTF-16.
# UserComment, GPSProcessingMethod and GPSAreaInformation start with an 8-byte encoding name.
_COMMENT_TAGS = (0x9286, 0x1B, 0x1C)

_DESCRIPTIVE_TAGS = {
    *(0x010D, 0x010E, 0x011D, 0x9286, 0xA436, *_WINDOWS_TAGS),  # Titles, captions and keywords.
    *(0x013B, _COPYRIGHT, 0xA430, 0xA437, 0xA438),  # Author, copyright and owner.
    *(0x4746, 0x4749),  # Rating.
    *(0x010F, 0x0110, 0xA420, *range(0xA431, 0xA436)),  # Camera, image ID and lens.
    *(0x0131, 0x013C, *range(0xA439, 0xA43D)),  # Software.
    *(0x0132, 0x882A, 0x9003, 0x9004, *range(0x9010, 0x9013), *range(0x9290, 0x9293)),  # Dates.
    *(0x829A, 0x829D, 0x8822, 0x8824, 0x8827, *range(0x8830, 0x8836)),  # Exposure and ISO.
    *(*range(0x9201, 0x920B), 0xA20B, 0xA215),  # APEX values, metering, flash and focal length.
    *(*range(0xA20E, 0xA211), 0xA217, 0xA300, 0xA301),  # Sensor and source.
    *(*range(0xA401, 0xA40B), 0xA40C, 0xA460, 0xA461),  # Capture settings.
    *range(0x9400, 0x9406),  # Ambient conditions.
    *(0x9000, 0xA000),  # Format versions.
    *(COLOR_SPACE_TAGS - {_INTEROP_IFD}),
}
_ALLOWED_TAGS: dict[int, Collection[int]] = {
    _ROOT_IFD: _DESCRIPTIVE_TAGS,
    _EXIF_IFD: _DESCRIPTIVE_TAGS,
    _GPS_IFD: range(0x20),
    _INTEROP_IFD: (1, 2),
}
# Tags whose omission is no loss: the pixel layout, which the encoder writes anew, padding, and
# the XMP, IPTC, Photoshop and ICC blocks of a TIFF file, which are read separately.
_UNREPORTED_TAGS = {*range(0x00FE, 0x0215), 0x1001, 0x1002, 0x9101, 0x9102, 0xA002, 0xA003}
_UNREPORTED_TAGS |= {0xEA1C, 0xEA1D, 0x02BC, 0x83BB, 0x8649, 0x8773}
_DROPPED_LABELS = {
    0x014A: PREVIEWS,
    0x0201: PREVIEWS,
    0x927C: "maker note",
    0x935C: "Photoshop layers",
}
_OTHER_LABEL, _MALFORMED_LABEL = "non-descriptive EXIF fields", "malformed EXIF"

_MAX_TEXT_SIZE = 0xFFFF
_MAX_NUMERIC_SIZE = 48  # Six rationals, as in PrimaryChromaticities.
# Readers take the array shape from these values of ImageDescription.
_LAYOUT_PATTERN = re.compile(rb'\{"shape"|shape=|ImageJ=|<\?xml|<OME')


def filter_exif(block: bytes, dropped: set[str], excluded_tags: Collection[int] = ()) -> bytes:
    """Return an EXIF block with the allowed fields not in `excluded_tags`, or b"" if none."""
    content = block.removeprefix(HEADER)
    directory = read_allowed_fields(content, dropped, excluded_tags)
    if _has_thumbnail(content):
        dropped.add(PREVIEWS)
    return serialize_exif(directory)


def serialize_exif(directory: tiff.Directory) -> bytes:
    """Return `directory` as an EXIF block, or b"" if it is empty."""
    return HEADER + tiff.serialize_tiff(directory) if directory else b""


def parse_exif(block: bytes) -> tiff.Directory:
    """Return the fields of `block`, a result of `filter_exif`."""
    return read_allowed_fields(block.removeprefix(HEADER), set())


def add_layout_fields(block: bytes, resolution: tuple[float, float]) -> bytes:
    """Return a TIFF structure: `block`, an upright orientation and `resolution` (pixels per mm)."""
    directory = parse_exif(block)
    directory[_ORIENTATION] = tiff.Field(tiff.SHORT, struct.pack("<H", 1))
    directory[_RESOLUTION_UNIT] = tiff.Field(tiff.SHORT, struct.pack("<H", 2))  # Inches.
    for tag, value in zip((_X_RESOLUTION, _Y_RESOLUTION), resolution, strict=True):
        ratio = Fraction(value * 25.4).limit_denominator(100).as_integer_ratio()
        directory[tag] = tiff.Field(tiff.RATIONAL, struct.pack("<2I", *ratio))
    return tiff.serialize_tiff(directory)


def read_allowed_fields(
    content: FileContent, dropped: set[str], excluded_tags: Collection[int] = ()
) -> tiff.Directory:
    """Return the allowed fields of the first IFD of a TIFF structure, and of its sub-IFDs."""

    def read_directory(ifd: int, offset: int) -> tiff.Directory:
        directory: tiff.Directory = {}
        visited_tags = set(excluded_tags)
        try:
            for entry in reader.iterate_entries(offset):
                if entry.tag not in visited_tags:
                    visited_tags.add(entry.tag)
                    if value := read_value(ifd, entry):
                        directory[entry.tag] = value
        except ValueError:
            dropped.add(_MALFORMED_LABEL)
        return directory

    def read_value(ifd: int, entry: tiff.Entry) -> tiff.Field | tiff.Directory | None:
        if entry.offset + entry.size > len(content):
            dropped.add(_MALFORMED_LABEL)
            return None
        if entry.tag in _SUB_IFDS.get(ifd, ()) and entry.size in (4, 8):
            return read_directory(entry.tag, reader.read_integer(entry.offset, entry.size))
        if entry.tag in _ALLOWED_TAGS[ifd]:
            if 0 < entry.size <= _MAX_TEXT_SIZE and (field := _filter_field(reader, entry)):
                return None if _LAYOUT_PATTERN.match(field.data) else field
            dropped.add(_OTHER_LABEL)
        elif entry.tag in _DROPPED_LABELS or entry.tag not in _UNREPORTED_TAGS:
            dropped.add(_DROPPED_LABELS.get(entry.tag, _OTHER_LABEL))
        return None

    try:
        reader = tiff.TiffReader(content)
    except ValueError:
        dropped.add(_MALFORMED_LABEL)
        return {}
    return read_directory(_ROOT_IFD, reader.first_offset)


def _filter_field(reader: tiff.TiffReader, entry: tiff.Entry) -> tiff.Field | None:
    """Return the field if it is plain text or a few numbers. Text ends at its terminator."""
    field = reader.read_field(entry)
    prefix, text, encoding, terminator = b"", field.data, "latin-1", "\0"
    if entry.tag in _WINDOWS_TAGS and entry.field_type in (tiff.BYTE, tiff.UNDEFINED):
        encoding = "utf-16-le"
    elif entry.tag in _COMMENT_TAGS and entry.field_type in (tiff.BYTE, tiff.UNDEFINED):
        terminator = ""
        if text[:8] in (b"ASCII\0\0\0", b"JIS\0\0\0\0\0", b"UNICODE\0", bytes(8)):
            prefix, text = text[:8], text[8:]
        if prefix == b"UNICODE\0":
            encoding = "utf-16-le" if reader.is_little_endian else "utf-16-be"
    elif entry.field_type not in (tiff.ASCII, tiff.UTF8):
        return field if entry.size <= _MAX_NUMERIC_SIZE else None
    try:
        strings = text.decode(encoding).split("\0")
    except UnicodeDecodeError:
        return None
    strings = strings[: 2 if entry.tag == _COPYRIGHT else 1]  # Photographer, then editor.
    if not all(map(is_plain_text, strings)):
        return None
    value = "\0".join(strings).rstrip("\0") + terminator
    data = prefix + value.encode(encoding.replace("-be", "-le"))
    is_byte_type = entry.field_type in (tiff.BYTE, tiff.ASCII, tiff.UNDEFINED)
    # Readers that predate EXIF 3.0 skip the UTF-8 field type, but accept UTF-8 in an ASCII field.
    return tiff.Field(entry.field_type if is_byte_type else tiff.ASCII, data) if data else None


def _has_thumbnail(content: bytes) -> bool:
    try:
        reader = tiff.TiffReader(content)
        return reader.read_integer(reader.get_entry_offsets(reader.first_offset).stop, 4) != 0
    except ValueError:
        return False
