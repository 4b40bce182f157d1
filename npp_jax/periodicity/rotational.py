"""Circular patterns (NPP-Net supplement, eq. 5): their center, slant and order of symmetry.

A pose is a (6,) array: the center (x, y) in frame units, stretch, shear, and two tilt components.
`aspect` is the (width, height) of the frame over its longer side. Multiplying normalized
coordinates by it makes them isotropic, which rotations require.
"""

import cv2
import numpy as np
import scipy

from npp_jax.geometry.basis import normalize_aperiodic_axis
from npp_jax.geometry.chart import FEATURE_SIZE, Chart, make_planar_chart
from npp_jax.imaging.filters import blur_gaussian, blur_masked, normalize_local_contrast
from npp_jax.imaging.peaks import find_local_maxima
from npp_jax.imaging.resampling import PixelTransform, resize_image, sample_image
from npp_jax.periodicity.features import FeatureMap

_BAND_COUNT = 16  # Radial bands, which are correlated separately.
_MAX_ORDER = 72
_MAX_CENTER_OFFSET = 2.5  # From the center of the frame along each axis, in frame units.


def _make_homography(pose: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """Map normalized coordinates to the plane in which the pattern is circular about the origin."""
    x, y, stretch, shear, *tilt = pose
    slant = np.array([[1 + stretch, shear, 0], [shear, 1 - stretch, 0], [*tilt, 1]])
    return slant @ np.diag([*aspect, 1]) @ np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]])


def _vote_for_poses(centers: np.ndarray) -> list[np.ndarray]:
    """Return poses with no slant at up to two strongest modes of the (N, 2) `centers`."""
    bin_count, limit = 160, _MAX_CENTER_OFFSET
    votes = np.histogram2d(centers[:, 0], centers[:, 1], bin_count, [(-limit, limit)] * 2)[0]
    votes = blur_gaussian(votes, 1.5) - blur_gaussian(votes, 6)
    peaks = np.argwhere(find_local_maxima(votes, 9) & (votes > 0))
    peaks = peaks[np.argsort(-votes[tuple(peaks.T)])[:2]]
    return [
        np.array([*mode, 0, 0, 0, 0])
        for mode in limit * PixelTransform.to_unit_square(votes.shape).apply(peaks)
    ]


def _propose_poses_from_keypoints(
    gray: np.ndarray, known: np.ndarray, aspect: np.ndarray
) -> list[np.ndarray]:
    """Match SIFT keypoints within the image. Each match votes for the center of its rotation."""
    shape = tuple((aspect[::-1] * 1.25 * FEATURE_SIZE).astype(int) + 16)
    image = (128 + 45 * resize_image(gray, shape)).clip(0, 255).astype(np.uint8)
    mask = (resize_image(known, shape) > 0.99).astype(np.uint8)
    keypoints, descriptors = cv2.SIFT.create(900, contrastThreshold=0.02).detectAndCompute(
        image, mask
    )
    if len(keypoints) < 16:
        return []
    points = PixelTransform.to_unit_square(shape).apply(np.array([k.pt for k in keypoints]))
    # Positions and rotations are complex numbers.
    positions, angles = (points * aspect) @ [1, 1j], np.radians([k.angle for k in keypoints])
    descriptors = descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)
    similarity = descriptors @ descriptors.T
    rotation = np.exp(1j * (angles - angles[:, None]))
    # A small rotation or a short baseline does not determine a center.
    similarity[(np.abs(rotation - 1) < 0.25) | (np.abs(positions - positions[:, None]) < 0.05)] = 0
    source, target = (
        np.arange(len(points)).repeat(4),
        np.argpartition(-similarity, 4)[:, :4].ravel(),
    )
    is_match = similarity[source, target] > 0.75
    source, target = source[is_match], target[is_match]
    rotation = rotation[source, target]
    centers = (positions[target] - rotation * positions[source]) / (1 - rotation)
    centers = np.stack([centers.real, centers.imag], -1) / aspect
    poses = []
    for pose in _vote_for_poses(centers):
        inliers = np.linalg.norm(centers - pose[:2], axis=1) < 0.4
        matches = points[np.stack([source[inliers], target[inliers]])]
        poses += [pose, _fit_pose_to_matches(pose, matches, aspect)]
    return poses


def _fit_pose_to_matches(pose: np.ndarray, matches: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """Refine `pose` so that both points of each of the (2, N, 2) `matches` have the same radius.

    The method is Gauss-Newton on a Geman-McClure loss of decreasing scale.
    """
    homogeneous = np.concatenate([matches, np.ones_like(matches[..., :1])], -1)

    def compute_residuals(pose: np.ndarray) -> np.ndarray:
        plane = homogeneous @ _make_homography(pose, aspect).T
        radii = np.linalg.norm(plane[..., :2], axis=-1) / np.maximum(plane[..., 2], 0.05)
        return np.log(radii[0] + 0.1) - np.log(radii[1] + 0.1)

    for scale in np.geomspace(0.2, 0.01, 14):
        residuals = compute_residuals(pose)
        jacobian = (
            np.array([compute_residuals(pose + 1e-4 * e) - residuals for e in np.eye(6)]) / 1e-4
        )
        weighted = jacobian / (1 + (residuals / scale) ** 2) ** 2
        pose = pose - np.linalg.solve(weighted @ jacobian.T + 0.3 * np.eye(6), weighted @ residuals)
        pose[2:] = pose[2:].clip(-0.6, 0.6)
    return pose


def _propose_poses_from_edges(
    gray: np.ndarray, known: np.ndarray, aspect: np.ndarray
) -> list[np.ndarray]:
    """Intersect random pairs of edge lines. Ring normals and spoke tangents meet at the center."""
    dy, dx = np.gradient(blur_gaussian(gray, 1.5))
    magnitude = np.hypot(dy, dx) * cv2.erode(known, np.ones((7, 7), np.uint8))
    y, x = np.unravel_index(np.argpartition(-magnitude.ravel(), 6000)[:6000], magnitude.shape)
    # Positions and directions are complex numbers.
    positions = (
        PixelTransform.to_unit_square(gray.shape).apply(np.stack([x, y], -1)) * aspect @ [1, 1j]
    )
    normals = dx[y, x] / aspect[0] + 1j * dy[y, x] / aspect[1] + 1e-9
    a, b = np.random.default_rng(0).integers(len(x), size=(2, 60000))
    intersections = []
    for directions in (normals / np.abs(normals), 1j * normals / np.abs(normals)):
        sine = (directions[a].conj() * directions[b]).imag
        is_stable = np.abs(sine) > 0.3
        distance = ((positions[b] - positions[a]).conj() * directions[b]).imag[is_stable] / sine[
            is_stable
        ]
        intersections.append(positions[a][is_stable] + distance * directions[a][is_stable])
    centers = np.concatenate(intersections)
    return _vote_for_poses(np.stack([centers.real, centers.imag], -1) / aspect)


def _compute_angular_autocorrelation(
    image: np.ndarray, homography: np.ndarray, angle_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Correlate each radial band with itself at every rotation about the origin of `homography`.

    `image` is (S, S, 2): zero-mean values, and the mask of known pixels. Returns the correlation
    and its weight, both (_BAND_COUNT, angle_count).
    """
    inverse = np.linalg.inv(homography)
    offset = np.linalg.norm(inverse[:2, 2] / inverse[2, 2])  # Of the center, in frame units.
    radii = np.linspace(
        max(offset - 1, 0.03), offset + 1.15, _BAND_COUNT * angle_count // 64, dtype=np.float32
    )
    angles = np.linspace(0, 2 * np.pi, angle_count, endpoint=False, dtype=np.float32)
    plane = radii[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], -1)
    to_image = PixelTransform.to_unit_square(image.shape).invert().matrix @ inverse
    polar = sample_image(image, cv2.perspectiveTransform(plane, to_image), cv2.INTER_LINEAR, 0)
    values, known, squares = scipy.fft.rfft(
        np.stack([polar[..., 0], polar[..., 1], polar[..., 0] ** 2])
    )
    spectra = np.stack([values * values.conj(), squares * known.conj(), known * known.conj()]).real
    covariance, energy, pair_count = scipy.fft.irfft(
        spectra.reshape(3, _BAND_COUNT, -1, spectra.shape[-1]).mean(2)
    )
    band_radii = radii.reshape(_BAND_COUNT, -1).mean(1, keepdims=True)
    weight = np.maximum(pair_count, 0) * band_radii / angle_count
    # Ignore short arcs, over which any smooth image correlates with itself.
    weight *= np.minimum(angles, 2 * np.pi - angles) * band_radii > 0.05
    return covariance / (np.maximum(energy, 0) + 0.1 * np.maximum(pair_count, 0) + 1e-3), weight


def _score_symmetry(image: np.ndarray, pose: np.ndarray, aspect: np.ndarray) -> float:
    """Return the weighted mean square of the positive angular autocorrelation at `pose`."""
    correlation, weight = _compute_angular_autocorrelation(
        image, _make_homography(pose, aspect), 256
    )
    return float(
        (np.maximum(correlation, 0) ** 2 * weight).sum() / (weight.sum() + 0.1 * weight.shape[1])
    )


def _maximize_symmetry(image: np.ndarray, pose: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """Refine `pose` by compass search on `_score_symmetry`."""
    best_score = _score_symmetry(image, pose, aspect)
    for step_size in (0.03, 0.03, 0.015, 0.015, 0.007):
        for axis in np.eye(6):
            for step in (step_size * axis, -step_size * axis):
                initial_score = best_score
                while (score := _score_symmetry(image, pose + step, aspect)) > best_score * 1.002:
                    best_score, pose = score, pose + step
                if best_score > initial_score:
                    break
    return pose


def _select_orders(image: np.ndarray, homography: np.ndarray, max_count: int) -> list[int]:
    """Greedily select up to `max_count` orders of symmetry that jointly explain the bands."""
    angle_count = 1024
    correlation, weight = _compute_angular_autocorrelation(image, homography, angle_count)
    orders = np.arange(2, _MAX_ORDER + 1)
    scores = np.empty((len(orders), _BAND_COUNT))
    for index, order in enumerate(orders):
        lags = np.round(np.arange(1, order) * angle_count / order).astype(int)
        weight_sum = weight[:, lags].sum(1) + 0.1 * weight.max(1) + 1e-9
        mean = (correlation[:, lags] * weight[:, lags]).sum(1) / weight_sum
        # Penalize low orders: their mean is noisy, and every divisor of the true order matches too.
        scores[index] = np.maximum(mean, 0) * (1 - 0.5 / order) * weight.max(1)
    best_scores, selected = np.zeros(_BAND_COUNT), []
    for _ in range(max_count):
        gains = np.maximum(scores - best_scores, 0).sum(1)
        if gains.max() <= 0.04 * best_scores.sum():
            break
        selected.append(int(orders[gains.argmax()]))
        order_scores = scores[gains.argmax()]
        best_scores = np.maximum(best_scores, order_scores)
    return selected


def find_rotational_charts(feature_map: FeatureMap, min_symmetry: float) -> list[Chart]:
    """Propose up to three unaligned circular charts that differ only in their order of symmetry.

    `feature_map` is full-size. The result is empty if no initial pose scores `min_symmetry`.
    """
    known, frame = np.asarray(feature_map.known), np.asarray(feature_map.frame)
    aspect = frame[1] / frame[1].max()
    gray = np.asarray(feature_map.features)[..., 0]
    edges = normalize_local_contrast(
        blur_masked(gray[..., None], known, 1.0), known, FEATURE_SIZE / 24
    )
    image = np.dstack([edges, known])
    poses = [
        *_propose_poses_from_keypoints(gray, known, aspect),
        *_propose_poses_from_edges(gray, known, aspect),
    ]
    scores = [_score_symmetry(image, pose, aspect) for pose in poses]
    if not poses or max(scores) < min_symmetry:
        return []
    pose = _maximize_symmetry(image, poses[int(np.argmax(scores))], aspect)
    homography = _make_homography(pose, aspect)
    chart = make_planar_chart(frame, homography, two_way=False)
    return [
        normalize_aperiodic_axis(chart._replace(folds=np.array(order, np.float32)))
        for order in _select_orders(image, homography, 3)
    ]
