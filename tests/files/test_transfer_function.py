"""Conversion between the linear light of OpenEXR and the sRGB of integer formats."""

import numpy as np
import OpenEXR
import pytest
from PIL import Image

from npp_jax.files import reports
from npp_jax.files.images import formats
from npp_jax.files.images.decoding import read_image
from npp_jax.files.images.encoding import encode_image, match_color_space

MIDDLE_GRAY, MIDDLE_GRAY_SRGB = 0.18, 118


def make_exr_image(directory, samples):
    OpenEXR.File({}, {"RGB": np.float32(samples)}).write(str(directory / "a.exr"))
    return read_image(directory / "a.exr")


def convert_image(image, path):
    path.write_bytes(encode_image(image, formats.OUTPUT_FORMATS[path.suffix])[0])
    return read_image(path)


@pytest.mark.parametrize("highlight", [MIDDLE_GRAY, 40])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_middle_gray_is_encoded_as_srgb(tmp_path, suffix, highlight):
    samples = np.full((32, 32, 3), MIDDLE_GRAY)
    samples[:8] = highlight
    image = make_exr_image(tmp_path, samples)
    result = convert_image(image, tmp_path / f"b{suffix}")
    assert result.pixels[-1, -1, 0] / result.opaque * 255 == pytest.approx(MIDDLE_GRAY_SRGB, abs=1)
    assert reports.make_preview(image)[-1, -1, 0] == MIDDLE_GRAY_SRGB


def test_values_far_above_1_are_not_clipped(tmp_path):
    samples = np.linspace(0, 500, 3072).reshape(32, 32, 3)
    result = convert_image(make_exr_image(tmp_path, samples), tmp_path / "b.png")
    assert (result.pixels == result.opaque).mean() < 0.01


def test_png_to_exr_is_linear_and_reversible(tmp_path):
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    linear = convert_image(read_image(tmp_path / "a.png"), tmp_path / "b.exr")
    assert linear.pixels.flat[MIDDLE_GRAY_SRGB] == pytest.approx(MIDDLE_GRAY, abs=0.002)
    np.testing.assert_array_equal(convert_image(linear, tmp_path / "c.bmp").pixels[..., 0], pixels)


def test_paint_reference_takes_the_transfer_function_of_its_target(tmp_path):
    linear = make_exr_image(tmp_path, np.full((8, 8, 3), MIDDLE_GRAY))
    Image.new("RGB", (8, 8), (MIDDLE_GRAY_SRGB,) * 3).save(tmp_path / "a.png")
    encoded = read_image(tmp_path / "a.png")
    for image, target in ((linear, encoded), (encoded, linear)):
        result = match_color_space(image, target)
        expected = target.pixels / target.opaque
        np.testing.assert_allclose(result.pixels / result.opaque, expected, atol=0.003)
