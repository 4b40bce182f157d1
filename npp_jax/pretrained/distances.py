"""Perceptual and spectral distances.

Functions of `images` and `targets` take two (N, H, W, C) batches and return (N,) distances.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from npp_jax.pretrained.vgg import Vgg, extract_vgg_features
from npp_jax.types import Array

_CONTEXTUAL_BANDWIDTH = 0.5


def normalize_features(features: jax.Array) -> jax.Array:
    """Scale (..., C) features to unit length. The gradient is finite at zero."""
    return features * jax.lax.rsqrt((features**2).sum(-1, keepdims=True) + 1e-12)


def compute_lpips_maps(vgg: Vgg, images: Array, targets: Array, blocks: int = 5) -> list[jax.Array]:
    """Return the (N, h, w) LPIPS distances in each of the first `blocks` blocks of VGG-16."""
    features = (extract_vgg_features(vgg, batch, blocks) for batch in (images, targets))
    return [
        ((normalize_features(predicted) - normalize_features(target)) ** 2 * weights).sum(-1)
        for predicted, target, weights in zip(*features, vgg.lpips_weights[:blocks], strict=True)
    ]


def compute_lpips(vgg: Vgg, images: Array, targets: Array, blocks: int = 5) -> jax.Array:
    """Return LPIPS v0.1 (Zhang et al., 2018), summed over the first `blocks` blocks of VGG-16."""
    distance_maps = compute_lpips_maps(vgg, images, targets, blocks)
    return jnp.stack([distances.mean((1, 2)) for distances in distance_maps]).sum(0)


def compute_contextual_distance(predicted: jax.Array, target: jax.Array) -> jax.Array:
    """Return the contextual loss (Mechrez et al., 2018) between two sets of (P, C) features."""
    center = target.mean(0)
    cosine_distances = jnp.maximum(
        1 - normalize_features(predicted - center) @ normalize_features(target - center).T, 0
    )
    relative_distances = cosine_distances / (cosine_distances.min(1, keepdims=True) + 1e-5)
    affinities = jax.nn.softmax((1 - relative_distances) / _CONTEXTUAL_BANDWIDTH, axis=1)
    return -jnp.log(affinities.max(0).mean() + 1e-5)


def compute_contextual_loss(vgg: Vgg, images: Array, targets: Array) -> jax.Array:
    """Return the contextual loss on relu3_3, which ignores the positions of the features."""
    features = (extract_vgg_features(vgg, batch, blocks=3)[-1] for batch in (images, targets))
    return jax.vmap(compute_contextual_distance)(
        *(batch.reshape(len(batch), -1, batch.shape[-1]) for batch in features)
    )


def compute_gram_matrix(features: jax.Array, weights: jax.Array | None = None) -> jax.Array:
    """Return the (C, C) mean outer product of (..., C) features, with optional (...) `weights`."""
    rows = features.reshape(-1, features.shape[-1])
    if weights is None:
        return rows.T @ rows / len(rows)
    return (rows.T * weights.ravel()) @ rows / weights.sum()


def compute_gram_distance(
    predicted: jax.Array, target: jax.Array, target_weights: jax.Array | None = None
) -> jax.Array:
    """Return the L1 distance between the Gram matrices of (..., C) features, over the target's."""
    target_gram = compute_gram_matrix(target, target_weights)
    # A differentiable divisor would move `target_weights` toward the largest features.
    divisor = jax.lax.stop_gradient(target_gram.mean()) + 1e-8
    return jnp.abs(compute_gram_matrix(predicted) - target_gram).mean() / divisor


def compute_focal_frequency_loss(images: jax.Array, targets: jax.Array) -> jax.Array:
    """Return the focal frequency loss (Jiang et al., 2021).

    The squared error at each frequency is weighted by its magnitude relative to the largest.
    """
    spectrum = jnp.fft.fft2(images - targets, axes=(1, 2), norm="ortho")
    errors = spectrum.real**2 + spectrum.imag**2
    weights = jnp.sqrt(jax.lax.stop_gradient(errors))
    return (errors * weights / (weights.max((1, 2), keepdims=True) + 1e-12)).mean((1, 2, 3))


# The values of the settings `patch.loss` and `patch.own_loss`.
DISTANCES: dict[str, Callable[..., jax.Array]] = {
    "contextual": compute_contextual_loss,
    "lpips": compute_lpips,
}
