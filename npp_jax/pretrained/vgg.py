"""The convolutional layers of VGG-16, with frozen weights. Images are (N, H, W, C)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.types import Array

# For each block, the indices of its convolutions in torchvision's `features`.
VGG_LAYERS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
MIN_INPUT_SIDE = 16  # The last block then has one pixel.
_IMAGENET_MEAN, _IMAGENET_STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class Vgg(NamedTuple):
    """The weights of VGG-16 and of LPIPS."""

    blocks: list[list[tuple[jax.Array, jax.Array]]]  # Each layer's (3, 3, in, out) kernel and bias.
    lpips_weights: list[jax.Array]  # For each block, one weight per output channel.


def build_vgg(arrays: dict[str, np.ndarray]) -> Vgg:
    """Build the network from torchvision's `features.*` arrays and LPIPS's `lin0` to `lin4`.

    Raises:
        KeyError, ValueError: If an array is missing or has the wrong shape.
    """

    blocks = [
        [
            (
                arrays[f"features.{index}.weight"].transpose(2, 3, 1, 0),
                arrays[f"features.{index}.bias"],
            )
            for index in indices
        ]
        for indices in VGG_LAYERS
    ]
    lpips_weights = [arrays[f"lin{index}"] for index in range(len(VGG_LAYERS))]
    lpips_shapes = [weights.shape for weights in lpips_weights]
    if lpips_shapes != (block_shapes := [block[-1][1].shape for block in blocks]):
        raise ValueError(f"block widths {block_shapes} differ from LPIPS widths {lpips_shapes}")
    return Vgg(*jax.tree.map(lambda a: jnp.asarray(a, jnp.float32), (blocks, lpips_weights)))


def convert_to_rgb(colors: Array) -> Array:
    """Convert (..., C) colors to three channels: gray is repeated, a fourth channel is dropped."""
    return colors if colors.shape[-1] == 3 else colors[..., np.arange(3) % colors.shape[-1]]


def normalize_imagenet(images: Array) -> Array:
    """Convert (..., C) colors to RGB, standardized by the ImageNet statistics."""
    return (convert_to_rgb(images) - _IMAGENET_MEAN) / _IMAGENET_STD


def _convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


# The kernel gets no gradient. That of the input is written as another NHWC/HWIO convolution,
# because XLA has no other fast layout on a CPU.
_convolve_frozen = jax.custom_vjp(_convolve)
_convolve_frozen.defvjp(
    lambda x, kernel: (_convolve(x, kernel), kernel),
    lambda kernel, cotangent: (_convolve(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)), None),
)


def _apply_convolution(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Apply a zero-padded 3x3 convolution by the faster method for the shape of `x`."""
    batch_size, height, width, channel_count = x.shape
    if batch_size * height * width > 2 * channel_count:
        return _convolve_frozen(x, kernel)
    # On small inputs, flipping the kernel for the gradient would dominate the cost, so use im2col.
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = jnp.concatenate(
        [padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)], -1
    )
    outputs = windows.reshape(-1, 9 * channel_count) @ kernel.reshape(9 * channel_count, -1)
    return outputs.reshape(batch_size, height, width, -1)


def _compute_activations(vgg: Vgg, images: Array, block_count: int) -> list[list[jax.Array]]:
    """Return the ReLU output of every layer in the first `block_count` blocks."""
    x = jnp.asarray(normalize_imagenet(images))
    activations: list[list[jax.Array]] = []
    for index, block in enumerate(vgg.blocks[:block_count]):
        if index:  # 2x2 max pooling, which drops an odd last row or column.
            batch_size, height, width, channel_count = x.shape
            x = x[:, : height // 2 * 2, : width // 2 * 2]
            x = x.reshape(batch_size, height // 2, 2, width // 2, 2, channel_count).max((2, 4))
        activations.append([])
        for kernel, bias in block:
            x = jax.nn.relu(_apply_convolution(x, kernel) + bias)
            activations[-1].append(x)
    return activations


def extract_vgg_features(vgg: Vgg, images: Array, blocks: int = len(VGG_LAYERS)) -> list[jax.Array]:
    """Return the last activation of each of the first `blocks` blocks: relu1_2, relu2_2, etc."""
    return [block[-1] for block in _compute_activations(vgg, images, blocks)]


def extract_style_features(vgg: Vgg, images: Array, blocks: tuple[int, ...]) -> list[jax.Array]:
    """Return the first activation of each of `blocks`, numbered from 1: block 3 gives relu3_1."""
    activations = _compute_activations(vgg, images, max(blocks))
    return [activations[block - 1][0] for block in blocks]
