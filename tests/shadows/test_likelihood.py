"""The color model of a lit surface, against SciPy and against itself."""

import numpy as np
import scenes
from scipy.stats import multivariate_normal

from npp_jax.shadows.likelihood import LitModel, ShadowInput
from npp_jax.shadows.mixture import compute_log_densities


def test_log_densities_match_scipy():
    rng = np.random.default_rng(0)
    factors, offsets = rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 5, 3))
    covariances = factors @ factors.mT + np.eye(3)
    expected = [multivariate_normal(cov=covariances[k]).logpdf(offsets[k]) for k in range(2)]
    np.testing.assert_allclose(compute_log_densities(offsets, covariances), expected)


def make_model(attenuation):
    image = np.log(scenes.add_sensor_noise(scenes.render_gravel((96, 96))) / np.float32(255))
    umbra = scenes.make_box_mask(image.shape, 20, 20, 50, 50)
    image[umbra] -= attenuation
    return LitModel(ShadowInput(image, None, np.ones_like(umbra)), ~umbra), umbra


def test_cost_volume_equals_the_costs_of_its_levels():
    model, _ = make_model(0.5)
    tint, levels = np.array([1.2, 1, 0.8]), np.array([0, 0.3, 0.6])
    expected = np.dstack([model.compute_cost(level * tint) for level in levels])
    np.testing.assert_allclose(model.compute_cost_volume(tint, levels), expected, atol=2e-3)


def test_fitted_attenuation_is_the_true_one():
    expected = np.float32([0.7, 0.6, 0.45])
    model, umbra = make_model(expected)
    np.testing.assert_allclose(model.fit_attenuation(np.full(3, 0.48), umbra), expected, atol=0.05)
