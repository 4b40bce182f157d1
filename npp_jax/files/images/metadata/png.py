"""Reading and writing of PNG text and color space chunks, with the allow-list of text keywords."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from npp_jax.files.images.metadata.fields import (
    APPENDED_DATA,
    EXIF,
    GAIN_MAP,
    IPTC,
    XMP,
    FileContent,
    is_plain_text,
)

SIGNATURE = b"\x89PNG\r\n\x1a\n"
XMP_KEYWORD = "XML:com.adobe.xmp"

_COLOR_CHUNK_SIZES = {"gAMA": 4, "cHRM": 32, "sRGB": 1, "cICP": 4, "mDCV": 24, "cLLI": 8}
_TEXT_CHUNK_TYPES = ("tEXt", "zTXt", "iTXt")
# The decoder applies these chunks, or they are only hints for storage and display.
_UNREPORTED_CHUNK_TYPES = {"IHDR", "PLTE", "IDAT", "IEND", "tRNS", "iCCP", "pHYs", "bKGD", "sBIT"}
_UNREPORTED_CHUNK_TYPES |= {"tIME", "hIST", "sPLT", "iDOT", "acTL", "fcTL"}
_DROPPED_LABELS = {"fdAT": "later APNG frames", "gmAP": GAIN_MAP, "caBX": "content credentials"}
_PROVENANCE_KEYWORD = "npp_jax"  # That record is valid only for the file that contains it.

# Keywords are compared in lowercase.
_ALLOWED_KEYWORDS = {
    *("title", "author", "description", "copyright", "creation time", "software", "disclaimer"),
    *("warning", "source", "comment", "collection"),  # The end of the PNG specification's list.
    *("artist", "creator", "credit", "license", "rights", "url", "caption", "label", "subject"),
    *("keywords", "tags", "rating", "note", "notes", "comments", "document", "project", "location"),
    *("make", "model", "camera", "lens", "date", "time", "frame", "scene", "rendertime"),
    *("date:create", "date:modify", "date:timestamp", "create-date", "modify-date"),
    *("parameters", "prompt", "workflow"),  # The settings of image generators.
}
# ImageMagick, GIMP and Exiv2 store whole blocks in text chunks, in hexadecimal.
_RAW_PROFILE_BLOCKS = {
    "raw profile type exif": EXIF,
    "raw profile type app1": EXIF,
    "raw profile type xmp": XMP,
    "raw profile type iptc": IPTC,
    "raw profile type 8bim": IPTC,
}
_MAX_TOTAL_TEXT_SIZE = 2**25  # After decompression.


class TextEntry(NamedTuple):
    """The content of a text chunk."""

    keyword: str
    text: str
    language: str = ""
    translated_keyword: str = ""


class PngMetadata(NamedTuple):
    """The metadata in the chunks of a PNG file."""

    blocks: dict[str, list[bytes]]  # Unfiltered, keyed by libvips field name.
    text_entries: list[TextEntry]  # Filtered.
    color_chunks: dict[str, bytes]  # Keyed by chunk type.


def read_metadata(content: FileContent, dropped: set[str]) -> PngMetadata:
    """Return the metadata of a PNG file, including that stored after the pixel data."""
    metadata, remaining_size = PngMetadata({}, [], {}), _MAX_TOTAL_TEXT_SIZE
    for chunk_type, start, end in _iterate_chunks(content):
        if chunk_type in _TEXT_CHUNK_TYPES:
            try:
                header, text = _split_text_chunk(chunk_type, content[start:end], remaining_size)
                remaining_size -= len(text)
                _add_text_entry(metadata, _decode_text_entry(chunk_type, header, text), dropped)
            except (ValueError, zlib.error):
                dropped.add("malformed PNG text")
                remaining_size //= 2  # Bounds the total time spent on decompression bombs.
        elif chunk_type == "eXIf":
            metadata.blocks.setdefault(EXIF, []).insert(0, content[start:end])
        elif _COLOR_CHUNK_SIZES.get(chunk_type) == end - start:
            checksum = _compute_checksum(chunk_type, content[start:end])
            if checksum == content[end : end + 4]:
                metadata.color_chunks.setdefault(chunk_type, content[start:end])
        elif chunk_type == "IEND" and len(content) > end + 4:
            dropped.add(APPENDED_DATA)
        elif chunk_type not in _UNREPORTED_CHUNK_TYPES:
            dropped.add(_DROPPED_LABELS.get(chunk_type, "private PNG chunks"))
    return metadata


def write_metadata(
    content: bytes, text_entries: Iterable[TextEntry], chunks: Mapping[str, bytes]
) -> bytes:
    """Return a PNG file with `text_entries` and `chunks`, which replace the encoder's own."""
    parts: list[bytes | memoryview] = [SIGNATURE]
    for chunk_type, start, end in _iterate_chunks(content):
        is_xmp = chunk_type in _TEXT_CHUNK_TYPES and content.startswith(XMP_KEYWORD.encode(), start)
        if not is_xmp and chunk_type not in chunks:
            parts.append(memoryview(content)[start - 8 : end + 4])
        if chunk_type == "IHDR":
            parts += (_serialize_chunk(*item) for item in chunks.items())
            parts += map(_serialize_text_entry, text_entries)
    return b"".join(parts)


def make_raw_profile(name: str, block: bytes) -> TextEntry:
    """Return `block` as a text entry in ImageMagick's raw profile format."""
    digits = block.hex("\n", -36)
    return TextEntry(f"Raw profile type {name}", f"\n{name}\n{len(block):8}\n{digits}\n")


def _iterate_chunks(content: FileContent) -> Iterator[tuple[str, int, int]]:
    """Yield each chunk's type and the start and end of its data, up to IEND or a truncation."""
    start, chunk_type = len(SIGNATURE) + 8, b""
    while chunk_type != b"IEND" and start <= len(content):
        size, chunk_type = struct.unpack(">I4s", content[start - 8 : start])
        if start + size <= len(content):
            yield chunk_type.decode("latin-1"), start, start + size
        start += size + 12


def _split_text_chunk(chunk_type: str, data: bytes, max_size: int) -> tuple[list[bytes], bytes]:
    """Return the header fields of a text chunk, as in `TextEntry`, and its decompressed text."""
    keyword, text = data.split(b"\0", 1)
    header, is_compressed = [keyword], chunk_type == "zTXt"
    if chunk_type == "iTXt":
        is_compressed = text[:1] == b"\x01"
        language, translated_keyword, text = text[2:].split(b"\0", 2)
        header += [language, translated_keyword]
    elif is_compressed:
        text = text[1:]
    if is_compressed:
        decompressor = zlib.decompressobj()
        text = decompressor.decompress(text, max_size + 1)
        if not decompressor.eof:
            raise ValueError(f"text {keyword!r} is truncated or exceeds {max_size} bytes")
    if len(text) > max_size:
        raise ValueError(f"text {keyword!r} exceeds {max_size} bytes")
    return header, text


def _decode_text_entry(chunk_type: str, header: list[bytes], text: bytes) -> TextEntry:
    encoding = "utf-8" if chunk_type == "iTXt" else "latin-1"
    keyword, *translation = header
    fields = (field.decode(encoding) for field in (text.rstrip(b"\0"), *translation))
    keyword_text = keyword.decode("latin-1")
    if keyword_text == XMP_KEYWORD:  # XMP is UTF-8 in any chunk type.
        return TextEntry(keyword_text, text.decode())
    return TextEntry(keyword_text, *fields)


def _add_text_entry(metadata: PngMetadata, entry: TextEntry, dropped: set[str]) -> None:
    keyword = entry.keyword.lower()
    if entry.keyword == XMP_KEYWORD:
        metadata.blocks.setdefault(XMP, []).append(entry.text.encode())
    elif keyword in _RAW_PROFILE_BLOCKS:
        _, _, digits = entry.text.split(maxsplit=2)  # After the name and the size.
        metadata.blocks.setdefault(_RAW_PROFILE_BLOCKS[keyword], []).append(bytes.fromhex(digits))
    elif keyword in _ALLOWED_KEYWORDS and all(map(is_plain_text, entry)):
        metadata.text_entries.append(entry)
    elif keyword != _PROVENANCE_KEYWORD:
        dropped.add("non-descriptive PNG text")


def _serialize_text_entry(entry: TextEntry) -> bytes:
    keyword = entry.keyword.encode("latin-1") + b"\0"
    is_latin_1 = max(entry.text, default="") <= "\xff"
    if is_latin_1 and entry.keyword != XMP_KEYWORD and not any(entry[2:]):
        return _serialize_chunk("tEXt", keyword + entry.text.encode("latin-1"))
    fields = f"\0\0{entry.language}\0{entry.translated_keyword}\0{entry.text}"
    return _serialize_chunk("iTXt", keyword + fields.encode())


def _serialize_chunk(chunk_type: str, data: bytes) -> bytes:
    header = struct.pack(">I4s", len(data), chunk_type.encode())
    return header + data + _compute_checksum(chunk_type, data)


def _compute_checksum(chunk_type: str, data: bytes) -> bytes:
    return zlib.crc32(chunk_type.encode() + data).to_bytes(4)
