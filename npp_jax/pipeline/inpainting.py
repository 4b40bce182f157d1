"""Inpainting of a crop: by a pattern model where one is certain, and otherwise by warps."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from npp_jax.geometry.surface import Surface
from npp_jax.imaging.blending import Fill, blend_boundary
from npp_jax.imaging.masks import compute_distance_map, dilate_mask
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.inpainting.detail_transfer import transfer_detail
from npp_jax.inpainting.exemplar import contains_patch, inpaint_exemplar
from npp_jax.inpainting.free_warps import FreeWarps, find_free_warps
from npp_jax.inpainting.warp_fill import NO_SURFACE, Renderer, inpaint_with_warps
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.pipeline.training import SurfaceTrainer

_CERTAIN_EXPLAINED = 0.6  # A chart that explains this much all around a hole fills it alone.
_MAX_SHALLOW_DEPTH = 8  # Pixels. A shallower hole has no room for cells, so it takes patches.
_MAX_SMALL_HOLE = 0.08  # Of a crop. Around a larger hole, one chart is often certain.
_SHALLOW_CONFIDENCE = 0.7  # Nominal: every pixel of such a hole is close to known ones.
_EVEN_ODDS_MISMATCH, _MISMATCH_SCALE = 1.1, 0.2  # Map boundary error to confidence.


class CropResult(NamedTuple):
    """The fills of one crop."""

    fills: list[Fill]  # One for each variant, best first.
    surfaces: list[Surface]  # Those that filled part of the hole, with disjoint regions.
    confidence: float  # From 0 to 1.


def inpaint_crop(
    crop: WorkingCrop,
    surfaces: list[Surface],
    trainer: SurfaceTrainer,
    variant_count: int = 1,
    is_prescribed: bool = False,
    free_warps: FreeWarps | None = None,
) -> CropResult:
    """Fill the hole of `crop`.

    Args:
        crop: The crop to fill.
        surfaces: Its periodic surfaces.
        trainer: Holds the settings and the seed. It fits and keeps the models.
        variant_count: The number of fills.
        is_prescribed: Whether each surface must fill its own region, without competition.
        free_warps: The result of `find_free_warps` for `crop`, if it is already known.
    """
    if not (
        is_prescribed or _is_certain(surfaces, crop.hole) or (surfaces and _is_shallow(crop.hole))
    ):
        return _inpaint_by_selection(crop, surfaces, trainer, variant_count, free_warps)
    fill, confidence = _inpaint_regions(crop, surfaces, trainer)
    fills = [fill]
    if variant_count > 1:
        fills += _select_warps(crop, surfaces, None, trainer.seed, variant_count - 1, free_warps)[0]
    return CropResult(fills, surfaces, confidence)


def find_likely_warps(crop: WorkingCrop, seed: int) -> FreeWarps | None:
    """Return the `free_warps` argument of `inpaint_crop`, or None if it will probably go unused."""
    if crop.hole.mean() > _MAX_SMALL_HOLE or _is_shallow(crop.hole):
        return None
    return find_free_warps(crop.image, crop.known, crop.source, crop.hole, seed)


def _is_shallow(hole: np.ndarray) -> bool:
    return bool(compute_distance_map(~hole).max() <= _MAX_SHALLOW_DEPTH)


def _is_certain(surfaces: list[Surface], hole: np.ndarray) -> bool:
    """Return whether the surfaces leave nothing to choose: one strong chart, or rings."""
    if any(surface.chart.folds for surface in surfaces):
        return True
    return (
        len(surfaces) == 1
        and surfaces[0].explained >= _CERTAIN_EXPLAINED
        and surfaces[0].region[hole].mean() > 0.9
    )


def _select_source(crop: WorkingCrop, region: np.ndarray) -> np.ndarray:
    """Return the source pixels in `region` or, if they contain no whole patch, all of them."""
    source = crop.source & region
    return source if contains_patch(source) else crop.source


def _render_surface(
    crop: WorkingCrop, surface: Surface, hole: np.ndarray, trainer: SurfaceTrainer
) -> tuple[Fill, np.ndarray]:
    """Predict `hole` from the model of `surface` and copied detail.

    Also return the part of `hole` that is hidden in every repeat, for which there is no data.
    """
    source, config, pixels = (
        _select_source(crop, surface.region),
        trainer.config.fill,
        make_pixel_grid(hole.shape),
    )
    if config.mlp:
        base, gain = trainer.fit_and_render(crop, surface.chart, source, hole & surface.region)
    else:
        base = np.broadcast_to(crop.image[source].mean(0), crop.image.shape)
        gain = np.ones((*hole.shape, 1), np.float32)
    if not config.detail:
        return Fill(base, pixels), np.zeros_like(hole)
    fill = transfer_detail(surface.chart, base, gain, crop.image, source, hole, config.copies)
    unseen = hole & (fill.source_coordinates == pixels).all(-1)
    return fill, unseen & (compute_distance_map(~unseen).max() > 3)


def _overwrite_fill(result: Fill, fill: Fill, mask: np.ndarray) -> None:
    for target, values in zip(result, fill, strict=True):
        np.copyto(target, values, where=mask[..., None])


def _inpaint_patches(
    crop: WorkingCrop, colors: np.ndarray, hole: np.ndarray, known: np.ndarray, seed: int
) -> Fill:
    """Fill `hole` with small patches of the source, to match the `known` pixels of `colors`."""
    fill = inpaint_exemplar(colors, known, hole, crop.image, crop.source, seed)
    return fill._replace(colors=blend_boundary(fill.colors, colors, known & dilate_mask(hole, 7)))


def _select_warps(
    crop: WorkingCrop,
    surfaces: list[Surface],
    render: Renderer | None,
    seed: int,
    variant_count: int,
    free_warps: FreeWarps | None = None,
) -> tuple[list[Fill], np.ndarray, float]:
    """Return the fills by warps and, for the first, each pixel's surface and the confidence."""
    if _is_shallow(crop.hole):
        fills = [
            _inpaint_patches(crop, crop.image, crop.hole, crop.known, seed + i)
            for i in range(variant_count)
        ]
        return fills, np.full(crop.hole.shape, NO_SURFACE), _SHALLOW_CONFIDENCE
    results = inpaint_with_warps(
        crop.image,
        crop.known,
        crop.source,
        crop.hole,
        surfaces,
        render,
        seed,
        variant_count,
        free_warps,
    )
    for index, (fill, _, unfilled, _) in enumerate(results):
        if unfilled.any():  # The source is too small or too far for whole cells.
            known = (crop.known | crop.hole) & ~unfilled
            _overwrite_fill(
                fill, _inpaint_patches(crop, fill.colors, unfilled, known, seed + index), unfilled
            )
    best = results[0]
    confidence = expit((_EVEN_ODDS_MISMATCH - best.mismatch) / _MISMATCH_SCALE) * (
        1 - best.unfilled[crop.hole].mean()
    )
    return [result.fill for result in results], best.surface_index, float(confidence)


def _inpaint_by_selection(
    crop: WorkingCrop,
    surfaces: list[Surface],
    trainer: SurfaceTrainer,
    variant_count: int,
    free_warps: FreeWarps | None,
) -> CropResult:
    """Let the surfaces compete with all other warps. Their regions follow from the labels."""
    render = functools.partial(_render_surface, crop, hole=crop.hole, trainer=trainer)
    fills, surface_index, confidence = _select_warps(
        crop, surfaces, render, trainer.seed, variant_count, free_warps
    )
    labeled = (
        dataclasses.replace(
            surface, region=np.where(crop.hole, surface_index == index, surface.region)
        )
        for index, surface in enumerate(surfaces)
    )
    return CropResult(fills, [s for s in labeled if s.region[crop.hole].mean() > 0.02], confidence)


def _inpaint_regions(
    crop: WorkingCrop, surfaces: list[Surface], trainer: SurfaceTrainer
) -> tuple[Fill, float]:
    """Fill each surface's region from its model, and the rest by warps. Also return confidence."""
    result = Fill(crop.image.copy(), make_pixel_grid(crop.hole.shape))
    near_hole, confidence = dilate_mask(crop.hole, 7), 0.0
    aperiodic, unseen = np.ones_like(near_hole), np.zeros_like(near_hole)
    for surface in surfaces:
        fill, hidden = _render_surface(crop, surface, crop.hole & surface.region, trainer)
        colors = blend_boundary(fill.colors, crop.image, crop.known & surface.region & near_hole)
        _overwrite_fill(result, fill._replace(colors=colors), surface.region & ~crop.known)
        aperiodic &= ~surface.region
        unseen |= hidden
        confidence += np.sqrt(surface.explained) * (surface.region & ~hidden)[crop.hole].mean()
    remainders = [
        (aperiodic, crop.known & aperiodic, _select_source(crop, aperiodic)),
        (unseen, (crop.known | crop.hole) & ~unseen, crop.source),
    ]
    for region, known, source in remainders:
        if (hole := region & crop.hole).any():
            known = known if known.any() else crop.known
            part = crop._replace(image=result.colors, known=known, source=source, hole=hole)
            (fill,), _, part_confidence = _select_warps(part, [], None, trainer.seed, 1)
            _overwrite_fill(result, fill, region & ~crop.known)
            confidence += part_confidence * hole[crop.hole].mean()
    return result, float(confidence)
