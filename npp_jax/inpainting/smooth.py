"""Smooth areas, such as sky or a painted wall, whose gradient is interpolated and not copied."""

from typing import NamedTuple

import numpy as np

from npp_jax.imaging.filters import blur_gaussian, blur_masked
from npp_jax.imaging.resampling import sample_linear
from npp_jax.inpainting.boundary import Boundary
from npp_jax.inpainting.grid import CellGrid

_NOISE_SIGMA = 1.5  # Pixels of blur that separate grain from structure.
_MAX_RESIDUAL = 0.006  # With white at 1: the RMS misfit at which an area is half smooth.
_SAMPLE_COUNT = 400
_RIDGE = np.diag([0, 1e-6, 1e-6, 1e-4, 1e-4, 1e-4])  # Limits the extrapolation of curvature.


class SmoothField(NamedTuple):
    """(H, W) maps over an image."""

    colors: np.ndarray  # (H, W, C): the interpolated gradient.
    weight: np.ndarray  # (H, W, 1): 1 where that describes the nearby boundary, falling to 0.

    def replace_gradient(self, colors: np.ndarray, sigma: float) -> np.ndarray:
        """Where the area is smooth, keep only the part of `colors` that is finer than `sigma`."""
        return colors + self.weight * (self.colors - blur_gaussian(colors, sigma))


def fit_smooth_field(
    image: np.ndarray, known: np.ndarray, grid: CellGrid, boundary: Boundary
) -> SmoothField:
    """Fit a quadratic to the boundary around every cell, by moving least squares."""
    points, cells = boundary.points[:_SAMPLE_COUNT], grid.make_points().reshape(-1, 2)
    values = sample_linear(blur_masked(image, known, _NOISE_SIGMA), points[None])[0].astype(float)
    extent = grid.size * np.sqrt(np.count_nonzero(grid.active))

    def compute_terms(points: np.ndarray) -> np.ndarray:
        x, y = ((points - cells.mean(0)) / extent).astype(float).T
        return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], -1)

    squared = (cells[:, :1] - points[:, 0]) ** 2 + (cells[:, 1:] - points[:, 1]) ** 2
    kernel = np.exp(
        np.maximum(-squared / (2 * squared.min(1, keepdims=True) + 50 * grid.size**2), -30)
    )
    kernel = kernel / kernel.sum(1, keepdims=True, dtype=float)
    terms = compute_terms(points)
    term_columns, term_rows, value_rows = terms[..., None], terms[:, None], values[:, None]
    gram = np.tensordot(kernel, term_columns * term_rows, 1)
    moments = np.tensordot(kernel, term_columns * value_rows, 1)
    coefficients = np.linalg.solve(gram + _RIDGE, moments)
    explained = (coefficients * (2 * moments - gram @ coefficients)).sum(1)
    variance = np.maximum(kernel @ values**2 - explained, 0).mean(-1, keepdims=True)
    colors = (compute_terms(cells)[..., None] * coefficients).sum(1)
    weight = 1 / (1 + (variance / _MAX_RESIDUAL**2) ** 3)
    return SmoothField(
        *(
            grid.expand_to_pixels(each.reshape(*grid.active.shape, -1), known.shape)
            for each in (colors, weight)
        )
    )
