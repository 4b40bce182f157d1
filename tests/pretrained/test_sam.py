"""SAM's forward pass, on a narrow network with random weights."""

import zlib

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from npp_jax import InputError
from npp_jax.files.weights import load_sam
from npp_jax.pretrained.sam_decoder import decode_masks
from npp_jax.pretrained.sam_encoder import encode_image

IMAGE_SIDE, WIDTH = 128, 32
BLOCK_WIDTHS = (8, 16, 16, *[32] * 7, 64, 64)
POINTS, LABELS = np.array([[70, 40], [20, 90], [10, 15], [100, 120]]), np.array([1, 0, 2, 3])
# The outputs of `Sam2Model` in transformers 5.27.1 for these weights, this image and this prompt.
EXPECTED_LOGITS = [
    [0.185657, -3.964709, -0.100337],
    [-0.157276, -1.709891, 0.114543],
    [0.403228, 2.485498, 0.589563],
    [0.377677, 3.106795, 0.4667],
]
EXPECTED_IOUS = [0.392426, 0.772733, 0.503978, 0.6857]


def list_layer_shapes():
    """Return the weight shape of each layer that has a bias, by its name in the checkpoint."""
    backbone, transformer = "vision_encoder.backbone", "mask_decoder.transformer"
    layers = {
        f"{backbone}.patch_embed.projection": (8, 3, 7, 7),
        f"{transformer}.layer_norm_final_attn": (WIDTH,),
        "mask_decoder.conv_s0": (WIDTH // 8, WIDTH, 1, 1),
        "mask_decoder.conv_s1": (WIDTH // 4, WIDTH, 1, 1),
        "mask_decoder.upscale_conv1": (WIDTH, WIDTH // 4, 2, 2),
        "mask_decoder.upscale_conv2": (WIDTH // 4, WIDTH // 8, 2, 2),
        "mask_decoder.upscale_layer_norm": (WIDTH // 4,),
    }
    for index, width in enumerate(BLOCK_WIDTHS):
        input_width = BLOCK_WIDTHS[max(index - 1, 0)]
        block = {
            "layer_norm1": (input_width,),
            "attn.qkv": (3 * width, input_width),
            "attn.proj": (width, width),
            "layer_norm2": (width,),
            "mlp.proj_in": (4 * width, width),
            "mlp.proj_out": (width, 4 * width),
        } | ({"proj": (width, input_width)} if width != input_width else {})
        layers |= {f"{backbone}.blocks.{index}.{name}": shape for name, shape in block.items()}
    for level in range(4):
        layers[f"vision_encoder.neck.convs.{level}"] = (WIDTH, 64 >> level, 1, 1)
    attention_widths = {f"{transformer}.final_attn_token_to_image": WIDTH // 2}
    for layer in (f"{transformer}.layers.0", f"{transformer}.layers.1"):
        attention_widths[f"{layer}.self_attn"] = WIDTH
        for direction in ("token_to_image", "image_to_token"):
            attention_widths[f"{layer}.cross_attn_{direction}"] = WIDTH // 2
        layers |= {f"{layer}.layer_norm{number}": (WIDTH,) for number in range(1, 5)}
        layers |= {f"{layer}.mlp.proj_{end}": (WIDTH, WIDTH) for end in ("in", "out")}
    for name, width in attention_widths.items():
        layers |= {f"{name}.{role}_proj": (width, WIDTH) for role in "qkv"}
        layers[f"{name}.o_proj"] = (WIDTH, width)
    for head in ("iou_prediction_head", *(f"output_hypernetworks_mlps.{i}" for i in range(4))):
        for name, width in (("proj_in", WIDTH), ("layers.0", WIDTH), ("proj_out", 4)):
            layers[f"mask_decoder.{head}.{name}"] = (width, WIDTH)
    return layers


def make_random_array(name, shape):
    """Return values that depend only on `name`, scaled so that activations stay near 1."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) == 1:
        return np.float32(0.2 * values + name.endswith("weight"))
    return np.float32(values / np.sqrt(np.prod(shape[1:])))


def make_sam_arrays():
    shapes = {
        "vision_encoder.backbone.pos_embed": (1, 8, 7, 7),
        "vision_encoder.backbone.pos_embed_window": (1, 8, 8, 8),
        "no_memory_embedding": (1, 1, WIDTH),
        "shared_image_embedding.positional_embedding": (2, WIDTH // 2),
        "prompt_encoder.no_mask_embed.weight": (1, WIDTH),
        "prompt_encoder.not_a_point_embed.weight": (1, WIDTH),
        "prompt_encoder.point_embed.weight": (4, WIDTH),
        "mask_decoder.obj_score_token.weight": (1, WIDTH),
        "mask_decoder.iou_token.weight": (1, WIDTH),
        "mask_decoder.mask_tokens.weight": (4, WIDTH),
    }
    for name, shape in list_layer_shapes().items():
        output_width = shape[1] if "upscale_conv" in name else shape[0]
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (output_width,)}
    return {name: make_random_array(name, shape) for name, shape in shapes.items()}


def make_image():
    return np.float32(np.random.RandomState(0).random_sample((IMAGE_SIDE, IMAGE_SIDE, 3)))


def test_forward_pass_matches_transformers(tmp_path):
    save_file(make_sam_arrays(), tmp_path / "sam2_tiny.safetensors")
    sam = load_sam(str(tmp_path))
    features = encode_image(sam.encoder, make_image())
    logits, ious = decode_masks(sam.decoder, features, (2 * POINTS + 1) / IMAGE_SIDE - 1, LABELS)
    # The tolerance allows for the TF32 matrix products of a GPU.
    tolerance = 2e-5 if jax.default_backend() == "cpu" else 2e-2
    np.testing.assert_allclose(logits[:, [0, 13, 30], [5, 22, 31]], EXPECTED_LOGITS, atol=tolerance)
    np.testing.assert_allclose(ious, EXPECTED_IOUS, atol=tolerance)


def test_weights_of_another_network_raise_input_error(tmp_path):
    save_file({"no_memory_embedding": np.zeros(1)}, tmp_path / "sam2_tiny.safetensors")
    with pytest.raises(InputError, match="not the weights of SAM"):
        load_sam(str(tmp_path))
