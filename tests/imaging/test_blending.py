"""The laws of boundary and frequency-band blending."""

import numpy as np
import pytest

from npp_jax.imaging.blending import blend_boundary, blend_frequency_bands, blend_low_frequencies

FIRST, SECOND = np.random.default_rng(0).random((2, 40, 48, 3), np.float32)
KNOWN = np.ones((40, 48), bool)
KNOWN[16:22, 20:26] = False


@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_equal_band_weights_interpolate_linearly(weight):
    result = blend_frequency_bands(FIRST, SECOND, (weight,) * 3)
    np.testing.assert_allclose(result, FIRST + weight * (SECOND - FIRST), atol=1e-5)


def test_constant_offset_belongs_to_the_low_band():
    result = blend_frequency_bands(FIRST, FIRST + 1, (0.9, 0.5, 0.2))
    np.testing.assert_allclose(result, FIRST + 0.2, atol=1e-5)


def test_boundary_blending_removes_a_constant_offset():
    result = blend_boundary(FIRST + 0.5, FIRST * KNOWN[..., None], KNOWN)
    np.testing.assert_allclose(result[KNOWN], FIRST[KNOWN], atol=1e-6)
    np.testing.assert_allclose(result[~KNOWN], FIRST[~KNOWN], atol=0.01)


def test_low_frequency_blending_removes_a_fraction_of_a_constant_offset():
    colors, image = np.ones_like(FIRST), np.where(KNOWN[..., None], np.float32(0.5), FIRST)
    result = blend_low_frequencies(colors, np.ones_like(KNOWN), image, KNOWN, 0.4)
    np.testing.assert_allclose(result, 0.8, atol=1e-5)
