"""Pillow images, the default hole and no-data markers."""

import numpy as np
import pytest
from PIL import Image

from npp_jax.imaging.input_image import validate_image
from npp_jax.imaging.masks import binarize_mask

Y, X = np.indices((40, 60))
HOLE = np.hypot(X - 45, Y - 20) < 8
RGB = np.uint8(np.where(HOLE[..., None], (204, 51, 0), (0, 102, 153)))


@pytest.mark.parametrize("mode", ["P", "PA", "CMYK", "YCbCr", "LAB", "HSV", "RGBX", "RGBa"])
def test_pillow_color_modes_become_rgb(mode):
    source = Image.fromarray(RGB).convert("RGBA" if mode == "RGBa" else "RGB")
    image = validate_image(source.convert(mode))
    assert image.has_alpha == (mode in ("PA", "RGBa"))
    np.testing.assert_allclose(image.color.astype(int), RGB, atol=25 if mode == "LAB" else 3)


@pytest.mark.parametrize("mode", ["1", "LA", "I", "I;16", "I;16B", "P", "CMYK", "YCbCr", "LAB"])
def test_pillow_mask_is_independent_of_mode(mode):
    source = Image.fromarray(HOLE).convert("RGB" if mode == "LAB" else "L")
    mask = (source.convert("I") if "16" in mode else source).convert(mode)
    np.testing.assert_array_equal(binarize_mask(mask), HOLE)
    np.testing.assert_array_equal(validate_image(mask).color[..., 0] > 127, HOLE)


def test_palette_transparency_is_the_hole():
    image = Image.fromarray(RGB).quantize(2)
    image.info["transparency"] = image.getpixel((45, 20))
    np.testing.assert_array_equal(validate_image(image).find_erased_pixels(), HOLE)


def test_pillow_cmyk_is_kept_if_has_alpha_is_false():
    assert validate_image(Image.fromarray(RGB).convert("CMYK"), False).color.shape[2] == 4


def test_broad_nearly_opaque_area_is_not_a_hole():
    rim = np.hypot(X - 45, Y - 20) < 10
    alpha = np.uint8(np.select([HOLE, rim | (X < 20)], [0, 240], 255))
    np.testing.assert_array_equal(validate_image(np.dstack([RGB, alpha])).find_erased_pixels(), rim)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_only_an_isolated_minimum_is_no_data(dtype):
    ramp = (50 * X - 1500).astype(dtype)
    assert validate_image(ramp).find_valid_pixels().all()
    ramp[HOLE] = -9999
    np.testing.assert_array_equal(validate_image(ramp).find_valid_pixels(), ~HOLE)
