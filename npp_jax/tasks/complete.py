"""Completion: fill a hole from the surrounding pattern or, if there is none, from patches."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import flax.linen as nn
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import FAST, Config
from npp_jax.errors import InputError
from npp_jax.geometry.grid_lines import describe_chart
from npp_jax.imaging.input_image import restore_input_shape, validate_image
from npp_jax.model.image_model import ImageModel, SurfaceModel
from npp_jax.model.losses import PixelLoss
from npp_jax.model.steps import Optimizer
from npp_jax.model.training import FitOverrides
from npp_jax.pipeline.canvas import Canvas, fill_canvas, make_canvas, pad_hints
from npp_jax.pipeline.completion import FillSettings, Pattern
from npp_jax.pipeline.limits import validate_extension, validate_variant_count
from npp_jax.pipeline.pattern_search import validate_hints
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.types import Displacements, Progress

LOW_CONFIDENCE_THRESHOLD = 0.4  # Below this, the summary reports low confidence.


class _CompletionFields(NamedTuple):
    image: np.ndarray  # The input's dtype and shape, plus `extend`; bit-identical outside the hole.
    hole: np.ndarray  # (H, W) bool, including the margins of `extend`.
    patterns: tuple[Pattern, ...]  # By descending `share`. Exemplar patches fill the remainder.


class Completion(_CompletionFields):
    """A filled image, and the patterns that filled it. It unpacks as (image, hole, patterns)."""

    variants: tuple[np.ndarray, ...] = ()  # The fills after `image`, best first.
    confidence: float = 1.0  # From 0 to 1: the mean over the pixels of the hole.
    thin_share: float = 0.0  # The fraction of the hole that was filled without a pattern search.
    _fit_patterns: Callable[[], tuple[Pattern, ...]] | None = None  # Runs that skipped search.

    def _replace(self, /, **fields: Any) -> Self:  # type: ignore[misc]
        """Return a copy with other tuple fields and the same attributes."""
        result = super()._replace(**fields)
        vars(result).update(vars(self))
        return result

    __replace__ = _replace

    @property
    def periodic(self) -> bool:
        """Whether a pattern filled any part of the hole."""
        return bool(self.patterns)

    @functools.cached_property
    def model(self) -> ImageModel:
        """The fitted models, which render at any size. Raises InputError if there are none.

        If the fill needed no model, the first access searches and fits one.
        """
        patterns = self.patterns
        if self._fit_patterns and not any(pattern.model for pattern in patterns):
            patterns = self._fit_patterns()
        surfaces = tuple(SurfaceModel(p.model, p.region, p.transform) for p in patterns if p.model)
        if not surfaces:
            raise InputError("there is no model, since no pattern was fitted")
        return ImageModel((self.hole.shape[1], self.hole.shape[0]), surfaces)

    def summary(self) -> str:
        """Describe in one phrase how the hole was filled, and whether the confidence is low."""
        if self.confidence < LOW_CONFIDENCE_THRESHOLD:
            return f"{self._describe_method()}; low confidence ({self.confidence:.2f})"
        return self._describe_method()

    def lattice_lines(self) -> list[np.ndarray]:
        """Return the cell borders of all patterns as (N, 2) polylines in pixels."""
        return [line for pattern in self.patterns for line in pattern.lattice_lines()]

    def _describe_method(self) -> str:
        if self.thin_share == 1:
            return "thin holes, filled from nearby matches"
        if not self.patterns:
            return "no period found, filled from examples"
        main, other_count = self.patterns[0], len(self.patterns) - 1
        text = f"{describe_chart(main.chart, main.fill_center)}, explains {main.explained:.0%}"
        if other_count:
            text += f", and {other_count} more pattern{'s' * (other_count > 1)}"
        remainder = 1 - sum(pattern.share for pattern in self.patterns)
        return text + (
            f"; {remainder:.0%} of the hole filled from examples" if remainder >= 0.01 else ""
        )


def complete(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    source: ArrayLike | None = None,
    extend: Sequence[int] | None = None,
    wrap: str = "none",
    variant_count: int = 1,
    has_alpha: bool | None = None,
    corners: ArrayLike | None = None,
    displacements: Displacements | None = None,
    planes: Sequence[ArrayLike] | None = None,
    config: Config = FAST,
    network: nn.Module | None = None,
    loss: PixelLoss | None = None,
    optimizer: Optimizer | None = None,
    seed: int = 0,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Completion:
    """Fill the masked part of an image. The values under the mask have no effect.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image.
        mask: White, true or painted pixels mark the hole. By default, transparency or NaN does.
        source: A mask of the only pixels that may be trained on and copied.
        extend: Pixels to add and fill at the (left, top, right, bottom), each at most twice the
            side of the image. Masks and hints still refer to the input image.
        wrap: The axes along which the result wraps: "none", "x", "y" or "both".
        variant_count: The number of fills, from 1 to 8. Those after the best are in `variants`.
        has_alpha: Whether the last channel is alpha. By default, it is if C is 2 or 4.
        corners: (4, 2) x and y of consecutive corners of one unit cell. Replaces the search.
        displacements: The exact lattice basis as [[x, y], [x, y]] in pixels, or [[x, y]] for a
            one-way pattern, or a ranked list of bases. Replaces the search.
        planes: Masks that each cover one surface, including its part of the hole.
        config: The preset, with any overrides.
        network: A Flax module that replaces the MLP, as in `fit`. With this or the next two, the
            fitted model fills each surface without competition, and a pattern must be found.
        loss: A function of (predicted, target) that replaces the pixel loss, as in `fit`.
        optimizer: An optax optimizer, or a function of the learning rate, as in `fit`.
        seed: The seed of training and of the patch search.
        checkpoints: A directory where training saves its state, and from which the same call
            resumes.
        progress: Called with a stage name and the fraction of the work done.

    Raises:
        InputError: An argument is invalid, the sizes differ, or too few pixels are known. If the
            hole is the cause of the last, the error is a MaskPolarityError.

    >>> stripes = np.tile(np.uint8([0, 0, 0, 80, 255, 255, 255, 80]), (96, 12))
    >>> mask = np.zeros((96, 96), bool)
    >>> mask[30:60, 30:60] = True
    >>> result = complete(stripes * ~mask, mask)
    >>> result.periodic, bool(np.abs(result.image - stripes.astype(int)).mean() < 1)
    (True, True)
    """
    progress = progress or ignore_progress
    original = validate_image(image, has_alpha)
    hole = original.find_erased_pixels() if mask is None else original.validate_mask(mask, "mask")
    source_mask = None if source is None else original.validate_mask(source, "source mask")
    padding = validate_extension(extend, hole.shape)
    wrap_axes = _validate_wrap(wrap)
    validate_variant_count(variant_count)
    hints = pad_hints(validate_hints(original, corners, displacements, planes), padding)
    directory = None if checkpoints is None else Path(checkpoints)
    overrides = FitOverrides(network, loss, optimizer)
    settings = FillSettings(hints, config, seed, directory, overrides=overrides)
    _validate_overrides(settings)

    canvas = make_canvas(original, hole, source_mask, padding, wrap_axes)
    fills, record = fill_canvas(canvas, settings, variant_count, progress)
    if overrides and canvas.hole.any() and not record.patterns:
        raise InputError(
            "no period was found, so network, loss and optimizer would have no effect; "
            "pass displacements or corners"
        )
    if mask is None and original.has_alpha:
        for fill in fills:
            fill[canvas.hole, -1] = original.white_level
    best, *variants = (restore_input_shape(fill, image) for fill in fills)
    result = Completion(best, canvas.hole, record.patterns)
    result.variants, result.confidence = tuple(variants), record.confidence
    result.thin_share = record.thin_share
    if not settings.prescribes_pattern:
        result._fit_patterns = functools.partial(_fit_patterns, canvas, settings)
    progress("done", 1.0)
    return result


def _validate_overrides(settings: FillSettings) -> None:
    """Raise InputError if a custom network, loss or optimizer conflicts with another argument."""
    if settings.overrides and settings.checkpoint_directory is not None:
        raise InputError(
            "checkpoints cannot be combined with network, loss or optimizer, "
            "because a checkpoint cannot identify their code"
        )
    if settings.overrides and not settings.config.fill.mlp:
        raise InputError("fill.mlp is false, so network, loss and optimizer would have no effect")


def _validate_wrap(wrap: str) -> tuple[bool, bool]:
    """Return whether the y and x axes wrap. Raises InputError if `wrap` is invalid."""
    if wrap == "none":
        return False, False
    from npp_jax.pipeline import texturing  # It imports SciPy, which takes half a second.

    texturing.validate_texture_options(None, wrap)
    return texturing.WRAP_AXES[wrap]


def _fit_patterns(canvas: Canvas, settings: FillSettings) -> tuple[Pattern, ...]:
    """Fill a copy of `canvas` with a pattern search for every hole, and return the patterns."""
    image, hole, source, wrap_axes = canvas
    canvas = make_canvas(image, hole, source, ((0, 0), (0, 0)), wrap_axes)
    _, record = fill_canvas(canvas, settings._replace(requires_model=True), 1, ignore_progress)
    return record.patterns
