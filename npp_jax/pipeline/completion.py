"""Completion of an image: thin holes by local matching, and the rest crop by crop."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from npp_jax.config import Config
from npp_jax.errors import InputError, MaskPolarityError
from npp_jax.geometry.surface import Surface
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import dilate_mask
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.model.image_model import transform_model
from npp_jax.model.rendering import PatternModel
from npp_jax.model.training import NO_OVERRIDES, FitOverrides
from npp_jax.pipeline.crop import (
    MIN_KNOWN_PIXELS,
    WorkingCrop,
    group_holes,
    make_working_crop,
)
from npp_jax.pipeline.inpainting import CropResult, find_likely_warps, inpaint_crop
from npp_jax.pipeline.legacy_checkpoints import adopt_legacy_charts
from npp_jax.pipeline.pattern_search import PatternHints, search_pattern
from npp_jax.pipeline.progress import scale_progress
from npp_jax.pipeline.thin_holes import fill_thin_blocks, find_thin_blocks
from npp_jax.pipeline.training import SurfaceTrainer
from npp_jax.pipeline.upsampling import paste_fill
from npp_jax.types import Progress

_MAX_SPARSE_FRACTION = 0.25  # Of the image. Denser holes leave few intact matches to copy.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pattern(Surface):
    """A surface whose pattern was extended into the hole."""

    share: float  # The fraction of the hole that it filled.
    fill_center: np.ndarray  # (x, y) of the centroid of that part.
    model: PatternModel | None  # In output-image pixels, with white at 1. None without an MLP.


class FillSettings(NamedTuple):
    """The arguments of `complete` that select the method."""

    hints: PatternHints
    config: Config
    seed: int
    checkpoint_directory: Path | None
    requires_model: bool = False
    overrides: FitOverrides = NO_OVERRIDES

    @property
    def prescribes_pattern(self) -> bool:
        """Whether an argument asks for the pattern model, so that no other method may compete."""
        return (
            self.requires_model
            or bool(self.overrides)
            or any(map(bool, self.hints))
            or self.checkpoint_directory is not None
            or self.config.search.geometry not in ("auto", "none")
            or self.config.proposal.method == "rings"
            or self.config.fit.encoder == "phases"
            or not self.config.fill.detail
        )


class FillRecord(NamedTuple):
    """How a hole was filled."""

    patterns: tuple[Pattern, ...]  # By descending `share`.
    confidence: float  # From 0 to 1: the mean over the pixels of the hole.
    thin_share: float  # The fraction of the hole that local matching filled.


def fill_holes(
    outputs: Sequence[InputImage],
    hole: np.ndarray,
    known: np.ndarray,
    source: np.ndarray,
    settings: FillSettings,
    progress: Progress,
    origin: np.ndarray,
) -> FillRecord:
    """Fill the color channels of `outputs` in place.

    Args:
        outputs: One copy of the image for each variant.
        hole: (H, W) mask of the pixels to fill.
        known: (H, W) mask of the valid pixels outside the hole.
        source: (H, W) mask of the known pixels that may be trained on and copied.
        settings: The method, with hints in the pixels of `outputs`.
        progress: Receives the fraction of the hole that is done.
        origin: (x, y) that is added to the coordinates of the returned patterns.

    Raises:
        InputError: Too few pixels are known, or too few of them are in `source`.
    """
    if not (hole_area := np.count_nonzero(hole)):
        return FillRecord((), 1.0, 0.0)
    colors = [output.color for output in outputs]
    remaining, thin_area, confidence_sum = hole, 0, 0.0
    is_sparse = hole_area <= _MAX_SPARSE_FRACTION * hole.size
    if is_sparse and not settings.prescribes_pattern and (blocks := find_thin_blocks(hole)):
        known, remaining = known.copy(), hole.copy()
        block_area = sum(np.count_nonzero(mask) for _, mask in blocks)
        thin_progress = scale_progress(progress, 0, block_area / hole_area)
        for box, mask, confidence in fill_thin_blocks(
            blocks, colors, known, source, settings.seed, thin_progress
        ):
            remaining[box] &= ~mask
            thin_area += int(np.count_nonzero(mask))
            confidence_sum += confidence * np.count_nonzero(mask)
        progress = scale_progress(progress, block_area / hole_area, 1 - block_area / hole_area)

    groups = group_holes(remaining, source) if thin_area < hole_area else []
    patterns = []
    for index, (box, group_mask) in enumerate(groups):
        crop = make_working_crop(colors[0], known, source, box, group_mask)
        _check_source_size(crop, hole)
        group_progress = scale_progress(progress, index / len(groups), 1 / len(groups))
        result, trainer = _complete_crop(crop, settings, len(outputs), group_progress)
        for fill, color in zip(result.fills, colors, strict=True):
            paste_fill(crop, fill, group_mask, color, color)
        group_area = np.count_nonzero(group_mask)
        confidence_sum += result.confidence * group_area
        transform = PixelTransform(crop.transform.scale, crop.transform.offset + origin)
        for surface in result.surfaces:
            filled_points = np.argwhere(surface.region & crop.hole)[:, ::-1]
            if model := trainer.get_model(surface.chart):
                model = transform_model(model, transform, crop.white_level / outputs[0].white_level)
            patterns.append(
                Pattern(
                    **vars(surface.apply_transform(transform)),
                    share=len(filled_points) / crop.hole.sum() * group_area / hole_area,
                    fill_center=transform.apply(filled_points.mean(0)),
                    model=model,
                )
            )
    patterns.sort(key=lambda pattern: -pattern.share)
    return FillRecord(
        tuple(patterns), float(confidence_sum / hole_area), float(thin_area / hole_area)
    )


def _check_source_size(crop: WorkingCrop, hole: np.ndarray) -> None:
    """Raise an error that names the mask at fault if `crop` has too few source pixels."""
    if crop.known.sum() < MIN_KNOWN_PIXELS:
        raise MaskPolarityError(
            f"the hole covers {hole.mean():.0%} of the image; at least {MIN_KNOWN_PIXELS} known "
            "pixels are required; if black marks the hole, invert the mask"
        )
    if crop.source.sum() < MIN_KNOWN_PIXELS:
        raise InputError(
            f"the source mask selects {crop.source.sum()} usable pixels outside the hole; "
            f"at least {MIN_KNOWN_PIXELS} are required"
        )


def _complete_crop(
    crop: WorkingCrop, settings: FillSettings, variant_count: int, progress: Progress
) -> tuple[CropResult, SurfaceTrainer]:
    """Find the pattern of `crop` and fill its hole.

    For a large hole, the search is repeated on the filled image (section 3.6 of the supplement).
    """
    hints, config, seed, checkpoint_directory, _, overrides = settings

    def run_pass(search_crop: WorkingCrop, progress: Progress) -> tuple[CropResult, SurfaceTrainer]:
        with ThreadPoolExecutor(1) as pool:  # The search keeps only one core busy.
            warps = (
                None if settings.prescribes_pattern else pool.submit(find_likely_warps, crop, seed)
            )
            search = search_pattern(
                search_crop, hints, config, seed, scale_progress(progress, 0, 0.2)
            )
        if checkpoint_directory is not None:
            search = adopt_legacy_charts(
                search, crop, hints, config, seed, checkpoint_directory, search_crop is not crop
            )
        surfaces, ranking = search
        progress("filling", 0.2)
        secondary_charts = tuple(chart for chart, _ in ranking[1:])
        trainer = SurfaceTrainer(
            config,
            seed,
            secondary_charts,
            scale_progress(progress, 0.2, 0.8),
            checkpoint_directory,
            overrides=overrides,
        )
        return inpaint_crop(
            crop,
            surfaces,
            trainer,
            variant_count,
            settings.prescribes_pattern,
            warps.result() if warps else None,
        ), trainer

    hole_fraction = crop.hole.sum() / (crop.hole | crop.known).sum()
    if hole_fraction <= config.proposal.refine_above or hints.cell or hints.periodicities:
        return run_pass(crop, progress)
    result, trainer = run_pass(crop, scale_progress(progress, 0, 0.5))
    if not result.surfaces:  # A second search would mistake copied patches for a pattern.
        return result, trainer
    filled_mask = dilate_mask(crop.hole, 3) & ~crop.known
    filled_crop = crop._replace(
        image=result.fills[0].colors,
        known=crop.known | filled_mask,
        source=crop.source | filled_mask,
    )
    return run_pass(filled_crop, scale_progress(progress, 0.5, 0.5))
