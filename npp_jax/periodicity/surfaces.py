"""Detection of the periodic surfaces around a hole, each with its chart and region.

In a scene, the surface at the hole is searched first; otherwise the whole image is. Each later
search runs only if part of the boundary of the hole is still unexplained. Unless the geometry is
forced, every surface has to pass the test in `significance`.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from npp_jax.config import FAST, SearchConfig
from npp_jax.geometry.chart import (
    Chart,
    compute_displacements,
    compute_warp_rms,
    map_to_pattern,
    map_to_pixels,
    reframe_chart,
)
from npp_jax.geometry.surface import Surface
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.periodicity.features import (
    FeatureMap,
    downsample_features,
    extract_features,
    sharpen_features,
)
from npp_jax.periodicity.hypotheses import ChartHypothesis, SearchContext
from npp_jax.periodicity.rectified import search_surfaces
from npp_jax.periodicity.regions import partition_by_rings, partition_by_scores
from npp_jax.periodicity.rotational import find_rotational_charts
from npp_jax.periodicity.search import (
    Candidate,
    align_coarse,
    align_fine,
    rank_charts,
    search_charts,
)
from npp_jax.periodicity.windows import search_windows

_SUFFICIENT_SCORE = 0.3  # Below this score, another type of chart is tried.
_SUFFICIENT_WARPED_SCORE = 0.75  # The same threshold, for a planar chart with a large warp.
_SUFFICIENT_LOCAL_SCORE = 0.25  # The same, for charts that cover only the vicinity of the hole.
_MAX_SCENE_HOLE = 0.08  # Of the image. The surface around a larger hole is most of the image.
_MIN_EXPLAINED = 0.05  # Around the hole. A pattern that is periodic only elsewhere is dropped.
_LARGE_WARP_RMS = 0.03  # In frame units. A planar chart may warp this much to follow a ring.
_MAX_CELL_SIZE = 1.6  # In frame units, in which the frame has side 2.


def _select_candidate(candidates: list[Candidate], feature_map: FeatureMap) -> Candidate:
    """Return the first candidate, unless its cell spans the frame and a frieze explains more."""
    best, (center, half_size) = candidates[0], np.asarray(feature_map.frame)
    cell_size = np.abs(compute_displacements(best.chart, center) / half_size).max()
    frieze = max(candidates, key=lambda candidate: candidate.explained)
    if frieze is best or cell_size < _MAX_CELL_SIZE:
        return best
    return rank_charts(
        [align_fine(frieze.chart, feature_map)], downsample_features(sharpen_features(feature_map))
    )[0]


def _search_planar(
    context: SearchContext, config: SearchConfig
) -> tuple[list[ChartHypothesis], list[ChartHypothesis]]:
    """Search the whole image. Return at most one hypothesis, and at most one one-way fallback."""
    feature_map, weights = context.feature_map, context.boundary_weights
    candidates = search_charts(feature_map, config)
    if candidates[0].validation.error > config.max_error and config.geometry not in (
        "flat",
        "curved",
    ):
        return [], []
    best = context.make_hypothesis(_select_candidate(candidates, feature_map))
    if weights[best.explained_variance_map < 0].sum() > 0.1:
        best = context.refit_on_inliers(best, feature_map)
    lattice = next((candidate for candidate in candidates if candidate.chart.repeats[1]), None)
    if best.chart.repeats[1] or lattice is None or lattice.explained < 0.15:
        return [best], []
    # A one-way chart also fits two adjacent surfaces, each of which a lattice describes better.
    partial = context.refit_on_inliers(context.make_hypothesis(lattice), feature_map)
    inlier_weight = weights[
        partial.explained_variance_map > np.maximum(best.explained_variance_map - 0.05, 0.6)
    ].sum()
    outlier_weight = weights[partial.explained_variance_map < 0.1].sum()
    return ([partial], [best]) if min(inlier_weight, outlier_weight) > 0.25 else ([best], [])


def search_rotational(feature_map: FeatureMap, forced: bool = False) -> list[Candidate]:
    """Return aligned circular candidates, best first; unless `forced`, none for weak symmetry."""
    charts = find_rotational_charts(feature_map, 0 if forced else 0.04)
    if not charts:
        return []
    sharpened = sharpen_features(feature_map)
    downsampled = downsample_features(sharpened)
    center = (map_to_pixels(charts[0], np.zeros(2)) - feature_map.frame[0]) / feature_map.frame[1]
    radius = 0.5 + np.abs(center).max()
    candidates = rank_charts(
        [align_fine(align_coarse(c, downsampled, center, radius), sharpened) for c in charts],
        downsampled,
    )
    return candidates if forced or candidates[0].explained > 0.1 else []


def _has_small_hole(context: SearchContext) -> bool:
    return bool(0 < (context.hole & ~context.known).mean() < _MAX_SCENE_HOLE)


def _add_partial_charts(
    planar: list[ChartHypothesis], context: SearchContext, config: SearchConfig
) -> list[ChartHypothesis]:
    """Return `planar` and the charts of the parts of the image that it leaves unexplained.

    Windows need no vanishing points, so they also find curved surfaces and soft motifs.
    """
    is_significant = all(context.compute_significance(hypothesis) > 1 for hypothesis in planar)
    planar = planar if is_significant else []
    if planar or not (context.is_scene or _has_small_hole(context)):
        planar = search_windows(planar, context, config)
        return planar + search_surfaces(planar, context, config)
    return search_windows(search_surfaces([], context, config), context, config, max_count=2)


def _collect_hypotheses(
    context: SearchContext, config: SearchConfig
) -> tuple[list[ChartHypothesis], list[ChartHypothesis]]:
    """Return the planar hypotheses, most reliable first, and the circular ones."""
    if config.geometry == "circular":
        return [], list(
            map(context.make_hypothesis, search_rotational(context.feature_map, forced=True))
        )
    is_surface_first = config.geometry == "auto" and _has_small_hole(context) and context.is_scene
    local = search_surfaces([], context, config) if is_surface_first else []
    if context.compute_score(*local) >= _SUFFICIENT_LOCAL_SCORE:
        return local, []
    # If the surface at the hole fails even when rectified, no tilt of the whole scene succeeds.
    perspective = config.perspective and (bool(local) or not is_surface_first)
    planar, fallback = _search_planar(context, dataclasses.replace(config, perspective=perspective))
    circular: list[ChartHypothesis] = []
    if config.geometry == "flat":
        return planar + fallback, []
    if planar and context.is_undersampled:  # The feature map may show only an alias of the pattern.
        windowed = search_windows([], context, config)
        if context.compute_score(*windowed) > 0.8 * context.compute_score(*planar):
            return windowed, []
    if config.geometry == "curved":
        return search_windows(planar, context, config) + fallback, []
    is_warped = any(compute_warp_rms(hypothesis.chart) > _LARGE_WARP_RMS for hypothesis in planar)
    planar_score = context.compute_score(*planar, *fallback)
    if not local and planar_score < (_SUFFICIENT_WARPED_SCORE if is_warped else _SUFFICIENT_SCORE):
        circular = list(map(context.make_hypothesis, search_rotational(context.feature_map)))
    if context.compute_score(*circular) < 1.2 * planar_score:
        circular = []
    if context.compute_score(*circular) < _SUFFICIENT_SCORE:
        if is_surface_first:
            planar = sorted(
                local + planar, key=context.compute_score, reverse=True
            ) or search_windows([], context, config, max_count=2)
        else:
            planar = _add_partial_charts(planar, context, config)
    planar += fallback
    keep_circular = context.compute_score(*circular) > 0.8 * context.compute_score(*planar)
    return planar, circular if keep_circular else []


def _iterate_surfaces(
    hypotheses: Sequence[ChartHypothesis], labels: np.ndarray, context: SearchContext
) -> Iterator[Surface]:
    """Yield a surface for each hypothesis whose region in `labels` intersects the hole."""
    for index, hypothesis in enumerate(hypotheses):
        region = labels == index
        if (region & context.hole).any():
            yield Surface(hypothesis.chart, context.compute_explained(hypothesis, region), region)


def detect_surfaces(
    image: np.ndarray,
    known: np.ndarray,
    hole: np.ndarray,
    config: SearchConfig = FAST.search,
    planes: Sequence[np.ndarray] | None = None,
) -> list[Surface]:
    """Find the periodic surfaces that intersect a hole.

    Args:
        image: (H, W, C) float.
        known: (H, W) bool, True where `image` may be read.
        hole: (H, W) bool, True where the pattern has to be predicted.
        config: The geometries to try and the acceptance threshold.
        planes: (H, W) bool masks that each cover one surface, including its part of the hole.
            By default, the regions are estimated.

    Returns:
        Surfaces with disjoint regions; none if nothing around the hole is periodic.
    """
    if planes:
        return _search_planes(image, known, hole, config, planes)
    if config.geometry == "none":
        return []
    context = SearchContext(image, known, hole)
    planar, circular = _collect_hypotheses(context, config)
    if config.geometry in ("flat", "curved"):
        return list(
            _iterate_surfaces(
                [max(planar, key=context.compute_score)], np.zeros(hole.shape, int), context
            )
        )
    while True:
        hypotheses, labels = planar + circular, _partition_image(planar, circular, context)
        significances = {
            index: min(
                context.compute_significance(hypothesis, region),
                context.compute_explained(hypothesis, region) / _MIN_EXPLAINED,
            )
            for index, hypothesis in enumerate(hypotheses)
            if (region := labels == index).any()
        }
        weakest = min(significances, key=significances.__getitem__, default=None)
        if weakest is None or significances[weakest] > 1 or config.geometry == "circular":
            return list(_iterate_surfaces(hypotheses, labels, context))
        planar, circular = (
            [hypothesis for hypothesis in group if hypothesis is not hypotheses[weakest]]
            for group in (planar, circular)
        )


def _partition_image(
    planar: list[ChartHypothesis], circular: list[ChartHypothesis], context: SearchContext
) -> np.ndarray:
    """Label each pixel with an index into `planar + circular`, or with NO_CHART."""
    score_maps = [hypothesis.explained_variance_map for hypothesis in planar]
    labels = partition_by_scores(score_maps, context.known, context.boundary_weights)
    if not circular:
        return labels
    radius = map_to_pattern(circular[0].chart, make_pixel_grid(labels.shape))[..., 1]
    score_maps = [context.combine_maps(planar) - 0.1, *(h.explained_variance_map for h in circular)]
    ring_labels = partition_by_rings(radius, score_maps, context.known)
    return np.where(ring_labels > 0, len(planar) + ring_labels - 1, labels)


def _search_planes(
    image: np.ndarray,
    known: np.ndarray,
    hole: np.ndarray,
    config: SearchConfig,
    planes: Sequence[np.ndarray],
) -> list[Surface]:
    """Search each mask in `planes` separately. Where masks overlap, the first has precedence."""
    surfaces, unassigned = [], np.ones_like(hole)
    for plane in planes:
        region, unassigned = plane & unassigned, unassigned & ~plane
        if (region & hole).any() and (region & known).any():
            feature_map = extract_features(
                image, known & region, hole & region, find_bounding_box(region)
            )
            best = search_charts(feature_map, config)[0]
            if best.validation.error <= config.max_error:
                surfaces.append(Surface(best.chart, best.explained, region))
    return surfaces


def fit_surface_from_cell(
    cell_chart: Chart, image: np.ndarray, known: np.ndarray, hole: np.ndarray
) -> Surface:
    """Align a chart from `make_chart_from_corners` outward from its cell to the whole image.

    The other arguments are as in `detect_surfaces`.
    """
    feature_map = extract_features(image, known, hole)
    downsampled, frame = downsample_features(feature_map), np.asarray(feature_map.frame)
    seed = (cell_chart.frame[0] - frame[0]) / frame[1]
    radius = min(float(1.5 * (cell_chart.frame[1] / frame[1]).max()), 2)
    # One manually marked cell constrains perspective poorly, so also try its affine approximation.
    affine = np.array(cell_chart.homography)
    affine[:2, :2] -= np.outer(affine[:2, 2], affine[2, :2]) / affine[2, 2]
    affine[2, :2] = 0
    initial = [
        reframe_chart(c, frame) for c in (cell_chart, cell_chart._replace(homography=affine))
    ]
    aligned = [align_fine(align_coarse(c, downsampled, seed, radius), feature_map) for c in initial]
    best = rank_charts([initial[0], *aligned], downsampled)[0]
    return Surface(best.chart, best.explained, np.ones(hole.shape, bool))
