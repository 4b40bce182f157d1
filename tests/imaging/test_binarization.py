"""Properties of the mask reader, on seeded random shapes."""

import io

import numpy as np
import pytest
from PIL import Image

from npp_jax.errors import InputError
from npp_jax.imaging.binarization import binarize_mask
from npp_jax.imaging.filters import blur_gaussian

SHAPE = (120, 160)
Y, X = np.indices(SHAPE)


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def make_selection(rng, fraction=0.2):
    field = blur_gaussian(rng.normal(size=SHAPE), 8)
    return field > np.quantile(field, 1 - fraction)


def make_photo(rng):
    bricks = np.where(((X % 20 < 2) | (Y % 12 < 2))[..., None], (205, 200, 190), (160, 78, 58))
    return np.uint8(bricks + rng.normal(0, 3, (*SHAPE, 1)))


def paint_mask(coverage, paint, background):
    return np.uint8(np.round(background + coverage[..., None] * np.subtract(paint, background)))


def compress_jpeg(pixels, quality):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


@pytest.mark.parametrize("fraction", [0.02, 0.4, 0.7])
def test_encodings_agree_at_any_coverage(rng, fraction):
    expected = make_selection(rng, fraction) if fraction < 0.5 else fraction * SHAPE[1] > X
    stray_alpha = np.uint8(np.where(Y == 0, rng.integers(200), 255))
    encodings = {
        "red on white": paint_mask(expected, (255, 0, 0), 255),
        "yellow on white": paint_mask(expected, (255, 240, 0), 255),
        "labels": expected * (1 + X // 60),
        "sparse labels": expected * np.where(X[expected].mean() > X, 1, 200),
        "stray alpha": np.dstack([paint_mask(expected, (255,) * 3, 0), stray_alpha]),
        "stray alpha on white": np.dstack([paint_mask(expected, (255, 0, 0), 255), stray_alpha]),
        "strokes": paint_mask(expected, (*rng.integers(256, size=3), 255), 0),
        "erased": np.dstack([make_photo(rng), ~expected]) * np.uint8([1, 1, 1, 255]),
        "erased float": np.dstack([make_photo(rng) / 255, ~expected]),
    }
    for name, mask in encodings.items():
        np.testing.assert_array_equal(binarize_mask(mask), expected, name)
        np.testing.assert_array_equal(binarize_mask(mask, invert=True), ~expected, name)


def test_feathered_edge_is_selected_in_either_polarity(rng):
    coverage = blur_gaussian(make_selection(rng), rng.uniform(1.5, 5))
    coverage /= coverage.max()
    gray = paint_mask(coverage, 255, 0)[..., 0]
    for index, selected in enumerate(
        [
            binarize_mask(coverage),
            binarize_mask(~gray, invert=True),
            binarize_mask(compress_jpeg(gray, 90)),
            binarize_mask(paint_mask(coverage, (255, 0, 0), 255)),
            binarize_mask(np.dstack([np.zeros_like(gray), gray])),
            binarize_mask(np.dstack([gray] * 4)),
            binarize_mask(np.dstack([make_photo(rng), ~gray])),
        ]
    ):
        assert selected[coverage > 0.05].mean() > 0.998, index
        assert not selected[coverage < 0.002].any(), index


@pytest.mark.parametrize("quality", [40, 75, 95])
@pytest.mark.parametrize("background", [0, 1, 30])
def test_jpeg_ringing_is_not_selected(rng, quality, background):
    expected = make_selection(rng)
    mask = compress_jpeg(paint_mask(expected, (255,) * 3, background), quality)
    np.testing.assert_array_equal(binarize_mask(mask), expected)
    np.testing.assert_array_equal(binarize_mask(mask, invert=True), ~expected)


@pytest.mark.parametrize("background", [0, 255])
def test_colored_jpeg_mask_is_not_a_photo(rng, background):
    expected = make_selection(rng)
    selected = binarize_mask(compress_jpeg(paint_mask(expected, (255, 0, 0), background), 75))
    assert selected[expected].all()
    assert not selected[blur_gaussian(expected, 2) < 0.01].any()


def test_dark_paint_on_white_is_selected_with_invert(rng):
    expected = make_selection(rng)
    mask = paint_mask(expected, (0, 0, 100), 255)
    np.testing.assert_array_equal(binarize_mask(mask, invert=True), expected)


@pytest.mark.parametrize("background", [None, 0, 255])
def test_color_photo_raises_input_error(rng, background):
    photo = make_photo(rng)
    if background is not None:
        photo[:40] = background
    with pytest.raises(InputError, match="expected a mask"):
        binarize_mask(photo)


def test_erased_graphic_raises_input_error():
    checkerboard = np.uint8(255) * ((X // 8 + Y // 8) % 2 == 0)
    alpha = np.uint8(255) * (np.hypot(X - 80, Y - 60) > 12)
    with pytest.raises(InputError, match="ambiguous"):
        binarize_mask(np.dstack([checkerboard, alpha]))


def test_solid_layer_with_an_erased_center_raises_input_error():
    with pytest.raises(InputError, match="ambiguous"):
        binarize_mask(paint_mask(np.hypot(X - 80, Y - 60) > 30, (0, 0, 0, 255), 0))
