"""Inception-v3 against a NumPy reference of torchvision's architecture, and the Frechet distance.

The architecture is stated here as data, independently of the code under test. Its channel counts
are divided by `WIDTH_DIVISOR` to keep the network small.
"""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg
import tiny
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

from npp_jax import InputError, evaluate
from npp_jax.files.weights import load_inception
from npp_jax.pretrained.inception import compute_frechet_distance, embed_image

WIDTH_DIVISOR = 16


class Conv(NamedTuple):
    name: str
    width: int
    kernel: tuple[int, int] = (1, 1)
    stride: int = 1
    padded: bool = True


def make_block_a(name, pool_width):
    return name, [
        [Conv("1x1", 64)],
        [Conv("5x5_1", 48), Conv("5x5_2", 64, (5, 5))],
        [Conv("3x3dbl_1", 64), Conv("3x3dbl_2", 96, (3, 3)), Conv("3x3dbl_3", 96, (3, 3))],
        ["average_pool", Conv("_pool", pool_width)],
    ]


def make_block_b(name):
    return name, [
        [Conv("3x3", 384, (3, 3), 2, False)],
        [
            Conv("3x3dbl_1", 64),
            Conv("3x3dbl_2", 96, (3, 3)),
            Conv("3x3dbl_3", 96, (3, 3), 2, False),
        ],
        ["max_pool"],
    ]


def make_block_c(name, width):
    return name, [
        [Conv("1x1", 192)],
        [Conv("7x7_1", width), Conv("7x7_2", width, (1, 7)), Conv("7x7_3", 192, (7, 1))],
        [
            Conv("7x7dbl_1", width),
            Conv("7x7dbl_2", width, (7, 1)),
            Conv("7x7dbl_3", width, (1, 7)),
            Conv("7x7dbl_4", width, (7, 1)),
            Conv("7x7dbl_5", 192, (1, 7)),
        ],
        ["average_pool", Conv("_pool", 192)],
    ]


def make_block_d(name):
    return name, [
        [Conv("3x3_1", 192), Conv("3x3_2", 320, (3, 3), 2, False)],
        [
            Conv("7x7x3_1", 192),
            Conv("7x7x3_2", 192, (1, 7)),
            Conv("7x7x3_3", 192, (7, 1)),
            Conv("7x7x3_4", 192, (3, 3), 2, False),
        ],
        ["max_pool"],
    ]


def make_block_e(name):
    single, double = [Conv("3x3_1", 384)], [Conv("3x3dbl_1", 448), Conv("3x3dbl_2", 384, (3, 3))]
    return name, [
        [Conv("1x1", 320)],
        [*single, Conv("3x3_2a", 384, (1, 3))],
        [*single, Conv("3x3_2b", 384, (3, 1))],
        [*double, Conv("3x3dbl_3a", 384, (1, 3))],
        [*double, Conv("3x3dbl_3b", 384, (3, 1))],
        ["average_pool", Conv("_pool", 192)],
    ]


STEM = [
    Conv("1a_3x3", 32, (3, 3), 2, False),
    Conv("2a_3x3", 32, (3, 3), 1, False),
    Conv("2b_3x3", 64, (3, 3)),
    "max_pool",
    Conv("3b_1x1", 80),
    Conv("4a_3x3", 192, (3, 3), 1, False),
    "max_pool",
]
# Each block is a prefix of layer names and a list of branches, whose outputs are concatenated.
BLOCKS = [
    ("Conv2d_", [STEM]),
    make_block_a("Mixed_5b.branch", 32),
    make_block_a("Mixed_5c.branch", 64),
    make_block_a("Mixed_5d.branch", 64),
    make_block_b("Mixed_6a.branch"),
    make_block_c("Mixed_6b.branch", 128),
    make_block_c("Mixed_6c.branch", 160),
    make_block_c("Mixed_6d.branch", 160),
    make_block_c("Mixed_6e.branch", 192),
    make_block_d("Mixed_7a.branch"),
    make_block_e("Mixed_7b.branch"),
    make_block_e("Mixed_7c.branch"),
]


def make_random_arrays():
    rng, arrays, block_width = np.random.default_rng(0), {}, 3
    for prefix, branches in BLOCKS:
        output_width = 0
        for branch in branches:
            width = block_width
            for layer in (layer for layer in branch if isinstance(layer, Conv)):
                shape = (layer.width // WIDTH_DIVISOR, width, *layer.kernel)
                name, width = prefix + layer.name, shape[0]
                arrays[f"{name}.conv.weight"] = rng.normal(
                    0, (2 / np.prod(shape[1:])) ** 0.5, shape
                )
                arrays[f"{name}.bn.weight"] = rng.uniform(0.8, 1.2, width)
                arrays[f"{name}.bn.running_var"] = rng.uniform(0.8, 1.2, width)
                arrays[f"{name}.bn.bias"] = rng.uniform(0, 0.2, width)
                arrays[f"{name}.bn.running_mean"] = rng.normal(0, 0.1, width)
            output_width += width
        block_width = output_width
    return {name: array.astype(np.float32) for name, array in arrays.items()}


ARRAYS = make_random_arrays()


def extract_windows(x, kernel, stride, padded):
    x = np.pad(x, [(padded * (side // 2),) * 2 for side in kernel] + [(0, 0)])
    return sliding_window_view(x, kernel, (0, 1))[::stride, ::stride]


def apply_reference_branch(x, prefix, branch):
    for layer in branch:
        if layer == "max_pool":
            x = extract_windows(x, (3, 3), 2, False).max((3, 4))
        elif layer == "average_pool":
            x = extract_windows(x, (3, 3), 1, True).mean((3, 4))
        else:
            name = prefix + layer.name
            windows = extract_windows(x, layer.kernel, layer.stride, layer.padded)
            x = np.tensordot(windows, ARRAYS[f"{name}.conv.weight"], ((2, 3, 4), (1, 2, 3)))
            x -= ARRAYS[f"{name}.bn.running_mean"]
            x /= np.sqrt(ARRAYS[f"{name}.bn.running_var"] + 1e-3)
            x = np.maximum(x * ARRAYS[f"{name}.bn.weight"] + ARRAYS[f"{name}.bn.bias"], 0)
    return x


def write_weights(directory, arrays):
    save_file(arrays, directory / "inception_v3.safetensors")
    return str(directory)


@pytest.fixture(scope="module")
def weights_directory(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights"), ARRAYS)


def test_pooled_features_match_reference(weights_directory):
    image = np.random.default_rng(1).random((299, 299, 3), np.float32)
    x = 2 * image.astype(float) - 1
    for prefix, branches in BLOCKS:
        x = np.dstack([apply_reference_branch(x, prefix, branch) for branch in branches])
    layers = load_inception(weights_directory)
    # The published network, without its auxiliary classifier, has these dimensions.
    assert len(layers) == 94 and x.shape == (8, 8, 2048 // WIDTH_DIVISOR)
    assert_allclose(embed_image(layers, image), x.mean((0, 1)), rtol=1e-3, atol=1e-4)


def test_missing_layer_raises_input_error(tmp_path):
    arrays = {k: v for k, v in ARRAYS.items() if not k.startswith("Mixed_7c.branch_pool")}
    with pytest.raises(InputError, match=r"not the weights of Inception-v3.*Mixed_7c"):
        load_inception(write_weights(tmp_path, arrays))


def test_frechet_distance_matches_matrix_square_root_formula():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(40, 5)), 1 + rng.normal(size=(30, 5)) @ rng.normal(size=(5, 5))
    cov_a, cov_b = np.cov(a.T), np.cov(b.T)
    trace = np.trace(cov_a + cov_b - 2 * scipy.linalg.sqrtm(cov_a @ cov_b).real)
    assert_allclose(compute_frechet_distance(a, b), ((a.mean(0) - b.mean(0)) ** 2).sum() + trace)


def test_fid_ignores_image_order_and_requires_two_pairs(weights_directory):
    bright, dark = tiny.WALL, tiny.WALL // 3

    def evaluate_fid(*pairs):
        return evaluate(pairs, metrics=["fid"], weights=weights_directory).overall

    assert evaluate_fid((bright, dark), (dark, bright))["whole_fid"] < 1e-9
    assert evaluate_fid((bright, dark), (bright, dark))["whole_fid"] > 1e-3
    assert evaluate_fid((bright, dark)) == {}
