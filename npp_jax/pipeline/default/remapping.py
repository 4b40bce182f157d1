"""Remapping by deconvolution, with the sharp repeats of the pattern as the prior."""

import dataclasses

import numpy as np

from npp_jax.config import FAST
from npp_jax.deblurring.restoration import PatternPredictor, Restoration, restore_surface
from npp_jax.geometry.chart import Chart, transform_chart
from npp_jax.geometry.surface import Surface
from npp_jax.geometry.unit_cell import CellAverager
from npp_jax.imaging.filters import blur_masked, inpaint_pull_push
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import PixelTransform, resize_masked
from npp_jax.pipeline.analysis import search_whole_crop
from npp_jax.pipeline.crop import MIN_KNOWN_PIXELS, WorkingCrop
from npp_jax.pipeline.pattern_search import PatternHints
from npp_jax.pipeline.request import Request
from npp_jax.pipeline.training import SurfaceTrainer

_CELL_SIGMA = 0.5  # Of the blur of the mean cell, in pixels.
_SUFFICIENT_EXPLAINED = 0.15  # A hinted chart that explains less may hold on part of the crop.
_COLOR_GRID_SIDE = 8
_MAX_COLOR_SPREAD = 0.15  # Of the cells of that grid on a single surface, relative to its color.


def restore_crop(
    request: Request, crop: WorkingCrop, blur_mask: np.ndarray | None
) -> Restoration | None:
    """Implement `Procedures.restore_crop` with `restore_surface` on each surface."""
    if not (surfaces := _find_surfaces(request, crop, blur_mask)):
        return None
    request.progress("restoring", 0.4)
    image, config = inpaint_pull_push(crop.image, crop.known), request.config
    result = Restoration.from_input(image)
    for surface in surfaces:
        box = find_bounding_box(surface.region & crop.known)
        region = (surface.region & crop.known)[box]
        if np.count_nonzero(region) < MIN_KNOWN_PIXELS:
            continue
        to_crop = PixelTransform.from_box(box, region.shape)
        chart = transform_chart(surface.chart, to_crop.invert())
        fill, restored, blurred = restore_surface(
            image[box],
            region,
            None if blur_mask is None else blur_mask[box],
            _make_predictor(request, chart, region),
            config.fill.copies if config.fill.detail else 0,
        )
        result.fill.colors[box][restored] = fill.colors[restored]
        coordinates = to_crop.apply(fill.source_coordinates[restored])
        result.fill.source_coordinates[box][restored] = coordinates
        result.restored[box] |= restored
        result.blurred[box] |= blurred
    return result


def _find_surfaces(
    request: Request, crop: WorkingCrop, blur_mask: np.ndarray | None
) -> list[Surface]:
    """Return the surfaces of `crop`, with regions that include their blurred parts."""
    surfaces = search_whole_crop(request, crop)
    if not surfaces or request.hints.planes:
        return surfaces
    first = surfaces[0]
    if request.hints.cell is not None and first.explained < _SUFFICIENT_EXPLAINED:
        first = _localize_surface(request, crop, request.hints.cell, first)
    # The search omits what is too blurred to match, but the mask or the colors still show it.
    unassigned = ~np.any([first.region, *(surface.region for surface in surfaces[1:])], 0)
    if not _has_uniform_color(crop):
        unassigned &= blur_mask is not None and blur_mask
    return [dataclasses.replace(first, region=first.region | unassigned), *surfaces[1:]]


def _localize_surface(
    request: Request, crop: WorkingCrop, cell_chart: Chart, surface: Surface
) -> Surface:
    """Return the detected surface at the hinted cell, unless `surface` explains more.

    `surface` covers the whole crop, so in a scene its mean cell mixes unrelated objects.
    """
    center = crop.transform.invert().apply(np.asarray(cell_chart.frame[0]))
    x, y = center.round().astype(int).clip(0, np.subtract(crop.known.shape[::-1], 1))
    detected = search_whole_crop(request._replace(hints=PatternHints(None, [], [])), crop)
    candidates = [surface, *(candidate for candidate in detected if candidate.region[y, x])]
    return max(candidates, key=lambda candidate: candidate.explained)


def _has_uniform_color(crop: WorkingCrop) -> bool:
    """Return whether the local mean color, which no blur changes, is that of a single surface."""
    colors, coverage = resize_masked(crop.image, crop.known, (_COLOR_GRID_SIDE,) * 2)
    colors = colors[coverage >= 0.5 * coverage.max()]
    median = np.median(colors, 0)
    distance = np.quantile(np.linalg.norm(colors - median, axis=-1), 0.95)
    return bool(distance < _MAX_COLOR_SPREAD * np.linalg.norm(median))


def _make_predictor(request: Request, chart: Chart, region: np.ndarray) -> PatternPredictor:
    """Return the mean cell of `chart` or, if `fit` differs from the default, that MLP."""
    if request.config.fit == FAST.fit or not request.config.fill.mlp:
        averager = CellAverager([chart], np.where(region, 0, -1))
        return lambda detail, mask: averager.average(detail, mask.astype("f"), _CELL_SIGMA)
    trainer, box = SurfaceTrainer(request.config, request.seed), find_bounding_box(region)

    def predict_pattern(detail: np.ndarray, mask: np.ndarray) -> np.ndarray:
        # The MLP is fitted to colors from 0 to 1, and renders an illumination of its own.
        scale = 2 * float(np.abs(detail).max()) or 1.0
        crop = WorkingCrop(box, 0.5 + detail / scale, mask, mask, region & ~mask, 1.0)
        colors = trainer.fit_and_render(crop, chart, mask, crop.hole)[0]
        return scale * (colors - blur_masked(colors, region, region.size**0.5 / 8))

    return predict_pattern
