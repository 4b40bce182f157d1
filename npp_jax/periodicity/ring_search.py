"""The published search: the best two displacements in each ring R (NPP-Net supplement, eq. 6)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.errors import InputError
from npp_jax.imaging.peaks import interpolate_peak
from npp_jax.periodicity.autocorrelation import compute_autocorrelation
from npp_jax.types import Array

_MIN_ANGLE = np.radians(20)  # Between the two displacements of a pair.
MIN_OVERLAP = 0.05  # A displacement that compares fewer pixels can match by chance.


class RingPairs(NamedTuple):
    """The pair of displacements of each ring q = 1, 2, ..., Q."""

    displacements: Array  # (Q, 2, 2) int.
    subpixel_offsets: Array  # (Q, 2, 2) in [-0.5, 0.5]: from each displacement to its peak.
    is_valid: Array  # (Q,) bool: whether the ring contains an admissible pair.


def _compute_subpixel_offset(correlation: jax.Array, points: jax.Array, axis: list[int]) -> Array:
    """Return the offset of the peak along the unit vector `axis`; 0 where there is no maximum."""
    before, peak, after = (
        correlation[points[..., 1] + k * axis[1], points[..., 0] + k * axis[0]] for k in (-1, 0, 1)
    )
    return jnp.where((peak >= before) & (peak >= after), interpolate_peak(before, peak, after), 0)


def is_in_ring(x: Array, y: Array, size: Array, q: Array) -> Array:
    """Return whether displacements (x, y) lie in ring `q` of an image of `size` (width, height)."""

    def is_in_range(q: Array) -> Array:
        return (jnp.abs(x) * q < size[0]) & (y >= 0) & (y * q < size[1])

    return is_in_range(q) & ~is_in_range(q + 1)


@functools.partial(jax.jit, static_argnames="ring_count")
def search_rings(features: Array, known: Array, size: Array, ring_count: int) -> RingPairs:
    """Find each ring's best-correlated displacement, and the best one not parallel to it.

    Args:
        features: (H, W, C), zero-mean. They may be padded beyond `size` with unknown pixels.
        known: (H, W), 1 where the features are valid.
        size: (width, height) before padding.
        ring_count: Q, the number of rings.
    """
    height, width = known.shape
    maps = jax.tree.map(jnp.asarray, compute_autocorrelation(features, known))
    correlation, overlap = (array[height:].ravel() for array in maps)  # The half plane y >= 0.
    y, x = (axis.ravel() for axis in jnp.mgrid[:height, -width:width])

    def find_best(mask: jax.Array) -> tuple[jax.Array, Array]:
        index = jnp.where(mask, correlation, -jnp.inf).argmax()
        return jnp.stack([x[index], y[index]]), mask.any()

    def find_pair(q: Array) -> tuple[jax.Array, Array]:
        mask = ((y > 0) | (x > 0)) & (overlap >= MIN_OVERLAP) & is_in_ring(x, y, size, q)
        first, _ = find_best(mask)
        sine = abs(first[0] * y - first[1] * x) / (jnp.hypot(*first) * jnp.hypot(x, y))
        second, is_valid = find_best(mask & (sine >= np.sin(_MIN_ANGLE)))
        return jnp.stack([first, second]), is_valid

    pairs, is_valid = jax.vmap(find_pair)(jnp.arange(1, ring_count + 1))
    points = pairs + np.array([width, height])
    offsets = [_compute_subpixel_offset(maps.correlation, points, a) for a in ([1, 0], [0, 1])]
    return RingPairs(pairs, jnp.stack(offsets, -1), is_valid)


@functools.partial(jax.jit, static_argnames="ring_count")
def search_displacements(
    features: Array, known: Array | None = None, *, ring_count: int = 9
) -> RingPairs:
    """Find the best pair of displacements in each ring. Works under `jit` and `vmap`.

    Ring q holds the displacements within 1 / q of the image's sides, but not within 1 / (q + 1).

    Args:
        features: (H, W) or (H, W, C): an image, or any feature map of one.
        known: (H, W), true on the valid pixels. The others have no effect. By default, all are.
        ring_count: Q, the number of rings. It is static.

    Raises:
        InputError: A shape is invalid, or `ring_count` is not positive.

    >>> y, x = np.indices((48, 64))
    >>> dots = (x % 16 < 5) & (y % 12 < 5)
    >>> (search_displacements(dots, ring_count=3).displacements[2] % np.array([16, 12])).tolist()
    [[0, 0], [0, 0]]
    """
    values = jnp.asarray(features, float)
    if values.ndim not in (2, 3):
        raise InputError(f"features has shape {values.shape}; expected (H, W) or (H, W, C)")
    height, width = values.shape[:2]
    valid = jnp.ones((height, width), bool) if known is None else jnp.asarray(known, bool)
    if valid.shape != (height, width):
        raise InputError(f"known has shape {valid.shape}; expected {(height, width)}")
    if ring_count < 1:
        raise InputError(f"ring_count is {ring_count}; expected at least 1")
    values = jnp.where(valid[..., None], jnp.atleast_3d(values), 0)
    centered = values - values.sum((0, 1)) / jnp.maximum(valid.sum(), 1)
    return search_rings(centered, valid.astype(float), np.float32([width, height]), ring_count)
