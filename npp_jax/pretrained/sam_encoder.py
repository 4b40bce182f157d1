"""The image encoder of SAM 2.1: a tiny Hiera transformer (Ryali et al., 2023) and its neck.

Feature maps are (side, side, D). Each block is its own program, so equal blocks compile once.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.imaging.resampling import resize_image
from npp_jax.pretrained.layers import (
    Params,
    apply_dense,
    apply_gelu,
    apply_layer_norm,
    extract_params,
)
from npp_jax.pretrained.vgg import normalize_imagenet
from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array

_BACKBONE = "vision_encoder.backbone"
_PATCH_STRIDE, _PATCH_SIDE = 4, 7
# The side of each block's attention windows, or 0 for global attention.
WINDOW_SIDES = (8, 8, 4, 4, 14, 0, 14, 0, 14, 0, 14, 7)
_STAGE_ENDS = (0, 2, 9, 11)  # The blocks whose outputs enter the neck.
# The large early maps are processed in bands of whole windows, whose activations fit the CPU cache.
_BAND_HEIGHT = 16


class SamEncoder(NamedTuple):
    """The encoder's weights. Matrices are (in, out)."""

    stem: Params  # The patch projection, and the position embedding of one window.
    blocks: list[Params]  # As an exception (out, in), which spares loading a transposed copy.
    neck: Params
    position_embeddings: np.ndarray  # (7, 7, D), stretched over the image.


class SamFeatures(NamedTuple):
    """The embedding of one image, at three strides."""

    stride4: jax.Array
    stride8: jax.Array
    stride16: jax.Array


def build_encoder(arrays: dict[str, np.ndarray]) -> SamEncoder:
    """Build the encoder from arrays named as in the Hugging Face checkpoint."""
    backbone = extract_params(arrays, f"{_BACKBONE}.")
    kernel = backbone["patch_embed.projection.weight"]
    stem = {
        "patch.weight": kernel.transpose(2, 3, 1, 0),
        "patch.bias": backbone["patch_embed.projection.bias"],
        "window_positions": backbone["pos_embed_window"][0].transpose(1, 2, 0),
    }
    blocks = [
        jax.tree.map(np.transpose, extract_params(arrays, f"{_BACKBONE}.blocks.{index}."))
        for index in range(len(WINDOW_SIDES))
    ]
    neck: dict[str, np.ndarray] = {}
    for level, stride in enumerate((32, 16, 8, 4)):
        name = f"vision_encoder.neck.convs.{level}"
        weight, bias = arrays[f"{name}.weight"][..., 0, 0].T, arrays[f"{name}.bias"]
        if stride < 16:  # The decoder's projection follows with no activation, so merge the two.
            name = f"mask_decoder.conv_s{3 - level}"
            projection = arrays[f"{name}.weight"][..., 0, 0].T
            weight, bias = weight @ projection, bias @ projection + arrays[f"{name}.bias"]
        neck |= {f"stride{stride}.weight": weight, f"stride{stride}.bias": bias}
    neck["stride16.bias"] = neck["stride16.bias"] + arrays["no_memory_embedding"][0, 0]
    positions = np.ascontiguousarray(backbone["pos_embed"][0].transpose(1, 2, 0))
    return SamEncoder(jax.device_put(stem), jax.device_put(blocks), jax.device_put(neck), positions)


@cached_jit
def _embed_patches(stem: Params, image: Array, positions: Array) -> jax.Array:
    tokens = jax.lax.conv_general_dilated(
        jnp.asarray(normalize_imagenet(image[None])),
        stem["patch.weight"],
        (_PATCH_STRIDE,) * 2,
        [(_PATCH_SIDE // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )[0]
    repeats = len(tokens) // len(stem["window_positions"])
    window_positions = jnp.tile(stem["window_positions"], (repeats, repeats, 1))
    return tokens + stem["patch.bias"] + positions + window_positions


def _pool_max(tokens: jax.Array) -> jax.Array:
    """Return the maximum of each 2 x 2 block of a feature map."""
    rows = jnp.maximum(tokens[::2], tokens[1::2])
    return jnp.maximum(rows[:, ::2], rows[:, 1::2])


def _compute_attention(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """Apply scaled dot-product attention to (..., T, D) arrays."""
    logits = query / math.sqrt(query.shape[-1]) @ key.swapaxes(-1, -2)
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    return weights @ value / weights.sum(-1, keepdims=True)


def _attend_in_windows(
    query: jax.Array, key: jax.Array, value: jax.Array, window_side: int, head_count: int
) -> jax.Array:
    """Attend within square windows of `key`. `query` may have half of its resolution."""
    rows, columns = (side // window_side for side in key.shape[:2])

    def split_windows(tokens: jax.Array) -> jax.Array:
        side = len(tokens) // rows
        tokens = tokens.reshape(rows, side, columns, side, head_count, -1)
        return tokens.transpose(0, 2, 4, 1, 3, 5).reshape(rows * columns * head_count, side**2, -1)

    context = _compute_attention(*map(split_windows, (query, key, value)))
    side = len(query) // rows
    context = context.reshape(rows, columns, head_count, side, side, -1)
    return context.transpose(0, 3, 1, 4, 2, 5).reshape(query.shape)


@cached_jit
def _apply_block(
    block: Params, tokens: jax.Array, *, window_side: int, head_count: int
) -> jax.Array:
    """Apply one block. The first of a stage halves the side and doubles the width."""
    params = {name: array.T for name, array in block.items()}
    side = len(tokens)
    window_side = window_side or side

    def update_tokens(tokens: jax.Array) -> jax.Array:
        normalized = apply_layer_norm(params, "layer_norm1", tokens)
        # The reference pads before the projection, where a zero token gives the bias.
        padding = [(0, -length % window_side) for length in tokens.shape[:2]]
        projected = jnp.pad(normalized @ params["attn.qkv.weight"], [*padding, (0, 0)])
        query, key, value = jnp.split(projected + params["attn.qkv.bias"], 3, -1)
        if "proj.weight" in params:
            tokens, query = _pool_max(apply_dense(params, "proj", normalized)), _pool_max(query)
        context = _attend_in_windows(query, key, value, window_side, head_count)
        tokens += apply_dense(params, "attn.proj", context[: tokens.shape[0], : tokens.shape[1]])
        hidden = apply_dense(params, "mlp.proj_in", apply_layer_norm(params, "layer_norm2", tokens))
        return tokens + apply_dense(params, "mlp.proj_out", apply_gelu(hidden))

    if _BAND_HEIGHT % window_side or side % _BAND_HEIGHT:
        return update_tokens(tokens)
    bands = jax.lax.map(update_tokens, tokens.reshape(-1, _BAND_HEIGHT, *tokens.shape[1:]))
    return bands.reshape(-1, *bands.shape[2:])


@cached_jit
def _apply_neck(params: Params, stages: list[jax.Array]) -> SamFeatures:
    stride4, stride8, stride16, stride32 = (
        apply_dense(params, f"stride{4 << level}", tokens) for level, tokens in enumerate(stages)
    )
    return SamFeatures(stride4, stride8, stride16 + stride32.repeat(2, 0).repeat(2, 1))


def encode_image(encoder: SamEncoder, image: np.ndarray) -> SamFeatures:
    """Embed a square (S, S, 3) RGB image. S is a multiple of 32, and was 1,024 in training."""
    shape = (len(image) // _PATCH_STRIDE,) * 2
    positions = resize_image(encoder.position_embeddings, shape, cubic=True)
    tokens = _embed_patches(encoder.stem, image, positions)
    stages: list[jax.Array] = []
    for index, (block, window_side) in enumerate(zip(encoder.blocks, WINDOW_SIDES, strict=True)):
        tokens = _apply_block(block, tokens, window_side=window_side, head_count=2 ** len(stages))
        if index in _STAGE_ENDS:
            stages.append(tokens)
    return jax.block_until_ready(_apply_neck(encoder.neck, stages))
