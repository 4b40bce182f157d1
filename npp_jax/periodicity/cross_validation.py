"""Cross-validation of a chart: how well its mean cell predicts held-out pixels."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from npp_jax.geometry.chart import Chart, warp_unit_grid
from npp_jax.geometry.unit_cell import (
    accumulate_cell,
    compute_axis_bins,
    compute_pattern_jacobian,
    compute_pixel_footprint,
    sample_cell,
)
from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.periodicity.features import FeatureMap, dot_channels, pool_blocks
from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array

_BIN_COUNT = 128  # Along each axis of the cell.


class CrossValidation(NamedTuple):
    """The held-out performance of one chart on one feature map."""

    error: Array  # Fraction of the weighted variance left unexplained; about 1 with no pattern.
    # (BLOCK_COUNT, BLOCK_COUNT, 3): block means of target * predicted, target^2 and predicted^2.
    moments: Array


@cached_jit
def cross_validate_chart(chart: Chart, feature_map: FeatureMap) -> CrossValidation:
    """Predict each quadrant of `feature_map` from the mean cell of the other three.

    The quadrants meet at the centroid of `feature_map.weight`. The chart and the map must have the
    same frame.
    """
    _, features, known, hole, weight = feature_map
    target, grid = list(jnp.moveaxis(features, -1, 0)), make_unit_grid(len(known))
    is_right, is_below = (
        axis > (weight * axis).sum() / (weight.sum() + 1e-6) for axis in np.moveaxis(grid, -1, 0)
    )
    u, v, *_ = compute_pattern_jacobian(chart, *warp_unit_grid(chart, len(known)))
    row, column = compute_axis_bins(v, _BIN_COUNT), compute_axis_bins(u, _BIN_COUNT)
    index = (4 * row + is_right + 2 * is_below) * _BIN_COUNT + column
    shape = (_BIN_COUNT, 4, _BIN_COUNT)
    quadrant_sums = accumulate_cell(index, target, weight, shape, compute_pixel_footprint(chart))
    totals = [sample_cell(sums, row * _BIN_COUNT + column) for sums in quadrant_sums.sum(2)]
    *training_sums, training_weight = (
        total - sample_cell(sums, index) for total, sums in zip(totals, quadrant_sums, strict=True)
    )
    training_weight, total_weight = jnp.maximum(training_weight, 0), totals[-1]
    predicted = [sums / (training_weight + 0.02) for sums in training_sums]
    coverage = jnp.minimum(training_weight / 0.1, 1)
    # Pixels with no training data incur a partial penalty; otherwise a huge cell would rank first.
    products = [
        coverage * dot_channels(target, predicted),
        (0.25 + 0.75 * coverage) * dot_channels(target, target),
        coverage * dot_channels(predicted, predicted),
    ]
    covariance, target_variance, predicted_variance = ((weight * p).mean() for p in products)
    explained = jnp.maximum(covariance, 0) ** 2 / (target_variance * predicted_variance + 1e-8)
    # The chart cannot fill hole pixels whose phase is never observed.
    unobserved_fraction = (hole * (total_weight < 0.02)).sum() / (hole.sum() + 1e-6)
    return CrossValidation(
        1 - explained * (1 - unobserved_fraction),
        pool_blocks([product * known for product in products]),
    )
