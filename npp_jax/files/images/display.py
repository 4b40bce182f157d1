"""Images and masks as the 8-bit tiles that a screen shows."""

import cv2
import numpy as np

from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.encoding import (
    convert_to_srgb,
    encode_image,
    find_visible_range,
    quantize_to_uint16,
)
from npp_jax.files.images.metadata import ICC_PROFILE
from npp_jax.imaging.pyramid import TilePyramid
from npp_jax.imaging.resampling import resize_array
from npp_jax.types import Box

_THUMBNAIL_SIDE = 256
_RANGE_SAMPLE_COUNT = 250_000
_RGBA_CHANNELS = {1: cv2.COLOR_GRAY2RGBA, 3: cv2.COLOR_RGB2RGBA}  # By the input's channel count.


class ImageDisplay:
    """The (h, w, 4) sRGB tiles of `image`, with straight alpha. It refers to `image.pixels`.

    Floats are shown over `value_range`, which is fixed so that an edit changes no other tile.
    """

    def __init__(self, image: DecodedImage, value_range: tuple[float, float] | None) -> None:
        def read_box(box: Box) -> np.ndarray:
            if value_range is None:
                return image.pixels[box]
            # Before any reduction, which would spread NaN and outliers.
            crop = image.replace_pixels(image.pixels[box])
            return quantize_to_uint16(crop, value_range)[0].pixels

        self._image = image
        self.pyramid = TilePyramid(image.pixels.shape, read_box, image.has_alpha)

    def render_tile(self, level: int, column: int, row: int) -> np.ndarray:
        """Return a tile. Raises InputError if there is none."""
        return convert_to_rgba(
            self._image.replace_pixels(self.pyramid.get_tile(level, column, row))
        )

    def encode_thumbnail(self) -> bytes:
        """Return a small PNG file with no metadata."""
        pixels = self.render_tile(self.pyramid.top_level, 0, 0)
        scale = min(_THUMBNAIL_SIDE / max(pixels.shape[:2]), 1)
        shape = tuple(max(round(side * scale), 1) for side in pixels.shape[:2])
        return encode_preview(resize_array(pixels, shape, cv2.INTER_AREA))


class MaskDisplay:
    """The (h, w, 1) coverage tiles of a boolean `mask`, from 0 to 255. It refers to `mask`."""

    def __init__(self, mask: np.ndarray) -> None:
        self.pyramid = TilePyramid(mask.shape, lambda box: mask[box][..., None] * np.uint8(255))
        self.render_tile = self.pyramid.get_tile


def estimate_value_range(image: DecodedImage) -> tuple[float, float] | None:
    """Return the values to show as black and white, or None for an integer image."""
    if image.pixels.dtype.kind != "f":
        return None
    pixels = image.pixels.reshape(1, -1, image.pixels.shape[2])
    if pixels.shape[1] > _RANGE_SAMPLE_COUNT:
        pixels = pixels[
            :, np.random.default_rng(0).integers(0, pixels.shape[1], _RANGE_SAMPLE_COUNT)
        ]
    return find_visible_range(image.replace_pixels(pixels))


def convert_to_rgba(image: DecodedImage) -> np.ndarray:
    """Return an 8- or 16-bit image as (H, W, 4) uint8 sRGB, using any ICC profile."""
    color = image.color
    if image.cmyk or ICC_PROFILE in image.metadata.blocks:
        color = convert_to_srgb(image.replace_pixels(color)).pixels
    rgba = cv2.cvtColor(_reduce_to_uint8(color), _RGBA_CHANNELS[color.shape[2]])
    if image.has_alpha:
        rgba[..., 3] = _reduce_to_uint8(image.pixels[..., -1])
    return rgba


def encode_preview(pixels: np.ndarray) -> bytes:
    """Return (H, W, C) sRGB `pixels` as a PNG file."""
    return encode_image(DecodedImage(pixels), formats.PNG)[0]


def _reduce_to_uint8(samples: np.ndarray) -> np.ndarray:
    return samples if samples.dtype == np.uint8 else cv2.convertScaleAbs(samples, alpha=1 / 257)
