"""The joints of a texture: mortar, grout, cracks and the gaps between its elements.

Joints cover less area than the faces between them, so they skew the distribution of colors toward
their own. That finds them whether they are light or dark, and a checkerboard has none.
`cell_counts` is the number of repeats along y and x. It divides the shape of the image.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit, logit
from skimage.filters import threshold_otsu

from npp_jax.imaging.filters import compute_squared_norm
from npp_jax.imaging.resampling import EPSILON
from npp_jax.imaging.wrapping import WrapAxes, blur_wrapped, filter_wrapped

_NOISE_SIGMA = 1.0  # In pixels.
_HIGH_PASS_SIGMAS = (1 / 16, 1 / 64)  # Of the side. The second suppresses the colors of the faces.
_SKEWNESS_RANGE = (0.25, 0.45)  # The strength rises from 0 to 1 over it.
_MIN_LIGHT_CONNECTIVITY = 0.6  # Light marks that form no network are highlights or specks.
_RIDGE_WEIGHT = 0.003  # Of the total variance. It keeps chroma noise out of the discriminant.
_LOG_ODDS_RANGE = 5.5  # Of being a joint, between the mean contrasts of faces and of joints.
_MIN_WIDTH, _MAX_WIDTH = 1.5, 64  # In pixels.


class Joints(NamedTuple):
    """The joints of an (H, W) texture."""

    probability: np.ndarray  # (H, W) float32.
    width: float  # In pixels.
    strength: float  # From 0, if the texture has no joints, to 1.


class _Proposal(NamedTuple):
    """A first estimate of the joints, from the mean cell."""

    skewness: float  # Positive if `mask` is the smaller class.
    mask: np.ndarray  # (H, W) bool.
    sigma: float  # Of the high-pass filter, in pixels.


def _average_cells(image: np.ndarray, cell_counts: tuple[int, int]) -> np.ndarray:
    """Replace each cell of `image` with the mean cell."""
    cells = image.reshape(cell_counts[0], image.shape[0] // cell_counts[0], cell_counts[1], -1)
    return np.broadcast_to(cells.mean((0, 2), keepdims=True), cells.shape).reshape(image.shape)


def _compute_skewness(values: np.ndarray) -> float:
    """Return the skewness of `values`, with outliers such as highlights clipped."""
    values = values.clip(*np.quantile(values, [0.01, 0.99]).tolist())
    values = values - values.mean()
    return float((values * values * values).mean() / (values.std() ** 3 + EPSILON))


def _measure_connectivity(mask: np.ndarray) -> float:
    """Return the fraction of `mask` in components that span half of the width or height."""
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
    is_long = stats[:, [cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH]] > np.divide(mask.shape, 2)
    return float(stats[is_long.any(1), cv2.CC_STAT_AREA].sum() / max(mask.sum(), 1))


def _measure_width(mask: np.ndarray, wrap_axes: WrapAxes) -> float:
    """Return the mean width of the strokes of `mask`, in pixels."""
    distance = filter_wrapped(
        lambda padded: cv2.distanceTransform(padded, cv2.DIST_L2, 5),
        mask.view(np.uint8),
        _MAX_WIDTH // 2,
        wrap_axes,
    )
    # Across a stroke of width w, the mean distance to the nearest pixel outside it is w / 4 + 0.5.
    return float(np.clip(4 * distance.sum() / max(mask.sum(), 1) - 2, _MIN_WIDTH, _MAX_WIDTH))


def _propose_joints(
    colors: np.ndarray, sigma: float, cell_counts: tuple[int, int], wrap_axes: WrapAxes
) -> _Proposal:
    """Split the mean cell, which is free of each face's own color, along its principal axis."""
    mean_cell = _average_cells(colors - blur_wrapped(colors, sigma, wrap_axes), cell_counts)
    samples = mean_cell.reshape(-1, colors.shape[2])
    axis = np.linalg.eigh(samples.T @ samples)[1][:, -1]
    lightness = mean_cell @ (axis if axis.sum() > 0 else -axis)
    skewness, is_light = _compute_skewness(lightness), lightness > threshold_otsu(lightness)
    if skewness > _SKEWNESS_RANGE[0] and _measure_connectivity(is_light) > _MIN_LIGHT_CONNECTIVITY:
        return _Proposal(skewness, is_light, sigma)
    return _Proposal(-skewness, ~is_light, sigma)


def _fit_discriminant(features: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the (F,) weights on zero-mean (H, W, F) `features` that best predict `mask`."""
    samples = features.reshape(mask.size, -1)
    covariance = samples.T @ samples
    covariance += np.eye(len(covariance)) * (_RIDGE_WEIGHT * np.trace(covariance) + EPSILON)
    return np.linalg.solve(covariance, (mask.ravel() - np.float32(mask.mean())) @ samples)


def find_joints(colors: np.ndarray, cell_counts: tuple[int, int], wrap_axes: WrapAxes) -> Joints:
    """Find the joints of (H, W, C) float32 `colors`.

    The mean cell labels the pixels roughly. A discriminant fitted to those labels then follows
    each joint where it deviates from the lattice, and the mean cell of the result is the prior.
    """
    side, cell_count = np.sqrt(colors[..., 0].size), cell_counts[0] * cell_counts[1]
    colors = blur_wrapped(colors, _NOISE_SIGMA, wrap_axes)
    sigmas = np.maximum(side * np.array(_HIGH_PASS_SIGMAS), 4 * _NOISE_SIGMA)
    proposal = max(
        (_propose_joints(colors, sigma, cell_counts, wrap_axes) for sigma in sigmas),
        key=lambda proposal: proposal.skewness,
    )
    strength = float(np.interp(proposal.skewness, _SKEWNESS_RANGE, (0, 1)))
    if strength == 0:
        return Joints(np.zeros(colors.shape[:2], np.float32), _MIN_WIDTH, 0.0)

    # The distance from the joints' color separates them from both lighter and darker faces.
    distance = np.sqrt(compute_squared_norm(colors - np.median(colors[proposal.mask], 0)))
    features = np.dstack([colors, distance])
    detail = features - blur_wrapped(features, proposal.sigma, wrap_axes)
    weights = _fit_discriminant(detail, proposal.mask)
    response = detail @ weights
    width = _measure_width(response > threshold_otsu(response), wrap_axes)

    # A top-hat keeps only narrow structures, so a face that has the joints' color stays a face.
    radius = int(1.6 * width) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    contrast = filter_wrapped(
        lambda padded: cv2.morphologyEx(padded, cv2.MORPH_TOPHAT, disc),
        features @ weights,
        2 * radius,
        wrap_axes,
    )
    threshold = threshold_otsu(contrast)
    class_gap = contrast[contrast >= threshold].mean() - contrast[contrast <= threshold].mean()
    log_odds = _LOG_ODDS_RANGE * (contrast - threshold) / (class_gap + EPSILON)
    # The prior is the frequency of a joint at the same phase in the other cells, Laplace-smoothed.
    likelihood = expit(log_odds)
    prior = (cell_count * _average_cells(likelihood, cell_counts) - likelihood + 1) / (
        cell_count + 1
    )
    return Joints(expit(log_odds + logit(prior)).astype(np.float32), width, strength)
