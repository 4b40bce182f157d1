"""Decoding of the flattened image of a Photoshop document, with psd-tools."""

import logging
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image
from psd_tools import PSDImage
from psd_tools.api.utils import get_transparency_index, has_transparency
from psd_tools.constants import ColorMode, Resource

from npp_jax.files.images.codecs.source import (
    COLOR_CHANNEL_COUNTS,
    ColorSpace,
    ImageSource,
    UnsupportedVariantError,
    make_metadata_image,
)
from npp_jax.files.images.samples import get_full_scale

_COLOR_SPACES: dict[ColorMode, ColorSpace] = {
    ColorMode.BITMAP: "gray",
    ColorMode.GRAYSCALE: "gray",
    ColorMode.DUOTONE: "gray",
    ColorMode.INDEXED: "rgb",
    ColorMode.RGB: "rgb",
    ColorMode.CMYK: "cmyk",
    ColorMode.LAB: "lab",
}
_BLOCK_RESOURCES = {
    "icc-profile-data": Resource.ICC_PROFILE,
    "exif-data": Resource.EXIF_DATA_1,
    "xmp-data": Resource.XMP_METADATA,
    "iptc-data": Resource.IPTC_NAA,
}
_DTYPES: dict[int, np.dtype] = {8: np.dtype("u1"), 16: np.dtype("u2"), 32: np.dtype("f4")}

# psd-tools logs each unknown resource, which does not affect the pixels.
logging.getLogger("psd_tools").setLevel(logging.CRITICAL)


def open_image(path: Path) -> ImageSource:
    """Parse `path` without decompressing its pixels."""
    document = PSDImage.open(path)
    if document.color_mode not in _COLOR_SPACES:
        raise UnsupportedVariantError(f"color mode {document.color_mode.name}")
    if not document.has_preview():
        raise UnsupportedVariantError("no flattened image (Maximize Compatibility was off)")
    color_space, resources = _COLOR_SPACES[document.color_mode], document.image_resources
    color_count = COLOR_CHANNEL_COUNTS[color_space]
    alpha_index = None
    if color_count < document.channels and has_transparency(document):
        alpha_index = max(get_transparency_index(document), color_count)
    blocks = {name: resources.get_data(key) for name, key in _BLOCK_RESOURCES.items()}
    if blocks["exif-data"]:
        blocks["exif-data"] = b"Exif\0\0" + blocks["exif-data"]
    dpi = None
    if (resolution := resources.get_data(Resource.RESOLUTION_INFO)) is not None:
        dpi = (resolution.horizontal / 2**16, resolution.vertical / 2**16)  # Fixed point.
    has_extra_channels = document.channels > color_count + (alpha_index is not None)
    needs_tiff = has_extra_channels or color_space == "cmyk" or document.depth == 32
    return ImageSource(
        document.width,
        document.height,
        color_space,
        lambda: _decode_samples(document, alpha_index),
        make_metadata_image(blocks, dpi),
        alpha_index,
        lossless_suffix=".tif" if needs_tiff else ".png",
        notes=("layers flattened",) if len(document) > 1 else (),
    )


def _decode_samples(document: PSDImage, alpha_index: int | None) -> np.ndarray:
    if document.color_mode in (ColorMode.BITMAP, ColorMode.INDEXED):
        mode = "L" if document.color_mode == ColorMode.BITMAP else "RGB"
        image = cast(Image.Image, document.topil(apply_icc=False))
        return np.atleast_3d(np.array(image.convert(mode)))
    # The high-level API converts to 8 bits or to float, and drops extra channels.
    record, dtype = document.low_level, _DTYPES[document.depth]
    planes = np.frombuffer(
        cast(bytes, record.image_data.get_data(record.header, split=False)), dtype.newbyteorder(">")
    ).reshape(document.channels, document.height, document.width)
    samples = np.ascontiguousarray(np.moveaxis(planes, 0, 2), dtype).copy()
    full_scale, color_space = get_full_scale(dtype), _COLOR_SPACES[document.color_mode]
    color = samples[..., : COLOR_CHANNEL_COUNTS[color_space]]
    if alpha_index is not None:  # The flattened image is composited over white.
        white = np.float32(full_scale) * np.float32([1, 0.5, 0.5] if color_space == "lab" else 1)
        alpha = samples[..., alpha_index, None] / np.float32(full_scale)
        straight = white + (color - white) / np.where(alpha > 0, alpha, 1)
        straight = straight if dtype.kind == "f" else np.rint(straight).clip(0, full_scale)
        np.copyto(color, straight, casting="unsafe", where=alpha < 1)
    if color_space == "cmyk":  # Stored with 0 as full ink.
        color[...] = full_scale - color
    return samples
