"""Training pixels: samples drawn on the host, or an image that is sampled on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.imaging.resampling import pad_to_multiple
from npp_jax.types import Array

_SAMPLE_COUNT = 65536
_PADDING_MULTIPLE = 1024  # Images of similar size get one shape, and so share a compilation.


class PixelSamples(NamedTuple):
    """Known pixels in random order."""

    points: Array  # (N, 2)
    colors: Array  # (N, C)


class PaddedImage(NamedTuple):
    """An image padded at the bottom and right with unknown pixels, and tables for sampling it."""

    colors: Array  # (H, W, C), 0 where unknown.
    known: Array  # (H, W) bool
    known_cumsum: Array  # (H W,): the row-major cumulative sum of the sampling weights.
    hole_cumsum: Array  # (H W,): the same for the hole mask.
    known_integral: Array  # (H + 1, W + 1): the integral image of `known`.


def draw_samples(image: np.ndarray, weight: np.ndarray, seed: int = 0) -> PixelSamples:
    """Draw a fixed number of pixels by systematic sampling of the (H, W) `weight`."""
    cumulative = np.cumsum(weight.ravel(), dtype=float)
    quantiles = (np.arange(_SAMPLE_COUNT) + 0.5) * cumulative[-1] / _SAMPLE_COUNT
    index = np.random.default_rng(seed).permutation(np.searchsorted(cumulative, quantiles))
    y, x = np.divmod(index, weight.shape[1])
    return PixelSamples(np.stack([x, y], -1).astype(np.float32), image[y, x])


def make_padded_image(image: np.ndarray, weight: np.ndarray, hole: np.ndarray) -> PaddedImage:
    """Pad an image and put it on the device.

    Args:
        image: (H, W, C) floats.
        weight: (H, W) bool or integer sampling weights. Pixels of weight 0 are unknown.
        hole: (H, W) bool.
    """
    image, weight, hole = (
        pad_to_multiple(array, _PADDING_MULTIPLE) for array in (image, weight, hole)
    )
    known = weight > 0
    padded = PaddedImage(
        colors=np.where(known[..., None], image, 0).astype(np.float32),
        known=known,
        known_cumsum=np.cumsum(weight, dtype=np.int32),
        hole_cumsum=np.cumsum(hole, dtype=np.int32),
        known_integral=np.pad(known.cumsum(0, np.int32).cumsum(1, np.int32), ((1, 0), (1, 0))),
    )
    return jax.device_put(padded)


def draw_points(image: PaddedImage, cumsum: Array, key: Array, count: int) -> jax.Array:
    """Draw (count, 2) pixels by inverting `cumsum`, one of the cumulative sums of `image`."""
    ranks = jax.random.randint(key, (count,), 0, cumsum[-1])
    y, x = jnp.divmod(jnp.searchsorted(cumsum, ranks, side="right"), image.known.shape[1])
    return jnp.stack([x, y], -1).astype(jnp.float32)


def _round_points(points: Array) -> tuple[jax.Array, jax.Array]:
    """Return integer x and y. Non-finite points land far outside any image."""
    rounded = jnp.round(jnp.nan_to_num(points, nan=-1e6).clip(-1e6, 1e6)).astype(int)
    return rounded[..., 0], rounded[..., 1]


def gather_pixels(image: PaddedImage, points: Array) -> tuple[jax.Array, jax.Array]:
    """Return the colors of the pixels nearest to (..., 2) points, and whether each is known."""
    (x, y), (height, width) = _round_points(points), image.known.shape
    row, column = y.clip(0, height - 1), x.clip(0, width - 1)
    known = jnp.asarray(image.known)[row, column] & (row == y) & (column == x)
    return jnp.asarray(image.colors)[row, column] * known[..., None], known


def compute_known_fraction(image: PaddedImage, centers: Array, size: int) -> jax.Array:
    """Return the fraction of known pixels in the squares of side `size` at (..., 2) `centers`."""
    (x, y), (height, width) = _round_points(centers), image.known.shape
    left, right = ((x - size // 2 + offset).clip(0, width) for offset in (0, size))
    top, bottom = ((y - size // 2 + offset).clip(0, height) for offset in (0, size))
    table = jnp.asarray(image.known_integral)
    count = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
    return count / size**2
