"""The maps from pixels to a surface, and from its lattice to that of a texture."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from npp_jax.geometry.chart import compute_frame, make_planar_chart, map_to_pattern
from npp_jax.geometry.lattice import compute_cell_area, is_same_lattice
from npp_jax.imaging.masks import sample_mask_points
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.texture.placement import SurfaceMap, add_pattern, match_lattices

POINTS = sample_mask_points(np.ones((200, 300), bool), 500)
CHART = make_planar_chart(compute_frame(np.s_[0:200, 0:300]), np.diag([5.0, 4.0, 1.0]))
BRICKS = np.array([[60.0, 0], [30, 20]])


def bend_chart(amplitude):
    warp = np.zeros_like(CHART.warp)
    warp[0, 3, 1] = warp[2, 1, 0] = amplitude
    return CHART._replace(warp=warp)


def test_similar_lattices_coincide_whatever_their_bases():
    texture_lattice = np.array([[1, 2], [1, 3]]) @ (BRICKS * [2.0, 2.4])
    matrix = match_lattices(BRICKS, texture_lattice)
    assert is_same_lattice(BRICKS @ matrix.T, texture_lattice, 1e-6)
    assert_allclose(matrix, np.diag([2, 2.4]), atol=1e-9)


def test_dissimilar_lattices_get_equal_areas_without_distortion():
    planks = np.diag([90.0, 10])
    matrix = match_lattices(planks, np.diag([50.0, 50]))
    assert_allclose(matrix, matrix[0, 0] * np.eye(2))
    assert compute_cell_area(planks @ matrix.T) == pytest.approx(2500)


@pytest.mark.parametrize("homography", [np.eye(3), np.array([[9, 0, 0], [0, 1, 0], [0, 0.05, 1]])])
def test_bent_map_follows_the_chart_even_if_the_plane_is_wrong(homography):
    chart = bend_chart(0.08)
    surface = add_pattern(SurfaceMap(homography), chart, POINTS, is_fixed=False)
    cells = surface.apply(POINTS[None])[0] @ np.linalg.inv(surface.lattice)
    assert_allclose(cells, map_to_pattern(chart, POINTS), atol=0.01)
    assert_allclose(surface.lattice, np.diag([30, 25]), atol=3)


@pytest.mark.parametrize(("amplitude", "is_fixed"), [(0.004, False), (0.08, True)])
def test_plane_stays_flat_under_a_slight_or_forbidden_bend(amplitude, is_fixed):
    surface = add_pattern(SurfaceMap(), bend_chart(amplitude), POINTS, is_fixed)
    assert surface.bend is None and surface.lattice is not None


def test_lattice_of_another_plane_is_ignored():
    slanted = SurfaceMap(np.array([[1, 0, 0], [0, 1, 0], [0, 0.02, 1]]))
    assert add_pattern(slanted, CHART, POINTS, is_fixed=False).lattice is None


def test_flat_chart_corrects_a_slightly_wrong_plane():
    slanted = SurfaceMap(np.array([[1, 0, 0], [0, 1, 0], [0, 3e-4, 1]]))
    surface = add_pattern(slanted, CHART, POINTS, is_fixed=False)
    cells = surface.apply(POINTS[None])[0] @ np.linalg.inv(surface.lattice)
    assert np.ptp(cells - map_to_pattern(CHART, POINTS), axis=0).max() < 0.01


def test_chart_that_folds_over_does_not_mirror_the_texture():
    warp = np.zeros_like(CHART.warp)
    warp[0, 6, 0] = 0.16  # Its slope reaches 1.26.
    surface = add_pattern(SurfaceMap(), CHART._replace(warp=warp), POINTS, is_fixed=False)
    assert surface.bend is not None
    assert np.diff(surface.apply(make_pixel_grid((200, 300)))[..., 0]).min() > 0
