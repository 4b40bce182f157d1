"""Thin holes: their selection, and their fill without a pattern search."""

import pickle

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise, compute_psnr, make_box_mask

from npp_jax import complete
from npp_jax.pipeline.thin_holes import find_thin_blocks

SHAPE = (500, 600)
WALL = add_sensor_noise(scenes.render_lattice(np.array([[23.37, 2.11], [-6.42, 27.83]]), SHAPE))
X, Y = scenes.make_coordinates(SHAPE)
CABLE = np.abs(Y - 200 - 0.2 * X) < 3


def select_thin_pixels(hole):
    counts = np.zeros(hole.shape, int)
    for box, mask in find_thin_blocks(hole):
        counts[box] += mask
    assert counts.max() <= 1
    return counts > 0


def test_cable_is_split_from_its_pole_but_a_short_branch_is_not():
    pole, branch = make_box_mask(SHAPE, 50, 280, 400, 40), make_box_mask(SHAPE, 60, 320, 4, 30)
    thin = select_thin_pixels(CABLE | pole | branch)
    assert thin[CABLE & (np.abs(X - 300) > 35)].all()
    assert not thin[pole | branch].any()


def test_thickness_limit_is_relative_to_the_image():
    assert select_thin_pixels(make_box_mask((2000, 2000), 50, 20, 20, 200)).any()
    assert not select_thin_pixels(make_box_mask((256, 256), 50, 20, 20, 200)).any()


def test_fill_ignores_masked_values_and_keeps_known_pixels():
    result = complete(WALL * ~CABLE[..., None], CABLE)
    assert result.thin_share == 1
    assert compute_psnr(result.image, WALL, CABLE) > 32
    np.testing.assert_array_equal(result.image, complete(WALL, CABLE).image)
    np.testing.assert_array_equal(result.image[~CABLE], WALL[~CABLE])


def test_fine_period_is_in_phase():
    dots = np.float32(0.5 + 0.25 * (np.cos((X + Y) * 0.84) + np.cos((X - Y) * 0.84)))
    assert np.abs(complete(dots, CABLE).image - dots)[CABLE].mean() < 0.02


def test_pixels_outside_the_source_are_not_copied():
    excluded = Y - 200 - 0.2 * X > 25
    first, second = (
        complete(np.where(excluded[..., None], value, WALL), CABLE, source=~excluded).image
        for value in np.uint8([0, 255])
    )
    np.testing.assert_array_equal(first[CABLE], second[CABLE])


def test_float_highlight_does_not_spoil_the_fill():
    radiance = np.float32(WALL / 255 * 6)
    radiance[230:234, 300:304] = 1e6
    assert compute_psnr(complete(radiance, CABLE).image * 255 / 6, WALL, CABLE) > 32


@pytest.mark.parametrize("value", [0, 128])
def test_constant_image_stays_constant(value):
    result = complete(np.full(SHAPE, value, np.uint8), CABLE)
    assert (result.image == value).all()
    assert result.confidence > 0.9


def test_variants_are_distinct_and_do_not_change_the_best_fill():
    result = complete(WALL, CABLE, variant_count=3)
    assert len({image.tobytes() for image in (result.image, *result.variants)}) == 3
    np.testing.assert_array_equal(result.image, complete(WALL, CABLE).image)


def test_model_is_fitted_on_first_access():
    result = pickle.loads(pickle.dumps(complete(WALL, CABLE)))
    assert compute_psnr(result.model.render() * 255, WALL, CABLE) > 28


def test_hint_selects_the_pattern():
    assert complete(WALL, CABLE, displacements=[[23.37, 2.11], [-6.42, 27.83]]).periodic


def test_dense_specks_are_filled_although_no_match_avoids_them():
    hole = np.random.default_rng(0).uniform(size=SHAPE) < 0.3
    assert compute_psnr(complete(WALL, hole).image, WALL, hole) > 28


def test_distant_source_falls_back_to_the_pattern_search():
    result = complete(WALL, CABLE, source=Y < 110)
    assert result.thin_share == 0
    assert compute_psnr(result.image, WALL, CABLE) > 28


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_cable_and_pole_are_filled_in_the_input_dtype(dtype):
    hole = CABLE | make_box_mask(SHAPE, 200, 280, 120, 40)
    result = complete(np.where(hole[..., None], np.nan, WALL / 255).astype(dtype), hole)
    assert 0 < result.thin_share < 1
    assert result.image.dtype == dtype
    assert compute_psnr(result.image.astype(float) * 255, WALL, hole) > 30
