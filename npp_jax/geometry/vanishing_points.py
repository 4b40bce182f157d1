"""Line segments, their vanishing points, and the planes that pairs of those span.

Segments are (N, 2, 2) arrays of end points. Vanishing points are homogeneous 3-vectors in
coordinates whose origin is a given center pixel.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.filters import blur_masked, inpaint_pull_push
from npp_jax.imaging.masks import compute_distance_map
from npp_jax.imaging.resampling import EPSILON, sample_image

_MIN_LENGTH = 10.0  # Pixels. The direction of a shorter segment is mostly noise.
_END_POINT_STD = 0.5  # Pixels.
_ANGLE_STD = 0.008  # Radians, for lens distortion and uneven courses.
_HYPOTHESIS_COUNT = 400
_MAX_SEGMENTS = 600
_VANISHING_POINT_COUNT = 5
_MIN_AXIS_SINE = 0.2  # Of the angle between the two axes of a plane, at the center.
_MIN_DEPTH_RATIO = 0.25  # Inverse depth on the plane's support, relative to that at the center.


def detect_segments(gray: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Detect line segments in the known pixels of an (H, W) image, including faint ones."""
    detail = (gray - blur_masked(gray, known, 6.0)) * known
    contrast = blur_masked(np.abs(detail), known, 12.0) + 0.004
    # Local normalization gives thin grout as much contrast as the furniture beside it.
    levels = 127.5 + 127 * np.tanh(inpaint_pull_push(detail / (3 * contrast), known))
    return detect_strong_segments(levels, known)


def detect_strong_segments(levels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Detect the edges that are steeper than about 8 per pixel in (H, W) `levels` of 0 to 255."""
    lines = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE, 0.8, 0.6, 3.0).detect(
        levels.clip(0, 255).astype(np.uint8)
    )[0]
    segments = np.zeros((0, 2, 2), np.float32) if lines is None else lines.reshape(-1, 2, 2)
    segments = segments[compute_lengths(segments) >= _MIN_LENGTH]
    if not len(segments):
        return segments
    clearance = sample_image(compute_distance_map(~known), segments.mean(1)[None], cv2.INTER_LINEAR)
    return segments[clearance[0] > 2.5]


def compute_lengths(segments: np.ndarray) -> np.ndarray:
    """Return the (N,) lengths of segments."""
    vectors = segments[:, 1] - segments[:, 0]
    return np.linalg.norm(vectors, axis=1)


def compute_squared_sines(segments: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the (P, N) squared sine of the angle by which each segment misses (P, 3) points."""
    x, y = segments.mean(1).T
    along_x, along_y = (segments[:, 1] - segments[:, 0]).T / compute_lengths(segments)
    to_x, to_y = points[:, :1] - points[:, 2:] * x, points[:, 1:2] - points[:, 2:] * y
    return (to_x * along_y - to_y * along_x) ** 2 / (to_x**2 + to_y**2 + EPSILON)


def compute_angle_variances(segments: np.ndarray) -> np.ndarray:
    """Return the (N,) variance of the direction of detected segments, in squared radians."""
    return (2 * _END_POINT_STD / compute_lengths(segments)) ** 2 + _ANGLE_STD**2


def _compute_inlier_weights(segments: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (P, N) weights in [0, 1]: how exactly each segment aims at each of (P, 3) points."""
    squared_errors = compute_squared_sines(segments, points) / compute_angle_variances(segments)
    return np.exp(-0.5 * np.minimum(squared_errors, 40))


def find_vanishing_points(
    segments: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the strongest vanishing points by sequential RANSAC and reweighted least squares.

    Args:
        segments: (N, 2, 2), in coordinates centered on the area of interest.
        weights: (N,) importance of each segment.

    Returns:
        (P, 3) vanishing points, strongest first, and the (P, N) support of each by each segment.
    """
    rng, remaining = np.random.default_rng(0), weights.astype(float)
    scale = np.array([1, 1, 1 / (np.abs(segments).mean() + 1)])  # Conditions the least squares.
    ends = np.concatenate([segments, np.ones((len(segments), 2, 1))], -1)
    lines = np.cross(ends[:, 0], ends[:, 1]) / compute_lengths(segments)[:, None] * scale
    points: list[np.ndarray] = []
    supports = []
    while len(points) < _VANISHING_POINT_COUNT and remaining.sum() > 0.05 * weights.sum():
        pairs = rng.choice(len(lines), (2, _HYPOTHESIS_COUNT), p=remaining / remaining.sum())
        hypotheses = np.cross(*lines[pairs]) * scale
        hypotheses = hypotheses[np.abs(hypotheses).max(1) > 1e-9]
        if not len(hypotheses):
            break
        point = hypotheses[(_compute_inlier_weights(segments, hypotheses) @ remaining).argmax()]
        for _ in range(4):
            inliers = _compute_inlier_weights(segments, point[None])[0]
            distance = np.square(point[:2] - point[2] * segments.mean(1)).sum(1)
            precision = inliers * remaining * compute_lengths(segments) / (distance + EPSILON)
            point = np.linalg.eigh(lines.T * precision @ lines)[1][:, 0] * scale
        points.append(point)
        supports.append(inliers * remaining)
        remaining = remaining * (inliers < 0.02)
    return np.reshape(points, (-1, 3)), np.reshape(supports, (len(points), len(segments)))


class ScenePlanes(NamedTuple):
    """The perspective around a hole, strongest first."""

    # (3, 3) maps from pixels to a plane whose axes are two vanishing directions. Each takes the
    # hole's centroid to the origin, at unit scale.
    homographies: list[np.ndarray]
    vanishing_points: np.ndarray  # (P, 3), in homogeneous pixel coordinates.


def find_planes(segments: np.ndarray, hole: np.ndarray, count: int) -> ScenePlanes:
    """Find the vanishing points around a hole, and up to `count` planes.

    A plane is a pair of vanishing points whose segments lie in the same places.
    """
    if len(segments) < 4:
        return ScenePlanes([], np.zeros((0, 3)))
    center = np.argwhere(hole).mean(0)[::-1]
    distance = sample_image(compute_distance_map(hole), segments.mean(1)[None], cv2.INTER_LINEAR)[0]
    radius = 0.3 * np.sqrt(np.count_nonzero(hole)) + 10
    weights = compute_lengths(segments) / (1 + (distance / radius) ** 2) ** 1.5
    order = np.argsort(-weights)[:_MAX_SEGMENTS]
    segments, weights = segments[order] - center, weights[order]
    points, supports = find_vanishing_points(segments, weights)
    in_pixels = points + points[:, 2:] * [*center, 0]
    midpoints = segments.mean(1)
    separation = np.square(midpoints[:, None] - midpoints).sum(-1)
    # Boards and bars give one direction only, so the vertical always stands by as a second.
    points = np.vstack([points, [0, 1, 0]])
    supports = np.vstack([supports, 0.02 * weights])
    densities = supports @ np.exp(-np.minimum(separation / (2 * radius**2), 40))
    planes = []
    for first, second in itertools.combinations(range(len(points)), 2):
        axes = points[[first, second]]
        axes = axes / (np.linalg.norm(axes[:, :2], axis=1, keepdims=True) + EPSILON)
        if (sine := abs(np.linalg.det(axes[:, :2]))) < _MIN_AXIS_SINE:
            continue
        homography = np.linalg.inv(np.c_[axes.T, [0, 0, 1]])
        depth_ratio = midpoints @ homography[2, :2] + 1
        overlap = weights * np.sqrt(densities[first] * densities[second])
        score = sine * overlap[depth_ratio > _MIN_DEPTH_RATIO].sum()
        centered = homography @ np.array([[1, 0, -center[0]], [0, 1, -center[1]], [0, 0, 1]])
        if np.abs(homography[2, :2]).max() * radius < 0.6:
            planes.append((score, centered))
    planes.sort(key=lambda pair: -pair[0])
    return ScenePlanes([homography for _, homography in planes[:count]], in_pixels)
