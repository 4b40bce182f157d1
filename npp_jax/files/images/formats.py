"""The supported file formats and their capabilities."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from npp_jax.errors import InputError

MAX_PIXELS = 200_000_000
CONVERSION_HINT = "save it as PNG, TIFF, JPEG or WebP"
_SIGNATURE_LENGTH = 64  # In bytes, from the start of a file.


class Format(NamedTuple):
    """An output format. Each `has_` field says whether it can store that feature."""

    name: str
    suffixes: tuple[str, ...]
    options: dict[str, object]  # Keyword arguments of the encoder.
    codec: str = "vips"  # The module of `codecs` that encodes it.
    min_bits: int = 8  # Per sample; 32 means float.
    max_bits: int = 8
    has_alpha: bool = True
    has_gray: bool = True
    has_cmyk: bool = False
    has_extra_channels: bool = False
    has_signed_samples: bool = False
    lossless: bool = True
    max_side: int = 10_000_000


PNG = Format("PNG", (".png",), {"compression": 1, "filter": "sub"}, max_bits=16)
TIFF = Format(
    "TIFF",
    (".tif", ".tiff"),
    {"compression": "deflate", "level": 1},
    codec="tiff",
    max_bits=32,
    has_cmyk=True,
    has_extra_channels=True,
    has_signed_samples=True,
)
WEBP = Format(
    "WebP",
    (".webp",),
    {"lossless": True, "exact": True, "effort": 1},
    has_gray=False,
    max_side=16383,
)
JPEG = Format(
    "JPEG",
    (".jpg", ".jpeg"),
    {"Q": 95, "subsample_mode": "off"},
    has_alpha=False,
    has_cmyk=True,
    lossless=False,
    max_side=65500,
)
BMP = Format("BMP", (".bmp",), {}, codec="bmp")
TGA = Format("TGA", (".tga",), {}, codec="pillow", max_side=65535)
EXR = Format("OpenEXR", (".exr",), {}, codec="exr", min_bits=32, max_bits=32)

OUTPUT_FORMATS = {
    suffix: file_format
    for file_format in (PNG, TIFF, WEBP, JPEG, BMP, TGA, EXR)
    for suffix in file_format.suffixes
}
ALPHA_SUFFIXES = tuple(
    suffix for suffix, file_format in OUTPUT_FORMATS.items() if file_format.has_alpha
)


class InputFormat(NamedTuple):
    """A readable format."""

    name: str
    suffixes: tuple[str, ...]
    signature: bytes  # A regular expression that matches the start of a file.
    codec: str  # The module of `codecs` that decodes it.


_INPUT_FORMATS = (
    InputFormat("PNG", PNG.suffixes, rb"\x89PNG", "vips"),
    InputFormat("JPEG", (*JPEG.suffixes, ".jpe", ".jfif"), rb"\xff\xd8\xff", "jpeg"),
    InputFormat("TIFF", TIFF.suffixes, rb"II[*+]\0|MM\0[*+]", "tiff"),
    InputFormat("WebP", WEBP.suffixes, rb"RIFF....WEBP", "vips"),
    InputFormat("GIF", (".gif",), rb"GIF8", "vips"),
    InputFormat("AVIF", (".avif",), rb"....ftyp(....)*?avi[fs]", "vips"),
    InputFormat(
        "HEIF", (".heic", ".heif", ".hif"), rb"....ftyp(....)*?(he[iv][cmsx]|m[is]f1)", "heif"
    ),
    InputFormat("OpenEXR", EXR.suffixes, rb"v/1\x01", "exr"),
    InputFormat("PSD", (".psd", ".psb"), rb"8BPS", "psd"),
    InputFormat("BMP", BMP.suffixes, rb"BM.{12}.\0\0\0", "pillow"),
    InputFormat("DDS", (".dds",), rb"DDS \|", "pillow"),
    # TGA has no magic number, so this matches the valid values of its header fields.
    InputFormat(
        "TGA",
        TGA.suffixes,
        rb".[\0\1][\1-\3\x09-\x0b]....[\0\x0f\x10\x18\x20].{8}[\1\x08\x0f\x10\x18\x20]",
        "pillow",
    ),
)
READABLE_SUFFIXES = tuple(suffix for each in _INPUT_FORMATS for suffix in each.suffixes)
_LAYERED_SUFFIXES = (".psd", ".psb")

# Image formats that have no decoder. A directory run reports each as an error.
UNSUPPORTED_FORMATS = {
    ".hdr": "Radiance HDR",
    ".jp2": "JPEG 2000",
    ".jxl": "JPEG XL",
    ".pgm": "PGM",
    ".ppm": "PPM",
}
# Documents and camera raw files. A directory run skips them, since they often accompany an exported
# image with the same stem. Most raw files are TIFF containers, which would decode as a thumbnail.
SOURCE_DOCUMENTS = {".pdf": "PDF", ".svg": "SVG", ".xcf": "GIMP XCF"} | {
    f".{raw}": f"{raw.upper()} camera raw"
    for raw in ("arw", "cr2", "cr3", "dng", "nef", "orf", "pef", "raf", "rw2", "srw")
}


def identify_format(path: Path) -> InputFormat:
    """Return the format of the file `path` from its content, since its suffix may be wrong.

    Raises:
        InputError: The file is unreadable, or its format has no decoder.
    """
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as stream:
            prefix = stream.read(_SIGNATURE_LENGTH)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    for input_format in _INPUT_FORMATS:
        if suffix not in SOURCE_DOCUMENTS and re.match(input_format.signature, prefix, re.DOTALL):
            return input_format
    if name := (UNSUPPORTED_FORMATS | SOURCE_DOCUMENTS).get(suffix):
        raise InputError(f"{path}: {name} files cannot be read; {CONVERSION_HINT}")
    raise InputError(f"{path}: not an image in a supported format; {CONVERSION_HINT}")


def drop_exported_documents(paths: Sequence[Path]) -> list[Path]:
    """Return the image `paths` without each Photoshop document that has an export among them.

    >>> [path.name for path in drop_exported_documents([*map(Path, ["a.psd", "A.jpg", "b.psd"])])]
    ['A.jpg', 'b.psd']
    """
    documents = {path for path in paths if path.suffix.lower() in _LAYERED_SUFFIXES}
    exported_stems = {path.stem.casefold() for path in paths if path not in documents}
    return [
        path for path in paths if not (path in documents and path.stem.casefold() in exported_stems)
    ]
