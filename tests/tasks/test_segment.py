"""Segment, remove and classify, through the library."""

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise, compute_psnr, make_box_mask

from npp_jax import InputError, classify, remove, segment
from npp_jax.imaging.demo_scene import render_wall_with_sign
from npp_jax.imaging.masks import dilate_mask

LATTICE = np.array([[23.4, 2.1], [-6.4, 27.8]])
SHAPE = (260, 300)
X, Y = scenes.make_coordinates(SHAPE)
CLEAN = scenes.render_lattice(LATTICE, SHAPE)
BALL, SIGN = np.hypot(X - 80, Y - 90) < 34, make_box_mask(SHAPE, 160, 190, 55, 70)
# The sign is the pattern flipped vertically, so color alone cannot detect it.
OCCLUDED = add_sensor_noise(
    np.select([BALL[..., None], SIGN[..., None]], [[0.1, 0.2, 0.9], CLEAN[::-1]], CLEAN)
)


def compute_iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.fixture(scope="module")
def segmentation():
    return segment(OCCLUDED)


def test_occluders_are_segmented_even_in_the_pattern_colors(segmentation):
    assert compute_iou(segmentation.mask, BALL | SIGN) > 0.85
    assert segmentation.summary().startswith("2 interruptions")
    assert (
        segmentation.score[SIGN].mean()
        > 2 * segmentation.score[~dilate_mask(BALL | SIGN, 8)].mean()
    )


def test_shadow_and_per_cell_color_are_not_anomalies():
    cell = np.floor(np.stack([X, Y], -1) @ np.linalg.inv(LATTICE)).astype(int)
    cell_gain = np.random.default_rng(0).uniform(0.85, 1.15, (40, 40))[cell[..., 0], cell[..., 1]]
    shadow = 1 - 0.45 / (1 + np.exp(-(X + Y - 330) / 4))
    assert segment(add_sensor_noise(CLEAN * (cell_gain * shadow)[..., None])).mask.mean() < 0.01


def test_remove_changes_only_pixels_inside_mask():
    result = remove(OCCLUDED, X < 150, displacements=LATTICE)
    np.testing.assert_array_equal(result.image[~result.mask], OCCLUDED[~result.mask])
    assert result.mask[BALL].all() and not result.mask[X >= 150].any()


def test_higher_sensitivity_detects_fainter_anomalies():
    faint = add_sensor_noise(
        np.where(SIGN[..., None], 0.45 * CLEAN + 0.55 * CLEAN[::-1], CLEAN), 0.05
    )
    low, high = (segment(faint, sensitivity=s, displacements=LATTICE).mask for s in (0, 1))
    assert low[SIGN].mean() < 0.2 < 0.7 < high[SIGN].mean()
    with pytest.raises(InputError, match="sensitivity"):
        segment(faint, sensitivity=2)


def test_remove_restores_the_occluded_pattern():
    assert compute_psnr(remove(OCCLUDED).image, add_sensor_noise(CLEAN), BALL | SIGN) > 30


def test_occluder_on_slanted_or_circular_pattern_is_segmented():
    for colors in (scenes.render_slanted((0.3, 0.1)), scenes.render_disc((150, 170), 9)):
        occluder = make_box_mask(colors.shape, 60, 190, 50, 50)
        image = add_sensor_noise(np.where(occluder[..., None], [0.1, 0.2, 0.9], colors))
        assert compute_iou(segment(image).mask, occluder) > 0.75


@pytest.mark.parametrize("periodic", [True, False])
def test_remove_leaves_clean_and_aperiodic_images_unchanged(periodic):
    image = add_sensor_noise(
        CLEAN if periodic else np.where(BALL[..., None], 0.9, scenes.render_gravel(SHAPE))
    )
    result = remove(image)
    assert result.periodic == periodic
    np.testing.assert_array_equal(result.image, image)


@pytest.mark.parametrize(
    ("colors", "periodic"),
    [
        pytest.param(OCCLUDED / 255, True, id="occluded wall"),
        pytest.param(scenes.render_slanted((0.35, 0.2)), True, id="slanted"),
        pytest.param(scenes.render_disc((150, 170), 9), True, id="disc"),
        pytest.param(scenes.render_gravel(), False, id="gravel"),
        pytest.param(np.full((64, 64, 3), 0.4), False, id="constant color"),
        pytest.param(np.dstack([X / 300] * 3), False, id="gradient"),
    ],
)
def test_classify_separates_periodic_from_aperiodic(colors, periodic):
    result = classify(add_sensor_noise(colors, noise_std=0.002))
    assert result.periodic == periodic == (result.score > 0.5)


def test_classify_ignores_pixels_outside_mask():
    image = add_sensor_noise(np.where((X < 150)[..., None], CLEAN, scenes.render_gravel(SHAPE)))
    assert classify(image, X < 150).periodic and not classify(image, X >= 150).periodic


def test_thin_pole_is_segmented_with_its_sign():
    image, sign_and_shadow = render_wall_with_sign()
    mask = segment(image).mask
    assert mask[290:500, 257:268].mean() > 0.95
    assert (mask & ~sign_and_shadow).mean() < 0.01


def test_classify_does_not_take_sparse_dots_for_flat_color():
    x, y = scenes.make_coordinates((400, 400))
    dots = 0.8 - 0.1 * ((x % 80 < 4) & (y % 80 < 4))
    assert classify(add_sensor_noise(dots, noise_std=0)).periodic


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ({"displacements": [[30, 0], [0, 26]]}, True),
        ({"displacements": [[37, 5], [-4, 19]]}, False),
        ({"corners": [[60, 52], [90, 52], [90, 78], [60, 78]]}, True),
        ({"corners": [[60, 52], [79, 57], [75, 98], [56, 93]]}, False),
        ({"planes": [np.indices((200, 360))[1] < 240]}, True),
        ({"planes": [np.indices((200, 360))[1] >= 240]}, False),
    ],
)
def test_classify_judges_the_given_pattern(hint, expected):
    wall = scenes.render_lattice(np.diag([30, 26]))
    image = add_sensor_noise(np.hstack([wall, scenes.render_gravel((200, 120))]))
    assert classify(image, **hint).periodic == expected
