"""Partition of an image among charts, by where each predicts best."""

import cv2
import numpy as np
import scipy

from npp_jax.geometry.chart import compute_displacements
from npp_jax.imaging.filters import blur_gaussian, make_gaussian_matrix
from npp_jax.imaging.masks import compute_distance_map
from npp_jax.imaging.resampling import EPSILON, PixelTransform, resize_image, resize_masked
from npp_jax.periodicity.features import BLOCK_COUNT
from npp_jax.periodicity.search import Candidate

NO_CHART = -1
OUTSIDE_SCORE = -1.0  # Marks the pixels of a score map at which the chart is undefined.
_NO_CHART_SCORE = -0.05  # Below 0, because no chart explains the plain parts of its own pattern.
_LABEL_COST = 0.04
_MARGIN = 0.12  # By which a later chart has to exceed the first, which has the most data.
_SCORE_SIGMA = 2.5  # Of the blur of the scores, in grid samples.
_GRID_SIZE = 64  # Borders are scored on about this many samples along each axis.


def compute_explained_variance_map(candidate: Candidate, shape: tuple[int, ...]) -> np.ndarray:
    """Return the fraction of local variance that `candidate` explains in an image of `shape`.

    It is negative where the prediction increases the error, and outside the frame of the chart.
    """
    chart, moments = candidate.chart, np.asarray(candidate.validation.moments)
    center, half_size = np.asarray(chart.frame)
    period = np.linalg.norm(compute_displacements(chart, center)[0] / half_size) * BLOCK_COUNT / 2
    moments = blur_gaussian(moments, float(np.clip(0.25 * period, 1.0, 2.5)))
    covariance, target_variance, predicted_variance = np.moveaxis(moments, -1, 0)
    # Fit one gain for the prediction, weighted toward the blocks where it correlates best.
    weight = (np.maximum(covariance, 0) ** 2 / (target_variance * predicted_variance + 1e-6)) ** 2
    gain = (weight * covariance).sum() / ((weight * predicted_variance).sum() + 1e-9)
    explained = (2 * gain * covariance - gain**2 * predicted_variance) / (
        target_variance + 0.05 * target_variance.mean() + 1e-6
    )
    to_image = PixelTransform(2 * half_size / BLOCK_COUNT, center - half_size + 0.5)
    upsampled = cv2.warpAffine(
        explained.clip(-0.5, 1), to_image.matrix[:2], shape[1::-1], borderMode=cv2.BORDER_REPLICATE
    )
    y, x = (
        (axis - center[i]) / half_size[i]
        for i, axis in zip((1, 0), np.ogrid[: shape[0], : shape[1]], strict=True)
    )
    scores = np.where((np.abs(x) <= 1) & (np.abs(y) <= 1), upsampled, np.float32(-0.1))
    tilt_x, tilt_y, depth = np.asarray(chart.homography)[2]
    scores[tilt_x * x + tilt_y * y + depth < 0.05 * depth] = OUTSIDE_SCORE  # Beyond the horizon.
    return scores


def compute_boundary_weights(known: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Return (H, W) weights of known pixels that decay with distance from `hole` and sum to 1."""
    weights = known * (np.exp(-compute_distance_map(hole) / (0.06 * np.sqrt(hole.size))) + 0.01)
    return weights / (weights.sum() + EPSILON)


def partition_by_rings(
    radius: np.ndarray, score_maps: list[np.ndarray], known: np.ndarray
) -> np.ndarray:
    """Label each pixel with the index of the score map that has the largest sum on its ring.

    All arrays are (H, W), and `radius` is in [0, 1].
    """
    ring = (radius * _GRID_SIZE).astype(int).clip(0, _GRID_SIZE - 1)
    sums = np.array([np.bincount(ring[known], scores[known], _GRID_SIZE) for scores in score_maps])
    return (sums @ make_gaussian_matrix(_GRID_SIZE, 1.5)).argmax(0)[ring]


def partition_by_scores(
    score_maps: list[np.ndarray], known: np.ndarray, boundary_weights: np.ndarray
) -> np.ndarray:
    """Label each pixel with the index of the best of the (H, W) `score_maps`, or with NO_CHART.

    An unknown pixel takes the scores of the nearest known ones. Each label after the first has to
    increase the mean score under `boundary_weights` by `_LABEL_COST`.
    """
    if not score_maps:
        return np.full(known.shape, NO_CHART)
    shape = tuple(max(round(n * _GRID_SIZE / np.sqrt(known.size)), 2) for n in known.shape)
    weights = resize_image(boundary_weights, shape)
    weights /= weights.sum() + EPSILON
    coverage = resize_image(known, shape)
    nearest = scipy.ndimage.distance_transform_edt(
        coverage < 0.5 * coverage.max(), return_distances=False, return_indices=True
    )
    scores = [np.full(shape, _NO_CHART_SCORE, np.float32)]
    for score_map in score_maps:
        coarse = resize_masked(np.maximum(score_map, -0.3), known, shape)[0]
        margin = _MARGIN * (len(scores) > 1)
        scores.append(blur_gaussian(coarse[tuple(nearest)], _SCORE_SIGMA) - margin)

    def compute_objective(selection: list[int]) -> float:
        best = np.maximum.reduce([scores[index] for index in selection])
        # Dropping the last chart saves nothing, so that a small surface remains.
        label_count = 2 if selection == [0] else len(selection)
        return float((best * weights).sum()) - _LABEL_COST * label_count

    selection = list(range(len(scores)))
    while len(selection) > 1:  # Backward elimination.
        subsets = ([index for index in selection if index != other] for other in selection)
        subset = max(subsets, key=compute_objective)
        if compute_objective(subset) < compute_objective(selection):
            break
        selection = subset
    labels, best = np.full(known.shape, NO_CHART), np.full(known.shape, -np.inf, np.float32)
    for index in selection:
        score = resize_image(scores[index], known.shape)
        is_best = score > best
        if index:
            is_best &= score_maps[index - 1] > OUTSIDE_SCORE
        labels[is_best], best[is_best] = index - 1, score[is_best]
    return labels
