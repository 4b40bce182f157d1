"""The pixel losses, against closed forms and laws."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from tiny import jit_unoptimized

from npp_jax.model.losses import compute_adaptive_loss, compute_pixel_loss, compute_robust_loss


@pytest.mark.parametrize(
    ("alpha", "reference"),
    [
        (1e-3, lambda x: np.log1p(x**2 / 2)),
        (1.0, lambda x: np.sqrt(x**2 + 1) - 1),
        (1.999, lambda x: x**2 / 2),
    ],
    ids=["Cauchy", "Charbonnier", "L2"],
)
def test_robust_loss_matches_its_special_cases(alpha, reference):
    x = np.linspace(-1, 1, 21, dtype="f")
    loss = jit_unoptimized(compute_robust_loss)(x, alpha, 0.5)
    assert_allclose(loss, reference(x / 0.5), rtol=5e-3, atol=1e-7)


@pytest.mark.parametrize("loss_params", [(0, 0), (-4, -1.5), (3, 1), (20, -1)])
def test_adaptive_loss_is_a_negative_log_density(loss_params):
    compute_loss = jit_unoptimized(compute_adaptive_loss)

    def compute_density(x):
        return np.exp(-float(compute_loss(np.full((1, 1), x), np.float32(loss_params)[:, None])))

    half_area, _ = quad(compute_density, 0, np.inf, epsabs=1e-4)
    assert 2 * half_area == pytest.approx(1, abs=2e-3)


def test_adaptive_loss_lowers_alpha_for_heavy_tails():
    rng = np.random.default_rng(0)
    residuals = np.stack([rng.normal(size=999), 2 * rng.standard_cauchy(999), np.zeros(999)], 1)
    compute_gradients = jit_unoptimized(jax.grad(compute_adaptive_loss, (0, 1)))
    residual_gradient, param_gradient = jax.device_get(
        compute_gradients(residuals, np.zeros((2, 3)))
    )
    assert param_gradient[0, 0] < 0 < param_gradient[0, 1]
    assert np.isfinite(param_gradient).all() and not residual_gradient[:, 2].any()


def test_l2_loss_is_the_mean_squared_error():
    residual = np.random.default_rng(0).normal(size=(9, 3))
    loss = jit_unoptimized(lambda residual: compute_pixel_loss(residual, 0 * residual, "l2"))(
        residual
    )
    assert_allclose(loss, (residual**2).mean(), rtol=1e-5)
