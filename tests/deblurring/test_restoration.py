"""Blur estimation and restoration of a pattern with a known period."""

import cv2
import numpy as np
import pytest
from scenes import compute_psnr

from npp_jax.deblurring.defocus import estimate_defocus
from npp_jax.deblurring.exemplars import predict_from_exemplars
from npp_jax.deblurring.restoration import restore_surface
from npp_jax.imaging.filters import blur_gaussian

PERIOD = 24
Y, X = np.indices((144, 288))
EVERYWHERE = np.ones(X.shape, bool)


def make_texture(shape, sigma, seed):
    """Return a (height, width, 1) Gaussian texture with unit variance."""
    texture = blur_gaussian(np.random.default_rng(seed).normal(size=(*shape, 1)), sigma)
    return texture / texture.std()


PATTERN = 0.5 + 0.25 * np.sign(make_texture((PERIOD, PERIOD), 1.5, 0))[Y % PERIOD, X % PERIOD]
SHARP = PATTERN + 0.03 * make_texture(X.shape, 0.8, 1)
NOISE = 0.006 * make_texture(X.shape, 0.1, 2)


def apply_disk_blur(image, radius):
    """Blur each column of `image` with an antialiased disk of its `radius`."""
    distance, result = np.hypot(*np.mgrid[-12:13, -12:13]), image.copy()
    levels = np.round(4 * radius) / 4
    for level in np.unique(levels[levels > 0]):
        disk = (level + 0.5 - distance).clip(0, 1)
        result[levels == level, 0] = cv2.filter2D(image, -1, disk / disk.sum())[levels == level]
    return result


def predict_mean_cell(image, mask):
    phase = Y % PERIOD * PERIOD + X % PERIOD
    sums, counts = (np.bincount(phase.ravel(), x.ravel()) for x in (image[..., 0] * mask, mask))
    return (sums / np.maximum(counts, 1)).astype(np.float32)[phase][..., None]


def restore_image(image, blur_mask=None):
    image = (image + NOISE).astype(np.float32)
    return restore_surface(image, EVERYWHERE, blur_mask, predict_mean_cell, 12)


RADIUS = np.clip((X - 130) / 20, 0, None)
BLURRED = apply_disk_blur(SHARP, RADIUS)


def test_radius_of_a_graded_disk_blur_is_recovered_up_to_the_border():
    observed, prediction = (x[..., 0] - 0.5 for x in (BLURRED + NOISE, PATTERN))
    defocus = estimate_defocus(observed, prediction, X < 120, EVERYWHERE, 1e-4).defocus
    assert defocus.is_disk
    assert np.abs(defocus.radius - RADIUS)[X > 170].mean() < 0.35
    assert np.abs(defocus.radius - RADIUS)[X > 280].mean() < 0.6
    assert defocus.radius[X < 100].max() < 1.2


@pytest.mark.parametrize("brightness", [1.0, 0.8])
def test_exemplars_recover_the_detail_of_a_periodic_image(brightness):
    target = X > 150
    truth = np.where(target[..., None], brightness * PATTERN, PATTERN)
    guide = np.where(target[..., None], blur_gaussian(truth, 0.9), truth)
    prediction = predict_from_exemplars(guide, X < 130, target, 6)
    assert compute_psnr(prediction.mean, truth, X > 170) > compute_psnr(guide, truth, X > 170) + 4
    np.testing.assert_array_equal(prediction.mean[~target], guide[~target])
    assert prediction.source_coordinates[target, 0].max() < 130


def test_shadow_is_not_mistaken_for_blur():
    shadow = np.interp(Y, (50, 90), (1, 0.1))[..., None]
    assert not restore_image(SHARP * shadow).restored.any()


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("grain_sigma", [0.7, 12])
def test_plain_wall_beside_the_pattern_receives_no_detail(grain_sigma, has_mask):
    wall, is_wall = 0.5 + 0.02 * make_texture(X.shape, grain_sigma, 3), X > 190
    result = restore_image(np.where(is_wall[..., None], wall, SHARP), is_wall if has_mask else None)
    assert not result.restored.any()


def test_object_in_focus_on_a_blurred_pattern_is_skipped():
    is_object = np.hypot(X - 240, Y - 70) < 14
    image = np.where(is_object[..., None], 0.5 + 0.2 * make_texture(X.shape, 0.6, 4), BLURRED)
    result, is_far = restore_image(image), (X > 180) & (np.hypot(X - 240, Y - 70) > 55)
    assert not result.restored[is_object].any()
    assert result.restored[is_far].mean() > 0.9
    assert compute_psnr(result.fill.colors, SHARP, is_far) > compute_psnr(image, SHARP, is_far) + 6
