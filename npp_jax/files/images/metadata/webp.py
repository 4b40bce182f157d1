"""Writing of the EXIF chunk of a WebP file."""

import struct

_HEADER_SIZE = 12
_EXIF_FLAG = 0x08


def set_exif(content: bytes, data: bytes) -> bytes:
    """Return a WebP file from libvips, which has a VP8X chunk, with `data` as its EXIF chunk."""
    chunks, offset = {}, _HEADER_SIZE
    while offset < len(content):
        chunk_type, size = struct.unpack_from("<4sI", content, offset)
        chunks[chunk_type] = content[offset + 8 : offset + 8 + size]
        offset += 8 + size + size % 2
    chunks[b"VP8X"] = bytes([chunks[b"VP8X"][0] | _EXIF_FLAG]) + chunks[b"VP8X"][1:]
    chunks[b"EXIF"] = data
    body = b"".join(
        struct.pack("<4sI", chunk_type, len(payload)) + payload + bytes(len(payload) % 2)
        for chunk_type, payload in chunks.items()
    )
    return struct.pack("<4sI4s", b"RIFF", len(body) + 4, b"WEBP") + body
