"""Homographies from image pixels to a plane, on the host in float64.

The third row of a homography gives the inverse depth of a pixel, which is positive on the plane.
"""

import numpy as np


def compute_inverse_depths(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the inverse depth of (..., 2) points. It is negative beyond the horizon."""
    return points @ homography[2, :2] + homography[2, 2]


def transform_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (3, 3) homography to (..., 2) points. Those beyond its horizon stay finite."""
    inverse_depths = np.maximum(compute_inverse_depths(homography, points), 1e-9)
    return (points @ homography[:2, :2].T + homography[:2, 2]) / inverse_depths[..., None]


def compute_jacobians(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the (..., 2, 2) derivative of the output (rows) by the input at (..., 2) points."""
    outer = transform_points(homography, points)[..., None] * homography[2, :2]
    inverse_depths = np.maximum(compute_inverse_depths(homography, points), 1e-9)
    return (homography[:2, :2] - outer) / inverse_depths[..., None, None]


def compute_magnifications(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the square root of the area that a pixel covers at each of (..., 2) points."""
    inverse_depths = np.maximum(compute_inverse_depths(homography, points), 1e-9)
    return np.sqrt(abs(np.linalg.det(homography)) / inverse_depths**3)


def make_similarity(scale: float, origin: np.ndarray) -> np.ndarray:
    """Return the (3, 3) matrix that subtracts the point `origin` and multiplies by `scale`."""
    return np.array([[scale, 0, -scale * origin[0]], [0, scale, -scale * origin[1]], [0, 0, 1]])


def make_camera_matrix(shape: tuple[int, ...]) -> np.ndarray:
    """Return the map from pixels to camera units: from the image's center, in longer sides."""
    return make_similarity(1 / max(shape[:2]), (np.array(shape[1::-1]) - 1) / 2)


def is_frontal(homography: np.ndarray, points: np.ndarray) -> bool:
    """Return whether a homography only scales and translates (N, 2) points, to within 2%."""
    jacobians = compute_jacobians(homography, points)
    scale = np.median(jacobians[:, 0, 0])
    return bool(np.abs(jacobians - scale * np.eye(2)).max() < 0.02 * scale)


def normalize_homography(
    homography: np.ndarray, points: np.ndarray, center: np.ndarray
) -> np.ndarray:
    """Apply the similarity that makes a plane upright, unmirrored and of unit scale.

    It rotates by quarter turns only. The scale is 1 at the best resolved of (N, 2) image `points`,
    and the origin is at the image point `center`, where the inverse depth is 1.
    """
    homography = homography / (compute_inverse_depths(homography, center) or 1)
    axes = np.linalg.inv(compute_jacobians(homography, center))
    axes /= np.linalg.norm(axes, axis=0)
    permutations = [
        np.diag([x, y])[order]
        for x in (1, -1)
        for y in (1, -1)
        for order in ([0, 1], [1, 0])
        if np.linalg.det(axes @ np.diag([x, y])[order].T) > 0
    ]
    rotation = np.eye(3)
    rotation[:2, :2] = max(permutations, key=lambda matrix: np.trace(axes @ matrix.T))
    homography = rotation @ homography
    points = np.vstack([points[compute_inverse_depths(homography, points) > 0], center])
    scale = 1 / np.quantile(compute_magnifications(homography, points), 0.05)
    return make_similarity(scale, transform_points(homography, center)) @ homography
