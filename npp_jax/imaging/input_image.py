"""Validation of the caller's image, and access to its color and alpha channels."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.imaging.arrays import convert_to_array
from npp_jax.imaging.binarization import binarize_mask

MIN_SIDE = 16
# Fractions of the maximum alpha.
_OPAQUE_ALPHA, _NEARLY_OPAQUE_ALPHA, _VALID_ALPHA = 0.98, 0.75, 0.5
_MIN_BROAD_FRACTION = 0.01  # Of the image. A smaller translucent area is a faint eraser stroke.
_MAX_NO_DATA_VALUE = -999  # Rasters mark missing samples with -999, -9999, -32768 or lower.


class InputImage(NamedTuple):
    """A validated image in its original dtype."""

    pixels: np.ndarray  # (H, W, C), including any alpha channel, which is last.
    has_alpha: bool

    @property
    def color(self) -> np.ndarray:
        """A writable view of `pixels` without the alpha channel."""
        return self.pixels[..., :-1] if self.has_alpha else self.pixels

    @property
    def white_level(self) -> float:
        """The maximum of an integer dtype, or 1 for floats."""
        return 1.0 if self.pixels.dtype.kind == "f" else float(np.iinfo(self.pixels.dtype).max)

    def find_erased_pixels(self) -> np.ndarray:
        """Return the (H, W) mask of the default hole: non-finite or even slightly transparent.

        A broad connected area that is nearly opaque throughout is not part of it.
        """
        erased = ~self._find_opaque_pixels(_OPAQUE_ALPHA)
        if erased.any():
            _, components, stats, _ = cv2.connectedComponentsWithStats(erased.view(np.uint8))
            labels = np.asarray(components, np.int32)
            is_hole = stats[:, cv2.CC_STAT_AREA] < _MIN_BROAD_FRACTION * erased.size
            is_hole[labels[~self._find_opaque_pixels(_NEARLY_OPAQUE_ALPHA)]] = True
            erased &= is_hole[labels]
        if self.pixels.dtype.kind == "f":
            erased |= ~np.isfinite(self.color).all(-1)
        return erased

    def find_valid_pixels(self) -> np.ndarray:
        """Return the (H, W) mask of pixels that are finite, over half opaque and not no-data."""
        valid = self._find_opaque_pixels(_VALID_ALPHA)
        if self.pixels.dtype.kind == "f":
            valid &= np.isfinite(self.color).all(-1)
        if self.pixels.dtype.kind != "u":
            valid &= ~find_no_data_pixels(self.color, valid)
        return valid

    def validate_mask(self, mask: ArrayLike, name: str) -> np.ndarray:
        """Binarize `mask`. Raises InputError, citing `name`, unless it has the image's size."""
        binary_mask = binarize_mask(mask)
        if binary_mask.shape != self.pixels.shape[:2]:
            sizes = [f"{shape[1]}x{shape[0]}" for shape in (binary_mask.shape, self.pixels.shape)]
            raise InputError(f"the {name} is {sizes[0]} but the image is {sizes[1]}")
        return binary_mask

    def _find_opaque_pixels(self, threshold: float) -> np.ndarray:
        """Return the mask of pixels whose alpha exceeds `threshold` times the maximum alpha."""
        if not self.has_alpha:
            return np.ones(self.pixels.shape[:2], bool)
        alpha = self.pixels[..., -1]
        return np.ascontiguousarray(alpha > threshold * np.fmax.reduce(alpha, None))


def find_no_data_pixels(color: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the (H, W) mask of the pixels of (H, W, C) `color` that hold a no-data marker.

    The marker is the minimum over the `valid` pixels, if that is at most `_MAX_NO_DATA_VALUE` and
    no other value is within half of its magnitude.

    >>> find_no_data_pixels(np.float32([[[-9999], [-5], [80]]]), np.ones((1, 3), bool)).tolist()
    [[True, False, False]]
    """
    marker = color.min(where=valid[..., None], initial=0)
    if marker <= _MAX_NO_DATA_VALUE:
        is_marked = (color == marker).any(-1)
        if color.min(where=(valid & ~is_marked)[..., None], initial=0) > marker / 2:
            return is_marked
    return np.zeros(valid.shape, bool)


def validate_image(
    image: ArrayLike, has_alpha: bool | None = None, min_side: int = MIN_SIDE
) -> InputImage:
    """Check an image and wrap it, without copying.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, with 1 to 4 color channels.
            A Pillow image is converted to gray or RGB; CMYK is kept if `has_alpha` is false.
        has_alpha: Whether the last channel is alpha. By default, it is if C is 2 or 4.

    Raises:
        InputError: The shape or dtype is unsupported, or a side is shorter than `min_side`.
    """
    array = convert_to_array(image, keep_cmyk=has_alpha is False)
    pixels = array[..., None] if array.ndim == 2 else array
    if has_alpha is None:
        has_alpha = pixels.ndim == 3 and pixels.shape[2] in (2, 4)
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] - has_alpha <= 4:
        raise InputError(
            "image must have shape (height, width) or (height, width, channels), with 1 to 4 "
            f"color channels, not {array.shape}"
        )
    if pixels.dtype not in (np.uint8, np.uint16, np.int16) and pixels.dtype.kind != "f":
        raise InputError(
            f"image dtype must be uint8, uint16, int16 or floating point, not {pixels.dtype}"
        )
    height, width = pixels.shape[:2]
    if min(height, width) < min_side:
        raise InputError(f"the image is {width}x{height}; the minimum is {min_side}x{min_side}")
    return InputImage(pixels, has_alpha)


def restore_input_shape(pixels: np.ndarray, image: ArrayLike) -> np.ndarray:
    """Drop the channel axis of the (H, W, C) result `pixels` if the caller's `image` has none."""
    return pixels[..., 0] if pixels.shape[2] == 1 and np.ndim(image) == 2 else pixels


def cast_like(original: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Cast float `values` to the dtype of `original`.

    Integers are rounded and clipped to the dtype's range; floats, to the range of `original`.
    """
    if original.dtype.kind != "f":
        limits = np.iinfo(original.dtype)
        return values.round().clip(limits.min, limits.max).astype(original.dtype)
    return values.clip(original.min(), original.max()).astype(original.dtype)
