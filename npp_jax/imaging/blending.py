"""The result of an inpainting method, and the blending steps that hide its seams.

Images are float32 (H, W, C). Masks are boolean (H, W).
"""

from typing import NamedTuple

import numpy as np

from npp_jax.imaging.filters import blur_gaussian, blur_masked, inpaint_pull_push
from npp_jax.imaging.masks import compute_interior_distance


class Fill(NamedTuple):
    """An inpainted image. It is valid in the hole and for a few pixels around it."""

    colors: np.ndarray  # (H, W, C)
    source_coordinates: np.ndarray  # (H, W, 2): the (x, y) that each pixel's detail is copied from.


def feather_mask(mask: np.ndarray, width: float) -> np.ndarray:
    """Return weights that are 0 outside `mask` and rise linearly to 1 at `width` pixels inside."""
    return np.minimum(compute_interior_distance(mask) / width, 1)


def blend_frequency_bands(
    smooth: np.ndarray, sharp: np.ndarray, band_weights: tuple[float, float, float]
) -> np.ndarray:
    """Interpolate from `smooth` (weight 0) to `sharp` (weight 1) in each of three bands.

    `band_weights` is ordered high, middle, low. The bands are split at sigmas of 1.2 and 5 pixels.
    """
    difference = sharp - smooth
    below_high, low = blur_gaussian(difference, 1.2), blur_gaussian(difference, 5.0)
    return (
        smooth
        + band_weights[0] * (difference - below_high)
        + band_weights[1] * (below_high - low)
        + band_weights[2] * low
    )


def blend_low_frequencies(
    colors: np.ndarray, valid: np.ndarray, image: np.ndarray, known: np.ndarray, weight: float
) -> np.ndarray:
    """Move the low band of `colors` by the fraction `weight` toward a membrane fitted to `image`.

    Only the `valid` pixels of `colors` and the `known` pixels of `image` are measured.
    """
    membrane = inpaint_pull_push(blur_masked(image, known, 6.0), known)
    return colors + weight * (membrane - blur_masked(colors, valid, 6.0))


def blend_boundary(colors: np.ndarray, image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Add a membrane to `colors`, so that they equal `image` at the `known` pixels.

    This approximates Poisson blending, but the correction decays far from the known pixels.
    """
    return colors + inpaint_pull_push(image - colors, known, level_gains=(1.0, 1.0, 1.0, 0.85))
