"""Cross-validation, against a sum over pairs of pixels and against known noise levels."""

import numpy as np
import pytest
import scenes

from npp_jax.geometry.chart import FEATURE_SIZE, compute_frame, make_planar_chart
from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.periodicity.features import FeatureMap
from npp_jax.periodicity.search import rank_charts

SIZE = FEATURE_SIZE // 2
FRAME = compute_frame(np.s_[0:SIZE, 0:SIZE])
FREQUENCY = np.array([3.2371, 2.7113])  # Periods per frame unit, along x and y.
UV = make_unit_grid(SIZE) * FREQUENCY


def make_chart(frequency):
    return make_planar_chart(FRAME, np.diag([*frequency, 1]))


def make_feature_map(noise_fraction, known=None):
    """Return a periodic motif in which white noise has `noise_fraction` of the variance."""
    signal = scenes.render_motif(UV[..., 0], UV[..., 1])
    signal -= signal.mean((0, 1))
    noise = np.random.default_rng(0).normal(size=signal.shape)
    features = np.sqrt(1 - noise_fraction) * signal / signal.std() + np.sqrt(noise_fraction) * noise
    known = np.ones((SIZE, SIZE), np.float32) if known is None else known.astype(np.float32)
    return FeatureMap(FRAME, features.astype(np.float32), known, 1 - known, known)


def test_error_matches_kernel_regression_on_the_other_quadrants():
    known = np.random.default_rng(1).random((SIZE, SIZE)) < 0.08
    feature_map = make_feature_map(0.2, known)
    feature_map = feature_map._replace(hole=0 * feature_map.hole)
    points, target = make_unit_grid(SIZE)[known], feature_map.features[known]
    quadrant = (points > points.mean(0)) @ [1, 2]
    phase, sigma = np.floor(UV[known] * 128) / 128, FREQUENCY * 2 / FEATURE_SIZE
    offset = (phase[:, None] - phase + 0.5) % 1 - 0.5
    kernel = np.exp(-0.5 * ((offset / sigma) ** 2).sum(-1)) * (quadrant[:, None] != quadrant)
    training_weight = kernel.sum(1, keepdims=True)
    predicted = kernel @ target / (training_weight + 0.02)
    coverage = np.minimum(training_weight / 0.1, 1)
    expected = (coverage * target * predicted).sum() ** 2 / (
        ((0.25 + 0.75 * coverage) * target**2).sum() * (coverage * predicted**2).sum()
    )
    (candidate,) = rank_charts([make_chart(FREQUENCY)], feature_map)
    assert candidate.explained == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("noise_fraction", [0, 0.3, 0.6, 1])
def test_error_estimates_the_noise_fraction(noise_fraction):
    (candidate,) = rank_charts([make_chart(FREQUENCY)], make_feature_map(noise_fraction))
    assert candidate.validation.error == pytest.approx(noise_fraction, abs=0.04)


def test_the_true_period_outranks_a_wrong_period_and_a_cell_that_never_repeats():
    charts = [make_chart(1.3 * FREQUENCY), make_chart([0.45, 0.45]), make_chart(FREQUENCY)]
    best, *others = rank_charts(charts, make_feature_map(0.1))
    assert best.chart is charts[2]
    assert max(candidate.explained for candidate in others) < 0.1


def test_hole_pixels_at_unobserved_phases_count_as_unexplained():
    feature_map = make_feature_map(0, known=UV[..., 0] % 1 < 0.5)
    (with_hole,) = rank_charts([make_chart(FREQUENCY)], feature_map)
    (without_hole,) = rank_charts(
        [make_chart(FREQUENCY)], feature_map._replace(hole=0 * feature_map.hole)
    )
    assert without_hole.explained > 0.9
    assert with_hole.explained < 0.5  # The blur of the cell covers a third of the missing phases.
