"""Very wide images, float ranges and list arguments in `tile`, `synthesize` and `edit`."""

import numpy as np
import pytest
import scenes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from npp_jax import InputError, Paint, edit, synthesize, tile
from npp_jax.pipeline import exemplar_search

GRAVEL = scenes.add_sensor_noise(scenes.render_gravel((96, 96)))
GRAVEL[40, 40] = 255  # So that the range of a float copy corresponds to that of uint8.
REGION = scenes.make_box_mask(GRAVEL.shape, 8, 8, 48, 64)
TASKS = {
    "tile": lambda image: tile(image, size=(64, 48)).image,
    "synthesize": lambda image: synthesize(image, size=(128, 128)).image,
    "edit": lambda image: edit(image, [Paint(REGION, image)]).image[8:56, 8:72],
}


@pytest.fixture
def skip_pattern_search(monkeypatch):
    monkeypatch.setattr(exemplar_search, "analyze_pattern", lambda *_: ([], None))


@pytest.mark.usefixtures("skip_pattern_search")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("outlier", ["none", "spot", "thin border", "wide border"])
def test_float_result_matches_uint8_in_its_own_range(task, outlier):
    image, alpha = GRAVEL / np.float32(60), np.full((96, 96), 255, np.uint8)
    if outlier == "spot":
        image[20:24, 20:24] = 1e5
    elif outlier != "none":
        width = 2 if outlier == "thin border" else 8
        alpha *= np.pad(np.ones((96 - 2 * width,) * 2, bool), width)
        image[alpha == 0] = -9999
    actual, expected = 60 * TASKS[task](image), TASKS[task](np.dstack([GRAVEL, alpha]))[..., :3]
    assert actual.min() >= 0 and actual.max() < 300
    if outlier != "spot":  # A clipped spot is part of the texture, and so changes the layout.
        # Floats are clipped to the range of the source, so its extremes differ.
        assert np.quantile(np.abs(actual - expected), 0.98) < 1.5
    assert actual.mean() == pytest.approx(expected.mean(), rel=0.08)
    assert actual.std() == pytest.approx(expected.std(), rel=0.1)


@pytest.mark.usefixtures("skip_pattern_search")
@pytest.mark.parametrize("target_scale", [None, 1 / 255, 4.0])
@pytest.mark.parametrize("reference_scale", [None, 1 / 60])
def test_paint_takes_the_range_of_the_target(target_scale, reference_scale):
    target, reference = (
        GRAVEL if scale is None else GRAVEL * np.float32(scale)
        for scale in (target_scale, reference_scale)
    )
    expected = edit(GRAVEL, [Paint(REGION, GRAVEL)], keep_shading=False).image
    actual = edit(target, [Paint(REGION, reference)], keep_shading=False).image
    assert actual.dtype == target.dtype
    assert_allclose(actual / (target_scale or 1), expected, atol=1.1)


@pytest.mark.usefixtures("skip_pattern_search")
def test_size_and_cells_may_be_lists_or_arrays():
    assert_array_equal(
        synthesize(GRAVEL, size=[40, 30]).image, synthesize(GRAVEL, size=(40, 30)).image
    )
    assert tile(GRAVEL, size=np.array([40, 30]), cells=[2, 2]).image.shape == (30, 40, 3)
    assert tile(GRAVEL, size=[40, 30], maps={"height": GRAVEL}).maps["height"].shape == (30, 40, 3)


@pytest.mark.usefixtures("skip_pattern_search")
@pytest.mark.parametrize("task", TASKS)
def test_palette_image_is_converted_to_rgb(task):
    image = Image.fromarray(GRAVEL).quantize()
    assert_array_equal(TASKS[task](image), TASKS[task](np.asarray(image.convert("RGB"))))


@pytest.mark.usefixtures("skip_pattern_search")
@pytest.mark.parametrize("task", TASKS)
def test_signed_integers_keep_their_range(task):
    image = GRAVEL.astype(np.int16) * 10 - 1000
    result, expected = TASKS[task](image), TASKS[task](GRAVEL) * 10.0 - 1000
    assert result.dtype == np.int16
    assert result.mean() == pytest.approx(expected.mean(), abs=0.2 * expected.std())
    assert result.std() == pytest.approx(expected.std(), rel=0.15)


@pytest.mark.parametrize("arguments", [{"size": 64}, {"size": [64.5, 64]}, {"cells": "22"}])
def test_invalid_pair_raises_input_error(arguments):
    with pytest.raises(InputError, match=f"{min(arguments)} is"):
        tile(GRAVEL, **arguments)


def test_period_of_a_very_wide_image_is_found():
    image = np.tile(
        scenes.add_sensor_noise(scenes.render_lattice(np.diag([24, 20]), (100, 240))), (1, 138, 1)
    )
    result = tile(image, cells=(2, 2))
    assert result.cells == (2, 2) and result.image.shape == (40, 48, 3)


@pytest.mark.usefixtures("skip_pattern_search")
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)])
def test_very_long_image_is_painted_with_itself(axes):
    image = np.tile(GRAVEL[:40], (1, 344, 1)).transpose(axes)
    result = edit(image, [Paint(np.ones(image.shape[:2], bool), image)])
    assert result.painted.all() and result.image.shape == image.shape
    assert result.image.std() == pytest.approx(image.std(), rel=0.15)
