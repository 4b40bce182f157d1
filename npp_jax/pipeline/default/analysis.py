"""Classification by the shared test of periodicity, and segmentation by comparing repeats."""

import dataclasses
from collections.abc import Iterator

from npp_jax.anomaly.masks import AnomalySegmentation
from npp_jax.geometry.chart import Chart, transform_chart
from npp_jax.geometry.surface import Surface
from npp_jax.periodicity.hypotheses import SearchContext
from npp_jax.periodicity.search import refine_candidates, search_coarse
from npp_jax.periodicity.surfaces import search_rotational
from npp_jax.pipeline.analysis import (
    analyze_pattern,
    compute_surface_significance,
    limit_period,
    search_whole_crop,
)
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.pipeline.request import Request

_EARLY_STOP_SIGNIFICANCE = 2  # From here, the more expensive searches are skipped.
_SCORE_EXPONENT = 4  # The odds of the score are the significance to this power.


def _iterate_patterns(
    request: Request, crop: WorkingCrop, context: SearchContext
) -> Iterator[Surface]:
    """Yield the hinted patterns, or else the best of each search in order of cost.

    Each covers the whole crop, and has the fraction of all its variance that it explains.
    """
    if any(request.hints):
        for surface in search_whole_crop(request, crop):
            coverage = surface.region[crop.source].mean()
            yield dataclasses.replace(surface, explained=surface.explained * coverage)
        return
    features, config = context.feature_map, limit_period(request.config).search
    best = search_coarse(features, dataclasses.replace(config, perspective=False))[0]
    yield Surface(best.chart, best.explained, crop.source)
    best = refine_candidates(search_coarse(features, config), features)[0]
    yield Surface(best.chart, best.explained, crop.source)
    if rings := search_rotational(features):
        # Each ring has its own rotational order, so one chart explains only part of a disc.
        yield Surface(rings[0].chart, sum(ring.explained for ring in rings), crop.source)


def classify_crop(request: Request, crop: WorkingCrop) -> tuple[float, Chart | None]:
    """Implement `Procedures.classify_crop`. A significance of 1 gives a score of 0.5."""
    context = SearchContext(crop.image, crop.source, crop.hole)
    significance, chart = 0.0, None
    for surface in _iterate_patterns(request, crop, context):
        value = compute_surface_significance(surface, context)
        if chart is None or value > significance:
            significance, chart = value, transform_chart(surface.chart, crop.transform)
        if significance >= _EARLY_STOP_SIGNIFICANCE:
            break
    odds = significance**_SCORE_EXPONENT
    return float(odds / (1 + odds)), chart


def segment_crop(
    request: Request, crop: WorkingCrop, sensitivity: float
) -> tuple[AnomalySegmentation, bool]:
    """Implement `Procedures.segment_crop` with `analyze_pattern`."""
    request.progress("comparing the repeats", 0)
    surfaces, anomalies = analyze_pattern(request, crop, sensitivity)
    return anomalies, bool(surfaces)
