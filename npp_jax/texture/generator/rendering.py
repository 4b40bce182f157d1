"""Rendering with a trained generator, in windows of a fixed size that compile once."""

from typing import NamedTuple

import numpy as np

from npp_jax.config import GeneratorConfig
from npp_jax.runtime.compilation import cached_jit
from npp_jax.texture.generator.data import GeneratorData
from npp_jax.texture.generator.decoder import DecoderInput
from npp_jax.texture.generator.grouper import Groups
from npp_jax.texture.generator.model import (
    GeneratorParams,
    decode_window,
    make_reconstruction_input,
    make_synthesis_input,
    sample_noise,
)

_WINDOW_SIDE = 128

_decode_window_jit = cached_jit(decode_window)


class Generator(NamedTuple):
    """A trained generator."""

    params: GeneratorParams
    groups: Groups
    data: GeneratorData
    config: GeneratorConfig

    def render_reconstruction(self) -> np.ndarray:
        """Render the (h, w, C) reconstruction of the training image."""
        inputs = make_reconstruction_input(self.params, self.groups, self.data)
        return self._render_windows(inputs, self.data.known.shape)

    def render_texture(
        self, group_index: int, shape: tuple[int, ...], period: np.ndarray, seed: int
    ) -> np.ndarray:
        """Render the (*shape, C) top left crop of a group's unbounded texture.

        Args:
            period: (2,) int32 multiples of the decoder's stride; 0 along a non-wrapping axis.
            seed: Selects the noise and the phases of the waves.
        """
        noise = sample_noise(np.random.default_rng(seed), self.config)
        inputs = make_synthesis_input(self.groups, group_index, self.data, noise, period)
        return self._render_windows(inputs, shape)

    def _render_windows(self, inputs: DecoderInput, shape: tuple[int, ...]) -> np.ndarray:
        colors = np.empty((*shape, len(self.data.color_mean)), np.float32)
        for top in range(0, shape[0], _WINDOW_SIDE):
            for left in range(0, shape[1], _WINDOW_SIDE):
                window = _decode_window_jit(
                    self.params,
                    self.data,
                    inputs,
                    np.array([top, left]),
                    side=_WINDOW_SIDE,
                    config=self.config,
                )
                output = colors[top : top + _WINDOW_SIDE, left : left + _WINDOW_SIDE]
                output[:] = np.asarray(window)[: output.shape[0], : output.shape[1]]
        return colors
