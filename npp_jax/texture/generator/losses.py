"""The generator's losses, each evaluated on one random window."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.config import GeneratorConfig
from npp_jax.pretrained.distances import (
    compute_focal_frequency_loss,
    compute_gram_distance,
    compute_lpips,
)
from npp_jax.pretrained.vgg import extract_style_features
from npp_jax.texture.generator.data import GeneratorData
from npp_jax.texture.generator.decoder import (
    compute_decoder_stride,
    gather_pixels,
    make_window_grid,
)
from npp_jax.texture.generator.discriminator import Discriminator, compute_lsgan_loss
from npp_jax.texture.generator.grouper import Groups
from npp_jax.texture.generator.model import (
    ORIGIN,
    GeneratorParams,
    NoiseSample,
    decode_window,
    make_reconstruction_input,
    make_synthesis_input,
    sample_noise,
)
from npp_jax.types import Array

_GRAM_SAMPLE_COUNT = 2048
_EPSILON = 1e-12  # Added to a membership that is used as a divisor.


class TrainingExample(NamedTuple):
    """The random inputs of the losses, for one element of a batch."""

    center_index: Array  # () index in `sample_pixels` of the center of the reconstructed window.
    group_quantile: Array  # () uniform in [0, 1); selects the group to synthesize.
    pixel_quantiles: Array  # (samples,) uniform in [0, 1); select pixels of that group.
    noise: NoiseSample


def sample_training_example(
    rng: np.random.Generator, data: GeneratorData, config: GeneratorConfig
) -> TrainingExample:
    """Sample one example on the host."""
    center_index = np.array(rng.integers(len(data.sample_pixels)))
    uniform = rng.random(1 + _GRAM_SAMPLE_COUNT, np.float32)
    return TrainingExample(center_index, uniform[0, ...], uniform[1:], sample_noise(rng, config))


def _sample_indices(weights: jax.Array, quantiles: Array) -> jax.Array:
    """Map uniform `quantiles` to indices with probabilities proportional to `weights`."""
    cumulative = weights.cumsum()
    return jnp.searchsorted(cumulative[:-1], quantiles * cumulative[-1], side="right")


def _locate_window(
    data: GeneratorData, center: jax.Array, side: int, config: GeneratorConfig
) -> tuple[jax.Array, jax.Array]:
    """Return the positions in a stride-aligned window around `center`, and their known mask."""
    stride, shape = compute_decoder_stride(config.widths), np.array(data.known.shape)
    corner = (center - side // 2).clip(0, np.maximum(shape - side + stride - 1, 0))
    pixels = make_window_grid(corner // stride * stride, (side, side))
    return pixels, gather_pixels(data.known, pixels) & (pixels < shape).all(-1)


def _crop_border(features: jax.Array) -> jax.Array:
    """Remove the border of (N, h, w, C) features, where VGG responds to its zero padding."""
    margin = min(2, (features.shape[1] - 1) // 4)
    return features[:, margin : features.shape[1] - margin, margin : features.shape[2] - margin]


def compute_reconstruction_loss(
    params: GeneratorParams,
    groups: Groups,
    data: GeneratorData,
    example: TrainingExample,
    config: GeneratorConfig,
) -> jax.Array:
    """Return the sum of the L1, LPIPS and focal frequency losses on a window of the image."""
    side, center = config.rebuilt_crop, jnp.asarray(data.sample_pixels)[example.center_index]
    pixels, known = _locate_window(data, center, side, config)
    inputs = make_reconstruction_input(params, groups, data)
    predicted = decode_window(params, data, inputs, pixels[0, 0], side, config)
    target = gather_pixels(data.image, pixels)[None]
    predicted = jnp.where(known[..., None], predicted, target)
    lpips = compute_lpips(data.vgg, predicted, target, config.lpips_blocks)
    return (
        jnp.abs(predicted - target).mean()
        + (lpips + compute_focal_frequency_loss(predicted, target))[0]
    )


def compute_synthesis_loss(
    params: GeneratorParams,
    groups: Groups,
    data: GeneratorData,
    example: TrainingExample,
    config: GeneratorConfig,
) -> jax.Array:
    """Return the style and adversarial losses of a random group, plus the discriminator's loss.

    The first two train the assignment through the group's mask. Both are invariant to the scale of
    that mask, so fading a group out does not reduce them.
    """
    memberships = jnp.asarray(groups.memberships)
    # Weighting by the square root of the area favors small groups but never selects an empty one.
    group_index = _sample_indices(jnp.sqrt(data.graph.areas @ memberships), example.group_quantile)
    # Features on a group's boundary also respond to the adjacent group, so prefer interior pixels.
    inside = memberships[:, group_index][data.sample_neighborhoods]
    sample_indices = _sample_indices(inside[0] * (inside.min(0) + 0.02), example.pixel_quantiles)
    sample_pixels = jnp.asarray(data.sample_pixels)[sample_indices]
    # Importance weights: their value is 1, and their gradient is that of a mask-weighted mean.
    sample_weights = inside[0, sample_indices] + _EPSILON
    sample_weights /= jax.lax.stop_gradient(sample_weights)
    inputs = make_synthesis_input(groups, group_index, data, example.noise)
    generated = decode_window(params, data, inputs, ORIGIN, config.crop, config)[None]
    features = extract_style_features(data.vgg, generated, config.gram_blocks)
    style_loss = sum(
        compute_gram_distance(_crop_border(predicted), target[sample_indices], sample_weights)
        for predicted, target in zip(features, data.sample_features, strict=True)
    )
    # Gram matrices constrain the mean color only weakly.
    target_color = jnp.average(gather_pixels(data.image, sample_pixels), 0, sample_weights)
    style_loss += jnp.abs(generated.mean((0, 1, 2)) - target_color).sum() / data.color_std

    pixels, known = _locate_window(data, sample_pixels[0], config.crop, config)
    mask = known * memberships[:, group_index][gather_pixels(data.superpixel_labels, pixels)]
    # Unnormalized, a mask near 0 would make real and generated images indistinguishable.
    mask /= mask.max() + _EPSILON

    def compute_gan_loss(
        discriminator_params: Any, images: jax.Array, mask: jax.Array, label: float
    ) -> jax.Array:
        scores, weights = Discriminator(config.critic_widths).apply(
            discriminator_params, (images - data.color_mean) / data.color_std, mask[None, ..., None]
        )
        return compute_lsgan_loss(scores, weights, label)  # type: ignore[arg-type]

    # Each network is constant in the other's loss, so that one gradient trains both.
    frozen_discriminator, frozen_images, frozen_mask = jax.lax.stop_gradient(
        (params.discriminator, generated, mask)
    )
    real_images = gather_pixels(data.image, pixels)[None]
    adversarial_loss = compute_gan_loss(frozen_discriminator, generated, mask, label=1)
    discriminator_loss = compute_gan_loss(params.discriminator, frozen_images, frozen_mask, label=0)
    discriminator_loss += compute_gan_loss(params.discriminator, real_images, frozen_mask, label=1)
    return style_loss + config.adversarial_weight * adversarial_loss + discriminator_loss
