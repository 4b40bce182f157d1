"""Region growing: the pixels that are likely to lie on the same surface as a seed point.

A region is a geodesic ball, under a metric that charges for changes of color that are stronger than
the texture at the seed. Colors are median-filtered, so joints vanish and object edges remain.
"""

import cv2
import numpy as np
from skimage.graph import MCP_Geometric

from npp_jax.imaging.filters import (
    blur_gaussian,
    blur_masked,
    compute_squared_norm,
    inpaint_pull_push,
)
from npp_jax.imaging.resampling import resize_image, resize_masked

_GRID_SIDE = 150  # Regions are grown on a grid of about this many pixels squared.
# Costs are in units of the median gradient at the seed.
_FREE_GRADIENT = 1.5  # The part of a gradient that counts as texture.
_STEP_COST = 0.25  # Of one grid pixel.
_MISSING_STEP_COST = 0.02


def filter_median(image: np.ndarray, size: int) -> np.ndarray:
    """Median-filter each channel of an (H, W, C) image at 8 bits, with an odd kernel `size`."""
    low, high = float(image.min()), float(image.max()) + 1e-6
    levels = ((image - low) * (255 / (high - low)) + 0.5).astype(np.uint8)
    filtered = np.dstack([cv2.medianBlur(channel, size) for channel in cv2.split(levels)])
    return filtered * np.float32((high - low) / 255) + np.float32(low)


def _find_dominant_color(colors: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the mode of the weighted (h, w, C) `colors`, and the squared bandwidth around it."""
    cumulative = np.cumsum(weight, dtype=float)
    indices = np.searchsorted(cumulative, np.linspace(0.001, 0.999, 256) * cumulative[-1])
    samples = colors.reshape(weight.size, -1)[indices]
    distances = compute_squared_norm(samples[:, None] - samples)
    bandwidth = float(np.quantile(distances, 0.25)) + 1e-5
    return samples[(1 / (1 + distances / bandwidth)).sum(1).argmax()], bandwidth


class RegionGrower:
    """Grows regions in one image. (H, W) is its shape, and (h, w) that of the grid."""

    def __init__(self, image: np.ndarray, known: np.ndarray, missing: np.ndarray) -> None:
        """Prepare an (H, W, C) `image`. Regions may continue through its `missing` pixels."""
        self._image_shape = known.shape
        shape = tuple(max(round(n * _GRID_SIDE / np.sqrt(known.size)), 2) for n in known.shape)
        colors, coverage = resize_masked(image, known, (2 * shape[0], 2 * shape[1]))
        colors = inpaint_pull_push(colors, coverage > 0.5)
        median = filter_median(colors, 7)
        self._colors, self._known = resize_image(median, shape), resize_image(known, shape) > 0.5
        self._missing = (resize_image(missing, shape) > 0) & ~self._known
        self._gradient = np.sqrt(
            sum(map(compute_squared_norm, np.gradient(self._colors, axis=(0, 1))))
        )
        self._prior = np.ones(shape, np.float32)
        if not missing.any():
            # No hole locates the surface, so prefer texture between object edges.
            detail = resize_image(np.sqrt(compute_squared_norm(colors - median)), shape)
            edges = blur_masked(np.asarray(self._gradient), self._known, 3.0)
            detail = blur_masked(detail, self._known, 3.0)
            self._prior = (detail / (detail + edges + 0.01)) ** 4

    def compute_distances(self, weight: np.ndarray) -> np.ndarray:
        """Return (h, w) geodesic distances from the surface with most of the (H, W) `weight`."""
        shape, known = self._known.shape, self._known
        weight = resize_image(weight / weight.max(), shape) * known * self._prior + 1e-12
        color, bandwidth = _find_dominant_color(self._colors, weight)
        weight = weight / (1 + compute_squared_norm(self._colors - color) / bandwidth) ** 2
        seed = np.unravel_index((blur_gaussian(weight, _GRID_SIDE / 16) * known).argmax(), shape)
        level = np.quantile(self._gradient, 0.5, weights=weight, method="inverted_cdf") + 1e-3
        # Leaving the hole costs the difference from the dominant color, so other surfaces stay out.
        contrast = np.sqrt(compute_squared_norm(blur_masked(self._colors, known, 2) - color))
        is_rim = known & (blur_gaussian(self._missing, 1.0) > 0.05)
        gradient = np.maximum(self._gradient, 0.15 * contrast * is_rim)
        cost = _STEP_COST + np.maximum(gradient / level - _FREE_GRADIENT, 0)
        solver = MCP_Geometric(np.where(self._missing, _MISSING_STEP_COST, cost))
        return solver.find_costs([seed])[0]

    def select_region(
        self, distances: np.ndarray, area_fraction: float, max_cost: float
    ) -> np.ndarray:
        """Return the (H, W) mask of the nearest pixels, with the gaps that they enclose.

        They are within `max_cost`, and cover at most `area_fraction` of the image beside the hole.
        """
        outside = distances[~self._missing] if not self._missing.all() else distances
        limit = np.quantile(outside, min(area_fraction * distances.size / outside.size, 1))
        region = (distances <= min(limit, max_cost)).astype(np.uint8)
        closed = cv2.morphologyEx(region, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        outlines = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(closed, outlines, -1, (1,), cv2.FILLED)
        return resize_image(closed, self._image_shape) > 0.5
