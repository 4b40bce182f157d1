"""Inpainting of a small block from the translations that best match its surroundings.

A window is a float32 (H, W, C) image around the block, of any scale. The template is the (h, w)
part of the window that contains the block and its context.
"""

from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.filters import blur_gaussian, compute_squared_norm, inpaint_pull_push
from npp_jax.imaging.masks import compute_distance_map
from npp_jax.imaging.resampling import EPSILON
from npp_jax.types import Box

_MATCH_COUNT = 20
_CONTEXT_DECAY = 3.0  # Pixels from the target over which the context's weight falls by 1 / e.
_OFFSET_TOLERANCE = 0.8  # The fraction of a constant brightness difference that costs nothing.
_MISSING_SOURCE_PENALTY = 8.0  # Relative cost of a match that has no source pixel in the target.
_TEMPERATURE = 0.5  # A match whose cost exceeds the lowest by this fraction has weight 1 / e.
_COST_JITTER = 0.03  # Standard deviation of the log cost: the seed decides between near ties.
_DETAIL_SIGMA = 1.0  # The band above this Gaussian comes from a single match.


class BlockFill(NamedTuple):
    """The fills of one template."""

    colors: list[np.ndarray]  # (h, w, C) for each variant, best first. Valid in the target.
    confidence: float  # From 0 to 1.


def inpaint_block(
    window: np.ndarray,
    known: np.ndarray,
    source: np.ndarray,
    template_box: Box,
    target: np.ndarray,
    rng: np.random.Generator,
    variant_count: int = 1,
) -> BlockFill:
    """Fill `target` with the weighted mean of the best matches, and the finest band of one.

    The mean has the lower error and the single match has the grain. A membrane removes the
    remaining difference at the boundary.

    Args:
        window: Finite values. Those outside `known` must be 0.
        known: (H, W) mask of the pixels to match. The template must contain some.
        source: (H, W) mask of the known pixels that may be copied.
        template_box: The position of the template in the window.
        target: (h, w) mask of the pixels to fill.
        rng: Perturbs the ranking of the matches.
        variant_count: The number of fills. Each takes its finest band from a different match.
    """
    template, context = window[template_box], known[template_box]
    weight = context * np.exp(-np.minimum(compute_distance_map(target) / _CONTEXT_DECAY, 20))
    weight /= weight.sum()
    boxes = _find_matches(window, source, template, weight, target)
    matches, valid = (np.stack([array[box] for box in boxes]) for array in (window, source))

    costs = _compute_color_costs(matches - template, weight * valid)
    costs *= 1 + _MISSING_SOURCE_PENALTY * (1 - valid[:, target].mean(1))
    costs = (costs + EPSILON) * rng.lognormal(0, _COST_JITTER, len(costs)).astype(np.float32)
    match_weights = np.exp(np.maximum((1 - costs / costs.min()) / _TEMPERATURE, -12))
    # A pixel that is a source pixel in no match takes the mean color of the context.
    mean_color = np.tensordot(weight, template, 2)
    pixel_weights = valid * match_weights[:, None, None]
    total_weight = pixel_weights.sum(0)[..., None]
    weighted_sum = np.einsum("khw,khwc->hwc", pixel_weights, matches)
    mean = (weighted_sum + EPSILON * mean_color) / (total_weight + EPSILON)
    base = mean + inpaint_pull_push(template - mean, context)

    colors = []
    for index in np.resize(np.argsort(costs), variant_count):
        residual = (matches[index] - mean) * valid[index, ..., None]
        colors.append(base + residual - blur_gaussian(residual, _DETAIL_SIGMA))
    # An unrelated match has twice the variance of the context. The membrane alone earns 0.5.
    variance = np.vdot(weight, compute_squared_norm(template - mean_color))
    variance += 1e-4 * compute_squared_norm(mean_color) + 1e-8  # A flat context matches well.
    return BlockFill(colors, 1 - 0.5 * min(float(costs.min() / (2 * variance)), 1))


def _find_matches(
    window: np.ndarray,
    source: np.ndarray,
    template: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
) -> list[Box]:
    """Return the boxes at the lowest local minima of the weighted squared gray-level difference."""
    channel_weights = np.full(window.shape[2], 1 / window.shape[2], np.float32)
    template_gray = template @ channel_weights
    mean_gray = np.vdot(weight, template_gray)
    template_gray = template_gray - mean_gray
    gray, missing = (window @ channel_weights - mean_gray) * source, (~source).astype(np.float32)
    variance = np.vdot(weight, template_gray**2)

    height, width = target.shape
    row_count, column_count = gray.shape[0] - height + 1, gray.shape[1] - width + 1
    dft_shape = [cv2.getOptimalDFTSize(side) for side in gray.shape]

    def compute_spectrum(array: np.ndarray) -> np.ndarray:
        padded = np.zeros(dft_shape, np.float32)
        padded[: array.shape[0], : array.shape[1]] = array
        return cv2.dft(padded, nonzeroRows=len(array))

    def correlate_spectra(*pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        product = np.sum([cv2.mulSpectrums(*pair, 0, conjB=True) for pair in pairs], 0)
        flags = cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT
        return cv2.idft(product, flags=flags, nonzeroRows=row_count)[:row_count, :column_count]

    gray_spectrum, weight_spectrum = compute_spectrum(gray), compute_spectrum(weight)
    # A missing context pixel costs as much as an unrelated one.
    costs = variance + correlate_spectra(
        (compute_spectrum(gray**2 + variance * missing), weight_spectrum),
        (gray_spectrum, compute_spectrum(-2 * weight * template_gray)),
    )
    costs -= _OFFSET_TOLERANCE * correlate_spectra((gray_spectrum, weight_spectrum)) ** 2
    missing_fraction = correlate_spectra(
        (compute_spectrum(missing), compute_spectrum(target / np.count_nonzero(target)))
    ).clip(0, 1)
    costs = np.maximum(costs, 0) + np.float32(0.02 * variance + EPSILON)
    costs *= 1 + _MISSING_SOURCE_PENALTY * np.sqrt(missing_fraction)
    costs[missing_fraction > 0.5 + missing_fraction.min() / 2] = np.inf
    minima = np.flatnonzero(costs <= cv2.erode(costs, np.ones((3, 3), np.uint8)))
    best = minima[np.argsort(costs.ravel()[minima], kind="stable")[:_MATCH_COUNT]]
    return [
        np.s_[top : top + height, left : left + width]
        for top, left in zip(*np.divmod(best, column_count), strict=True)
    ]


def _compute_color_costs(differences: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (K,) mean squares of (K, h, w, C) `differences` under (K, h, w) `weights`."""
    weights = weights.reshape(len(weights), 1, -1) + np.float32(EPSILON)
    weights /= weights.sum(-1, keepdims=True)
    differences = differences.reshape(len(weights), -1, differences.shape[-1])
    offsets = weights @ differences
    return (weights @ differences**2 - _OFFSET_TOLERANCE * offsets**2).sum((1, 2))
