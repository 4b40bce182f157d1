"""Peak detection against brute force, and the laws of subpixel interpolation."""

import jax.numpy as jnp
import numpy as np
import pytest

from npp_jax.imaging.peaks import find_local_maxima, interpolate_peak


@pytest.mark.parametrize("radius", [1, 2, 4])
def test_local_maxima_match_brute_force(radius):
    # Negative integers exercise ties and the border value.
    values = np.random.default_rng(0).integers(-40, 0, (17, 23)).astype(np.float32)
    expected = np.zeros(values.shape, bool)
    for y, x in np.ndindex(values.shape):
        window = values[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]
        expected[y, x] = values[y, x] == window.max()
    np.testing.assert_array_equal(find_local_maxima(values, 2 * radius + 1), expected)


@pytest.mark.parametrize("to_array", [np.asarray, jnp.asarray], ids=["numpy", "jax"])
def test_vertex_of_a_parabola_is_recovered(to_array):
    vertex, curvature, height = (
        np.random.default_rng(0).uniform([-0.5, 1, -3], [0.5, 9, 3], (50, 3)).T
    )
    samples = (to_array(height - curvature * (x - vertex) ** 2) for x in (-1, 0, 1))
    np.testing.assert_allclose(interpolate_peak(*samples), vertex, atol=1e-5)


def test_offset_is_antisymmetric_and_at_most_half_a_sample():
    before, after, peak = np.sort(np.random.default_rng(0).normal(size=(3, 200)), 0)
    offset = interpolate_peak(before, peak, after)
    assert ((offset > 0) & (offset <= 0.5)).all()
    np.testing.assert_allclose(interpolate_peak(after, peak, before), -offset)


def test_offset_on_a_plateau_is_zero():
    assert interpolate_peak(*np.ones(3)) == 0
