"""Charts and their changes of frame and basis, against the laws that they must satisfy."""

import numpy as np
import pytest

from npp_jax.geometry.basis import list_subdivisions
from npp_jax.geometry.chart import (
    compute_displacements,
    compute_frame,
    make_planar_chart,
    map_to_pattern,
    map_to_pixels,
    reframe_chart,
    transform_chart,
)
from npp_jax.geometry.construction import make_chart_from_corners
from npp_jax.geometry.lattice import compute_cell_area, is_same_lattice
from npp_jax.imaging.resampling import PixelTransform


def make_random_chart(seed, folds=0):
    rng = np.random.default_rng(seed)
    homography = np.diag([4.0, 3, 1]) + rng.uniform(-0.2, 0.2, (3, 3))
    chart = make_planar_chart(compute_frame(np.s_[0:200, 0:300]), homography, two_way=not folds)
    chart.warp[:3, :3] = rng.normal(0, 0.01, (3, 3, 2))
    return chart._replace(folds=np.array(folds, np.float32))


def make_random_points(seed):
    return np.random.default_rng(seed).uniform(20, 180, (50, 2)).astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("folds", [0, 7])
def test_map_to_pixels_inverts_map_to_pattern(seed, folds):
    chart, points = make_random_chart(seed, folds), make_random_points(seed)
    np.testing.assert_allclose(
        map_to_pixels(chart, map_to_pattern(chart, points)), points, atol=0.01
    )


def test_circular_chart_gives_polar_coordinates():
    frame = np.array([[100, 100], [50, 50]], np.float32)
    chart = make_planar_chart(frame, np.eye(3), two_way=False)._replace(
        folds=np.array(6, np.float32)
    )
    points = make_random_points(0)
    x, y = (points - 100).T
    u, v = map_to_pattern(chart, points).T
    np.testing.assert_allclose(v * 50, np.hypot(x, y), atol=1e-3)
    np.testing.assert_allclose(u % 1 * np.pi / 3, np.arctan2(y, x) % (np.pi / 3), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_transform_chart_preserves_pattern_coordinates(seed):
    chart, points = make_random_chart(seed), make_random_points(seed)
    transformed = transform_chart(chart, PixelTransform(np.array([3, 2]), np.array([40, 7])))
    actual = map_to_pattern(transformed, (points + 0.5) * [3, 2] - 0.5 + [40, 7])
    np.testing.assert_allclose(actual, map_to_pattern(chart, points), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_reframe_chart_preserves_pattern_coordinates(seed):
    chart, points = make_random_chart(seed), make_random_points(seed)
    actual = map_to_pattern(reframe_chart(chart, compute_frame(np.s_[10:220, 0:240])), points)
    np.testing.assert_allclose(actual, map_to_pattern(chart, points), atol=5e-3)


def test_subdivisions_list_each_superlattice_of_index_2_or_3_once():
    chart = make_chart_from_corners([[0, 0], [60, 0], [70, 50], [10, 50]], (200, 200))
    bases = [compute_displacements(finer, np.zeros(2)) for finer in list_subdivisions(chart, 0)]
    indices = sorted(round(60 * 50 / compute_cell_area(basis)) for basis in bases)
    assert indices == [2, 2, 2, 3, 3, 3, 3]
    assert sum(is_same_lattice(a, b) for a in bases for b in bases) == len(bases)
