"""Fitting the plane of a region to line segments, to a rectangle's corners, or to a lattice."""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from npp_jax.errors import InputError
from npp_jax.geometry.chart import Chart
from npp_jax.geometry.homography import (
    compute_inverse_depths,
    make_camera_matrix,
    normalize_homography,
    transform_points,
)
from npp_jax.geometry.plane_pose import (
    LineEvidence,
    PlanePose,
    compute_isotropy_gain,
    compute_log_likelihoods,
    compute_tilt_gain,
    concatenate_evidence,
    list_poses,
    make_homography,
    make_least_tilted_pose,
    make_pose,
    select_focal_length,
    select_pose,
)
from npp_jax.geometry.vanishing_points import compute_lengths
from npp_jax.imaging.masks import sample_mask_points
from npp_jax.pipeline.line_evidence import SceneLines

type PlaneMethod = Literal["corners", "lattice", "vanishing points", "none"]

_MIN_LOG_LIKELIHOOD = 12.0  # The best pose for an irregular texture reaches about 5.
_DECISIVE_LOG_LIKELIHOOD = 50.0  # The curved edges of a repeated motif stay below this.
_MIN_TILT_GAIN = 6.0
_MIN_ISOTROPY_GAIN = -3.0
_CORNER_STD = 0.001  # Of a click, in camera units, and at least one pixel.
_CORNER_WEIGHT = 1000.0  # With the variance scaled alike, Student's t becomes a Gaussian.
_WEIGHT_BESIDE_CORNERS = 0.3  # Of detected segments.
_MIN_EXACT_COVERAGE = 0.2  # Of the region. Lines may correct the corners of a smaller rectangle.
_MIN_VISIBLE_FRACTION = 0.1  # Of the region, on the near side of the horizon.


class Plane(NamedTuple):
    """The plane of a region of an image."""

    # (3, 3) from image (x, y) to square-on coordinates: in true proportions, level, unmirrored,
    # and one unit per pixel where the region is best resolved. Its third row is positive on the
    # plane and negative beyond its horizon.
    homography: np.ndarray
    method: PlaneMethod  # With "none", `homography` is the identity.
    chart: Chart | None = None  # Of the region's pattern, in image pixels.
    focal_length: float | None = None  # In pixels. None if `method` is "none".


class LineFit(NamedTuple):
    """A plane from vanishing points, and which segments support it."""

    plane: Plane
    has_courses: bool = False  # Whether the region's own segments follow an axis.
    is_determined: bool = False  # Whether they do so clearly, and other lines give the tilt.
    # Whether the region's texture lies in the plane: it has clear courses, or is foreshortened as
    # the scene predicts. A hedge or bark does not.
    is_flat: bool = False


def _sample_camera_points(region: np.ndarray) -> np.ndarray:
    """Return points of the (H, W) `region` that have to be on its plane, in camera units."""
    points = transform_points(make_camera_matrix(region.shape), sample_mask_points(region, 100))
    return 0.4 * points if region.all() else points  # A whole photo may include the horizon.


def _make_plane(
    pose: PlanePose, region: np.ndarray, method: PlaneMethod, center: np.ndarray | None = None
) -> Plane:
    """Convert `pose` to pixels. `center` is a pixel on the plane; by default, the median one."""
    points, to_camera = sample_mask_points(region, 500), make_camera_matrix(region.shape)
    center = np.median(points, 0) if center is None else center
    homography = make_homography(pose, transform_points(to_camera, center)) @ to_camera
    focal_length = float(pose.focal_length) * max(region.shape)
    return Plane(normalize_homography(homography, points, center), method, None, focal_length)


def fit_plane_to_lines(lines: SceneLines, region: np.ndarray) -> LineFit:
    """Return the most probable plane of the (H, W) `region`, if its lines are significant."""
    points, poses = _sample_camera_points(region), list_poses(lines.vanishing_points)
    parts = [lines.interior, lines.exterior]
    pose = select_pose(poses, concatenate_evidence(*parts), points)
    has_courses = bool(compute_log_likelihoods(pose, lines.interior).sum() > _MIN_LOG_LIKELIHOOD)
    if not has_courses:  # The region's segments are noise, which would only disturb the others.
        parts = [lines.exterior]
        if len(lines.exterior.weights):
            pose = select_pose(poses, lines.exterior, points)
        if compute_log_likelihoods(pose, lines.exterior).sum() < _MIN_LOG_LIKELIHOOD:
            return LineFit(Plane(np.eye(3), "none"))
    evidence = concatenate_evidence(*parts)
    has_tilt = compute_tilt_gain(pose, parts) > _MIN_TILT_GAIN
    if not has_tilt:
        pose = make_least_tilted_pose(pose, evidence, points.mean(0))
    total, exterior = (
        compute_log_likelihoods(pose, part).sum() for part in (evidence, lines.exterior)
    )
    is_decisive = has_courses and total > _DECISIVE_LOG_LIKELIHOOD
    is_flat = is_decisive or (
        exterior > _MIN_LOG_LIKELIHOOD
        and compute_isotropy_gain(pose, lines.interior) > _MIN_ISOTROPY_GAIN
    )
    plane = _make_plane(pose, region, "vanishing points")
    return LineFit(plane, has_courses, bool(is_decisive and has_tilt), bool(is_flat))


def fit_plane_to_corners(lines: SceneLines, region: np.ndarray, corners: np.ndarray) -> Plane:
    """Return the plane of the (H, W) `region` on which (4, 2) `corners` bound a rectangle.

    Raises:
        InputError: `region` is not on that plane.
    """
    quadrilateral = transform_points(make_camera_matrix(region.shape), corners)
    edges = np.stack([quadrilateral, np.roll(quadrilateral, -1, 0)], 1)
    variances = 2 * (max(_CORNER_STD, 1 / max(region.shape)) / compute_lengths(edges)) ** 2
    detected = concatenate_evidence(lines.interior, lines.exterior)
    evidence = concatenate_evidence(
        detected._replace(weights=_WEIGHT_BESIDE_CORNERS * detected.weights),
        LineEvidence(
            edges,
            _CORNER_WEIGHT * variances,
            np.full(4, _CORNER_WEIGHT),
            np.eye(3)[[0, 1, 0, 1]],
            np.ones(4),
        ),
    )
    sides = np.cross(*np.dstack([edges, np.ones((4, 2))]).swapaxes(0, 1))
    # A small rectangle fixes its vanishing points poorly, so the detected ones are candidates too.
    points, poses = np.cross(sides[:2], sides[2:]), list_poses(lines.vanishing_points)
    exact = make_pose(np.array([points] * 3), np.array([0.5, 1, 2]))
    candidates = PlanePose(
        np.concatenate([exact.axes, poses.axes, poses.axes[:, ::-1]]),
        np.concatenate([exact.focal_length, poses.focal_length, poses.focal_length]),
    )
    pose = select_pose(candidates, evidence, quadrilateral)
    area = cv2.contourArea(corners.astype(np.float32))
    if area > _MIN_EXACT_COVERAGE * np.count_nonzero(region):
        pose = make_pose(points, pose.focal_length)
    plane = _make_plane(pose, region, "corners", corners.mean(0))
    inverse_depths = compute_inverse_depths(plane.homography, sample_mask_points(region, 500))
    if np.mean(inverse_depths > 0) < _MIN_VISIBLE_FRACTION:
        raise InputError(f"the mask lies beyond the horizon of corners {corners.round(1).tolist()}")
    return plane


def fit_plane_to_lattice(lines: SceneLines, region: np.ndarray, to_cells: np.ndarray) -> Plane:
    """Return the plane of the (H, W) `region` that has a lattice's horizon.

    `to_cells` is the (3, 3) map from pixels to multiples of its most nearly rectangular cell.
    """
    points = (make_camera_matrix(region.shape) @ np.linalg.inv(to_cells))[:, :2].T
    return _make_plane(select_focal_length(points, lines.exterior), region, "lattice")
