"""Analysis of a crop that has no hole: its periodic surfaces, and the anomalies on them."""

import dataclasses

import numpy as np

from npp_jax.anomaly.masks import AnomalySegmentation, segment_anomalies
from npp_jax.config import Config, override
from npp_jax.geometry.chart import transform_chart
from npp_jax.geometry.surface import Surface
from npp_jax.geometry.unit_cell import CellAverager
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import dilate_mask
from npp_jax.imaging.resampling import PixelTransform, resize_image, resize_masked
from npp_jax.periodicity.color_cell import fit_color_cell
from npp_jax.periodicity.hypotheses import ChartHypothesis, SearchContext
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.pipeline.pattern_search import search_pattern
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.pipeline.request import Request

_ANOMALY_SIDE = 300  # Anomalies are segmented at about this many pixels squared.
_RETRY_STRENGTH = 0.35  # Below this strength, the search is repeated without the anomalies.


def limit_period(config: Config) -> Config:
    """Return `config` with `search.longest_step` at most 0.5.

    With fewer than two repeats, an object on the pattern would count as part of it.
    """
    return dataclasses.replace(
        config,
        search=dataclasses.replace(
            config.search, longest_step=min(config.search.longest_step, 0.5)
        ),
    )


def search_whole_crop(request: Request, crop: WorkingCrop) -> list[Surface]:
    """Return the surfaces of `crop`, largest first."""
    surfaces, _ = search_pattern(
        crop, request.hints, limit_period(request.config), request.seed, request.progress
    )
    return sorted(surfaces, key=lambda surface: -surface.region.sum())


def _compute_pattern_strength(surfaces: list[Surface], mask: np.ndarray) -> float:
    """Sum the surfaces' explained variances, weighted by the fraction of `mask` that each covers.

    One-way charts get a lower weight, because a mere horizon also repeats in one direction.
    """
    return sum(
        (1 if surface.chart.repeats[1] or surface.chart.folds else 0.6)
        * surface.explained
        * surface.region[mask].mean()
        for surface in surfaces
    )


def compute_surface_significance(surface: Surface, context: SearchContext) -> float:
    """Return `Evidence.significance` for a surface that is judged on its whole region."""
    scores = np.float32(surface.explained) * surface.region
    return context.compute_significance(ChartHypothesis(surface.chart, scores))


def make_cell_averager(
    surfaces: list[Surface], crop_shape: tuple[int, ...], shape: tuple[int, ...]
) -> CellAverager:
    """Return the averager for a crop resized to `shape`. Uncovered pixels use the first chart."""
    labels, transform = np.zeros(shape, int), PixelTransform.from_shapes(crop_shape, shape)
    for index, surface in enumerate(surfaces):
        labels[resize_image(surface.region, shape) > 0.5] = index
    return CellAverager([transform_chart(surface.chart, transform) for surface in surfaces], labels)


def segment_crop_anomalies(
    crop: WorkingCrop, surfaces: list[Surface], sensitivity: float
) -> AnomalySegmentation:
    """Segment anomalies at `_ANOMALY_SIDE`, and resize the result to the shape of `crop`."""
    crop_shape = crop.known.shape
    shape = tuple(max(round(n * _ANOMALY_SIDE / np.sqrt(crop.known.size)), 8) for n in crop_shape)
    image, coverage = resize_masked(crop.image, crop.known, shape)
    covered = np.any([surface.region for surface in surfaces], 0) if surfaces else crop.known
    known, outlier_mask = coverage >= 0.5 * coverage.max(), resize_image(covered, shape) < 0.5
    mask, score = segment_anomalies(
        image, known, make_cell_averager(surfaces, crop_shape, shape), outlier_mask, sensitivity
    )
    mask = resize_image(blur_gaussian(mask, 0.7), crop_shape) > 0.5
    return AnomalySegmentation(mask & crop.known, resize_image(score, crop_shape))


def analyze_pattern(
    request: Request, crop: WorkingCrop, sensitivity: float = 0.5
) -> tuple[list[Surface], AnomalySegmentation]:
    """Return the surfaces of `crop`, largest first, and its (h, w) anomalies.

    Both are empty if the crop has no pattern. `request.progress` is not called.
    """
    request = request._replace(progress=ignore_progress)
    surfaces = search_whole_crop(request, crop)
    anomalies = segment_crop_anomalies(crop, surfaces, sensitivity)
    inliers = crop.source & ~dilate_mask(anomalies.mask, 2)
    anomaly_fraction = 1 - inliers.sum() / crop.source.sum()
    if (
        request.config.search.geometry == "auto"
        and _compute_pattern_strength(surfaces, crop.source) < _RETRY_STRENGTH
        and 0.03 < anomaly_fraction < 0.5
    ):
        # A large occluder can make the search fail, so search again with it masked out.
        inlier_surfaces = search_whole_crop(
            request._replace(config=override(request.config, ["search.geometry=flat"])),
            crop._replace(source=inliers, hole=inliers),
        )
        previous_strength = _compute_pattern_strength(surfaces, inliers)
        context = SearchContext(crop.image, inliers, inliers)
        if _compute_pattern_strength(inlier_surfaces, inliers) > previous_strength and all(
            compute_surface_significance(surface, context) > 1 for surface in inlier_surfaces
        ):
            surfaces = inlier_surfaces
            anomalies = segment_crop_anomalies(crop, surfaces, sensitivity)
    if not any(request.hints):
        surfaces = [fit_color_cell(surface, crop.image, inliers) for surface in surfaces]
    if surfaces:
        return surfaces, anomalies
    return [], AnomalySegmentation(np.zeros_like(inliers), np.zeros_like(anomalies.score))
