"""Fills by warps, on scenes that have no lattice to help."""

import cv2
import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise, compute_psnr, make_box_mask

from npp_jax import FAST, complete, override
from npp_jax.geometry.vanishing_points import detect_segments, find_planes
from npp_jax.inpainting.grid import NODE_COUNT, make_cell_grid

NO_SEARCH = override(FAST, ["search.geometry=none"])
SHAPE = (300, 400)
X, Y = scenes.make_coordinates(SHAPE)
SKY = np.array([0.2, 0.4, 0.8]) + Y[..., None] / 300 * [0.5, 0.35, 0] - (X[..., None] / 1000) ** 2
HOLE = make_box_mask(SHAPE, 100, 150, 110, 100)


def fill_without_search(image, hole=HOLE, **options):
    return complete(image * ~hole[..., None], hole, config=NO_SEARCH, **options)


def render_floor():
    """Return thin joints in perspective, and the true inverse depth."""
    inverse_depth = 1 + (Y - 150) / 260 + (X - 200) / 1500
    u, v = (X - 200) / inverse_depth / 34, (Y - 150) / inverse_depth / 30
    joints = np.minimum(np.abs((u + 0.3 * v) % 1 - 0.5), np.abs((v - 0.2 * u) % 1 - 0.5))
    return np.dstack([0.7 - 0.2 * np.exp(-((joints / 0.05) ** 2))] * 3), inverse_depth


def test_likeliest_plane_has_the_horizon_of_a_floor():
    colors, inverse_depth = render_floor()
    plane = find_planes(detect_segments(np.float32(colors[..., 0]), ~HOLE), HOLE, 3).homographies[0]
    estimated = plane[2, 0] * X + plane[2, 1] * Y + plane[2, 2]
    assert np.ptp(estimated / inverse_depth) < 0.08


def test_floor_in_perspective_is_continued_along_its_plane():
    expected = add_sensor_noise(render_floor()[0], 0.003)
    mean = np.broadcast_to(expected.mean(), expected.shape)
    psnr = compute_psnr(fill_without_search(expected).image, expected, HOLE)
    assert psnr > compute_psnr(mean, expected, HOLE) + 6


def test_horizon_passes_through_the_hole():
    depth = Y - 160 - 0.08 * (X - 200)
    alpha = depth.clip(0, 1)[..., None]
    expected = add_sensor_noise(
        SKY * (1 - alpha) + (0.15 + 0.1 * scenes.render_gravel(SHAPE)) * alpha
    )
    result = fill_without_search(expected)
    assert compute_psnr(result.image, expected, HOLE & (np.abs(depth) < 10)) > 28


def test_clear_sky_has_no_pattern_and_keeps_its_gradient_and_grain():
    hole = HOLE | make_box_mask(SHAPE, 0, 0, 70, 90)
    result = complete(add_sensor_noise(SKY) * ~hole[..., None], hole)
    error = result.image - 255 * SKY
    bias = cv2.GaussianBlur(error, (0, 0), 4)
    assert not result.periodic
    assert np.abs(bias[hole]).max() < 8
    assert (error - bias)[hole].std() == pytest.approx(255 * 0.008, rel=0.25)


def test_object_away_from_the_hole_is_not_copied():
    image = add_sensor_noise(scenes.render_gravel(SHAPE))
    image[130:180, 40:90] = 0, 0, 255
    filled = fill_without_search(image).image[HOLE].astype(int)
    assert (filled[:, 2] - filled[:, 0]).max() < 60  # The dark gravel has about 30.


def test_variants_differ_and_the_first_is_the_default():
    image = add_sensor_noise(scenes.render_gravel(SHAPE))
    result = fill_without_search(image, variant_count=2)
    assert np.array_equal(result.image, fill_without_search(image).image)
    assert np.abs(result.image.astype(int) - result.variants[0])[HOLE].mean() > 10


def test_confidence_is_higher_where_the_boundary_can_be_matched():
    floor, gravel = (
        add_sensor_noise(colors) for colors in (render_floor()[0], scenes.render_gravel(SHAPE))
    )
    assert fill_without_search(floor).confidence > fill_without_search(gravel).confidence + 0.2


def test_halftone_finer_than_the_working_resolution_stays_in_phase():
    y, x = np.indices((1100, 1400))
    expected = np.uint8(128 + 60 * (np.cos(1.1 * x + 0.3 * y) + np.cos(0.3 * x - 1.1 * y)))[
        ..., None
    ]
    hole = make_box_mask(x.shape, 380, 560, 340, 340)
    assert compute_psnr(fill_without_search(expected, hole).image, expected, hole) > 27


@pytest.mark.parametrize("seed", range(8))
def test_active_cells_cover_every_pixel_of_any_hole(seed):
    rng, hole = np.random.default_rng(seed), np.zeros(SHAPE, np.uint8)
    for _ in range(rng.integers(1, 5)):
        cv2.line(hole, *rng.integers(0, 400, (2, 2)).tolist(), 1, int(rng.integers(1, 90)))
    hole[-1, -1] = 1
    grid = make_cell_grid(hole > 0)
    assert grid.active.sum() <= NODE_COUNT
    assert grid.rasterize_nodes(np.ones(grid.active.sum(), bool), SHAPE, False)[hole > 0].all()
