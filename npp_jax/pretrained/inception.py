"""Inception-v3 features (Szegedy et al., 2016), and the Frechet distance between sets of them."""

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.imaging.resampling import resize_image
from npp_jax.pretrained.vgg import convert_to_rgb
from npp_jax.types import Array

_INPUT_SIDE = 299

# (HWIO kernel, bias) by torchvision's layer name, with batch normalization folded in.
type InceptionLayers = dict[str, tuple[jax.Array, jax.Array]]


def build_inception(arrays: dict[str, np.ndarray]) -> InceptionLayers:
    """Build the network from its `Conv2d*` and `Mixed*` arrays, named as in torchvision.

    Raises:
        KeyError, TypeError, ValueError: If an array is missing or has the wrong shape.
    """
    layers = {
        name: _fold_batch_norm(arrays, name) for name in {key.rsplit(".", 2)[0] for key in arrays}
    }
    # Tracing validates the names and shapes.
    jax.eval_shape(
        extract_pooled_features, layers, np.zeros((1, _INPUT_SIDE, _INPUT_SIDE, 3), np.float32)
    )
    return jax.device_put(layers)


def _fold_batch_norm(arrays: dict[str, np.ndarray], name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and bias that equal layer `name` followed by its batch normalization."""
    scale = arrays[f"{name}.bn.weight"] / np.sqrt(arrays[f"{name}.bn.running_var"] + 1e-3)
    bias = arrays[f"{name}.bn.bias"] - scale * arrays[f"{name}.bn.running_mean"]
    return arrays[f"{name}.conv.weight"].transpose(2, 3, 1, 0) * scale, bias


def _apply_layers(
    layers: InceptionLayers, x: jax.Array, *names: str, stride: int = 1, padding: str = "SAME"
) -> jax.Array:
    """Apply the convolutions `names` in sequence, each followed by a ReLU."""
    for name in names:
        kernel, bias = layers[name]
        x = jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        x = jax.nn.relu(x + bias)
    return x


def _apply_max_pool(x: jax.Array) -> jax.Array:
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID")


def _apply_mixed_block(layers: InceptionLayers, block: str, x: jax.Array) -> jax.Array:
    """Apply `Mixed_{block}`, which concatenates the outputs of parallel branches."""
    prefix = f"Mixed_{block}.branch"

    def apply_branch(inputs: jax.Array, *names: str) -> jax.Array:
        return _apply_layers(layers, inputs, *(prefix + name for name in names))

    def downsample(inputs: jax.Array, name: str) -> jax.Array:
        return _apply_layers(layers, inputs, prefix + name, stride=2, padding="VALID")

    if block == "6a":  # torchvision's InceptionB.
        branches = [
            downsample(x, "3x3"),
            downsample(apply_branch(x, "3x3dbl_1", "3x3dbl_2"), "3x3dbl_3"),
            _apply_max_pool(x),
        ]
    elif block == "7a":  # InceptionD.
        branches = [
            downsample(apply_branch(x, "3x3_1"), "3x3_2"),
            downsample(apply_branch(x, "7x7x3_1", "7x7x3_2", "7x7x3_3"), "7x7x3_4"),
            _apply_max_pool(x),
        ]
    else:
        if block.startswith("5"):  # InceptionA.
            branches = [
                apply_branch(x, "5x5_1", "5x5_2"),
                apply_branch(x, "3x3dbl_1", "3x3dbl_2", "3x3dbl_3"),
            ]
        elif block.startswith("6"):  # InceptionC.
            branches = [
                apply_branch(x, "7x7_1", "7x7_2", "7x7_3"),
                apply_branch(x, "7x7dbl_1", "7x7dbl_2", "7x7dbl_3", "7x7dbl_4", "7x7dbl_5"),
            ]
        else:  # InceptionE, whose branches each end in parallel 1x3 and 3x1 convolutions.
            single, double = apply_branch(x, "3x3_1"), apply_branch(x, "3x3dbl_1", "3x3dbl_2")
            branches = [
                apply_branch(single, "3x3_2a"),
                apply_branch(single, "3x3_2b"),
                apply_branch(double, "3x3dbl_3a"),
                apply_branch(double, "3x3dbl_3b"),
            ]
        pooled = jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 3, 3, 1), (1, 1, 1, 1), "SAME") / 9
        branches = [apply_branch(x, "1x1"), *branches, apply_branch(pooled, "_pool")]
    return jnp.concatenate(branches, -1)


@jax.jit
def extract_stem_features(layers: InceptionLayers, images: Array) -> jax.Array:
    """Return the (N, h, w, 192) input of the first mixed block, for (N, H, W, 3) images.

    The stride is 8 pixels and the receptive field is 31.
    """
    x = _apply_layers(
        layers, 2 * jnp.asarray(images) - 1, "Conv2d_1a_3x3", stride=2, padding="VALID"
    )
    x = _apply_layers(layers, x, "Conv2d_2a_3x3", padding="VALID")
    x = _apply_max_pool(_apply_layers(layers, x, "Conv2d_2b_3x3"))
    return _apply_max_pool(
        _apply_layers(layers, x, "Conv2d_3b_1x1", "Conv2d_4a_3x3", padding="VALID")
    )


@jax.jit
def extract_pooled_features(layers: InceptionLayers, images: Array) -> jax.Array:
    """Return the (N, 2048) features of (N, 299, 299, 3) images."""
    x = extract_stem_features(layers, images)
    for block in ("5b", "5c", "5d", "6a", "6b", "6c", "6d", "6e", "7a", "7b", "7c"):
        x = _apply_mixed_block(layers, block, x)
    return x.mean((1, 2))


def embed_image(layers: InceptionLayers, image: np.ndarray) -> np.ndarray:
    """Return the (2048,) features of one (H, W, C) image of any size."""
    # Resize one axis at a time, because one may shrink while the other grows.
    for shape in ((_INPUT_SIDE, image.shape[1]), (_INPUT_SIDE, _INPUT_SIDE)):
        image = resize_image(image, shape, cubic=True)
    return np.asarray(extract_pooled_features(layers, convert_to_rgb(image.clip(0, 1))[None])[0])


def compute_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the squared Frechet distance between Gaussians fitted to (N, D) and (M, D) samples.

    With covariances A'A and B'B, the trace of the square root of their product is the nuclear
    norm of AB'. No matrix square root is needed, so N and M may be less than D.

    >>> points = np.random.default_rng(0).normal(size=(5, 9))
    >>> round(compute_frechet_distance(points, points + 1), 6)
    9.0
    """
    a, b = ((x - x.mean(0, float)) / np.sqrt(len(x) - 1) for x in (first, second))
    nuclear_norm = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    mean_term = ((first.mean(0, float) - second.mean(0, float)) ** 2).sum()
    return max(float(mean_term + (a**2).sum() + (b**2).sum() - 2 * nuclear_norm), 0.0)
