"""Candidate charts from the peaks of the autocorrelation.

Displacements are in feature-map pixels. A basis is (2, 2) for a lattice, or (1, 2) for a frieze,
which is a one-way pattern.
"""

import itertools
import math
from typing import NamedTuple

import cv2
import jax
import numpy as np

from npp_jax.geometry.chart import FEATURE_SIZE, Chart
from npp_jax.geometry.construction import make_chart_from_basis
from npp_jax.geometry.lattice import compute_cell_area, is_same_lattice, reduce_basis
from npp_jax.imaging.peaks import find_local_maxima, interpolate_peak
from npp_jax.imaging.resampling import sample_image
from npp_jax.periodicity.autocorrelation import compute_autocorrelation
from npp_jax.periodicity.features import FeatureMap
from npp_jax.periodicity.perspective import make_tilt_homography, warp_unit_square
from npp_jax.runtime.compilation import cached_jit

_MIN_OVERLAP = 0.06
_MIN_LENGTH = 3.5  # A finer pattern requires the feature map of a smaller box.
_PAIRED_PEAK_COUNT = 9  # Every pair of this many strongest peaks is tried as a basis.
_compute_autocorrelation_jit = cached_jit(compute_autocorrelation)


class Proposal(NamedTuple):
    """An unaligned chart, and the mean autocorrelation at the multiples of its basis."""

    chart: Chart
    correlation: float


def _find_peaks(
    correlation: np.ndarray, overlap: np.ndarray, max_length: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 2) sub-pixel peaks and their (N,) strengths, strongest first."""
    is_peak = find_local_maxima(correlation, 5) & (overlap > _MIN_OVERLAP) & (correlation > 0.05)
    # The map is symmetric, so keep one half plane. Interpolation requires both neighbors.
    is_peak[:FEATURE_SIZE] = is_peak[FEATURE_SIZE, : FEATURE_SIZE + 1] = False
    is_peak[-1] = is_peak[:, 0] = is_peak[:, -1] = False
    y, x = np.nonzero(is_peak)
    offset_x = interpolate_peak(correlation[y, x - 1], correlation[y, x], correlation[y, x + 1])
    offset_y = interpolate_peak(correlation[y - 1, x], correlation[y, x], correlation[y + 1, x])
    peaks = np.stack([x + offset_x, y + offset_y], -1) - FEATURE_SIZE
    strengths = correlation[y, x] * overlap[y, x] ** 0.25
    order = np.argsort(-strengths)
    lengths = np.linalg.norm(peaks[order], axis=1)
    order = order[(lengths >= _MIN_LENGTH) & (lengths <= max_length)][:200]
    return peaks[order], strengths[order]


def _refine_basis(basis: np.ndarray, peaks: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Fit `basis` by weighted least squares to the peaks near its multiples, nearest ones first."""
    for max_multiple in (2, 5):
        multiples = np.round(peaks @ np.linalg.pinv(basis))
        residuals = peaks - multiples @ basis
        tolerance = min(0.15 * np.linalg.norm(basis, axis=1).min(), 4)
        is_inlier = (np.linalg.norm(residuals, axis=1) < tolerance) & (
            np.abs(multiples).max(1) <= max_multiple
        )
        weighted = multiples[is_inlier].T * strengths[is_inlier] ** 2
        normal_matrix = weighted @ multiples[is_inlier] + 1e-3 * np.eye(len(basis))
        basis = basis + np.linalg.solve(normal_matrix, weighted @ residuals[is_inlier])
    return basis


def _score_bases(bases: np.ndarray, correlation: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Return the weighted mean correlation at the nearest multiples of each of N `bases`."""
    multiples = np.array(
        [m for m in itertools.product(range(-2, 3), repeat=bases.shape[1]) if any(m)]
    )
    points = multiples @ bases + FEATURE_SIZE
    overlaps, values = (sample_image(m, points, cv2.INTER_LINEAR) for m in (overlap, correlation))
    weight = np.maximum(overlaps, 0) / (multiples**2).sum(1)
    return (weight * values).sum(1) / (weight.sum(1) + 0.3)


def _is_independent(pair: np.ndarray) -> bool:
    """Return whether the sine of the angle between two displacements exceeds 0.2."""
    return compute_cell_area(pair) > 0.2 * math.hypot(*pair[0]) * math.hypot(*pair[1])


def _remove_duplicate_lattices(bases: np.ndarray) -> np.ndarray:
    """Keep the first of the (N, 2, 2) `bases` that generate the same lattice."""
    is_same, is_kept = is_same_lattice(bases[:, None], bases), np.zeros(len(bases), bool)
    for index, row in enumerate(is_same):
        is_kept[index] = not (row & is_kept).any()
    return bases[is_kept]


def _find_lattice_bases(
    peaks: np.ndarray, strengths: np.ndarray, correlation: np.ndarray, overlap: np.ndarray
) -> list[np.ndarray]:
    """Return the bases of distinct lattices, best first. `peaks` must not be empty."""
    strong_peaks = peaks[strengths > 0.4 * strengths[0]]
    shortest_peaks = strong_peaks[np.argsort(np.linalg.norm(strong_peaks, axis=1))[:4]]
    seeds = np.unique(np.concatenate([peaks[:_PAIRED_PEAK_COUNT], shortest_peaks]), axis=0)
    pairs = filter(_is_independent, map(np.array, itertools.combinations(seeds, 2)))
    bases = np.reshape(list(map(reduce_basis, pairs)), (-1, 2, 2))
    bases = bases[np.linalg.norm(bases[:, 0], axis=1) >= _MIN_LENGTH]
    if not len(bases):
        return []
    bases = _remove_duplicate_lattices(bases)
    bases = bases[np.argsort(-_score_bases(bases, correlation, overlap), kind="stable")[:6]]
    refined = np.array([_refine_basis(basis, peaks, strengths) for basis in bases])
    return list(_remove_duplicate_lattices(refined))


def _find_frieze_bases(
    peaks: np.ndarray, strengths: np.ndarray, correlation: np.ndarray, overlap: np.ndarray
) -> list[np.ndarray]:
    """Return the bases of friezes in distinct directions, best first."""
    bases = [_refine_basis(peak[None], peaks, strengths) for peak in peaks[:6]]
    scored = [(float(_score_bases(basis[None], correlation, overlap)[0]), basis) for basis in bases]
    # Uniform stripes match at every shift along them, which gives a ridge instead of a peak.
    angles = np.linspace(0, np.pi, 720, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)], -1)[:, None]
    rays = directions * np.arange(6, FEATURE_SIZE // 2, 3)[:, None] + FEATURE_SIZE
    ridge_scores = sample_image(correlation, rays, cv2.INTER_LINEAR).mean(1)
    scored.append(
        (float(ridge_scores.max()), directions[ridge_scores.argmax()] * FEATURE_SIZE / 32)
    )
    distinct: list[np.ndarray] = []
    for _, basis in sorted(scored, key=lambda pair: -pair[0]):
        if all(_is_independent(np.concatenate([basis, other])) for other in distinct):
            distinct.append(basis)
    return distinct


def find_candidate_charts(
    feature_map: FeatureMap,
    tilt: np.ndarray,
    max_lattices: int,
    max_friezes: int,
    max_length: float,
) -> list[Proposal]:
    """Propose unaligned charts: lattices first, then friezes, each in order of score.

    Args:
        feature_map: A full-size map, normally from `sharpen_features`.
        tilt: (2,) perspective to rectify before correlating, as from `find_tilts`.
        max_lattices: Maximum number of two-way charts.
        max_friezes: Maximum number of one-way charts.
        max_length: Maximum length of a displacement, as a fraction of the side of the map.
    """
    homography = make_tilt_homography(tilt)
    features, coverage = (
        warp_unit_square(np.asarray(array), homography, FEATURE_SIZE)
        for array in (feature_map.features, feature_map.known)
    )
    known = (coverage > 0.99).astype(np.float32)
    correlation, overlap = jax.device_get(_compute_autocorrelation_jit(features, known))
    peaks, strengths = _find_peaks(correlation, overlap, max_length * FEATURE_SIZE)
    bases = _find_frieze_bases(peaks, strengths, correlation, overlap)[:max_friezes]
    if len(peaks):
        bases = _find_lattice_bases(peaks, strengths, correlation, overlap)[:max_lattices] + bases
    return [
        Proposal(
            make_chart_from_basis(
                np.asarray(feature_map.frame), homography, basis * 2 / FEATURE_SIZE
            ),
            float(_score_bases(basis[None], correlation, overlap)[0]),
        )
        for basis in bases
    ]
