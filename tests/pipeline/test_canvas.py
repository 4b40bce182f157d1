"""Extension, wrapping, alpha and extreme values in a completion."""

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise, compute_psnr, make_box_mask

from npp_jax import FAST, InputError, complete, override
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.pipeline.crop import clip_outliers

SHAPE = (128, 160)
BASIS = np.diag([20, 16])
WALL = add_sensor_noise(scenes.render_lattice(BASIS, SHAPE))
HOLE = make_box_mask(SHAPE, 40, 60, 40, 40)
X, Y = scenes.make_coordinates(SHAPE)
NO_PATTERN = override(FAST, ["search.geometry=none"])


def test_extension_continues_the_pattern_from_corners_of_the_input():
    image = WALL[10:, 25:140]
    corners = [[30, 30], [50, 30], [50, 46], [30, 46]]
    filled, hole, _ = complete(image, extend=(25, 10, 20, 0), corners=corners)
    np.testing.assert_array_equal(filled[10:, 25:140], image)
    assert hole.sum() == hole.size - image[..., 0].size
    assert compute_psnr(filled, WALL, hole) > 28


@pytest.mark.parametrize(
    "options",
    [
        {"extend": (1, 2, 3)},
        {"extend": (-1, 0, 0, 0)},
        {"extend": (1.5, 0, 0, 0)},
        {"extend": (321, 0, 0, 0)},
        {"wrap": "z"},
        {"variant_count": 0},
        {"variant_count": 9},
    ],
)
def test_invalid_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        complete(WALL, HOLE, **options)


@pytest.mark.parametrize(
    "hole",
    [np.roll(HOLE, 80, 1), np.abs(Y - 60) < 12, np.roll((X < 14) | (Y < 14), -7, (0, 1))],
    ids=["across_edge", "spanning_one_axis", "spanning_both_axes"],
)
def test_wrapped_fill_has_no_seam(hole):
    noise = np.tile(np.random.default_rng(0).normal(0.5, 1, SHAPE), (3, 3))
    texture = blur_gaussian(noise, 2)[128:256, 160:320]
    filled = complete(texture, hole, wrap="both", config=NO_PATTERN).image
    np.testing.assert_array_equal(filled[~hole], texture[~hole])
    steps = np.abs(filled - np.roll(filled, 1, 1))
    assert steps[hole[:, 0], 0].mean() < 2 * steps.mean()


def test_model_of_a_wrapped_fill_is_in_image_coordinates():
    hole = np.roll(HOLE, 73, 1)
    result = complete(WALL, hole, wrap="x", displacements=BASIS)
    assert compute_psnr(result.model.render() * 255, WALL, hole) > 28


def complete_alpha(alpha):
    image = np.dstack([WALL, np.uint8(alpha)])
    return complete(image, HOLE, displacements=BASIS).image[..., 3]


def test_cut_out_keeps_its_edge():
    alpha = 255 * (X < 80)
    assert (np.abs(complete_alpha(alpha) - alpha)[HOLE] > 60).mean() < 0.05


def test_uniform_translucency_is_continued():
    assert (complete_alpha(np.full(SHAPE, 100)) == 100).all()


@pytest.mark.parametrize("sigma", [0.1, 2])
def test_erased_area_under_the_mask_becomes_opaque(sigma):
    alpha = blur_gaussian(255.0 * ~make_box_mask(SHAPE, 38, 58, 44, 44), sigma).round()
    assert (complete_alpha(alpha)[HOLE] == 255).all()


def test_only_isolated_extreme_values_are_clipped():
    image = np.full((*SHAPE, 1), 0.5, np.float32)
    sparse_pattern = np.where(((X % 10 == 0) & (Y % 8 == 0))[..., None], 100, image)
    assert clip_outliers(sparse_pattern, image[0]).max() == 100
    image[50:54, 50:54], image[:, :3] = 5000, -9999
    clipped = clip_outliers(image, image[0, 10:])
    assert (clipped.min(), clipped.max()) == (0, 0.5)


def test_summary_reports_low_confidence():
    result = complete(WALL, HOLE, displacements=BASIS)
    result.confidence = 0.4
    assert "low confidence" not in result.summary()
    result.confidence = 0.39
    assert "low confidence" in result._replace(patterns=()).summary()
