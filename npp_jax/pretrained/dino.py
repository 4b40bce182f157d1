"""Patch features from the small DINOv2 vision transformer (Oquab et al., 2023)."""

import math
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.imaging.resampling import resize_array, resize_image
from npp_jax.pretrained.layers import Params, apply_dense, apply_layer_norm, extract_params
from npp_jax.pretrained.vgg import normalize_imagenet

PATCH = 14  # The side of a patch, in pixels.
DEPTH = 6  # Blocks used, of 12. Using all of them doubles the cost without improving grouping.
_HEAD_COUNT = 6


class Dino(NamedTuple):
    """DINOv2's weights. Matrices are (in, out), and D is the token width."""

    embedding: Params  # The patch projection and the class token.
    blocks: list[Params]
    position_embeddings: np.ndarray  # (side, side, D), for a square grid of patches.


def build_dino(arrays: dict[str, np.ndarray]) -> Dino:
    """Build the network from arrays named as in the Hugging Face checkpoint.

    Raises:
        LookupError, TypeError, ValueError: If an array is missing or has the wrong shape.
    """
    class_position, patch_positions = np.split(arrays["embeddings.position_embeddings"][0], [1])
    kernel = arrays["embeddings.patch_embeddings.projection.weight"]
    embedding = {
        "patch.weight": kernel.transpose(2, 3, 1, 0).reshape(3 * PATCH**2, -1),
        "patch.bias": arrays["embeddings.patch_embeddings.projection.bias"],
        "class": arrays["embeddings.cls_token"][0] + class_position,
    }
    blocks = [extract_params(arrays, f"encoder.layer.{index}.") for index in range(DEPTH)]
    for block in (blocks[0], blocks[-1]):  # Tracing validates the names and shapes.
        jax.eval_shape(_apply_transformer_block, block, class_position, np.ones(1, bool))
    side = math.isqrt(len(patch_positions))
    return Dino(
        jax.device_put(embedding), jax.device_put(blocks), patch_positions.reshape(side, side, -1)
    )


@jax.jit
def _embed_patches(params: Params, patches: jax.Array, positions: jax.Array) -> jax.Array:
    """Return the class token followed by one token for each flattened patch."""
    return jnp.concatenate([params["class"], apply_dense(params, "patch", patches) + positions])


@jax.jit
def _apply_transformer_block(
    params: Params, tokens: jax.Array, attention_mask: jax.Array
) -> jax.Array:
    """Update (T, D) tokens, attending only to those in the (T,) `attention_mask`."""
    normalized = apply_layer_norm(params, "norm1", tokens)
    query, key, value = (
        apply_dense(params, f"attention.attention.{name}", normalized)
        .reshape(len(tokens), _HEAD_COUNT, -1)
        .swapaxes(0, 1)
        for name in ("query", "key", "value")
    )
    logits = query / math.sqrt(query.shape[-1]) @ key.swapaxes(1, 2)
    context = (
        (jax.nn.softmax(logits + jnp.where(attention_mask, 0, -1e9)) @ value)
        .swapaxes(0, 1)
        .reshape(tokens.shape)
    )
    tokens += params["layer_scale1.lambda1"] * apply_dense(
        params, "attention.output.dense", context
    )
    hidden = jax.nn.gelu(
        apply_dense(params, "mlp.fc1", apply_layer_norm(params, "norm2", tokens)),
        approximate=False,
    )
    return tokens + params["layer_scale2.lambda1"] * apply_dense(params, "mlp.fc2", hidden)


def _compute_grid_shape(image_shape: tuple[int, ...], patch_count: int) -> tuple[int, int]:
    """Return the rows and columns of a grid of at most `patch_count` nearly square patches.

    >>> _compute_grid_shape((300, 400), 768), _compute_grid_shape((16, 50_000), 768)
    ((24, 32), (1, 768))
    """
    rows = min(max(round(math.sqrt(patch_count * image_shape[0] / image_shape[1])), 1), patch_count)
    return rows, patch_count // rows


def extract_patch_features(
    dino: Dino, image: np.ndarray, known: np.ndarray, patch_count: int
) -> np.ndarray:
    """Return the (rows, columns, D) features of an image's patches.

    Args:
        image: (H, W, 3) RGB.
        known: (H, W) bool. Patches with no known pixel are not attended to.
        patch_count: The image is resized to at most this many patches. The tokens are padded to
            this count, so that all aspect ratios share one compilation.
    """
    rows, columns = _compute_grid_shape(known.shape, patch_count)
    patches = (
        np.asarray(
            normalize_imagenet(resize_image(image, (rows * PATCH, columns * PATCH), cubic=True))
        )
        .reshape(rows, PATCH, columns, -1)
        .swapaxes(1, 2)
    )
    positions = resize_image(dino.position_embeddings, (rows, columns), cubic=True)
    known_patches = resize_array(known.astype(np.float32), (rows, columns), cv2.INTER_AREA) > 0

    def flatten_and_pad(grid: np.ndarray) -> np.ndarray:
        return np.pad(grid.reshape(rows * columns, -1), ((0, patch_count - rows * columns), (0, 0)))

    tokens = _embed_patches(dino.embedding, flatten_and_pad(patches), flatten_and_pad(positions))
    attention_mask = np.append(True, flatten_and_pad(known_patches))
    for block in dino.blocks:
        tokens = _apply_transformer_block(block, tokens, attention_mask)
    return np.asarray(tokens)[1 : 1 + rows * columns].reshape(rows, columns, -1)
