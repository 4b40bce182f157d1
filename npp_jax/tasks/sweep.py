"""Sweeps: fit many periodicities, seeds and learning rates, and score each on held-out pixels."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import FAST, Config
from npp_jax.errors import InputError
from npp_jax.geometry.periodicities import Periodicities, convert_to_charts
from npp_jax.imaging.input_image import validate_image
from npp_jax.model.driver import has_diverged
from npp_jax.model.image_model import ImageModel, SurfaceModel, transform_model
from npp_jax.model.losses import PixelLoss
from npp_jax.model.rendering import render_points
from npp_jax.model.steps import Optimizer
from npp_jax.model.training import fit_batched, select_monitored_weights
from npp_jax.periodicity.pseudo_masks import find_pseudo_masks, rasterize_boxes
from npp_jax.pipeline.crop import make_source_crop
from npp_jax.pipeline.training import make_training_data


class Sweep(NamedTuple):
    """The fits of P periodicities with S seeds and, if they were given, R learning rates."""

    errors: np.ndarray  # (P, S) or (P, S, R): held-out RMSE with white at 1; inf if diverged.
    models: list[list[Any]]  # An `ImageModel` for each index of `errors`.


def sweep(
    image: ArrayLike,
    displacements: Periodicities,
    mask: ArrayLike | None = None,
    *,
    seeds: Sequence[int] = (0,),
    learning_rates: Sequence[float] | None = None,
    chunk: int = 8,
    has_alpha: bool | None = None,
    config: Config = FAST,
    network: nn.Module | None = None,
    loss: PixelLoss | None = None,
    optimizer: Optimizer | None = None,
) -> Sweep:
    """Fit every periodicity with every seed under one `vmap`, with three pseudo masks held out.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16 or floats.
        displacements: A periodicity or a list of them. Each is a chart or a surface, whose
            perspective is kept, or a flat lattice as [[x, y], [x, y]] or [[x, y]] in pixels.
        mask: (H, W), true on the training pixels. By default, the whole image.
        seeds: Each determines a network's initial weights and its on-device sampling.
        learning_rates: Values of `fit.learning_rate`. They add a last axis to the result.
        chunk: The maximum number of fits in device memory at once.
        network: A Flax module that replaces the MLP, as in `fit`.
        loss: A function of (predicted, target) that replaces the pixel loss, as in `fit`.
        optimizer: As in `fit`. With `learning_rates`, it must be a function such as `optax.adam`.

    Raises:
        InputError: An argument is invalid, or `mask` has no room for a pseudo mask.

    >>> y, x = np.indices((96, 128))
    >>> dots = np.uint8(255) * ((x % 16 < 5) & (y % 12 < 5))
    >>> int(sweep(dots, [[[15, 0], [0, 13]], [[16, 0], [0, 12]]]).errors.argmin())
    1
    """
    if chunk < 1 or len(seeds) == 0:
        raise InputError(
            f"seeds is {list(seeds)} and chunk is {chunk}; "
            "expected at least one seed and a positive chunk"
        )
    rates = None if learning_rates is None else _validate_learning_rates(learning_rates)
    input_image = validate_image(image, has_alpha)
    crop = make_source_crop(input_image, mask)
    charts = convert_to_charts(displacements, crop.hole.shape, crop.transform)
    held_out = rasterize_boxes(find_pseudo_masks(crop.source), crop.hole.shape)
    if not held_out.any():
        raise InputError("the known pixels are too sparse to contain a held-out pseudo mask")
    data = make_training_data(
        (charts[0],), crop.image, crop.source & ~held_out, held_out, config, seed=0
    )
    points = np.argwhere(held_out)[:, ::-1].astype(np.float32)
    gain, (height, width, _) = crop.white_level / input_image.white_level, input_image.pixels.shape
    shape = (len(charts), len(seeds), *(() if rates is None else (len(rates),)))
    trials = list(itertools.product(charts, seeds))
    fitted = fit_batched(
        data,
        trials if rates is None else [trial for trial in trials for _ in rates],
        config.fit,
        chunk,
        network=network,
        loss=loss,
        optimizer=optimizer,
        learning_rates=None if rates is None else rates * len(trials),
        allow_divergence=True,
    )
    errors, models, region = np.full(shape, np.inf), np.empty(shape, object), np.ones_like(held_out)
    for index, model in zip(np.ndindex(shape), fitted, strict=True):
        if not has_diverged(select_monitored_weights(model)):
            residuals = render_points(model, points)[0] - crop.image[held_out]
            with np.errstate(over="ignore"):
                error = gain * np.sqrt(np.mean(residuals**2))
            errors[index] = np.inf if np.isnan(error) else error
        surface = SurfaceModel(transform_model(model, crop.transform, gain), region, crop.transform)
        models[index] = ImageModel((width, height), (surface,))
    return Sweep(errors, models.tolist())


def _validate_learning_rates(learning_rates: Sequence[float]) -> list[float]:
    """Return `learning_rates` as a list. Raises InputError unless they are positive numbers."""
    rates = np.asarray(learning_rates)
    is_vector = rates.ndim == 1 and rates.size > 0 and rates.dtype.kind in "fiu"
    if not is_vector or not ((rates > 0) & np.isfinite(rates)).all():
        raise InputError(f"learning_rates is {rates.tolist()}; expected a list of positive numbers")
    return rates.tolist()
