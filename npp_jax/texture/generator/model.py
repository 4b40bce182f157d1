"""The generator's parameters, and the decoder's inputs for reconstruction and for synthesis."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.config import GeneratorConfig
from npp_jax.texture.generator.data import GeneratorData
from npp_jax.texture.generator.decoder import Decoder, DecoderInput
from npp_jax.texture.generator.discriminator import Discriminator
from npp_jax.texture.generator.grouper import Grouper, Groups
from npp_jax.types import Array

ORIGIN = NO_WRAP = np.zeros(2, np.int32)


class GeneratorParams(NamedTuple):
    """All trained parameters. The three networks are Flax variable dictionaries."""

    grouper: Any
    decoder: Any
    phase_offsets: Any  # (K, waves): added to the measured phases to reconstruct the image.
    discriminator: Any


class NoiseSample(NamedTuple):
    """The random inputs that distinguish textures of the same group."""

    phases: Array  # (waves,) in cycles.
    seed: Array  # () uint32


def sample_noise(rng: np.random.Generator, config: GeneratorConfig) -> NoiseSample:
    """Sample wave phases and a noise seed on the host."""
    return NoiseSample(
        rng.random(config.waves, np.float32), np.array(rng.integers(2**32), np.uint32)
    )


def compute_groups(params: GeneratorParams, data: GeneratorData, config: GeneratorConfig) -> Groups:
    """Apply the grouper to the image's superpixel graph."""
    return Groups(*Grouper(config.code).apply(params.grouper, data.graph))


def make_reconstruction_input(
    params: GeneratorParams, groups: Groups, data: GeneratorData
) -> DecoderInput:
    """Return the input that renders every group at its position in the image, with fixed noise."""
    return DecoderInput(
        codes=groups.codes,
        frequencies=data.frequencies,
        phases=data.phases + params.phase_offsets,
        noise_seed=np.zeros((), np.uint32),
        period=NO_WRAP,
        superpixel_labels=data.superpixel_labels,
        memberships=groups.memberships,
    )


def make_synthesis_input(
    groups: Groups,
    group_index: Array | int,
    data: GeneratorData,
    noise: NoiseSample,
    period: Array = NO_WRAP,
) -> DecoderInput:
    """Return the input that renders one group over the whole plane."""
    code, frequencies = groups.codes[group_index], data.frequencies[group_index]
    return DecoderInput(code[None], frequencies[None], noise.phases[None], noise.seed, period)


def decode_window(
    params: GeneratorParams,
    data: GeneratorData,
    inputs: DecoderInput,
    corner: Array,
    side: int,
    config: GeneratorConfig,
) -> jax.Array:
    """Return the (side, side, C) colors of the window whose top left pixel is `corner`."""
    decoder = Decoder(config.widths, len(data.color_mean))
    standardized: Any = decoder.apply(params.decoder, inputs, corner, (side, side))
    return data.color_mean + data.color_std * standardized


def init_generator_params(
    data: GeneratorData, rng: np.random.Generator, config: GeneratorConfig
) -> GeneratorParams:
    """Return LeCun-normal kernels, and zeros for all other parameters.

    Values are sampled on the host, because JAX would compile a sampler for each layer. They are
    drawn in pytree order, so reordering the fields of `GeneratorParams`, or renaming a Flax
    submodule or parameter so that it sorts differently, changes every seeded result.
    """
    channel_count, noise = len(data.color_mean), sample_noise(rng, config)

    def init_modules(key: jax.Array, data: GeneratorData) -> GeneratorParams:
        groups, grouper_params = Grouper(config.code).init_with_output(key, data.graph)
        inputs = make_synthesis_input(groups, 0, data, noise)
        images = jnp.zeros((1, 16, 16, channel_count))
        return GeneratorParams(
            grouper_params,
            Decoder(config.widths, channel_count).init(key, inputs, ORIGIN, (16, 16)),
            data.phases,
            Discriminator(config.critic_widths).init(key, images, images[..., :1]),
        )

    def sample_parameter(path: tuple, spec: jax.ShapeDtypeStruct) -> np.ndarray:
        std = 1 / np.sqrt(np.prod(spec.shape[:-1])) if "kernel" in str(path[-1]) else 0
        return rng.normal(0, std, spec.shape).astype(np.float32)

    return jax.tree.map_with_path(
        sample_parameter, jax.eval_shape(init_modules, jax.random.key(0), data)
    )
