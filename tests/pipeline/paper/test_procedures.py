"""The steps of the published segmentation, classification and remapping, without a network."""

import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal
from scenes import make_box_mask
from tiny import HOLE, LATTICE, WALL

from npp_jax import PAPER, classify, override, remap, segment
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.pipeline.paper.initial_mask import (
    compute_superpixel_features,
    estimate_nonperiodic_mask,
)
from npp_jax.pipeline.paper.procedures import clean_anomaly_mask, detect_blur
from npp_jax.pipeline.training import SurfaceTrainer


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    directory = tiny.write_vgg(tmp_path_factory.mktemp("weights"))
    return {"config": override(PAPER, [f"weights.folder={directory}"]), "displacements": LATTICE}


@pytest.fixture
def fit_calls(monkeypatch):
    """Replace the fit by one that renders the left 64 columns exactly, and record its inputs."""
    calls = []

    def fit_and_render(trainer, crop, chart, source, hole):
        calls.append((trainer, crop, source, hole))
        return crop.image + (np.arange(hole.shape[1]) >= 64)[:, None], None

    monkeypatch.setattr(SurfaceTrainer, "fit_and_render", fit_and_render)
    return calls


def test_each_task_has_its_published_steps_and_weights(options, fit_calls):
    image = np.where(HOLE[..., None], np.uint8([255, 0, 255]), WALL)
    segment(image, **options), classify(image, **options), remap(image, HOLE, **options)
    assert [
        (trainer.config.fit.steps, trainer.config.patch.loss_weight, trainer.hole_weight)
        for trainer, *_ in fit_calls
    ] == [(600, 5, 0), (600, 5, 0), (2800, 10, 0.3)]


def test_classification_scores_the_band_and_ignores_the_corner(options, fit_calls):
    corner, outer_corner = (
        make_box_mask(WALL.shape, *box) for box in [(48, 64, 48, 64), (29, 38, 67, 90)]
    )
    band = outer_corner & ~corner
    score = classify(WALL, **options).score
    classify(np.where(corner[..., None], WALL // 2, WALL), **options)
    (_, crop, source, hole), (_, darkened_crop, _, _) = fit_calls
    assert_array_equal(hole, band)
    assert_array_equal(source, ~outer_corner)
    assert_allclose(*(c.image * c.white_level for c in (crop, darkened_crop)), atol=1e-3)
    # The features of eq. 8 have a receptive field of radius 2.
    assert band[:, :62].sum() / band.sum() <= score <= band[:, :64].sum() / band.sum()


def test_superpixel_features_are_the_mean_median_and_gradient():
    rng = np.random.default_rng(0)
    image, superpixels = rng.random((9, 11, 2)), rng.integers(4, size=(9, 11))
    gradient = np.sqrt(np.gradient(image, axis=0) ** 2 + np.gradient(image, axis=1) ** 2)
    expected = [
        [*image[mask].mean(0), *np.median(image[mask], 0), *gradient[mask].mean(0)]
        for mask in superpixels == np.arange(4)[:, None, None]
    ]
    assert_allclose(compute_superpixel_features(image, superpixels), expected)


def test_initial_mask_separates_a_texture_of_the_same_mean_color():
    noise = np.random.default_rng(0).normal(size=(200, 240, 3)).astype(np.float32)
    region = make_box_mask(noise.shape, 60, 80, 80, 80)
    image = 0.5 + noise * np.where(region, np.float32(0.1), 0)[..., None]
    mask = estimate_nonperiodic_mask(image, np.ones_like(region), 0)
    assert mask[region].mean() > 0.95 and mask[~region].mean() < 0.2


@pytest.mark.parametrize("shape", [(64, 64), (1, 300), (8, 8)])
def test_initial_mask_of_a_constant_image_is_empty(shape):
    image = np.full((*shape, 3), 0.7, np.float32)
    assert not estimate_nonperiodic_mask(image, np.ones(shape, bool), 0).any()


def test_cleanup_fills_holes_and_then_drops_regions_under_500_pixels():
    known = np.ones((60, 90), bool)
    large, hole, small = (
        make_box_mask(known.shape, *box) for box in [(5, 5, 20, 25), (9, 9, 9, 9), (30, 40, 20, 24)]
    )
    assert_array_equal(clean_anomaly_mask(large & ~hole | small, known), large)
    frame = ~make_box_mask(known.shape, 5, 5, 50, 80)
    assert_array_equal(clean_anomaly_mask(frame, known), frame)


def test_blur_map_drops_a_narrow_strip_and_dilates_a_wide_one():
    image = np.random.default_rng(0).random((64, 600, 3), np.float32)
    is_blurred = np.zeros(600, bool)
    is_blurred[:290] = is_blurred[450:490] = True
    image = np.where(is_blurred[:, None], blur_gaussian(image, 4), image)
    mask = detect_blur(image, np.ones((64, 600), bool))
    assert mask[:, :300].all() and not mask[:, 320:].any()
