"""The paper's encoder: positionally encoded phases, at several offsets of each period."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.config import FitConfig
from npp_jax.geometry.chart import Chart, normalize_points, to_pattern
from npp_jax.model.activations import cos_turns, sin_turns
from npp_jax.model.encoders.base import BatchSampler, NetworkInputs
from npp_jax.model.sampling import PaddedImage, draw_points, gather_pixels, make_padded_image
from npp_jax.types import Array

_FREQUENCY_STD = 10.0
_WEIGHT_LEVELS = 10  # Fractional sampling weights are rounded to this many levels.


class PhaseEncoder(NamedTuple):
    """An `Encoder` of K periodicities, each at O offsets of its periods."""

    period_ratios: Array  # (K, O, 2): period / (period + offset), along u and v.
    frequencies: Array  # (F,): of the positional encoding, in radians per unit.
    secondary_charts: tuple[Chart, ...] = ()

    @staticmethod
    def prepare_pixels(
        image: np.ndarray, weight: np.ndarray, hole: np.ndarray, seed: int
    ) -> PaddedImage:
        """Put the whole image on the device, where each step draws new pixels."""
        is_fractional = (weight % 1).any()
        counts = np.rint(_WEIGHT_LEVELS * weight if is_fractional else weight).astype(int)
        return make_padded_image(image, counts, hole)

    @classmethod
    def create(
        cls, charts: tuple[Chart, ...], pixels: PaddedImage, key: Array, config: FitConfig
    ) -> tuple[Self, Array, Array]:
        """Encode the first `config.periodicities` charts, at random frequencies."""
        # The network's sigmoid spans black, or the lowest negative value, to white.
        mean = jnp.full(pixels.colors.shape[-1], pixels.colors.min().clip(max=0))
        charts = charts[: config.periodicities]
        ratios = jnp.array([compute_period_ratios(chart, config.offsets) for chart in charts])
        ratios = ratios.reshape(len(charts), len(config.offsets), 2)  # `charts` may be empty.
        normal = jax.random.normal(jax.random.split(key)[0], (config.frequencies,))
        return cls(ratios, _FREQUENCY_STD * normal, charts[1:]), mean, 1 - mean[0]

    def encode(self, chart: Chart, points: Array) -> NetworkInputs:
        """Return the network inputs for (N, 2) pixel positions."""
        position = _encode_positionally(normalize_points(chart, points), self.frequencies)

        def encode_phases(chart: Chart, ratios: Array) -> jax.Array:
            turns = (to_pattern(chart, points)[:, None] * ratios).reshape(len(points), -1)
            sinusoids = jnp.concatenate([sin_turns(turns), cos_turns(turns)], -1)
            return _encode_positionally(sinusoids, self.frequencies)

        features = list(map(encode_phases, (chart, *self.secondary_charts), self.period_ratios))
        secondary = tuple(jnp.concatenate([phases, position], -1) for phases in features[1:])
        periodic = features[0] if features else position[:, :0]
        return NetworkInputs(periodic, position, secondary=secondary)

    def make_sampler(
        self, chart: Chart, pixels: PaddedImage, mean: Array, spread: Array, batch_size: int
    ) -> BatchSampler:
        """Return a sampler of random pixels."""

        def sample_batch(_: Array, key: Array) -> tuple[NetworkInputs, Array]:
            points = draw_points(pixels, pixels.known_cumsum, key, batch_size)
            colors, _ = gather_pixels(pixels, points)
            return self.encode(chart, points), (colors - mean) / spread

        return sample_batch


def compute_period_ratios(chart: Chart, offsets: tuple[float, ...]) -> jax.Array:
    """Return (O, 2) period / (period + offset), for the periods at the center of the frame."""
    jacobian = jax.jacfwd(lambda point: to_pattern(chart, point))(jnp.asarray(chart.frame[0]))
    periods = 1 / jnp.linalg.norm(jacobian, axis=1)
    ratios = periods / jnp.maximum(periods + jnp.array(offsets)[:, None], periods / 2)
    # On a circular chart, any period but the exact one is discontinuous after a full turn.
    return jnp.where(chart.repeats & (chart.folds == 0), ratios, 1)


def _encode_positionally(values: jax.Array, frequencies: Array) -> jax.Array:
    """Map (N, V) to (N, V (1 + 2 F)): the values, then their sines and cosines."""
    turns = (values[:, None] * (frequencies[:, None] / (2 * jnp.pi))).reshape(len(values), -1)
    return jnp.concatenate([values, sin_turns(turns), cos_turns(turns)], -1)
