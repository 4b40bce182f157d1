"""The work that the planar search skips, and the fast forms of the chart maps that it uses."""

from unittest.mock import Mock

import jax
import numpy as np
import pytest
import scenes

from npp_jax.geometry.chart import apply_warp, project_to_pattern, warp_unit_grid
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.geometry.unit_cell import compute_pattern_jacobian
from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.periodicity import search
from npp_jax.periodicity.features import extract_features


def make_chart(basis):
    return make_chart_from_displacements(np.array(basis), (200, 240))


@pytest.mark.parametrize(("tilt", "expected_count"), [((0, 0), 0), ((0.3, 0.2), 1)])
def test_tilts_are_searched_only_without_a_frontal_lattice(monkeypatch, tilt, expected_count):
    monkeypatch.setattr(search, "find_tilts", find_tilts := Mock(wraps=search.find_tilts))
    image = scenes.render_slanted(tilt).astype(np.float32)
    known = np.ones(image.shape[:2], bool)
    assert search.search_charts(extract_features(image, known, known))[0].explained > 0.8
    assert find_tilts.call_count == expected_count


def test_warp_unit_grid_matches_apply_warp():
    warp = np.random.default_rng(0).normal(0, 0.01, (16, 16, 2)).astype(np.float32)
    chart = make_chart([[20, 0]])._replace(warp=warp)
    expected = apply_warp(chart, make_unit_grid(32))
    np.testing.assert_allclose(np.dstack(warp_unit_grid(chart, 32)), expected, atol=1e-5)


@pytest.mark.parametrize("folds", [0, 7])
def test_pattern_jacobian_matches_automatic_differentiation(folds):
    chart = make_chart([[20, 3], [-2, 15]])._replace(folds=np.float32(folds))
    chart.homography[2, :2] = 0.2, -0.3
    point = np.float32([0.3, -0.4])
    jacobian = jax.jacfwd(project_to_pattern, 1)(chart, point)
    expected = [*project_to_pattern(chart, point), *jacobian.T.ravel()]
    np.testing.assert_allclose(compute_pattern_jacobian(chart, *point), expected, atol=1e-4)
