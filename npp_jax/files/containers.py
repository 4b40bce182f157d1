"""Insertion of one ASCII record into an encoded file, where the format's readers ignore it."""

import json
import zlib
from collections.abc import Callable

RECORD_KEY = "npp_jax"
_PNG_TRAILER_SIZE = 12  # The IEND chunk.


def _insert_png_text(content: bytes, record: str) -> bytes:
    data = f"{RECORD_KEY}\0{record}".encode()
    chunk = len(data).to_bytes(4) + b"tEXt" + data + zlib.crc32(b"tEXt" + data).to_bytes(4)
    return b"".join([memoryview(content)[:-_PNG_TRAILER_SIZE], chunk, content[-_PNG_TRAILER_SIZE:]])


def _insert_jpeg_comment(content: bytes, record: str) -> bytes:
    offset = 2
    while content[offset + 1] >> 4 == 0xE:  # JFIF and EXIF segments must come first.
        offset += 2 + int.from_bytes(content[offset + 2 : offset + 4])
    segment = b"\xff\xfe" + (len(record) + 2).to_bytes(2) + record.encode()
    return content[:offset] + segment + content[offset:]


def _append_webp_chunk(content: bytes, record: str) -> bytes:
    chunk = b"NPPJ" + len(record).to_bytes(4, "little") + record.encode() + bytes(len(record) % 2)
    return b"RIFF" + (len(content) + len(chunk) - 8).to_bytes(4, "little") + content[8:] + chunk


def _append_to_tiff(content: bytes, record: str) -> bytes:
    return content + record.encode()  # A reader follows offsets, and none leads here.


def _add_json_key(content: bytes, record: str) -> bytes:
    return (json.dumps(json.loads(content) | {"provenance": record}, indent=2) + "\n").encode()


def _add_safetensors_key(content: bytes, record: str) -> bytes:
    data_start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:data_start])
    header["__metadata__"]["provenance"] = record
    encoded = json.dumps(header, sort_keys=True).encode()
    encoded += b" " * (-len(encoded) % 8)  # Keeps the arrays aligned.
    return len(encoded).to_bytes(8, "little") + encoded + content[data_start:]


# By lowercase suffix. Each takes a file's content and the record, and returns the new content.
RECORD_INSERTERS: dict[str, Callable[[bytes, str], bytes]] = {
    ".png": _insert_png_text,
    ".jpg": _insert_jpeg_comment,
    ".jpeg": _insert_jpeg_comment,
    ".webp": _append_webp_chunk,
    ".tif": _append_to_tiff,
    ".tiff": _append_to_tiff,
    ".json": _add_json_key,
    ".npp": _add_safetensors_key,
}
