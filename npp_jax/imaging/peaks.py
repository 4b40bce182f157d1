"""Local maxima of sampled functions."""

import cv2
import numpy as np

from npp_jax.types import Array


def find_local_maxima(values: np.ndarray, window_size: int) -> np.ndarray:
    """Return the mask of (H, W) `values` that are maximal in their square window."""
    return values >= cv2.dilate(values, np.ones((window_size, window_size), np.uint8))


def interpolate_peak[T: Array](before: T, peak: T, after: T) -> T:
    """Return the offset from `peak` to the vertex of the parabola through three adjacent samples.

    It works on NumPy and JAX arrays. The result is in [-0.5, 0.5] if `peak` is the largest.

    >>> float(interpolate_peak(*-((np.arange(-1.0, 2.0) - 0.25) ** 2)))
    0.25
    """
    return 0.5 * (before - after) / (before + after - 2 * peak).clip(max=-1e-6)  # type: ignore[return-value]
