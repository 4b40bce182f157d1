"""The training data of a pattern model, and the terms of its loss besides the pixel loss."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from npp_jax.config import Config, FitConfig
from npp_jax.geometry.chart import Chart
from npp_jax.model.network import LIGHTING_LAYER
from npp_jax.model.patches import PatchData, compute_patch_loss, draw_patches
from npp_jax.model.rendering import PatternModel, render
from npp_jax.model.sampling import PaddedImage, PixelSamples
from npp_jax.types import Array

_LIGHTING_L2_WEIGHT = 0.018  # Keeps the lighting uniform where no pixel constrains it.

# Settings are hashable and hold no arrays, so they can be arguments of `jit` and `vmap`.
jax.tree_util.register_static(Config)
jax.tree_util.register_static(FitConfig)


@jax.tree_util.register_static
class StaticString(str):
    """A string that a pytree holds in its structure, so that it can pass through `jit`."""


class TrainingData(NamedTuple):
    """The data that a model is fitted to."""

    encoder_name: StaticString  # A key of `ENCODERS`.
    charts: tuple[Chart, ...]  # Best first.
    pixels: PixelSamples | PaddedImage  # From that encoder's `prepare_pixels`.
    patches: PatchData | None = None
    config: FitConfig | None = None  # Set by `prepare`: the default of `fit`.
    image_size: Array | None = None  # Set by `prepare`: (width, height).


def compute_extra_loss(
    weights: Any, model: PatternModel, patches: PatchData | None, key: Array
) -> jax.Array:
    """Return the lighting penalty plus the patch loss, for `model` with other `weights`."""
    loss = jnp.zeros(())
    if lighting := weights.get("params", {}).get(LIGHTING_LAYER):
        loss += _LIGHTING_L2_WEIGHT * (lighting["kernel"] ** 2).sum()
    if patches:
        batch = draw_patches(model.chart, patches.image, key, patches.config)
        predicted = render(dataclasses.replace(model, weights=weights), batch.points)
        loss += patches.config.weight * compute_patch_loss(
            predicted, batch, patches.vgg, patches.config
        )
    return loss
