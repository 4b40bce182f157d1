"""The blur operator, the statistics and the solver, against direct references."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse.linalg

from npp_jax.deblurring.deconvolution import KERNEL_VARIANCE, Deconvolver, PriorCovariance
from npp_jax.deblurring.kernels import MARGIN, Defocus, make_blur_filter
from npp_jax.deblurring.spectra import (
    Autocovariance,
    estimate_autocovariance,
    estimate_noise_variance,
)


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_blur_equals_a_gaussian_filter_at_each_pixels_radius():
    image, mask = make_noise(1, 88, 88), np.pad(np.ones((40, 40), bool), MARGIN)
    radius = np.where(np.arange(88) < 44, np.float32(3), np.float32(6.5)) * np.ones((88, 1))
    actual = make_blur_filter(Defocus(radius, is_disk=False), mask).apply(image)[0]
    left, right = (scipy.ndimage.gaussian_filter(image[0], r / 2) for r in (3, 6.5))
    np.testing.assert_allclose(actual, np.where(radius < 4, left, right) * mask, atol=3e-3)


@pytest.mark.parametrize("is_disk", [False, True])
def test_transpose_is_the_adjoint(is_disk):
    x, y = make_noise(2, 2, 80, 90)
    radius = np.linspace(0, 12, 90) * np.ones((80, 1))
    blur = make_blur_filter(Defocus(radius, is_disk), np.pad(np.ones((32, 42), bool), MARGIN))
    expected = np.vdot(blur.apply(x), y)
    assert np.vdot(x, blur.transpose().apply(y)) == pytest.approx(expected, rel=1e-3)


def test_solver_minimizes_the_stated_objective():
    image, mean = make_noise(2, 100, 100, 1)
    mask, radius = np.pad(np.ones((24, 24), bool), 38), np.tile(np.linspace(0, 8, 100), (100, 1))
    scale = np.tile(np.linspace(0.5, 1.5, 100, dtype=np.float32)[:, None], (1, 100))
    defocus, noise_variance, prior_variance = Defocus(radius, is_disk=True), 0.1, 2.0
    white = np.pad(np.float32([[[prior_variance]]]), [(0, 0), (20, 20), (20, 20)])
    covariance = PriorCovariance(np.eye(1, dtype=np.float32), Autocovariance(white))
    actual = Deconvolver(defocus, mask, covariance, noise_variance).solve(image, mean, 25, scale)

    # With white covariance, the objective is ridge regression with a weight for each pixel.
    blur = make_blur_filter(defocus, mask)
    ridge_scale = (noise_variance / (prior_variance * scale**2) + KERNEL_VARIANCE) ** -0.5
    operator = scipy.sparse.linalg.LinearOperator(
        (mask.size, mask.size),
        lambda x: blur.apply(x.reshape(1, 100, 100) * ridge_scale).ravel(),
        lambda y: (blur.transpose().apply(y.reshape(1, 100, 100)) * ridge_scale).ravel(),
        dtype=float,
    )
    misfit = image[..., 0] * mask - blur.apply(mean[None, ..., 0])[0]
    solution = scipy.sparse.linalg.lsqr(operator, misfit.ravel(), damp=1)[0]
    expected = mean[..., 0] + ridge_scale * solution.reshape(100, 100)
    np.testing.assert_allclose(actual[..., 0][mask], expected[mask], atol=0.03)


def test_power_spectrum_of_white_noise_is_its_variance_and_ignores_masked_pixels():
    mask = np.tri(200, dtype=bool)
    image = np.where(mask[..., None], 3 * make_noise(200, 200, 1), 100)
    power = estimate_autocovariance(image, mask).compute_power_spectrum((32, 48))
    assert power.mean() == pytest.approx(9, rel=0.05)
    assert 4.5 < power.min() < power.max() < 15


def test_noise_estimate_ignores_a_periodic_pattern():
    y, x = np.indices((200, 200))
    image = 0.05 * make_noise(200, 200) + np.sin(x) + np.sin(y / 3)
    variance = estimate_noise_variance(image, np.ones((200, 200), bool))
    assert variance**0.5 == pytest.approx(0.05, rel=0.25)
