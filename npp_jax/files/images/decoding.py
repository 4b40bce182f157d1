"""Decoding of images and masks, with their EXIF orientation applied.

Each function raises an `InputError` that names the file if it is unreadable, corrupt, in an
unsupported format or larger than `formats.MAX_PIXELS`.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyvips

from npp_jax.errors import InputError
from npp_jax.files.images import formats
from npp_jax.files.images.codecs import load_codec
from npp_jax.files.images.codecs.source import (
    COLOR_CHANNEL_COUNTS,
    ImageSource,
    UnsupportedVariantError,
)
from npp_jax.files.images.decoded_image import DecodedImage, Storage
from npp_jax.files.images.encoding import convert_for_format
from npp_jax.files.images.metadata import ICC_PROFILE, Metadata
from npp_jax.files.images.samples import convert_to_unsigned, get_full_scale, unpremultiply_alpha
from npp_jax.imaging.binarization import binarize_mask

_IMAGE_DTYPES = ("uint8", "uint16", "int16", "float16", "float32")


class Header(NamedTuple):
    """The properties of an image file that are available without decoding its pixels."""

    width: int  # After EXIF rotation.
    height: int
    lossless_suffix: str  # Of an output format that preserves the bit depth and channels.
    notes: tuple[str, ...]  # For the user: what decoding converts or omits.

    @property
    def size(self) -> str:
        return f"{self.width} x {self.height}"


def read_header(path: Path) -> Header:
    """Read the header of the image at `path`."""
    source = _open_image(path)
    notes = list(source.notes)
    if source.page_count > 1:
        notes.append(f"only the first of {source.page_count} pages or frames was read")
    if source.color_space == "lab":
        notes.append("Lab converted to 16-bit sRGB")
    return Header(source.width, source.height, source.lossless_suffix, tuple(notes))


def read_image(path: Path) -> DecodedImage:
    """Decode the first page of the image at `path`, with straight alpha.

    Lab is converted to 16-bit sRGB, int16 is offset to uint16, and float16 is widened to float32.
    """
    source = _open_image(path)
    metadata, samples = (
        Metadata.from_vips(source.metadata_image, path),
        _decode_samples(source, path),
    )
    dtype = samples.dtype
    if dtype.name not in _IMAGE_DTYPES:
        raise InputError(
            f"{path}: its samples are of type {dtype.name}; "
            "save it as unsigned 8-bit, 16-bit or 32-bit float"
        )
    if source.color_space == "lab":
        metadata = metadata.drop_block(ICC_PROFILE)
    if dtype == np.int16:
        samples = convert_to_unsigned(samples)
    pixels, extra_channels = _split_channels(samples, source)
    premultiplied_pixels = pixels if source.is_premultiplied else None
    return DecodedImage(
        unpremultiply_alpha(pixels) if source.is_premultiplied else pixels,
        source.color_space == "cmyk",
        metadata,
        Storage(dtype, premultiplied_pixels, extra_channels, source.exr_attributes),
    )


def read_mask(path: Path, invert: bool = False) -> np.ndarray:
    """Decode the image at `path` as an (H, W) boolean mask, by the rule of `binarize_mask`."""
    source = _open_image(path)
    pixels, _ = _split_channels(_decode_samples(source, path), source)
    if source.is_premultiplied:
        pixels = unpremultiply_alpha(pixels)
    if source.color_space == "cmyk":  # Threshold the displayed colors, as 8-bit sRGB.
        pixels = convert_for_format(DecodedImage(pixels, cmyk=True), formats.WEBP)[0].pixels
    try:
        return binarize_mask(pixels, invert=invert)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _open_image(path: Path) -> ImageSource:
    codec = load_codec(formats.identify_format(path).codec)
    with _translate_codec_errors(path):
        source = codec.open_image(path)
    if source.width * source.height > formats.MAX_PIXELS:
        raise InputError(
            f"{path}: {source.width} x {source.height} pixels is over the limit of "
            f"{formats.MAX_PIXELS // 10**6} megapixels"
        )
    return source


def _decode_samples(source: ImageSource, path: Path) -> np.ndarray:
    with _translate_codec_errors(path):
        samples = source.decode_samples()
    return _convert_lab_to_srgb(samples) if source.color_space == "lab" else samples


@contextlib.contextmanager
def _translate_codec_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnsupportedVariantError as error:
        raise InputError(
            f"{path}: unsupported feature: {error}; {formats.CONVERSION_HINT}"
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # The codec libraries share no exception type for invalid data.
        raise InputError(
            f"{path}: the file is cut off or damaged, or is an unsupported variant of its format"
        ) from error


def _split_channels(
    samples: np.ndarray, source: ImageSource
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the color channels with any alpha, and any extra channels. float16 becomes float32."""
    samples = samples.astype(np.float32) if samples.dtype == np.float16 else samples
    indices = list(range(COLOR_CHANNEL_COUNTS[source.color_space]))
    if source.alpha_index is not None:
        indices.append(source.alpha_index)
    if len(indices) == samples.shape[2]:
        return samples, None
    return samples.take(indices, 2), np.delete(samples, indices, 2)


def _convert_lab_to_srgb(samples: np.ndarray) -> np.ndarray:
    """Convert Lab with a D50 white point, and any further channels, to 16-bit sRGB."""
    lab, full_scale = samples[..., :3].astype(np.float32), get_full_scale(samples.dtype)
    if samples.dtype.kind == "u":
        lab *= np.float32([100 / full_scale, 256 / (full_scale + 1), 256 / (full_scale + 1)])
        lab[..., 1:] -= 128
    # `colourspace` assumes D65, whereas the ICC connection space is D50.
    rgb = pyvips.Image.new_from_array(lab, interpretation="lab").icc_export(
        output_profile="srgb", intent="relative", depth=16
    )
    other_channels = np.rint(samples[..., 3:] * (65535 / full_scale)).astype(np.uint16)
    return np.dstack([rgb.numpy(), other_channels])
