"""The interface between a coordinate encoder and the rest of the model."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.config import FitConfig
from npp_jax.geometry.chart import Chart
from npp_jax.types import Array


class NetworkInputs(NamedTuple):
    """The encoding of N points."""

    periodic: jax.Array  # (N, P): features of the pattern coordinates.
    position: jax.Array  # (N, L): features of the position, which let the motif vary.
    lighting: jax.Array | None = None  # (N, 66): low-frequency cosines and two linear ramps.
    secondary: tuple[jax.Array, ...] = ()  # For the second MLP: one array per secondary chart.

    def concatenate_features(self) -> jax.Array:
        """Return every feature but the lighting as one (N, D) array."""
        return jnp.concatenate([self.periodic, self.position, *self.secondary], -1)


# Maps a step index and a random key to a batch of inputs and their standardized target colors.
type BatchSampler = Callable[[Array, Array], tuple[NetworkInputs, Array]]


class Encoder(Protocol):
    """A NamedTuple of arrays that encodes points, and defines how training pixels are sampled.

    `pixels` is always the pytree that the same encoder's `prepare_pixels` returned. The other
    methods work under `jit` and `vmap`.
    """

    @property
    def secondary_charts(self) -> tuple[Chart, ...]:
        """The charts that are encoded in addition to the model's own."""

    @staticmethod
    def prepare_pixels(image: np.ndarray, weight: np.ndarray, hole: np.ndarray, seed: int) -> Any:
        """Return the training pixels of `image`, to be sampled with the (H, W) `weight`."""

    @classmethod
    def create(
        cls, charts: tuple[Chart, ...], pixels: Any, key: Array, config: FitConfig
    ) -> tuple["Encoder", Array, Array]:
        """Return an encoder for `charts`, and the `mean` and `spread` that standardize colors."""

    def encode(self, chart: Chart, points: Array) -> NetworkInputs:
        """Return the network inputs for (N, 2) pixel positions."""

    def make_sampler(
        self, chart: Chart, pixels: Any, mean: Array, spread: Array, batch_size: int
    ) -> BatchSampler:
        """Return the function that draws the batch of each training step from `pixels`."""

    def _replace(self, *, secondary_charts: tuple[Chart, ...]) -> "Encoder":
        """Return a copy with other secondary charts. NamedTuple provides this."""
