"""VGG-16 and the distances, with small random weights, against NumPy references."""

import jax
import numpy as np
import pytest
import tiny
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from npp_jax.pretrained.distances import (
    compute_contextual_loss,
    compute_focal_frequency_loss,
    compute_gram_distance,
    compute_lpips,
)
from npp_jax.pretrained.vgg import build_vgg

ARRAYS = tiny.make_vgg_arrays()
TORCHVISION_LAYERS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


def compute_reference_features(image):
    x, features = (image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], []
    for block in TORCHVISION_LAYERS:
        for index in block:
            windows = sliding_window_view(np.pad(x, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
            x = np.einsum("yxcij,ocij->yxo", windows, ARRAYS[f"features.{index}.weight"])
            x = np.maximum(x + ARRAYS[f"features.{index}.bias"], 0)
        features.append(x.reshape(-1, x.shape[-1]))
        if len(x) > 1:
            x = sliding_window_view(x, (2, 2), (0, 1))[::2, ::2].max((3, 4))
    return features


def normalize_rows(vectors):
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-10)


def compute_reference_lpips(image, target):
    layers = zip(compute_reference_features(image), compute_reference_features(target), strict=True)
    return sum(
        ((normalize_rows(a) - normalize_rows(b)) ** 2 @ ARRAYS[f"lin{index}"]).mean()
        for index, (a, b) in enumerate(layers)
    )


def compute_reference_contextual_loss(image, target_image):
    predicted, target = (compute_reference_features(x)[2] for x in (image, target_image))
    max_affinities = np.zeros(len(target))
    for feature in normalize_rows(predicted - target.mean(0)):
        distances = 1 - normalize_rows(target - target.mean(0)) @ feature
        weights = np.exp((1 - distances / (distances.min() + 1e-5)) / 0.5)
        max_affinities = np.maximum(max_affinities, weights / weights.sum())
    return -np.log(max_affinities.mean())


@pytest.mark.parametrize(
    ("distance", "reference"),
    [
        (compute_lpips, compute_reference_lpips),
        (compute_contextual_loss, compute_reference_contextual_loss),
    ],
)
def test_vgg_distance_and_gradient_match_reference(distance, reference):
    vgg = build_vgg(ARRAYS)
    value_and_grad = tiny.jit_unoptimized(
        jax.value_and_grad(lambda a, b: distance(vgg, a[None], b[None])[0])
    )
    image, target = np.random.default_rng(0).random((2, 19, 22, 3), np.float32)
    step = 1e-6 * np.random.default_rng(1).normal(size=image.shape)
    value, gradient = value_and_grad(image, target)
    assert_allclose(value, reference(image, target), rtol=1e-3)
    central_difference = (reference(image + step, target) - reference(image - step, target)) / 2
    assert_allclose((np.asarray(gradient) * step).sum(), central_difference, rtol=1e-2)
    assert abs(value_and_grad(target, target)[0]) < 1e-3
    assert np.isfinite(value_and_grad(0 * image, 0 * target)[1]).all()


def test_gram_distance_with_binary_weights_equals_that_of_selected_features():
    predicted, target = np.random.default_rng(0).random((2, 12, 4), np.float32)
    is_selected = np.arange(12) % 3 == 0
    actual = compute_gram_distance(predicted, target, np.float32(is_selected))
    np.testing.assert_allclose(actual, compute_gram_distance(predicted, target[is_selected]), 1e-4)


def test_gram_distance_matches_formula():
    rng = np.random.default_rng(0)
    predicted, target = rng.random((1, 4, 5, 3)), rng.random((7, 3))
    predicted_gram, target_gram = (
        np.mean([np.outer(row, row) for row in features.reshape(-1, 3)], 0)
        for features in (predicted, target)
    )
    expected = np.abs(predicted_gram - target_gram).mean() / target_gram.mean()
    assert compute_gram_distance(predicted, target) == pytest.approx(expected, 1e-4)


def test_focal_frequency_loss_matches_formula_and_has_zero_gradient_at_target():
    predicted, target = np.random.default_rng(0).random((2, 1, 8, 8, 2))
    magnitudes = np.abs(np.fft.fft2(predicted - target, axes=(1, 2))) / 8
    expected = (magnitudes**3 / magnitudes.max((1, 2))).mean()
    value_and_grad = tiny.jit_unoptimized(
        jax.value_and_grad(lambda a, b: compute_focal_frequency_loss(a, b)[0])
    )
    assert value_and_grad(predicted, target)[0] == pytest.approx(expected, 1e-4)
    np.testing.assert_array_equal(value_and_grad(target, target)[1], 0)
