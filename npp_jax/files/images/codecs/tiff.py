"""TIFF decoding with tifffile, and encoding with libvips.

The libvips wheel lacks Zstd, LZMA and tiled planar data, and does not say which channels are alpha.
"""

import io
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyvips
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from npp_jax.files.images.codecs import vips
from npp_jax.files.images.codecs.source import (
    COLOR_CHANNEL_COUNTS,
    ColorSpace,
    ImageSource,
    UnsupportedVariantError,
    make_metadata_image,
)
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.formats import Format
from npp_jax.files.images.samples import convert_to_signed, get_full_scale, premultiply_alpha

_COLOR_SPACES: dict[int, ColorSpace] = {
    PHOTOMETRIC.MINISWHITE: "gray",
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
    PHOTOMETRIC.ICCLAB: "lab",
}
_BLOCK_TAGS = {
    "icc-profile-data": 34675,
    "xmp-data": 700,
    "iptc-data": 33723,
    "photoshop-data": 34377,
}
_INCHES_PER_UNIT: dict[int, float] = {
    tifffile.RESUNIT.INCH: 1.0,
    tifffile.RESUNIT.CENTIMETER: 1 / 2.54,
}
# By orientation: the steps along the rows and the columns, after transposing for 5 to 8.
_ORIENTATION_STEPS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}

# tifffile logs each nonstandard tag, which does not affect the pixels.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def open_image(path: Path) -> ImageSource:
    """Read the header of the first page of `path`."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.photometric not in _COLOR_SPACES or page.compression == COMPRESSION.OJPEG:
            # libtiff converts YCbCr and LogLuv to RGB.
            return replace(vips.open_image(path, unlimited=True), lossless_suffix=".tif")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(page.compression, "name", page.compression)
            raise UnsupportedVariantError(f"compression {name}")
        if page.imagedepth > 1:
            raise UnsupportedVariantError(f"a volume of depth {page.imagedepth}")
        color_space, alpha_index, is_premultiplied = _identify_channels(page)
        width, height = page.imagewidth, page.imagelength
        if _is_transposed(page):
            width, height = height, width
        return ImageSource(
            width,
            height,
            color_space,
            lambda: _decode_samples(path),
            _read_metadata(page),
            alpha_index,
            is_premultiplied,
            page_count=sum(not getattr(each, "is_reduced", False) for each in file.pages),
            lossless_suffix=".tif",
        )


def encode_image(image: DecodedImage, file_format: Format) -> bytes:
    """Encode `image` with the signedness, alpha type and extra channels of its `storage`."""
    storage, samples = image.storage, image.pixels
    sample_types = []
    if image.has_alpha and storage.premultiplied_pixels is not None:
        samples = premultiply_alpha(samples, storage.premultiplied_pixels)
        sample_types.append(EXTRASAMPLE.ASSOCALPHA)
    elif image.has_alpha:
        sample_types.append(EXTRASAMPLE.UNASSALPHA)
    if storage.extra_channels is not None:
        samples = np.dstack([samples, storage.extra_channels])
        sample_types += [EXTRASAMPLE.UNSPECIFIED] * storage.extra_channels.shape[2]
    if storage.dtype == np.int16 and samples.dtype == np.uint16:
        samples = convert_to_signed(samples)
    vips_image = pyvips.Image.new_from_array(
        np.ascontiguousarray(samples), interpretation=image.interpretation
    )
    content = image.metadata.attach_to(vips_image).tiffsave_buffer(**file_format.options)
    if not sample_types:
        return content
    stream = io.BytesIO(content)
    with tifffile.TiffFile(stream) as file:  # libvips has no option for this tag.
        file.pages.first.tags["ExtraSamples"].overwrite(tuple(sample_types))
    return stream.getvalue()


def _identify_channels(page: tifffile.TiffPage) -> tuple[ColorSpace, int | None, bool]:
    """Return the color space, the index of alpha, and whether alpha is premultiplied."""
    color_space = _COLOR_SPACES[page.photometric]
    is_palette = page.photometric == PHOTOMETRIC.PALETTE
    channel_count = page.samplesperpixel + 2 * is_palette
    sample_types = list(page.extrasamples)
    # GDAL labels the bands of a color image as gray plus unspecified samples.
    if color_space == "gray" and page.is_geotiff and sample_types[:2] == [0, 0]:
        color_space, sample_types = "rgb", sample_types[2:]
    color_count = COLOR_CHANNEL_COUNTS[color_space]
    if channel_count < color_count:
        raise UnsupportedVariantError(f"{color_space} with {channel_count} samples per pixel")
    if not sample_types and channel_count == color_count + 1:  # Some writers omit the tag.
        return color_space, color_count, False
    for index, sample_type in enumerate(sample_types, channel_count - len(sample_types)):
        if index >= color_count and sample_type in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA):
            return color_space, index, sample_type == EXTRASAMPLE.ASSOCALPHA
    return color_space, None, False


def _is_transposed(page: tifffile.TiffPage) -> bool:
    return page.tags.valueof("Orientation") in (5, 6, 7, 8)


def _read_metadata(page: tifffile.TiffPage) -> pyvips.Image:
    blocks, handle = {}, page.parent.filehandle
    for name, code in _BLOCK_TAGS.items():
        if (tag := page.tags.get(code)) is not None:  # `tag.value` depends on the declared type.
            handle.seek(tag.valueoffset)
            blocks[name] = handle.read(tag.valuebytecount)
    if (inches := _INCHES_PER_UNIT.get(page.resolutionunit)) is None:
        return make_metadata_image(blocks)
    x_dpi, y_dpi = (value / inches for value in page.resolution)
    dpi = (y_dpi, x_dpi) if _is_transposed(page) else (x_dpi, y_dpi)
    return make_metadata_image(blocks, dpi if "XResolution" in page.tags else None)


def _decode_samples(path: Path) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        segments = zip(page.dataoffsets, page.databytecounts, strict=True)
        # Some decompressors accept a truncated stream.
        if page.compression != COMPRESSION.NONE and max(map(sum, segments)) > file.filehandle.size:
            raise EOFError("a strip or tile extends past the end of the file")
        planes = page.asarray(squeeze=False)[:, 0]  # (planes, H, W, samples per plane).
        samples = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
        samples = _normalize_samples(samples, page)
        row_step, column_step = _ORIENTATION_STEPS.get(page.tags.valueof("Orientation"), (1, 1))
        samples = samples.swapaxes(0, 1) if _is_transposed(page) else samples
        return np.ascontiguousarray(samples[::row_step, ::column_step])


def _normalize_samples(samples: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """Expand a palette or a partial bit depth, and undo an inverted or signed encoding."""
    samples = samples.astype(np.uint8) if samples.dtype == bool else samples
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        if samples.itemsize == 1:  # Entries have 16 bits, though some writers store 8.
            palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        indices, extra_samples = samples[..., 0], samples[..., 1:]
        palette_colors = palette[indices]
        return np.dstack([palette_colors, extra_samples])
    full_scale = get_full_scale(samples.dtype)
    if samples.dtype.kind == "u" and np.any(np.less(page.bitspersample, 8 * samples.itemsize)):
        scale = np.float32(full_scale / (2 ** np.array(page.bitspersample) - 1))
        samples = np.rint(samples * scale).astype(samples.dtype)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        gray = samples[..., 0]
        gray[...] = full_scale - gray if samples.dtype.kind == "f" else ~gray
    if page.photometric == PHOTOMETRIC.CIELAB and samples.dtype.kind != "f":
        samples = samples.view(f"u{samples.itemsize}")
        samples[..., 1:3] ^= 1 << (8 * samples.itemsize - 1)
    return samples
