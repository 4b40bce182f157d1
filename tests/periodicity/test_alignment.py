"""Alignment on features that are rendered from a known chart."""

import numpy as np
import pytest
import scenes

from npp_jax.geometry.chart import FEATURE_SIZE, compute_frame, make_planar_chart, map_to_pattern
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.periodicity.features import FeatureMap
from npp_jax.periodicity.search import align_fine

SHAPE = (FEATURE_SIZE, FEATURE_SIZE)
FRAME = compute_frame(np.s_[0:FEATURE_SIZE, 0:FEATURE_SIZE])
HOMOGRAPHY = np.array([[4.3, 0.4, 0], [-0.3, 3.7, 0], [0, 0, 1]])  # Periods of 30 and 34 pixels.
INITIAL_CHART = make_planar_chart(FRAME, HOMOGRAPHY)
HOLE = scenes.make_box_mask(SHAPE, 90, 100, 60, 70)


def render_feature_map(chart):
    uv = map_to_pattern(chart, make_pixel_grid(SHAPE))
    colors, known = scenes.render_motif(uv[..., 0], uv[..., 1]), (~HOLE).astype(np.float32)
    features = ((colors - colors.mean((0, 1))) / colors.std() / np.sqrt(3)).astype(np.float32)
    return FeatureMap(FRAME, features * known[..., None], known, 1 - known, known)


def compute_phase_error(chart, expected_chart):
    """Return the RMS difference in periods, ignoring the unobservable constant offset."""
    grid = make_pixel_grid(SHAPE)
    difference = map_to_pattern(chart, grid) - map_to_pattern(expected_chart, grid)
    return np.linalg.norm(difference.std((0, 1)))


def make_distorted_chart(distortion):
    homography = HOMOGRAPHY.copy()
    if distortion == "affine":
        homography[:2, :2] += [[0.08, -0.05], [0.04, -0.07]]
    if distortion == "perspective":
        homography[2, :2] = 0.02, -0.025
    chart = make_planar_chart(FRAME, homography)
    if distortion == "warp":
        chart.warp[2, 1, 0], chart.warp[1, 3, 1] = 0.025, -0.02
    return chart


@pytest.mark.parametrize("distortion", ["affine", "perspective", "warp"])
def test_alignment_recovers_the_rendered_chart(distortion):
    expected = make_distorted_chart(distortion)
    assert compute_phase_error(INITIAL_CHART, expected) > 0.04
    aligned = align_fine(INITIAL_CHART, render_feature_map(expected))
    assert compute_phase_error(aligned, expected) < 0.008


def test_the_true_chart_is_a_fixed_point():
    aligned = align_fine(INITIAL_CHART, render_feature_map(INITIAL_CHART))
    assert compute_phase_error(aligned, INITIAL_CHART) < 0.002


def test_unknown_pixels_do_not_affect_alignment():
    feature_map = render_feature_map(make_distorted_chart("affine"))
    corrupted = feature_map._replace(
        features=feature_map.features + np.float32(9) * HOLE[..., None]
    )
    expected, actual = (align_fine(INITIAL_CHART, each) for each in (feature_map, corrupted))
    np.testing.assert_array_equal(actual.homography, expected.homography)
    np.testing.assert_array_equal(actual.warp, expected.warp)
