"""Filters for images that wrap."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from npp_jax.imaging.wrapping import blur_wrapped, resize_wrapped


@pytest.mark.parametrize("sigma", [2.0, 12.0])
@pytest.mark.parametrize("wrap_axes", [(True, False), (False, True)])
def test_blur_matches_scipy(sigma, wrap_axes):
    image = np.random.default_rng(0).normal(size=(90, 120)).astype(np.float32)
    expected = gaussian_filter(image, sigma, mode=["wrap" if w else "reflect" for w in wrap_axes])
    assert np.abs(blur_wrapped(image, sigma, wrap_axes) - expected).max() < 0.2 * expected.std()


def test_enlarged_ramp_has_a_constant_slope():
    ramp = np.tile(np.arange(20, dtype=np.float32), (4, 1))
    enlarged = resize_wrapped(ramp, (9, 130), (True, False))
    np.testing.assert_allclose(np.diff(enlarged[:, 13:-13]), 20 / 130, rtol=1e-3)
