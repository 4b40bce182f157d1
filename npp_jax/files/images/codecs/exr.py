"""OpenEXR, whose alpha is always premultiplied."""

import io
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import OpenEXR

from npp_jax.files.images import formats
from npp_jax.files.images.codecs.source import (
    ImageSource,
    UnsupportedVariantError,
    make_metadata_image,
)
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.samples import premultiply_alpha

_WINDOW_ATTRIBUTES = ("dataWindow", "displayWindow")
# An allow-list, since other attributes, such as "preview", may show a removed object.
_PRESERVED_ATTRIBUTES = (
    *_WINDOW_ATTRIBUTES,
    *("chromaticities", "colorInteropID", "whiteLuminance", "pixelAspectRatio", "xDensity"),
    *("envmap", "wrapmodes", "owner", "comments", "capDate"),
)
_TILED_FLAG, _MULTIPART_FLAG = 0x200, 0x1000
_CHANNEL_NAMES = {1: "Y", 2: "YA", 3: "RGB", 4: "RGBA"}


def open_image(path: Path) -> ImageSource:
    """Read the header of the first part of `path`."""
    with path.open("rb") as stream:
        parts = OpenEXR.File(stream, header_only=True).parts
    header = parts[0].header
    if header.get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile):
        raise UnsupportedVariantError("deep data")
    if any((channel.xSampling, channel.ySampling) != (1, 1) for channel in header["channels"]):
        raise UnsupportedVariantError("subsampled channels")
    # The library decodes every part.
    if any(
        np.prod(_get_shape(part.header), dtype=float) > formats.MAX_PIXELS for part in parts[1:]
    ):
        raise UnsupportedVariantError(f"a part of over {formats.MAX_PIXELS} pixels")
    all_names = [channel.name for channel in header["channels"]]
    names = _select_channels(all_names)
    skipped_names = [name for name in all_names if name not in names]

    def decode_samples() -> np.ndarray:
        with path.open("rb") as stream:
            _check_last_chunk(stream)
            stream.seek(0)
            file = OpenEXR.File(stream, separate_channels=True)
        if len(file.parts) < len(parts):  # The library omits a part that it fails to decode.
            raise EOFError("a part is incomplete")
        return np.dstack([file.channels()[name].pixels for name in names])

    height, width = _get_shape(header)
    has_alpha = len(names) in (2, 4)
    return ImageSource(
        width,
        height,
        "gray" if len(names) < 3 else "rgb",
        decode_samples,
        make_metadata_image({}),
        alpha_index=len(names) - 1 if has_alpha else None,
        is_premultiplied=has_alpha,
        page_count=len(parts),
        lossless_suffix=".exr",
        notes=(f"channels not read: {', '.join(skipped_names)}",) if skipped_names else (),
        exr_attributes={name: header[name] for name in _PRESERVED_ATTRIBUTES if name in header},
    )


def encode_image(image: DecodedImage, file_format: formats.Format) -> bytes:
    """Encode a float `image`, as half floats if its file had them."""
    storage, samples = image.storage, image.pixels
    if image.has_alpha:
        samples = premultiply_alpha(samples, storage.premultiplied_pixels)
    if storage.dtype == np.float16:
        limit = np.finfo(np.float16).max
        samples = np.where(np.isinf(samples), samples, samples.clip(-limit, limit)).astype(
            np.float16
        )
    header = {**storage.exr_attributes, "compression": OpenEXR.ZIP_COMPRESSION}
    if "dataWindow" in header and _get_shape(header) != samples.shape[:2]:
        header = {name: header[name] for name in header if name not in _WINDOW_ATTRIBUTES}
    channels = {
        name: np.ascontiguousarray(samples[..., index])
        for index, name in enumerate(_CHANNEL_NAMES[samples.shape[2]])
    }
    stream = io.BytesIO()
    OpenEXR.File(header, channels).write(stream)
    return stream.getvalue()


def _check_last_chunk(stream: BinaryIO) -> None:
    """Raise `EOFError` if a single-part file is truncated.

    The library detects this too, but prints its own messages to stdout and stderr.
    """
    flags = struct.unpack("<4xI", stream.read(8))[0]
    if flags & _MULTIPART_FLAG:
        return
    while stream.read(1).strip(b"\0"):  # An attribute: two strings, a size and a value.
        for _ in range(2):
            while stream.read(1).strip(b"\0"):
                pass
        stream.seek(struct.unpack("<I", stream.read(4))[0], io.SEEK_CUR)
    first_offset = last_offset = struct.unpack("<Q", stream.read(8))[0]
    while stream.tell() < first_offset:  # The offset table ends at the first chunk.
        offset = struct.unpack("<Q", stream.read(8))[0]
        first_offset, last_offset = min(first_offset, offset), max(last_offset, offset)
    stream.seek(last_offset + (16 if flags & _TILED_FLAG else 4))  # Skips the chunk's coordinates.
    size = struct.unpack("<I", stream.read(4))[0]
    if first_offset == 0 or len(stream.read(size)) < size:
        raise EOFError("the last chunk is incomplete")


def _get_shape(header: dict[str, Any]) -> tuple[int, int]:
    (left, top), (right, bottom) = (map(int, corner) for corner in header["dataWindow"])
    return bottom - top + 1, right - left + 1


def _select_channels(names: Sequence[str]) -> list[str]:
    """Return the color channels of the main layer, then its alpha channel if it has one.

    >>> _select_channels(["View.AO.B", "View.AO.G", "View.AO.R", "A", "Y", "Z"])
    ['Y', 'A']
    """
    if len(names) == 1:
        return list(names)
    # The unnamed layer is first, then Blender's name for the final image.
    prefixes = sorted(
        {name[: name.rfind(".") + 1] for name in names},
        key=lambda prefix: (prefix != "", not prefix.endswith("Combined."), prefix),
    )
    for prefix in prefixes:
        for layout in ("RGBA", "RGB", "XYZ", "YA", "Y"):
            if set(selection := [prefix + letter for letter in layout]) <= set(names):
                return selection
    raise UnsupportedVariantError(f"the channels {', '.join(names)}, but not RGB or Y")
