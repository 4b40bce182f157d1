"""Material maps, through the library."""

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise

from npp_jax import InputError, estimate_material
from npp_jax.imaging.filters import blur_gaussian

MAP_NAMES = ("height", "normal", "roughness", "occlusion")
CELLS = (6, 5)
X, Y = scenes.make_coordinates((200, 288)).astype(int)
SHIFTED_X = (X + 24 * (Y // 20)) % 288
IS_MORTAR = (SHIFTED_X % 48 < 4) | (Y % 20 < 4)
BRICK_INDEX = Y // 20 * 6 + SHIFTED_X // 48
IS_FACE_CENTER = (abs(SHIFTED_X % 48 - 26) < 14) & (abs(Y % 20 - 12) < 3)
HEIGHT = 0.5 + 0.2 * np.sin(2 * np.pi * (X / 48 + Y / 100)) + 0.2 * np.cos(2 * np.pi * Y / 40)


def render_wall(mortar_level):
    """Return bricks whose brightness varies by a factor of three."""
    gains = np.random.default_rng(0).uniform(0.35, 1.05, (60, 1))[BRICK_INDEX]
    colors = np.where(IS_MORTAR[..., None], mortar_level, gains * [0.8, 0.45, 0.3])
    return add_sensor_noise(blur_gaussian(colors, 0.6))


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


WALL = render_wall(0.8)


@pytest.mark.parametrize(
    ("mortar_level", "cells"),
    [(0.8, CELLS), (0.05, CELLS), (0.4, CELLS), (0.8, (0, 0)), (0.05, (0, 0))],
)
def test_joints_are_recessed_and_bricks_of_any_color_are_level(mortar_level, cells):
    material = estimate_material(render_wall(mortar_level), cells=cells)
    depth = material.height[IS_FACE_CENTER].mean() - material.height[IS_MORTAR].mean()
    assert depth / 65535 * material.height_range > 1.2
    brick_heights = [
        material.height[IS_FACE_CENTER & (index == BRICK_INDEX)].mean() for index in range(60)
    ]
    assert np.std(brick_heights) < 0.05 * depth
    assert material.occlusion[IS_MORTAR].mean() < 0.8 * material.occlusion[IS_FACE_CENTER].mean()
    assert material.roughness[IS_MORTAR].mean() > material.roughness[IS_FACE_CENTER].mean()


def test_checkerboard_is_flat():
    is_white = (X // 24 + Y // 20) % 2 == 0
    material = estimate_material(add_sensor_noise(0.2 + 0.6 * is_white), cells=CELLS)
    step = material.height[is_white].mean() - material.height[~is_white].mean()
    assert abs(step) / 65535 * material.height_range < 0.2


def test_light_specks_are_not_joints():
    is_speck = blur_gaussian(np.random.default_rng(0).normal(size=X.shape), 3) > 0.12
    height = estimate_material(add_sensor_noise(0.3 + 0.5 * is_speck)).height
    assert height[is_speck].mean() > height[~is_speck].mean()


@pytest.mark.parametrize("image", [WALL, add_sensor_noise(scenes.render_gravel(X.shape))])
def test_maps_of_a_rolled_tile_are_the_rolled_maps(image):
    material, rolled = (estimate_material(np.roll(image, n, (0, 1))) for n in (0, 62))
    for name in MAP_NAMES:
        difference = np.roll(getattr(material, name), 62, (0, 1)) - np.int32(getattr(rolled, name))
        assert np.abs(difference).max() < 0.04 * 65535, name


def test_enlarged_estimate_wraps():
    height = estimate_material(np.tile(WALL, (5, 4, 1)), cells=(24, 25)).height.astype(int)
    assert np.abs(height - np.roll(height, (200, 288), (0, 1))).max() < 0.03 * 65535


def test_axis_that_does_not_wrap_ignores_the_opposite_border():
    normal = estimate_material(WALL, wrap="y", maps={"height": np.float32(X / 288)}).normal
    assert (normal[..., 0] < 32000).all()


@pytest.mark.parametrize(("convention", "green_sign"), [("opengl", 1), ("directx", -1)])
def test_normals_are_those_of_the_height_map(convention, green_sign):
    material = estimate_material(WALL, cells=CELLS, convention=convention)
    d_row, d_column = np.gradient(material.height / 65535 * material.height_range)
    expected = np.dstack([-d_column, green_sign * d_row, np.ones_like(d_row)])
    expected /= np.linalg.norm(expected, axis=-1, keepdims=True)
    actual = material.normal / 65535 * 2 - 1
    np.testing.assert_allclose(actual[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1e-3)


@pytest.mark.parametrize(
    ("wrap", "convention"), [("both", "opengl"), ("x", "directx"), ("none", "opengl")]
)
def test_given_map_replaces_the_estimate_and_determines_the_others(wrap, convention):
    options = {"wrap": wrap, "convention": convention}
    from_height = estimate_material(WALL, maps={"height": HEIGHT}, **options)
    assert from_height.height is HEIGHT
    from_normal = estimate_material(WALL[::-1], maps={"normal": from_height.normal}, **options)
    assert from_normal.normal is from_height.normal
    assert compute_correlation(from_normal.height, HEIGHT) > 0.995
    assert compute_correlation(from_normal.occlusion, from_height.occlusion) > 0.99
    assert from_normal.height_range == pytest.approx(0.8 * from_height.height_range, rel=0.03)


def test_light_from_above_brightens_the_top_edges():
    material, gray = estimate_material(WALL, cells=CELLS), np.full(X.shape, 128, np.uint8)
    above, below = (material.render(gray, (0, y, 1)).astype(int) for y in (-1, 1))
    assert (above - below)[Y % 20 == 4].mean() > 20 > -20 > (above - below)[Y % 20 == 19].mean()
    with pytest.raises(InputError, match="light"):
        material.render(gray, (1, 1, 0))


def test_dtype_alpha_and_missing_pixels_do_not_change_the_estimate():
    expected, with_nan = estimate_material(WALL, cells=CELLS).height, WALL / 255
    with_nan[50, 50] = np.nan
    for image in (
        WALL * np.uint16(257),
        with_nan,
        np.dstack([WALL, np.full_like(WALL[..., 0], 255)]),
    ):
        assert compute_correlation(estimate_material(image, cells=CELLS).height, expected) > 0.999


@pytest.mark.parametrize("shape", [(1, 1), (7, 150), (40, 40, 3)])
def test_constant_image_of_any_size_is_flat(shape):
    material = estimate_material(np.full(shape, 90, np.uint8), cells=(3, 3))
    assert material.height.shape == shape[:2] and np.ptp(material.height) <= 8
    assert np.abs(material.normal - np.array([32768, 32768, 65535])).max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cells": (-1, 2)}, "cells"),
        ({"wrap": "z"}, "wrap"),
        ({"convention": "vulkan"}, "convention"),
        ({"maps": {"gloss": HEIGHT}}, "gloss"),
        ({"maps": {"height": HEIGHT[:50]}}, "size of the image"),
        ({"maps": {"normal": HEIGHT}}, "3 channels"),
        ({"maps": {"height": HEIGHT * np.nan}}, "finite"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        estimate_material(WALL, **options)
