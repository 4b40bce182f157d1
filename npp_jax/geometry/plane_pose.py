"""The orientation of a plane and the focal length, as the mode of one posterior.

The camera is a pinhole with square pixels and a central principal point. Points are in camera
units: from the center of the image, in units of its longer side.

Each line segment runs along one of the plane's two perpendicular axes, along its normal, or along
none. Segments on the plane mostly follow its axes. Those elsewhere in a built scene follow all
three directions, so they determine what the plane's own segments leave open.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from npp_jax.geometry.vanishing_points import compute_squared_sines
from npp_jax.imaging.resampling import EPSILON

_TYPICAL_FOCAL_LENGTH = 0.8  # 29 mm on a full-frame sensor.
_LOG_FOCAL_STD = 0.4
_FOCAL_LENGTHS = np.geomspace(0.35, 4, 9)  # The initial values, and the bounds.
_COSINE_STD = 0.03  # Of the angle between the axes, for an off-center principal point.
_EXACT_COSINE_STD = 0.01  # The same for an uncropped photo, which is the usual case.
_OBLIQUE_LOG_ODDS = -6.0  # That a lattice has no rectangular cell.
_FACING_WEIGHT = 2.0  # The prior is the cosine of the viewing angle to this power.
_FLOOR_LOG_ODDS = 5.0  # That a region below the horizon is a floor rather than a wall.
_HORIZON_WEIGHT = 200.0  # The cost if all of the region is beyond the plane's horizon.
_REFINED_COUNT = 5
_PARAMETER_UNIT = 0.01  # Of the optimizer, so that its first step stays within a mode.


class LineEvidence(NamedTuple):
    """Line segments and the parameters of their mixture model."""

    segments: np.ndarray  # (N, 2, 2) in camera units.
    variances: np.ndarray  # (N,) of their directions, in squared radians.
    weights: np.ndarray  # (N,) below 1 where segments are not independent observations.
    # (N, 3): the prior probability of each axis and of the normal. The rest is that of an outlier.
    priors: np.ndarray
    outlier_densities: np.ndarray  # (N,) of an outlier at each segment's direction; 1 if uniform.


class PlanePose(NamedTuple):
    """A plane's orientation in camera space. Both fields may have a leading batch axis."""

    axes: np.ndarray  # (2, 3) unit vectors.
    focal_length: np.ndarray  # () in camera units.

    @property
    def directions(self) -> np.ndarray:
        """(3, 3): the two axes and the normal."""
        normal = _normalize_vectors(np.cross(self.axes[..., 0, :], self.axes[..., 1, :]))
        return np.concatenate([self.axes, normal[..., None, :]], -2)

    @property
    def vanishing_points(self) -> np.ndarray:
        """(3, 3): the homogeneous image of each of `directions`."""
        return _scale_depths(self.directions, 1 / self.focal_length)


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + EPSILON)


def _scale_depths(vectors: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Multiply the last component of (..., N, 3) vectors by `factor`, which has shape (...)."""
    depth_scale = np.asarray(factor)[..., None, None]
    scales = np.where([False, False, True], depth_scale, 1)
    return vectors * scales


def concatenate_evidence(*parts: LineEvidence) -> LineEvidence:
    """Return the union of the segments of `parts`."""
    return LineEvidence(*map(np.concatenate, zip(*parts, strict=True)))


def make_pose(vanishing_points: np.ndarray, focal_length: np.ndarray) -> PlanePose:
    """Return the pose whose axes have the (..., 2, 3) homogeneous `vanishing_points`."""
    return PlanePose(
        _normalize_vectors(_scale_depths(vanishing_points, focal_length)), focal_length
    )


def make_homography(pose: PlanePose, point: np.ndarray) -> np.ndarray:
    """Return the map from camera units to the plane, with `point` at the origin."""
    return np.linalg.inv(np.c_[pose.vanishing_points[:2].T, [*point, 1]])


def compute_likelihood_ratios(pose: PlanePose, evidence: LineEvidence) -> np.ndarray:
    """Return the (..., 3, N) prior-weighted density of each direction, over that of an outlier."""
    points = pose.vanishing_points
    squared_sines = compute_squared_sines(evidence.segments, points.reshape(-1, 3))
    # Student's t with 3 degrees of freedom, whose tails also widen the basin of each mode.
    ratios = 2 / np.sqrt(3 * evidence.variances) / (1 + squared_sines / 3 / evidence.variances) ** 2
    ratios /= evidence.outlier_densities
    return ratios.reshape(*points.shape[:-1], len(evidence.weights)) * evidence.priors.T


def compute_log_likelihoods(pose: PlanePose, evidence: LineEvidence) -> np.ndarray:
    """Return the (..., N) weighted log-likelihood of each segment, relative to an outlier."""
    outlier_priors = np.maximum(1 - evidence.priors.sum(1), 0)
    ratios = compute_likelihood_ratios(pose, evidence).sum(-2)
    return evidence.weights * np.log(outlier_priors + ratios + EPSILON)


def _find_dominant_direction(pose: PlanePose, evidence: LineEvidence) -> int:
    """Return the index of the axis that the most segments follow."""
    return int(
        (np.log1p(compute_likelihood_ratios(pose, evidence)[:2]) @ evidence.weights).argmax()
    )


def compute_tilt_gain(pose: PlanePose, parts: Sequence[LineEvidence]) -> float:
    """Return the log-likelihood that the other directions add to the dominant axis.

    Parallel lines alone leave the rotation about their direction open. In each of `parts`, the
    other directions get the priors that suit it best, since they may have few segments or none.
    """
    is_dominant = np.arange(3) == _find_dominant_direction(pose, concatenate_evidence(*parts))
    gain = 0.0
    for part in parts:
        totals = [
            compute_log_likelihoods(
                pose, part._replace(priors=part.priors * np.where(is_dominant, 1, factor))
            ).sum()
            for factor in (0, 0.1, 0.3, 1)
        ]
        gain += max(totals) - totals[0]
    return float(gain)


def compute_isotropy_gain(pose: PlanePose, evidence: LineEvidence) -> float:
    """Return the log-likelihood of directions uniform on the plane, over uniform in the image."""
    points, (start, stop) = pose.vanishing_points[:2], evidence.segments.swapaxes(0, 1)
    axes = points[:, :2] - points[:, 2:] * (start + stop)[:, None] / 2
    normals = _normalize_vectors(stop - start)[:, ::-1] * (1, -1)
    spreads = np.square((axes * normals[:, None]).sum(-1)).sum(-1)
    densities = np.abs(np.linalg.det(axes)) / (spreads + EPSILON)
    return float(evidence.weights @ np.log(densities + EPSILON))


def make_least_tilted_pose(pose: PlanePose, evidence: LineEvidence, point: np.ndarray) -> PlanePose:
    """Rotate `pose` about its dominant axis until it faces the camera at the image `point`."""
    typical = make_pose(pose.vanishing_points[:2], np.array(_TYPICAL_FOCAL_LENGTH))
    axis = typical.axes[_find_dominant_direction(pose, evidence)]
    other = _normalize_vectors(np.cross(axis, [*point, _TYPICAL_FOCAL_LENGTH]))
    return typical._replace(axes=np.array([axis, other]))


def _compute_log_focal_prior(focal_length: np.ndarray) -> np.ndarray:
    return -0.5 * (np.log(focal_length / _TYPICAL_FOCAL_LENGTH) / _LOG_FOCAL_STD) ** 2


def select_focal_length(vanishing_points: np.ndarray, evidence: LineEvidence) -> PlanePose:
    """Return the most probable pose in the plane of a cell's (2, 3) `vanishing_points`.

    The cell is probably a rectangle, but need not be: only its first side becomes an axis.
    """
    focal_lengths = np.geomspace(_FOCAL_LENGTHS[0], _FOCAL_LENGTHS[-1], 200)
    cells = make_pose(np.tile(vanishing_points, (len(focal_lengths), 1, 1)), focal_lengths)
    first, _, normal = cells.directions.swapaxes(0, 1)
    poses = PlanePose(np.stack([first, np.cross(normal, first)], 1), focal_lengths)
    cosines = cells.axes.prod(-2).sum(-1)
    index = np.argmax(
        np.logaddexp(-0.5 * (cosines / _EXACT_COSINE_STD) ** 2, _OBLIQUE_LOG_ODDS)
        + _compute_log_focal_prior(focal_lengths)
        + np.maximum(compute_log_likelihoods(poses, evidence).sum(-1), 0)
    )
    return PlanePose(poses.axes[index], poses.focal_length[index])


def compute_log_posterior(
    pose: PlanePose, evidence: LineEvidence, region_points: np.ndarray
) -> np.ndarray:
    """Return the log posterior of a pose, given (M, 2) points that lie on the plane."""
    directions = pose.directions
    rays = _scale_depths(np.c_[region_points, np.ones(len(region_points))], pose.focal_length)
    cosines = (_normalize_vectors(rays) * directions[..., 2:, :]).sum(-1)
    side = np.sign(cosines.mean(-1, keepdims=True))
    downward = directions[..., 2, 1] * side[..., 0]
    is_floor = downward > np.abs(directions[..., :2, 1]).max(-1)
    axis_cosine = pose.axes.prod(-2).sum(-1)
    return (
        compute_log_likelihoods(pose, evidence).sum(-1)
        - 0.5 * (axis_cosine / _COSINE_STD) ** 2
        - 1.5 * np.log1p((axis_cosine / _EXACT_COSINE_STD) ** 2)
        + _compute_log_focal_prior(pose.focal_length)
        + _FACING_WEIGHT * np.log(np.abs(cosines.mean(-1)) + EPSILON)
        + _FLOOR_LOG_ODDS * is_floor
        - _HORIZON_WEIGHT * (0.5 - side * cosines / 0.04).clip(0, 1).mean(-1)
    )


def refine_pose(pose: PlanePose, evidence: LineEvidence, region_points: np.ndarray) -> PlanePose:
    """Ascend from `pose` to the nearest mode of `compute_log_posterior`."""
    tangents = np.array([scipy.linalg.null_space(axis[None]).T for axis in pose.axes])

    def apply_step(steps: np.ndarray) -> PlanePose:
        steps = steps * _PARAMETER_UNIT
        offsets = (steps[..., :4].reshape(*steps.shape[:-1], 2, 2, 1) * tangents).sum(-2)
        # The vanishing points are the parameters, since segments fix them at any focal length.
        points = _scale_depths(pose.axes + offsets, 1 / pose.focal_length)
        focal_length = pose.focal_length * np.exp((10 * steps[..., 4]).clip(-5, 5))
        return make_pose(points, focal_length.clip(*_FOCAL_LENGTHS[[0, -1]]))

    def compute_cost_and_gradient(step: np.ndarray) -> tuple[float, np.ndarray]:
        stencil = step + 1e-4 * np.eye(6, 5, -1)
        costs = -compute_log_posterior(apply_step(stencil), evidence, region_points)
        return costs[0], (costs[1:] - costs[0]) / 1e-4

    options = {"maxiter": 40, "gtol": 0.01}
    return apply_step(
        scipy.optimize.minimize(compute_cost_and_gradient, np.zeros(5), jac=True, options=options).x
    )


def list_poses(vanishing_points: np.ndarray) -> PlanePose:
    """Return the batch of poses in which two of (P, 3) points are two axes, or axis and normal."""
    pairs = vanishing_points[list(itertools.combinations(range(len(vanishing_points)), 2))]
    poses = make_pose(
        np.tile(pairs, (len(_FOCAL_LENGTHS), 1, 1)), _FOCAL_LENGTHS.repeat(len(pairs))
    )
    cosines = np.abs(poses.axes.prod(-2).sum(-1)).reshape(len(_FOCAL_LENGTHS), -1)
    is_plausible = (cosines < np.minimum(cosines.min(0) + 0.05, 0.3)).ravel()
    directions = poses.directions[is_plausible]
    return PlanePose(
        np.concatenate([directions[:, pair] for pair in ([0, 1], [0, 2], [1, 2])]),
        np.tile(poses.focal_length[is_plausible], 3),
    )


def select_pose(poses: PlanePose, evidence: LineEvidence, region_points: np.ndarray) -> PlanePose:
    """Refine the best distinct poses of a batch, and return the most probable."""
    scores = np.concatenate(
        [
            compute_log_posterior(
                PlanePose(poses.axes[start : start + 64], poses.focal_length[start : start + 64]),
                evidence,
                region_points,
            )
            for start in range(0, len(poses.axes), 64)
        ]
    )
    points = _normalize_vectors(poses.vanishing_points[:, :2])
    refined: list[PlanePose] = []
    while len(refined) < _REFINED_COUNT and np.isfinite(scores.max()):
        index = scores.argmax()
        pose = PlanePose(poses.axes[index], poses.focal_length[index])
        refined.append(refine_pose(pose, evidence, region_points))
        scores[np.abs(points @ points[index].T).max(-1).min(-1) > 0.998] = -np.inf
    return max(refined, key=lambda pose: compute_log_posterior(pose, evidence, region_points))
