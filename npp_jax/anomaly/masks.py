"""Segmentation of the objects that occlude a pattern, from per-pixel anomaly scores."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from npp_jax.anomaly.scores import AnomalyFeatures, AnomalyScores
from npp_jax.geometry.unit_cell import CellAverager
from npp_jax.imaging.filters import blur_gaussian, blur_masked, compute_squared_norm
from npp_jax.imaging.masks import compute_distance_map, compute_interior_distance, label_components
from npp_jax.imaging.tv_segmentation import solve_tv_segmentation

_REWEIGHTING_COUNT = 3
_DEFAULT_THRESHOLD = 4.0  # The score at which the probability of an anomaly is 0.5.
_BOUNDARY_WEIGHT = 35.0  # The cost per pixel of boundary length, which suppresses speckle.
_MIN_AREA_FRACTION = 0.0012  # Of the image, for one connected component.


class AnomalySegmentation(NamedTuple):
    """The occluding objects of an image, and the anomaly probability of each pixel."""

    mask: np.ndarray  # (H, W) bool
    score: np.ndarray  # (H, W), from 0 to 1.


def segment_anomalies(
    image: np.ndarray,
    known: np.ndarray,
    averager: CellAverager,
    outlier_mask: np.ndarray,
    sensitivity: float,
) -> AnomalySegmentation:
    """Segment the objects that occlude the pattern.

    Args:
        image: (H, W, C) float32. The constants assume about 300 pixels per side.
        known: (H, W) mask of the valid pixels.
        averager: Averages each pixel with its repeats.
        outlier_mask: (H, W) mask of suspected anomalies, which the first iteration downweights.
        sensitivity: From 0 to 1. Higher values lower the threshold; 0.5 gives the default.
    """
    features = AnomalyFeatures(image, known, averager)
    threshold = _DEFAULT_THRESHOLD * 3 ** (1 - 2 * sensitivity)
    inlier_weight = (known * np.where(outlier_mask, 0.02, 1)).astype(np.float32)
    # Reweight iteratively, because an object inflates the variance that it is scored against.
    for _ in range(_REWEIGHTING_COUNT):
        scores = features.compute_scores(inlier_weight)
        score = scores.color + scores.structure
        outlier_probability = expit(2 * (blur_masked(score, known, 5.0) - 2.5))
        inlier_weight = (known * (1 - 0.93 * outlier_probability)).astype(np.float32)
    unary_term = np.where(known, (score - threshold).clip(-threshold, 4), -threshold)
    boundary_weight = _compute_boundary_weight(image, averager, inlier_weight)
    # The solver charges nothing along the image border, so it would select every dark corner.
    unary_term -= 0.3 * boundary_weight * (compute_interior_distance(known) < 2.5) / 2
    mask = solve_tv_segmentation(unary_term, boundary_weight) & known
    mask = _select_occluders(mask, scores, known, threshold)
    if mask.any():
        unary_term = np.where(known, score - 1.5 * threshold, -threshold)
        mask |= find_thin_structures(mask, unary_term, boundary_weight)
    return AnomalySegmentation(mask, known * expit(blur_gaussian(score, 2.0) - threshold))


def find_thin_structures(
    object_mask: np.ndarray, unary_term: np.ndarray, boundary_weight: np.ndarray
) -> np.ndarray:
    """Return the mask of thin parts, such as poles and legs, that are attached to `object_mask`.

    Their perimeter costs more than their area gains, so the segmentation is repeated with a quarter
    of `boundary_weight`. All arrays are (H, W).
    """
    candidates = solve_tv_segmentation(
        np.where(object_mask, 6, unary_term.clip(-6, 6)), 0.25 * boundary_weight
    )
    distance = compute_distance_map(object_mask)
    # That also dilates the objects, so keep only components that start near one and extend far.
    outer = candidates & (distance > 6)
    labels = cv2.connectedComponents(outer.view(np.uint8))[1]
    attached = np.intersect1d(labels[outer & (distance < 8)], labels[outer & (distance > 24)])
    return candidates & (compute_distance_map(np.isin(labels, attached)) < 8)


def _compute_boundary_weight(
    image: np.ndarray, averager: CellAverager, inlier_weight: np.ndarray
) -> np.ndarray:
    """Return (H, W) boundary costs that are lowest on image edges that the pattern lacks."""
    smoothed = blur_gaussian(image, 0.7)
    image_energy, residual_energy = (
        sum(map(compute_squared_norm, np.gradient(values, axis=(0, 1))))
        for values in (smoothed, smoothed - averager.average(smoothed, inlier_weight))
    )
    edges = np.sqrt(np.minimum(residual_energy, image_energy))
    return _BOUNDARY_WEIGHT / (1 + edges / (3 * np.average(edges, weights=inlier_weight) + 1e-4))


def _select_occluders(
    mask: np.ndarray, scores: AnomalyScores, known: np.ndarray, threshold: float
) -> np.ndarray:
    """Keep the large components of `mask` in which the structure of the pattern is absent.

    This rejects shadows and discolored bricks, where the structure continues.
    """
    labels, areas = label_components(mask)
    mean_structure, mean_correlation = (
        np.bincount(labels[known], values[known], len(areas)) / np.maximum(areas, 1)
        for values in (scores.structure, scores.correlation)
    )
    relative_correlation = mean_correlation / max(scores.correlation[known & ~mask].mean(), 0.1)
    is_occluder = (
        (mean_structure > 0.3 * threshold)
        & (relative_correlation < 0.6 * np.sqrt(_DEFAULT_THRESHOLD / threshold))
        & (areas > _MIN_AREA_FRACTION * mask.size)
    )
    return mask & is_occluder[labels]
