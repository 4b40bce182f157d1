"""Completion of flat patterns, and of aperiodic images, through the library."""

import numpy as np
import pytest
import scenes
import skimage.data
from scenes import add_sensor_noise, compute_psnr, make_box_mask

from npp_jax import FAST, InputError, complete
from npp_jax.config import override
from npp_jax.errors import MaskPolarityError
from npp_jax.geometry.chart import compute_displacements
from npp_jax.geometry.lattice import reduce_basis
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import dilate_mask

LATTICE = np.array([[23.37, 2.11], [-6.42, 27.83]])
WALL = add_sensor_noise(scenes.render_lattice(LATTICE))
HOLE = make_box_mask(WALL.shape, 60, 80, 80, 90)


def complete_erased(expected, hole, **options):
    return complete(expected * ~hole[..., None], hole, **options)


def measure_noise(image, mask):
    return (image - blur_gaussian(image, 1.0))[mask].std()


@pytest.fixture(scope="module")
def wall_completion():
    return complete_erased(WALL, HOLE)


def test_lattice_basis_is_accurate_to_a_twentieth_of_a_pixel(wall_completion):
    (pattern,) = wall_completion.patterns
    basis = reduce_basis(compute_displacements(pattern.chart, pattern.centre))
    np.testing.assert_allclose(
        basis * np.sign((basis * LATTICE).sum(1))[:, None], LATTICE, atol=0.05
    )


def test_hole_is_restored_and_known_pixels_are_unchanged(wall_completion):
    assert compute_psnr(wall_completion.image, WALL, HOLE) > 35
    assert (wall_completion.image[~HOLE] == WALL[~HOLE]).all()


def test_pixels_in_the_hole_or_on_its_boundary_have_no_effect(wall_completion):
    corrupted = np.where(dilate_mask(HOLE, 2)[..., None], np.uint8([255, 0, 255]), WALL)
    assert (complete(corrupted, HOLE).image[HOLE] == wall_completion.image[HOLE]).all()


def test_corner_is_extrapolated_under_uneven_illumination():
    x, y = scenes.make_coordinates(WALL.shape[:2])
    expected = add_sensor_noise(scenes.render_lattice(LATTICE) * (1 - x / 600 - y / 900)[..., None])
    hole = make_box_mask(expected.shape, 60, 72, 200, 200)
    model_psnr = compute_psnr(complete_erased(expected, hole).image, expected, hole)
    copy_psnr = compute_psnr(
        complete_erased(expected, hole, config=override(FAST, ["fill.mlp=False"])).image,
        expected,
        hole,
    )
    assert model_psnr > max(28, copy_psnr + 1)


def test_detail_transfer_matches_the_noise_level():
    expected = add_sensor_noise(scenes.render_lattice(2 * LATTICE), noise_std=0.05)
    assert measure_noise(complete_erased(expected, HOLE).image, HOLE) == pytest.approx(
        measure_noise(expected, HOLE), rel=0.2
    )
    smooth = complete_erased(expected, HOLE, config=override(FAST, ["fill.detail=False"]))
    assert measure_noise(smooth.image, HOLE) < 0.6 * measure_noise(expected, HOLE)


@pytest.mark.parametrize("tilt", [(0.35, 0.0), (-0.15, 0.4)])
def test_perspective_is_estimated_without_hints(tilt):
    expected = add_sensor_noise(scenes.render_slanted(tilt))
    hole = make_box_mask(expected.shape, 90, 110, 120, 140)
    assert compute_psnr(complete_erased(expected, hole).image, expected, hole) > 30


def test_one_way_pattern_preserves_each_row():
    expected = add_sensor_noise(np.tile(scenes.render_gravel((260, 30)), (1, 8, 1)))
    hole = make_box_mask(expected.shape, 90, 80, 80, 90)
    result = complete_erased(expected, hole)
    assert result.summary().startswith("one-way pattern every 30.0 px")
    assert compute_psnr(result.image, expected, hole) > 33


def test_holes_at_borders_and_corners_are_all_filled():
    holes = [
        make_box_mask(WALL.shape, *corner, 35, 40)
        for corner in [(0, 0), (165, 200), (80, 0), (0, 110), (90, 120)]
    ]
    result = complete_erased(WALL, np.any(holes, 0))
    assert min(compute_psnr(result.image, WALL, hole) for hole in holes) > 32


def test_rounded_corner_coordinates_give_the_exact_lattice():
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) @ LATTICE + (30, 20)
    result = complete_erased(WALL, HOLE, corners=corners.round())
    assert compute_psnr(result.image, WALL, HOLE) > 35


@pytest.mark.parametrize("corners", [[[0, 0], [9, 9], [9, 0], [0, 9]], [[0, 0]] * 4, [[0, 0]] * 3])
def test_degenerate_corners_raise_input_error(corners):
    with pytest.raises(InputError, match="corners"):
        complete(WALL, HOLE, corners=corners)


def test_aperiodic_texture_keeps_its_noise_and_contrast():
    expected = add_sensor_noise(scenes.render_gravel())
    result = complete_erased(expected, HOLE)
    assert result.summary() == "no period found, filled from examples"
    assert measure_noise(result.image, HOLE) == pytest.approx(
        measure_noise(expected, HOLE), rel=0.2
    )
    assert result.image[HOLE].std() == pytest.approx(expected[HOLE].std(), rel=0.2)
    assert (complete_erased(expected, HOLE, seed=1).image != result.image).any()


def test_portrait_is_not_periodic():
    expected = skimage.data.astronaut()[:256, 100:356]
    hole = make_box_mask(expected.shape, 74, 108, 14, 30)
    result = complete_erased(expected, hole)
    assert not result.periodic
    assert compute_psnr(result.image, expected, hole) > 20


def test_pattern_does_not_extend_into_the_adjacent_sky():
    colors, sky = scenes.render_wall_and_sky()
    expected = add_sensor_noise(colors)
    hole = make_box_mask(expected.shape, 80, 110, 100, 120)
    result = complete_erased(expected, hole).image
    assert compute_psnr(result, expected, hole & ~dilate_mask(~sky, 3)) > 33
    assert compute_psnr(result, expected, hole & ~dilate_mask(sky, 3)) > 28


@pytest.mark.parametrize("size", [(200, 240), (900, 1000)])
def test_scattered_hole_pixels_in_every_patch_are_filled(size):
    expected = add_sensor_noise(scenes.render_lattice(2 * LATTICE, size))
    hole = np.random.default_rng(0).uniform(size=size) < 0.3
    assert compute_psnr(complete_erased(expected, hole).image, expected, hole) > 28


@pytest.mark.parametrize("seed", range(6))
def test_random_size_and_mask_give_a_finite_result(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(16, [40, 400][seed % 2], 2)
    image = rng.uniform(size=(*shape, 3)).astype(np.float32) ** (seed % 3)
    field = blur_gaussian(rng.normal(size=shape), rng.uniform(0.5, 12))
    hole = field > np.quantile(field, rng.uniform(0.3, 0.95))
    image[hole] = np.nan
    result = complete(image, hole).image
    assert np.isfinite(result).all()
    assert (result[~hole] == image[~hole]).all()


def test_full_mask_raises_mask_polarity_error():
    with pytest.raises(MaskPolarityError, match=r"covers 100%.*at least 64"):
        complete(WALL, np.ones_like(HOLE))


def test_small_source_mask_is_reported_instead_of_the_hole():
    with pytest.raises(InputError, match="source mask selects 25 ") as error:
        complete(WALL, HOLE, source=make_box_mask(WALL.shape, 0, 0, 5, 5))
    assert not isinstance(error.value, MaskPolarityError)
