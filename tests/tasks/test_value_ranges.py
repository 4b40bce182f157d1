"""Tasks give the same result for any range of values, and despite extreme values."""

import numpy as np
import pytest
import scenes
from PIL import Image

import npp_jax

SHAPE, BASIS = (128, 160), np.diag([20, 16])
WALL = scenes.add_sensor_noise(scenes.render_lattice(BASIS, SHAPE))
HOLE = scenes.make_box_mask(SHAPE, 44, 60, 36, 36)
BORDER = ~scenes.make_box_mask(SHAPE, 10, 10, 108, 140)
SPOT = scenes.make_box_mask(SHAPE, 20, 130, 4, 4)
# By name: the dtype, the gain and offset from 8 bits, and a mask with its extreme value.
RANGES = {
    "bright_spot": (np.float32, 0.02, 0, SPOT, 5000),
    "normalized_spot": (np.float32, 1e-5, 0, SPOT, 1),
    "no_data_border": (np.float32, 0.02, 0, BORDER, -9999),
    "int16": (np.int16, 20, -1000, BORDER, -32768),
}


@pytest.fixture(params=RANGES)
def range_name(request):
    return request.param


def encode_range(pixels, range_name):
    dtype, gain, offset, mask, value = RANGES[range_name]
    return np.where(mask[..., None], value, pixels * float(gain) + offset).astype(dtype)


def decode_range(pixels, range_name):
    _, gain, offset, _, _ = RANGES[range_name]
    return (pixels.astype(float) - offset) / gain


@pytest.mark.parametrize("is_thin", [False, True])
def test_complete_fills_in_the_range_of_the_image(range_name, is_thin):
    hole = scenes.make_box_mask(SHAPE, 26, 12, 1, 136) if is_thin else HOLE
    image = encode_range(WALL, range_name)
    result = npp_jax.complete(image, hole, displacements=None if is_thin else BASIS)
    assert result.image.dtype == image.dtype
    assert result.thin_share == is_thin
    np.testing.assert_array_equal(result.image[~hole], image[~hole])
    assert scenes.compute_psnr(decode_range(result.image, range_name), WALL, hole) > 28


def test_extension_does_not_copy_extreme_values(range_name):
    image = encode_range(WALL, range_name)
    result = npp_jax.complete(image, extend=[0, 0, 20, 0], displacements=BASIS)
    margin = decode_range(result.image[:, 160:], range_name)
    assert np.abs(margin - WALL[:, :20]).mean() < 10


def test_remove_restores_the_pattern(range_name):
    image = encode_range(np.where(HOLE[..., None], (20, 220, 30), WALL), range_name)
    result = npp_jax.remove(image, displacements=BASIS)
    assert scenes.compute_psnr(decode_range(result.image, range_name), WALL, HOLE) > 28
    np.testing.assert_array_equal(result.image[BORDER], image[BORDER])


def test_classify_finds_the_pattern(range_name):
    assert npp_jax.classify(encode_range(WALL, range_name)).periodic


def test_complete_returns_rgb_for_a_palette_image():
    image = Image.fromarray(WALL).quantize()
    result = npp_jax.complete(image, Image.new("1", image.size))
    np.testing.assert_array_equal(result.image, image.convert("RGB"))
