"""The default encoder: the pattern's strongest harmonics, plus drift and lighting features."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.config import FitConfig
from npp_jax.geometry.chart import Chart, interpolate_bilinear, normalize_points, to_pattern
from npp_jax.geometry.unit_cell import accumulate_bins, blur_cell, compute_bin_index
from npp_jax.imaging.filters import make_gaussian_matrix
from npp_jax.imaging.masks import compute_proximity_weight
from npp_jax.model.activations import cos_turns, sin_turns
from npp_jax.model.encoders.base import BatchSampler, NetworkInputs
from npp_jax.model.sampling import PixelSamples, draw_samples
from npp_jax.types import Array

_CELL_BINS = 128
_COVERAGE_BINS = 64  # The coverage map spans [-2, 2] in normalized coordinates: twice the frame.
_MAX_COORDINATE = 1.5  # Normalized coordinates are clipped here, which bounds extrapolation.
_LIGHTING_MODES = 8  # Cosines along each axis.
# In cycles per unit of normalized coordinates.
_DRIFT_FREQUENCIES = 0.35 * np.array([[1, 0], [0, 1], [2, 0], [0, 2], [1, 1], [1, -1]], np.float32)


class HarmonicEncoder(NamedTuple):
    """An `Encoder` whose frequencies are measured in the image."""

    frequencies: Array  # (F, 2) integers, strongest first, in cycles per period along u and v.
    scales: Array  # (F,): the square root of each amplitude, relative to the strongest.
    coverage: Array  # (bins, bins, 1): 1 near training pixels, falling to 0 far from them.
    secondary_charts: tuple[Chart, ...] = ()  # Always empty.

    @staticmethod
    def prepare_pixels(
        image: np.ndarray, weight: np.ndarray, hole: np.ndarray, seed: int
    ) -> PixelSamples:
        """Draw a fixed number of pixels, more densely near `hole`."""
        return draw_samples(image, np.sqrt(compute_proximity_weight(hole)) * weight, seed)

    @classmethod
    def create(
        cls, charts: tuple[Chart, ...], pixels: PixelSamples, key: Array, config: FitConfig
    ) -> tuple[Self, Array, Array]:
        """Measure the encoder, and the mean and standard deviation of the colors."""
        mean = pixels.colors.mean(0)
        spread = jnp.sqrt(((pixels.colors - mean) ** 2).mean() + 1e-10)
        uv, normalized, colors = _transform_samples(charts[0], pixels, mean, spread)
        frequencies, scales = _find_strongest_harmonics(uv, colors, config.harmonics)
        return cls(frequencies, scales, _compute_coverage(normalized)), mean, spread

    def encode(self, chart: Chart, points: Array) -> NetworkInputs:
        """Return the network inputs for (N, 2) pixel positions."""
        return self._encode_coordinates(to_pattern(chart, points), normalize_points(chart, points))

    def make_sampler(
        self, chart: Chart, pixels: PixelSamples, mean: Array, spread: Array, batch_size: int
    ) -> BatchSampler:
        """Return a sampler of consecutive slices of `pixels`, which are already shuffled."""
        arrays = _transform_samples(chart, pixels, mean, spread)
        # Position features are dropped from a quarter of each batch, so that the network also
        # learns the motif without drift, as it is rendered far from the data.
        has_position = (np.arange(batch_size) >= batch_size // 4)[:, None]

        def sample_batch(step: Array, _: Array) -> tuple[NetworkInputs, Array]:
            start = step * batch_size % (len(pixels.points) - batch_size + 1)
            uv, normalized, target = (
                jax.lax.dynamic_slice_in_dim(array, start, batch_size) for array in arrays
            )
            inputs = self._encode_coordinates(uv, normalized)
            return inputs._replace(position=inputs.position * has_position), target

        return sample_batch

    def _encode_coordinates(self, uv: Array, normalized: Array) -> NetworkInputs:
        periodic = _compute_fourier_features(uv - jnp.floor(uv), self.frequencies, self.scales)
        coverage_index = (normalized / 4 + 0.5) * _COVERAGE_BINS - 0.5
        coverage = interpolate_bilinear(self.coverage, coverage_index)
        clipped = jnp.clip(normalized, -_MAX_COORDINATE, _MAX_COORDINATE)
        # Drift is attenuated far from the data, which does not constrain it there.
        position = coverage * jnp.concatenate(
            [0.2 * clipped, _compute_fourier_features(clipped, _DRIFT_FREQUENCIES, 0.07)], -1
        )
        return NetworkInputs(periodic, position, _compute_lighting_basis(clipped))


def _transform_samples(
    chart: Chart, samples: PixelSamples, mean: Array, spread: Array
) -> tuple[Array, Array, Array]:
    """Return the pattern coordinates, normalized points and standardized colors of `samples`."""
    return (
        to_pattern(chart, samples.points),
        normalize_points(chart, samples.points),
        (samples.colors - mean) / spread,
    )


def _find_strongest_harmonics(uv: Array, colors: Array, count: int) -> tuple[Array, Array]:
    """Return the frequencies and scales of the `count` strongest harmonics of the mean cell."""
    bin_index = compute_bin_index(uv, _CELL_BINS)
    sums = accumulate_bins(bin_index, colors, jnp.ones(len(uv)), _CELL_BINS**2)
    sums = blur_cell(sums.reshape(_CELL_BINS, _CELL_BINS, -1), np.full(2, 0.7 / _CELL_BINS))
    spectrum = jnp.fft.rfft2(sums[..., :-1] / (sums[..., -1:] + 0.1), axes=(0, 1))
    u, v = np.meshgrid(np.arange(_CELL_BINS // 2 + 1), np.fft.fftfreq(_CELL_BINS, 1 / _CELL_BINS))
    # Exclude the constant term, and the conjugate duplicates at u = 0.
    power = jnp.where((u > 0) | (v > 0), (spectrum.real**2 + spectrum.imag**2).sum(-1), 0)
    top_power, index = jax.lax.top_k(power.ravel(), count)
    frequencies = jnp.asarray(np.stack([u.ravel(), v.ravel()], -1), jnp.float32)[index]
    return frequencies, (top_power / (top_power[0] + 1e-12)) ** 0.25


def _compute_coverage(normalized: Array) -> jax.Array:
    """Return the blurred and saturated occupancy grid of (N, 2) normalized points."""
    bin_index = compute_bin_index(normalized / 4 + 0.5, _COVERAGE_BINS)
    occupied = jnp.zeros(_COVERAGE_BINS**2).at[bin_index].set(1)
    blur = make_gaussian_matrix(_COVERAGE_BINS, 4.0)
    density = blur @ occupied.reshape(_COVERAGE_BINS, _COVERAGE_BINS) @ blur
    return jnp.clip((density - 0.05) / 0.3, 0, 1)[..., None]


def _compute_fourier_features(
    points: Array, frequencies: Array, scales: Array | float
) -> jax.Array:
    """Return (N, 2 F) scaled sines, then cosines, of (N, 2) points at (F, 2) frequencies."""
    # The cosines are sines shifted by a quarter turn, which avoids a slow concatenation.
    tiled, shift = jnp.tile(frequencies, (2, 1)), np.float32([0, 0.25]).repeat(len(frequencies))
    turns = points[:, :1] * tiled[:, 0] + points[:, 1:] * tiled[:, 1] + shift
    return sin_turns(turns) * jnp.tile(jnp.broadcast_to(scales, len(frequencies)), 2)


def _compute_lighting_basis(normalized: jax.Array) -> jax.Array:
    """Return a 2D cosine basis that decays with frequency, then two linear ramps."""
    modes = np.arange(_LIGHTING_MODES, dtype=np.float32)
    along_x, along_y = (
        cos_turns((normalized[:, axis, None] / _MAX_COORDINATE + 1) / 4 * modes) for axis in (0, 1)
    )
    decay = 3 / (1 + np.add.outer(modes**2, modes**2) / 2)
    cosines = (along_x[:, :, None] * along_y[:, None] * decay).reshape(len(normalized), -1)
    # Cosines have zero slope at the border, so a constant gradient of light needs the ramps.
    return jnp.concatenate([cosines, 2 * normalized], -1)
