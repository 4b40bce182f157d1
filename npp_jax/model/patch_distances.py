"""The comparison of patches in VGG-16 feature space, on plain arrays."""

import jax
import jax.numpy as jnp

from npp_jax.errors import InputError
from npp_jax.pretrained.distances import DISTANCES
from npp_jax.pretrained.vgg import MIN_INPUT_SIDE, Vgg
from npp_jax.types import Array


def compute_patch_distances(predicted: Array, target: Array, vgg: Vgg, loss: str) -> jax.Array:
    """Return the (...) distances that `loss` names between (..., H, W, C) patches of one shape."""
    pair = (patches.reshape(-1, *patches.shape[-3:]) for patches in (predicted, target))
    return DISTANCES[loss](vgg, *pair).reshape(predicted.shape[:-3])


def compute_patch_loss(
    predicted: Array, target: Array, vgg: Vgg, known: Array | None = None, loss: str = "contextual"
) -> jax.Array:
    """Return the mean perceptual loss between patches. Works under `jit`, `vmap` and `grad`.

    Args:
        predicted: (..., H, W, C) colors with white at 1. H and W are at least 16.
        target: Colors of the same shape.
        vgg: From `load_vgg`. It is frozen: only the colors have a gradient.
        known: (..., H, W) bool: the valid pixels of `target`. The others are zeroed in both.
        loss: "contextual", which ignores the positions of features, or "lpips".

    Raises:
        InputError: A shape is invalid, or `loss` is unknown.
    """
    if loss not in DISTANCES:
        raise InputError(f"loss is {loss!r}; expected one of {', '.join(DISTANCES)}")
    shape = predicted.shape
    if shape != target.shape or len(shape) < 3 or min(shape[-3:-1]) < MIN_INPUT_SIDE:
        raise InputError(
            f"predicted has shape {shape} and target has {target.shape}; "
            f"expected equal (..., H, W, C) with H and W of at least {MIN_INPUT_SIDE}"
        )
    if known is not None:
        predicted, target = (jnp.where(known[..., None], x, 0) for x in (predicted, target))
    return compute_patch_distances(predicted, target, vgg, loss).mean()
