"""The line segments on a region and around it, as evidence for the pose of its plane."""

from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.geometry.homography import make_camera_matrix, make_similarity, transform_points
from npp_jax.geometry.plane_pose import LineEvidence, concatenate_evidence
from npp_jax.geometry.vanishing_points import (
    compute_angle_variances,
    compute_lengths,
    detect_segments,
    find_vanishing_points,
)
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import compute_distance_map, find_bounding_box
from npp_jax.imaging.resampling import PixelTransform, resize_array, resize_masked, sample_linear
from npp_jax.pipeline.crop import clip_outliers
from npp_jax.types import Box

_REGION_PIXEL_COUNT, _SCENE_PIXEL_COUNT = 1100**2, 900**2  # The limits for line detection.
_BORDER_WIDTH = 0.015  # In camera units. A rough mask misses the surface's edge by this much.
_INDEPENDENT_LENGTH = 40.0  # Pixels of a segment that count as one observation.

_DIRECTION_CONCENTRATION = 8.0  # Of a von Mises kernel, whose width is then 10 degrees.
_UNIFORM_WEIGHT = 10.0  # Observations. Fewer segments than this say little about their density.


class _SegmentClass(NamedTuple):
    """The parameters of the segments in one part of the image."""

    priors: tuple[float, float, float]  # As in `LineEvidence`.
    max_weight: float  # In total. Their errors are correlated, so more segments add nothing.
    max_count: int


_INTERIOR = _SegmentClass((0.3, 0.3, 0.02), 100, 700)
_BORDER = _SegmentClass((0.25, 0.25, 0.08), 15, 100)
_EXTERIOR = _SegmentClass((0.15, 0.15, 0.15), 30, 400)


class SceneLines(NamedTuple):
    """The segments of an image, relative to a region."""

    interior: LineEvidence
    exterior: LineEvidence  # Including the segments along the region's border.
    vanishing_points: np.ndarray  # (P, 3) candidates, in camera units.


def _detect_box_segments(
    image: InputImage, known: np.ndarray, box: Box, pixel_count: int
) -> tuple[np.ndarray, PixelTransform]:
    """Return the segments in the `known` pixels of a reduced `box`, and its map to the image."""
    known = known[box]
    scale = max(np.sqrt(known.size / pixel_count), 1)
    shape = tuple(max(round(n / scale), 2) for n in known.shape)
    pixels = image.color[box]
    if pixels.dtype.kind == "u":  # Integers are finite, so they need no masking at full size.
        pixels = resize_array(pixels, shape, cv2.INTER_AREA)
    else:
        pixels = resize_masked(np.where(known[..., None], pixels, 0), known, shape)[0]
    known = resize_array(known * np.uint8(255), shape, cv2.INTER_AREA) == 255
    gray = pixels.mean(-1, np.float32, keepdims=True) * known[..., None]
    if image.pixels.dtype.kind == "f":
        gray = clip_outliers(gray, np.empty((0, 1)))
    segments = detect_segments(gray[..., 0] / (np.abs(gray).max() or 1), known)
    return segments.astype(float), PixelTransform.from_box(box, shape)


def _estimate_direction_densities(segments: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the smoothed density of directions at each segment's own, which is 1 if uniform.

    Foreshortened gravel has mostly horizontal segments, which must not pass for parallel lines.
    """
    angles = np.arctan2(*(segments[:, 1] - segments[:, 0]).T)
    kernel = np.exp(_DIRECTION_CONCENTRATION * np.cos(2 * np.subtract.outer(angles, angles)))
    densities = kernel @ weights / np.i0(_DIRECTION_CONCENTRATION)
    return (densities + _UNIFORM_WEIGHT) / (weights.sum() + _UNIFORM_WEIGHT)


def _make_evidence(
    segments: np.ndarray, to_camera: np.ndarray, segment_class: _SegmentClass
) -> tuple[LineEvidence, np.ndarray]:
    """Return the evidence of the longest `segments`, and their (P, 3) vanishing points."""
    segments = segments[np.argsort(-compute_lengths(segments))[: segment_class.max_count]]
    weights = compute_lengths(segments) / _INDEPENDENT_LENGTH
    weights /= max(weights.sum() / segment_class.max_weight, 1)
    points = np.zeros((0, 3))
    if len(segments) >= 4:
        center = segments.mean((0, 1))
        points = find_vanishing_points(segments - center, weights)[0]
        points = points @ (to_camera @ make_similarity(1, -center)).T
    priors = np.tile(segment_class.priors, (len(segments), 1))
    variances = compute_angle_variances(segments)
    densities = _estimate_direction_densities(segments, weights)
    segments = transform_points(to_camera, segments)
    return LineEvidence(segments, variances, weights, priors, densities), points


def detect_scene_lines(image: InputImage, region: np.ndarray) -> SceneLines:
    """Detect the segments within a nonempty (H, W) `region`, along its border and elsewhere."""
    to_camera, valid = make_camera_matrix(region.shape), image.find_valid_pixels()
    segments, transform = _detect_box_segments(
        image, region, find_bounding_box(region), _REGION_PIXEL_COUNT
    )
    parts = [_make_evidence(segments, to_camera @ transform.matrix, _INTERIOR)]
    if np.count_nonzero(region) < np.count_nonzero(valid):
        box = np.s_[0 : region.shape[0], 0 : region.shape[1]]
        segments, transform = _detect_box_segments(image, valid, box, _SCENE_PIXEL_COUNT)
        shape = tuple(np.rint(region.shape / transform.scale[::-1]).astype(int))
        inside = resize_array(region.view(np.uint8), shape, cv2.INTER_NEAREST_EXACT) > 0
        if len(segments):
            distance_map = compute_distance_map(inside) - compute_distance_map(~inside)
            distances = sample_linear(distance_map, segments)
            is_border = np.abs(distances).max(1) < _BORDER_WIDTH * max(shape)
            is_exterior = ~is_border & (distances.mean(1) > 0)
            parts += [
                _make_evidence(segments[selected], to_camera @ transform.matrix, segment_class)
                for selected, segment_class in ((is_border, _BORDER), (is_exterior, _EXTERIOR))
            ]
    interior, *others = (evidence for evidence, _ in parts)
    empty = LineEvidence(*(field[:0] for field in interior))
    # The axes of the image are candidates too, for directions that have too few segments.
    points = np.concatenate([*(points[:4] for _, points in parts), np.eye(2, 3)])
    return SceneLines(interior, concatenate_evidence(empty, *others), points)
