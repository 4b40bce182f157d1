"""The search for the planar chart of one feature map: tilts, candidates, alignment and ranking.

Seeds and radii are in frame units. A chart must have the frame of the map that it is used with.
"""

import functools
from typing import NamedTuple

import jax
import numpy as np

from npp_jax.config import FAST, SearchConfig
from npp_jax.geometry.basis import list_subdivisions, reduce_chart_basis
from npp_jax.geometry.chart import FEATURE_SIZE, Chart, compute_warp_rms
from npp_jax.imaging.filters import make_gaussian_matrix
from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.periodicity.alignment import WARP_FAMILY_COUNT, AlignmentSchedule, align_chart
from npp_jax.periodicity.candidates import Proposal, find_candidate_charts
from npp_jax.periodicity.cross_validation import CrossValidation, cross_validate_chart
from npp_jax.periodicity.features import FeatureMap, downsample_features, sharpen_features
from npp_jax.periodicity.perspective import find_tilts

_MAX_REFINABLE_ERROR = 0.94  # Refinement does not recover a pattern from a larger held-out error.
_MIN_CORRELATION = 0.08  # Nor does alignment from a weaker autocorrelation.
_MAX_ALIGNMENT_GAIN = 3  # The usual bound on explained variance over autocorrelation.
_FRONTAL_CORRELATION = 0.55  # A lattice that reaches this without a tilt needs no tilt search.
_MAX_FRONTAL_WARP_RMS = 0.02  # In frame units. A larger warp means that the surface is not flat.
_WARP_PRIOR_STD = np.full(WARP_FAMILY_COUNT, 0.005, np.float32)


class Candidate(NamedTuple):
    """A chart and its cross-validation."""

    chart: Chart
    validation: CrossValidation

    @property
    def explained(self) -> float:
        """The fraction of held-out variance that the chart explains."""
        return 1 - float(np.nan_to_num(self.validation.error, nan=1))

    @property
    def ranking_score(self) -> float:
        """`explained`, discounted for a one-way chart, which offers fewer shifts than a lattice."""
        return self.explained * (1 if self.chart.repeats[1] else 0.8)


def rank_charts(charts: list[Chart], feature_map: FeatureMap) -> list[Candidate]:
    """Cross-validate `charts`, normally on a downsampled map, and sort them best first."""
    validations = jax.device_get([cross_validate_chart(chart, feature_map) for chart in charts])
    candidates = map(Candidate, charts, validations)
    return sorted(candidates, key=lambda candidate: -candidate.ranking_score)


def align_coarse(
    chart: Chart, feature_map: FeatureMap, seed: np.ndarray, radius: float = 0.8
) -> Chart:
    """Align an approximate chart to a downsampled map, outward from `radius` around `seed`."""
    schedule = AlignmentSchedule(
        step_count=int(np.log(3.5 / radius) / np.log(1.2)) + 1,
        seed=seed.astype(np.float32),
        radius=float(radius),
        growth_rate=1.2,
        warp_prior_std=_WARP_PRIOR_STD,
        blur_sigma=1.2,
    )
    return jax.device_get(
        align_chart(chart, feature_map.features, feature_map.known, schedule, mode_count=6)
    )


def align_nonrigid(chart: Chart, feature_map: FeatureMap, seed: np.ndarray, radius: float) -> Chart:
    """Extend a chart that is accurate within `radius` of `seed` over a possibly curved surface."""
    schedule = AlignmentSchedule(
        step_count=int(np.log(3.0 / radius) / np.log(1.11)) + 1,
        seed=seed.astype(np.float32),
        radius=float(radius),
        growth_rate=1.11,
        warp_prior_std=5 * _WARP_PRIOR_STD,
        blur_sigma=1.0,
    )
    return jax.device_get(align_chart(chart, feature_map.features, feature_map.known, schedule))


def align_fine(chart: Chart, feature_map: FeatureMap, step_count: int = 7) -> Chart:
    """Reduce the basis of a nearly correct chart, and align it to the whole of a full-size map."""
    schedule = AlignmentSchedule(
        step_count=step_count,
        seed=np.zeros(2, np.float32),
        radius=9.0,
        growth_rate=1.0,
        warp_prior_std=_WARP_PRIOR_STD,
        blur_sigma=0.45,
    )
    return jax.device_get(
        align_chart(reduce_chart_basis(chart), feature_map.features, feature_map.known, schedule)
    )


def _find_primitive_cell(candidate: Candidate, feature_map: FeatureMap) -> Candidate:
    """Subdivide the cell while it explains nearly as much. A smaller cell has more samples."""
    min_explained = 0.97 * candidate.explained
    while True:
        finer = rank_charts(list_subdivisions(candidate.chart, 12 / FEATURE_SIZE), feature_map)
        if not finer or finer[0].explained < min_explained:
            return candidate
        candidate = finer[0]


def _select_seed(feature_map: FeatureMap) -> np.ndarray:
    """Return the point with the highest density of known pixels near the hole."""
    size = len(feature_map.weight)
    blur = make_gaussian_matrix(size, size / 8)
    return make_unit_grid(size).reshape(-1, 2)[(blur @ feature_map.weight @ blur).argmax()]


def align_candidates(proposals: list[Proposal], feature_map: FeatureMap) -> list[Candidate]:
    """Coarsely align `proposals` to a full-size map, and rank them.

    The strongest lattice and frieze are aligned, and the others only if they could rank first.
    """
    downsampled = downsample_features(feature_map)
    seed, ranking_map = (
        _select_seed(downsampled),
        downsample_features(sharpen_features(feature_map)),
    )
    candidates: list[Candidate] = []
    for chart, correlation in sorted(proposals, key=lambda proposal: -proposal.correlation):
        if candidates and correlation < _MIN_CORRELATION:
            break
        is_new_type = all(other.chart.repeats[1] != chart.repeats[1] for other in candidates)
        if is_new_type or _MAX_ALIGNMENT_GAIN * correlation > candidates[0].ranking_score:
            candidates += rank_charts([align_coarse(chart, downsampled, seed)], ranking_map)
            candidates.sort(key=lambda candidate: -candidate.ranking_score)
    return candidates


def search_coarse(feature_map: FeatureMap, config: SearchConfig = FAST.search) -> list[Candidate]:
    """Return at least one coarsely aligned candidate for a full-size map, best first."""
    propose_charts = functools.partial(
        find_candidate_charts, sharpen_features(feature_map), max_length=config.longest_step
    )
    frontal = propose_charts(np.zeros(2), max_lattices=3, max_friezes=2)
    lattices = [proposal for proposal in frontal if proposal.chart.repeats[1]]
    if not config.perspective:
        return align_candidates(frontal, feature_map)
    if any(lattice.correlation >= _FRONTAL_CORRELATION for lattice in lattices):
        candidates = align_candidates(frontal, feature_map)
        if compute_warp_rms(candidates[0].chart) < _MAX_FRONTAL_WARP_RMS:
            return candidates
    tilts, proposals = find_tilts(feature_map, 2), []
    if all(np.abs(tilt).max() > 0.03 for tilt in tilts):  # Always try a fronto-parallel plane.
        tilts.append(np.zeros(2))
    for index, tilt in enumerate(tilts):  # The likeliest plane gets the most proposals.
        max_lattices, max_friezes = (2, 1) if index else (3, 2)
        if np.abs(tilt).max() < 1e-3:
            proposals += lattices[:max_lattices] + frontal[len(lattices) :][:max_friezes]
        else:
            proposals += propose_charts(tilt, max_lattices, max_friezes)
    return align_candidates(proposals, feature_map)


def refine_candidates(candidates: list[Candidate], feature_map: FeatureMap) -> list[Candidate]:
    """Replace up to two leading `candidates` by their primitive cells, finely aligned."""
    if candidates[0].validation.error >= _MAX_REFINABLE_ERROR:
        return candidates
    sharpened = sharpen_features(feature_map)
    ranking_map = downsample_features(sharpened)
    charts = [
        align_fine(_find_primitive_cell(candidate, ranking_map).chart, feature_map)
        for candidate in candidates[:2]
        if candidate.ranking_score >= 0.75 * candidates[0].ranking_score
    ]
    refined = rank_charts(charts, ranking_map)
    refined[:1] = rank_charts([align_fine(refined[0].chart, sharpened, step_count=5)], ranking_map)
    return refined + candidates[len(refined) :]


def search_charts(feature_map: FeatureMap, config: SearchConfig = FAST.search) -> list[Candidate]:
    """Return at least one candidate for a full-size map, with the best refined and first."""
    return refine_candidates(search_coarse(feature_map, config), feature_map)
