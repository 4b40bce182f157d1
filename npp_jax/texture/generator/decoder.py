"""The decoder: SPADE blocks, conditioned on texture codes, that turn waves and noise into colors.

No convolution is padded, and the waves and noise are functions of position. A pixel's color is
therefore independent of the window that contains it, and windows join without seams.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from npp_jax.model.activations import sin_turns
from npp_jax.types import Array

_NOISE_CHANNEL_COUNT = 4  # For each block.
_MAX_NOISE_PERIOD = 1 << 15  # The period of the noise along a non-wrapping axis.
# Cycles per pixel for a unit of learned output. Small, as phase errors grow with distance.
_FREQUENCY_OFFSET_SCALE = 1e-4


class DecoderInput(NamedTuple):
    """K textures and their spatial arrangement."""

    codes: Array  # (K, code)
    frequencies: Array  # (K, waves, 2) in cycles per pixel.
    phases: Array  # (K, waves) in cycles.
    noise_seed: Array  # () uint32
    period: Array  # (2,) multiples of the decoder's stride; 0 along a non-wrapping axis.
    superpixel_labels: Array | None = None  # (h, w), or None if one texture covers the plane.
    memberships: Array | None = None  # (N, K), or None likewise.

    def get_memberships(self, pixels: jax.Array) -> jax.Array:
        """Return the memberships at (h, w, 2) `pixels`, broadcastable to (h, w, K)."""
        if self.superpixel_labels is None or self.memberships is None:
            return jnp.ones((1, 1, 1))
        return jnp.asarray(self.memberships)[gather_pixels(self.superpixel_labels, pixels)]


def compute_decoder_stride(widths: tuple[int, ...]) -> int:
    """Return the spacing, in output pixels, of the samples of the first block of `widths`."""
    return 2 ** (len(widths) - 1)


def make_window_grid(corner: Array, shape: tuple[int, ...]) -> jax.Array:
    """Return the (h, w, 2) positions in the window of `shape` whose top left pixel is `corner`."""
    return jnp.moveaxis(jnp.indices(shape), 0, -1) + corner


def gather_pixels(image: Array, pixels: jax.Array) -> jax.Array:
    """Return the values of `image` at (..., 2) integer positions, clamped to its bounds."""
    rows, columns = (pixels[..., axis].clip(0, image.shape[axis] - 1) for axis in (0, 1))
    return jnp.asarray(image)[rows, columns]


def _hash_bits(bits: jax.Array) -> jax.Array:
    """Apply MurmurHash3's finalizer, which compiles much faster than a PRNG key per position."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ bits >> shift) * jnp.uint32(multiplier)
    return bits ^ bits >> 16


def generate_noise(seed: Array, period: Array, pixels: jax.Array, level: int) -> jax.Array:
    """Return (h, w, channels) standard normal noise for block `level` at (h, w, 2) `pixels`.

    It is a deterministic function of the uint32 `seed` and of the position modulo `period`.
    """
    wrapped = (pixels % jnp.where(period > 0, period, _MAX_NOISE_PERIOD)).astype("uint32")
    channels = jnp.arange(_NOISE_CHANNEL_COUNT, dtype="uint32") + _NOISE_CHANNEL_COUNT * level
    keys = _hash_bits(_hash_bits(jnp.asarray(seed)) + channels)
    bits = _hash_bits(_hash_bits(wrapped[..., :1] * _MAX_NOISE_PERIOD + wrapped[..., 1:]) ^ keys)
    # The top 22 bits give a uniform value in (-1, 1), which the inverse CDF makes normal.
    return 2**0.5 * jax.lax.erf_inv(((bits >> 10) + 0.5) / 2**21 - 1)


def _upsample_bilinear(x: jax.Array) -> jax.Array:
    """Upsample (h, w, C) to (2h - 2, 2w - 2, C), omitting the border, which would need padding."""
    for axis in (0, 1):
        first, second = (x[:, :-1], x[:, 1:]) if axis else (x[:-1], x[1:])
        pair = jnp.stack([0.75 * first + 0.25 * second, 0.25 * first + 0.75 * second], axis + 1)
        x = jax.lax.collapse(pair, axis, axis + 2)
    return x


def _crop_center(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Crop (h, w, C) to `shape[:2]`. A 1x1 input is returned as it is, to be broadcast."""
    if x.shape[:2] == (1, 1):
        return x
    top, left = ((x.shape[axis] - shape[axis]) // 2 for axis in (0, 1))
    return x[top : top + shape[0], left : left + shape[1]]


class _SpadeBlock(nn.Module):
    """A residual block of two convolutions, each after a normalization that `styles` modulate."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array, styles: jax.Array, memberships: jax.Array) -> jax.Array:
        hidden = x = nn.Dense(self.width)(x)
        for _ in range(2):
            modulation = _crop_center(memberships, hidden.shape) @ nn.Dense(2 * self.width)(styles)
            scale, bias = jnp.split(modulation, 2, -1)
            hidden = nn.RMSNorm(use_scale=False)(hidden) * (1 + scale) + bias
            hidden = nn.Conv(self.width, (3, 3), padding="VALID")(nn.leaky_relu(hidden, 0.2))
        return _crop_center(x, hidden.shape) + hidden


class Decoder(nn.Module):
    """One SPADE block for each of `widths`. Each after the first doubles the resolution."""

    widths: tuple[int, ...]
    channel_count: int

    @nn.compact
    def __call__(self, inputs: DecoderInput, corner: Array, shape: tuple[int, int]) -> jax.Array:
        """Return a window's standardized colors. The stride must divide `corner` and `shape`."""
        styles = nn.relu(nn.Dense(inputs.codes.shape[1])(inputs.codes))
        # The extra samples on each side that a block needs, for its own and all later convolutions.
        margins = [2]
        for _ in self.widths[1:]:
            margins.insert(0, margins[0] // 2 + 3)
        for level, (width, margin) in enumerate(zip(self.widths, margins, strict=True)):
            stride = compute_decoder_stride(self.widths[level:])
            level_shape = tuple(side // stride + 2 * margin for side in shape)
            pixels = make_window_grid(corner // stride - margin, level_shape) * stride + stride // 2
            memberships = inputs.get_memberships(pixels)
            if level == 0:
                x = (memberships[..., None] * self._compute_waves(inputs, styles, pixels)).sum(2)
            else:
                x = _crop_center(_upsample_bilinear(x), level_shape)
            x = _SpadeBlock(width)(
                jnp.concatenate(
                    [x, generate_noise(inputs.noise_seed, inputs.period, pixels, level)], -1
                ),
                styles,
                memberships,
            )
        return 0.2 * nn.Dense(self.channel_count)(x)

    def _compute_waves(
        self, inputs: DecoderInput, styles: jax.Array, pixels: jax.Array
    ) -> jax.Array:
        """Return (h, w, K, waves) sines, with whole cycles in the period of a wrapping axis."""
        offsets = nn.Dense(inputs.frequencies[0].size)(styles).reshape(inputs.frequencies.shape)
        frequencies = inputs.frequencies + _FREQUENCY_OFFSET_SCALE * offsets
        rounded = jnp.round(frequencies * inputs.period) / jnp.maximum(inputs.period, 1)
        frequencies = jnp.where(inputs.period > 0, rounded, frequencies)
        # A matrix product would run in TF32 on a GPU, which is too imprecise for phases.
        return sin_turns((pixels[:, :, None, None] * frequencies).sum(-1) + inputs.phases)
