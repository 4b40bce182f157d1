"""The pattern model, and its evaluation at arbitrary points."""

import dataclasses
import functools
import json
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.geometry.chart import Chart
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.model.encoders.base import Encoder
from npp_jax.model.network import (
    describe_network,
    is_builtin_network,
    restore_network,
    split_outputs,
)
from npp_jax.runtime.batching import map_batched
from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array

_BATCH_SIZE = 4096


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PatternModel:
    """A pattern and its lighting, as a function of position."""

    chart: Chart
    encoder: Encoder
    weights: Any  # The Flax variables of `network`.
    mean: Array  # (C,): colors are the network's output times `spread`, plus `mean`.
    spread: Array  # ()
    network: nn.Module = dataclasses.field(metadata={"static": True})  # A `PatternNetwork`.
    image_size: Array | None = None  # (width, height) of the image that `prepare` was given.


# Lets a `cached_jit` function return a model.
jax.export.register_pytree_node_serialization(
    PatternModel,
    serialized_name="npp_jax.PatternModel",
    serialize_auxdata=lambda static: json.dumps(describe_network(static[0])).encode(),
    deserialize_auxdata=lambda data: (restore_network(json.loads(bytes(data))),),
)


def _compute_colors_and_gain(model: PatternModel, points: Array) -> jax.Array:
    """Return (N, C + 1) colors and gain at (N, 2) points."""
    inputs = model.encoder.encode(model.chart, points)
    colors, gain = split_outputs(model.network.apply(model.weights, inputs))
    return jnp.concatenate([colors * model.spread + model.mean, gain], -1)


_render_batch = cached_jit(_compute_colors_and_gain)
# The key of a cached trace does not cover the code of a custom network.
_render_custom_batch = jax.jit(_compute_colors_and_gain)


@jax.jit
def render(model: PatternModel, points: Array) -> jax.Array:
    """Return the (..., C) colors of `model` at (..., 2) pixel positions in or beyond the image."""
    values = _compute_colors_and_gain(model, jnp.reshape(points, (-1, 2)))
    return values[:, :-1].reshape(*points.shape[:-1], -1)


def render_points(model: PatternModel, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (..., C) colors and the (..., 1) lighting gain at (..., 2) points.

    Unlike `render`, this runs on the host and compiles once for all shapes of `points`.
    """
    is_builtin = is_builtin_network(model.network)
    render_batch = functools.partial(_render_batch if is_builtin else _render_custom_batch, model)
    values = map_batched(render_batch, _BATCH_SIZE, points.reshape(-1, 2))
    values = values.reshape(*points.shape[:-1], values.shape[-1])
    return values[..., :-1], values[..., -1:]


def render_image(model: PatternModel, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return (H, W, C) colors and the (H, W, 1) lighting gain on a pixel grid of `shape`."""
    return render_points(model, make_pixel_grid(shape))
