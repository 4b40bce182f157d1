"""The files that the editor exports, encoded as the command line encodes its outputs."""

import io
import zipfile
from collections.abc import Mapping

from npp_jax.errors import InputError
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.encoding import encode_image
from npp_jax.files.provenance import embed_record


def list_suffixes(shape: tuple[int, ...], default: str, needs_alpha: bool = False) -> list[str]:
    """Return one suffix for each format that holds an image of `shape`, with `default` first.

    >>> list_suffixes((20_000, 100), ".tif", needs_alpha=True)
    ['.tif', '.png', '.bmp', '.tga', '.exr']
    """
    suffixes = [
        each.suffixes[0]
        for each in formats.OUTPUT_FORMATS.values()
        if max(shape[:2]) <= each.max_side and (each.has_alpha or not needs_alpha)
    ]
    return list(dict.fromkeys([default, *suffixes]))


def encode_export(image: DecodedImage, suffix: str, request_digest: str) -> tuple[bytes, list[str]]:
    """Return a file with a provenance record, and a note on each conversion or loss."""
    file_format = formats.OUTPUT_FORMATS[suffix]
    if max(image.pixels.shape[:2]) > file_format.max_side:
        raise InputError(f"{file_format.name} holds at most {file_format.max_side} pixels a side")
    content, notes = encode_image(image, file_format)
    return embed_record(content, suffix, request_digest), notes


def bundle_files(contents: Mapping[str, bytes]) -> bytes:
    """Return a ZIP archive of `contents`, by file name."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()
