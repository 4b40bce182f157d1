"""Cell averaging, against explicit sums."""

import numpy as np

from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.geometry.unit_cell import CellAverager, accumulate_cell, compute_bin_index


def test_accumulate_cell_matches_a_sum_of_periodic_gaussians():
    rng, bin_count, sigma = np.random.default_rng(0), 8, np.array([0.1, 0.2])
    uv, values, weight = rng.uniform(-3, 3, (40, 2)), rng.normal(size=(40, 2)), rng.random(40)
    index = compute_bin_index(uv, bin_count)
    actual = accumulate_cell(index, list(values.T), weight, (bin_count, bin_count), sigma)
    for v, u in np.ndindex(bin_count, bin_count):
        offset = ((np.floor(uv * bin_count) - (u, v)) / bin_count + 0.5) % 1 - 0.5
        kernel = weight * np.exp(-0.5 * ((offset / sigma) ** 2).sum(1))
        np.testing.assert_allclose(actual[:, v, u], [*kernel @ values, kernel.sum()], atol=1e-4)


def test_cell_averager_restores_zero_weight_pixels_from_other_periods():
    y, x = np.indices((90, 120))
    image = np.dstack([np.sin(2 * np.pi * x / 23.3), np.cos(2 * np.pi * y / 19.7)])
    known = (abs(x - 60) > 15) | (abs(y - 45) > 15)
    chart = make_chart_from_displacements(np.diag([23.3, 19.7]), known.shape)
    averager = CellAverager([chart], np.zeros(known.shape, int))
    actual = averager.average(np.where(known[..., None], image, 100), known.astype(np.float32))
    np.testing.assert_allclose(actual, image, atol=0.15)
