"""The search on one surface alone: grow its region, rectify it, and find its lattice there."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.config import SearchConfig
from npp_jax.geometry.basis import normalize_aperiodic_axis
from npp_jax.geometry.chart import (
    FEATURE_SIZE,
    Chart,
    compute_frame,
    pull_back_chart,
    reframe_chart,
    transform_chart,
)
from npp_jax.geometry.vanishing_points import detect_segments, find_planes
from npp_jax.imaging.filters import blur_masked, compute_squared_norm, inpaint_pull_push
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import PixelTransform, make_unit_grid
from npp_jax.periodicity.candidates import find_candidate_charts
from npp_jax.periodicity.features import (
    FeatureMap,
    downsample_features,
    extract_features,
    sharpen_features,
)
from npp_jax.periodicity.growth import RegionGrower, filter_median
from npp_jax.periodicity.hypotheses import ChartHypothesis, SearchContext
from npp_jax.periodicity.regions import OUTSIDE_SCORE, compute_explained_variance_map
from npp_jax.periodicity.search import (
    Candidate,
    align_candidates,
    align_nonrigid,
    rank_charts,
    refine_candidates,
)

_VIEW_SIZE = 2 * FEATURE_SIZE  # Thin joints are then averaged into features rather than skipped.
_MIN_DEPTH_RATIO = 0.5  # Inverse depth, relative to the hole's. Farther pixels are too blurred.
_PLANE_COUNT = 2
_MIN_PIXEL_COUNT = 1024  # Known pixels of a region.
_SUFFICIENT_SCORE = 0.25  # A coarse ranking score from which no other plane is tried.
_MAX_STEP = 0.5  # Of the side of a view. A small region has to show two repeats.
_MIN_UNEXPLAINED_WEIGHT = 0.4  # The search stops when less of the hole's boundary is unexplained.
_AREA_FRACTION, _MAX_COST = 0.08, 16.0  # The limits of the region that is searched.
_WIDE_AREA_FRACTION, _WIDE_MAX_COST = 0.5, 45.0  # Those of the region that a chart is extended to.


class _RectifiedView(NamedTuple):
    """A region, warped to a square in which its plane is fronto-parallel."""

    plane: np.ndarray  # (3, 3): from the pixels of the image to the plane.
    to_view: PixelTransform  # From the plane to the pixels of the view.
    support: np.ndarray  # (H, W) bool: the part of the region that is in the view.
    feature_map: FeatureMap


def _compress_contrast(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return (H, W, 1 + C) bounded channels, in which faint joints are as strong as any edge."""
    filled = inpaint_pull_push(image, known)
    gray = filled.mean(-1, keepdims=True)
    channels = []
    for detail in (gray - filter_median(gray, 9), filled - blur_masked(filled, known, 24.0)):
        level = blur_masked(np.sqrt(compute_squared_norm(detail)), known, 24.0) + 0.002
        channels.append(np.tanh(detail / (3 * level[..., None])))
    return np.dstack(channels)


def _make_translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _iterate_views(
    context: SearchContext, region: np.ndarray, known: np.ndarray, planes: Sequence[np.ndarray]
) -> Iterator[_RectifiedView]:
    """Rectify `region` by each homography in `planes` that leaves enough of it visible."""
    box = find_bounding_box(region)
    channels = _compress_contrast(context.image[box], (known & region)[box])
    y, x = np.ogrid[: region.shape[0], : region.shape[1]]
    for plane in planes:
        support = region & (plane[2, 0] * x + plane[2, 1] * y + plane[2, 2] > _MIN_DEPTH_RATIO)
        points = np.argwhere(support[::2, ::2])[:, ::-1] * 2.0
        if np.count_nonzero(support & known) < _MIN_PIXEL_COUNT or len(points) < 16:
            continue
        low, high = np.quantile(cv2.perspectiveTransform(points[None], plane)[0], [0.002, 0.998], 0)
        scale = _VIEW_SIZE / (high - low + 1)
        to_view = PixelTransform(scale, -low * scale)
        matrix = to_view.matrix @ plane @ _make_translation(box[1].start, box[0].start)
        image, valid, hole = (
            cv2.warpPerspective(array.astype(np.float32), matrix, (_VIEW_SIZE, _VIEW_SIZE))
            for array in (channels, (support & known)[box], (support & context.hole)[box])
        )
        yield _RectifiedView(
            plane, to_view, support, extract_features(image, valid > 0.9, hole > 0.5)
        )


def _make_hypothesis(candidate: Candidate, view: _RectifiedView) -> ChartHypothesis:
    """Convert a candidate of `view` to the pixels of the image."""
    homography, support = view.to_view.matrix @ view.plane, view.support
    scores = cv2.warpPerspective(
        compute_explained_variance_map(candidate, (_VIEW_SIZE, _VIEW_SIZE)),
        homography,
        support.shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    points = np.argwhere(support)[:, ::-1]
    frame = compute_frame(find_bounding_box(support))
    return ChartHypothesis(
        pull_back_chart(candidate.chart, homography, frame, points[:: len(points) // 1500 | 1]),
        np.where(support, scores, np.float32(OUTSIDE_SCORE)),
    )


def _find_region_planes(
    context: SearchContext, region: np.ndarray, known: np.ndarray
) -> list[np.ndarray]:
    """Return the likeliest homographies from the pixels of the image to the plane of `region`."""
    box = find_bounding_box(region)
    segments = detect_segments(context.image[box].mean(-1), (known & region)[box])
    focus = context.hole & region
    planes = find_planes(
        segments, (focus if focus.any() else region)[box], _PLANE_COUNT
    ).homographies
    return [plane @ _make_translation(-box[1].start, -box[0].start) for plane in planes]


def _search_region(
    context: SearchContext, region: np.ndarray, known: np.ndarray, config: SearchConfig
) -> tuple[Candidate, _RectifiedView] | None:
    """Return the best candidate for the `known` pixels of `region`, if it is within `max_error`."""
    if np.count_nonzero(region & known) < _MIN_PIXEL_COUNT:
        return None
    planes = _find_region_planes(context, region, known) if config.perspective else []
    results = []
    for view in _iterate_views(context, region, known, [*planes, np.eye(3)][:_PLANE_COUNT]):
        proposals = find_candidate_charts(
            sharpen_features(view.feature_map),
            np.zeros(2),
            max_lattices=3,
            max_friezes=1,
            max_length=min(config.longest_step, _MAX_STEP),
        )
        results.append((align_candidates(proposals, view.feature_map), view))
        if results[-1][0][0].ranking_score >= _SUFFICIENT_SCORE:
            break
    if not results:
        return None
    candidates, view = max(results, key=lambda result: result[0][0].ranking_score)
    if candidates[0].explained < 0.4 * (1 - config.max_error):  # Refinement gains less than that.
        return None
    best = refine_candidates(candidates, view.feature_map)[0]
    return (best, view) if best.validation.error <= config.max_error else None


def _extend_chart(chart: Chart, view: _RectifiedView, wide_view: _RectifiedView) -> Candidate:
    """Align a chart of `view` outward to `wide_view`, which has the same plane."""
    chart = transform_chart(transform_chart(chart, view.to_view.invert()), wide_view.to_view)
    feature_map, frame = wide_view.feature_map, np.asarray(wide_view.feature_map.frame)
    seed, radii = (chart.frame[0] - frame[0]) / frame[1], np.asarray(chart.frame[1] / frame[1])
    initial = normalize_aperiodic_axis(reframe_chart(chart, frame))
    aligned = align_nonrigid(initial, feature_map, seed, min(0.7 * float(radii.mean()), 1))
    # The mean cell comes mostly from the first region, which keeps other surfaces out of it.
    window = np.exp(-(compute_squared_norm((make_unit_grid(FEATURE_SIZE) - seed) / radii) ** 2))
    weighted = sharpen_features(feature_map)._replace(
        weight=(feature_map.known * (window + 0.1)).astype(np.float32), hole=0 * feature_map.hole
    )
    return rank_charts([initial, aligned], downsample_features(weighted))[0]


def search_surfaces(
    hypotheses: Sequence[ChartHypothesis], context: SearchContext, config: SearchConfig
) -> list[ChartHypothesis]:
    """Return significant hypotheses for the surfaces at the hole that `hypotheses` miss.

    The search continues until the boundary of the hole is explained or has been tried.
    """
    found: list[ChartHypothesis] = []
    missing = context.hole & ~context.known
    weights = context.boundary_weights**2
    weights /= weights.sum() + 1e-30
    area_fraction = float(np.clip(1.6 * missing.mean(), _AREA_FRACTION, 0.4))
    grower = None
    # Without missing pixels, a surface may be anywhere, so more regions are tried.
    for _ in range(2 if missing.any() else 3):
        explained = context.combine_maps([*hypotheses, *found])
        weights = weights * (explained < 0.2)
        if weights.sum() < _MIN_UNEXPLAINED_WEIGHT:
            break
        grower = grower or RegionGrower(context.image, context.known, missing)
        distance = grower.compute_distances(weights)
        region = grower.select_region(distance, area_fraction, _MAX_COST)
        known = context.known & (explained < 0.45)
        result = _search_region(context, region, known, config)
        hypothesis = result and _make_hypothesis(*result)
        if not (result and hypothesis and context.compute_significance(hypothesis) > 1):
            if missing.any():  # The surface with most of the boundary has failed.
                break
            weights = weights * ~grower.select_region(distance, 2 * area_fraction, _MAX_COST)
            continue
        candidate, view = result
        wide = grower.select_region(distance, _WIDE_AREA_FRACTION, _WIDE_MAX_COST)
        if (wide & context.hole).sum() > 1.2 * (region & context.hole).sum():
            for wide_view in _iterate_views(context, wide, known, [view.plane]):
                extended = _make_hypothesis(
                    _extend_chart(candidate.chart, view, wide_view), wide_view
                )
                hypothesis = max(hypothesis, extended, key=context.compute_score)
        found.append(hypothesis)
    return found
