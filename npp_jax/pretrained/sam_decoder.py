"""The prompt encoder and the mask decoder of SAM 2.1. Tokens are (T, D)."""

import enum
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.pretrained.layers import (
    Params,
    apply_dense,
    apply_gelu,
    apply_layer_norm,
    extract_params,
)
from npp_jax.pretrained.sam_encoder import SamFeatures
from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array

MASK_COUNT = 4  # One mask for an unambiguous prompt, then three alternatives.
_LAYER_COUNT, _HEAD_COUNT = 2, 8
_TOKEN_MULTIPLE = 16  # Tokens are padded to a multiple of this, so that prompts share a program.
_EPSILON = 1e-5


class PointLabel(enum.IntEnum):
    """The role of a point in a prompt."""

    BACKGROUND = 0
    FOREGROUND = 1
    BOX_TOP_LEFT = 2
    BOX_BOTTOM_RIGHT = 3


class SamDecoder(NamedTuple):
    """The decoder's weights. Matrices are (in, out)."""

    params: Params
    # (7, D): the tokens of the object score, the IoU and the masks, and one that ends a prompt.
    fixed_tokens: np.ndarray
    label_embeddings: np.ndarray  # (4, D), by `PointLabel`.
    frequencies: np.ndarray  # (2, D / 2), of the Fourier features of a position.


def build_decoder(arrays: dict[str, np.ndarray]) -> SamDecoder:
    """Build the decoder from arrays named as in the Hugging Face checkpoint."""
    params = extract_params(arrays, "mask_decoder.")
    params["no_mask_embedding"] = arrays["prompt_encoder.no_mask_embed.weight"][0]
    for name in ("upscale_conv1.weight", "upscale_conv2.weight"):
        params[name] = params[name].transpose(0, 2, 3, 1)
    names = [f"mask_decoder.{name}" for name in ("obj_score_token", "iou_token", "mask_tokens")]
    names.append("prompt_encoder.not_a_point_embed")
    return SamDecoder(
        jax.device_put(params),
        np.concatenate([arrays[f"{name}.weight"] for name in names]),
        arrays["prompt_encoder.point_embed.weight"],
        arrays["shared_image_embedding.positional_embedding"],
    )


def _encode_positions(decoder: SamDecoder, points: np.ndarray) -> np.ndarray:
    """Return the Fourier features of (N, 2) points in [-1, 1]."""
    phases = np.float32(2 * np.pi) * (points.astype(np.float32) @ decoder.frequencies)
    return np.concatenate([np.sin(phases), np.cos(phases)], -1)


def _apply_attention(
    params: Params,
    name: str,
    inputs: tuple[jax.Array, jax.Array, jax.Array],
    key_mask: jax.Array | None = None,
) -> jax.Array:
    """Apply multi-head attention to the query, key and value `inputs`."""
    query, key, value = (
        apply_dense(params, f"{name}.{role}_proj", tokens)
        .reshape(len(tokens), _HEAD_COUNT, -1)
        .swapaxes(0, 1)
        for role, tokens in zip("qkv", inputs, strict=True)
    )
    logits = query / math.sqrt(query.shape[-1]) @ key.swapaxes(1, 2)
    if key_mask is not None:
        logits += jnp.where(key_mask, 0, -1e9)
    context = (jax.nn.softmax(logits) @ value).swapaxes(0, 1).reshape(len(inputs[0]), -1)
    return apply_dense(params, f"{name}.o_proj", context)


def _apply_head(params: Params, name: str, token: jax.Array) -> jax.Array:
    for layer in ("proj_in", "layers.0"):
        token = jax.nn.relu(apply_dense(params, f"{name}.{layer}", token))
    return apply_dense(params, f"{name}.proj_out", token)


def _upsample_features(params: Params, name: str, features: jax.Array) -> jax.Array:
    """Apply a 2 x 2 transposed convolution of stride 2, as one matrix product."""
    blocks = jnp.tensordot(features, params[f"{name}.weight"], 1).swapaxes(1, 2)
    return blocks.reshape(2 * len(features), 2 * len(features), -1) + params[f"{name}.bias"]


@cached_jit
def _run_decoder(
    params: Params,
    features: SamFeatures,
    positions: Array,
    prompt: Array,
    token_mask: Array,
) -> tuple[jax.Array, jax.Array]:
    """Run the two-way transformer between `prompt` and the image, and then the output heads."""
    positions, prompt, token_mask = map(jnp.asarray, (positions, prompt, token_mask))

    def normalize_tokens(name: str, tokens: jax.Array) -> jax.Array:
        return apply_layer_norm(params, name, tokens, _EPSILON)

    def attend_to_image(name: str, tokens: jax.Array, image: jax.Array) -> jax.Array:
        return tokens + _apply_attention(params, name, (tokens + prompt, image + positions, image))

    image = features.stride16.reshape(positions.shape) + params["no_mask_embedding"]
    tokens = prompt
    for index in range(_LAYER_COUNT):
        layer = f"transformer.layers.{index}"
        query = tokens + prompt if index else tokens
        update = _apply_attention(params, f"{layer}.self_attn", (query, query, tokens), token_mask)
        tokens = normalize_tokens(f"{layer}.layer_norm1", tokens + update if index else update)
        tokens = attend_to_image(f"{layer}.cross_attn_token_to_image", tokens, image)
        tokens = normalize_tokens(f"{layer}.layer_norm2", tokens)
        hidden = jax.nn.relu(apply_dense(params, f"{layer}.mlp.proj_in", tokens))
        tokens += apply_dense(params, f"{layer}.mlp.proj_out", hidden)
        tokens = normalize_tokens(f"{layer}.layer_norm3", tokens)
        inputs = (image + positions, tokens + prompt, tokens)
        image += _apply_attention(params, f"{layer}.cross_attn_image_to_token", inputs, token_mask)
        image = normalize_tokens(f"{layer}.layer_norm4", image)
    tokens = attend_to_image("transformer.final_attn_token_to_image", tokens, image)
    tokens = normalize_tokens("transformer.layer_norm_final_attn", tokens)

    image = _upsample_features(params, "upscale_conv1", image.reshape(features.stride16.shape))
    image = apply_layer_norm(params, "upscale_layer_norm", image + features.stride8)
    image = _upsample_features(params, "upscale_conv2", apply_gelu(image))
    image = apply_gelu(image + features.stride4)
    classifiers = [
        _apply_head(params, f"output_hypernetworks_mlps.{index}", tokens[2 + index])
        for index in range(MASK_COUNT)
    ]
    logits = jnp.einsum("md,hwd->mhw", jnp.stack(classifiers), image)
    return logits, jax.nn.sigmoid(_apply_head(params, "iou_prediction_head", tokens[1]))


def decode_masks(
    decoder: SamDecoder, features: SamFeatures, points: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (`MASK_COUNT`, S / 4, S / 4) logits of a prompt, and each mask's predicted IoU.

    Args:
        features: The embedding of an S x S image.
        points: (N, 2) as (x, y), where the image spans [-1, 1].
        labels: (N,) values of `PointLabel`.
    """
    point_tokens = _encode_positions(decoder, points) + decoder.label_embeddings[labels]
    tokens = np.concatenate([decoder.fixed_tokens, point_tokens])
    padded = np.pad(tokens, ((0, -len(tokens) % _TOKEN_MULTIPLE), (0, 0)))
    positions = _encode_positions(decoder, make_unit_grid(len(features.stride16)).reshape(-1, 2))
    token_mask = np.arange(len(padded)) < len(tokens)
    logits, ious = _run_decoder(decoder.params, features, positions, padded, token_mask)
    return np.asarray(logits), np.asarray(ious)
