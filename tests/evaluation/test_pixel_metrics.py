"""The dm-pix metrics against scikit-image and NumPy."""

import numpy as np
import pytest
from skimage.metrics import structural_similarity

from npp_jax import evaluate
from npp_jax.evaluation.pixel_metrics import compute_squared_error_map, compute_ssim_map


@pytest.mark.parametrize("shape", [(7, 9, 3), (128, 128, 3), (131, 260, 3), (20, 30, 1)])
def test_maps_match_references_at_borders_and_across_tiles(shape):
    # At this contrast, sample and population covariances give SSIMs that differ by about 0.004.
    predicted, target = np.random.default_rng(0).normal(0.3, 0.02, (2, *shape)).astype(np.float32)
    _, expected = structural_similarity(
        predicted.astype(float), target.astype(float), data_range=1, channel_axis=2, full=True
    )
    np.testing.assert_allclose(compute_ssim_map(predicted, target), expected.mean(-1), atol=2e-4)
    np.testing.assert_allclose(
        compute_squared_error_map(predicted, target), ((predicted - target) ** 2).mean(-1), 1e-5
    )


def test_identical_constant_images_have_best_scores():
    image = np.full((16, 16, 3), 200, np.uint8)
    scores = evaluate([(image, image)], metrics=["psnr", "ssim", "rmse"]).overall
    assert scores == pytest.approx({"whole_psnr": 100, "whole_ssim": 1, "whole_rmse": 0}, abs=1e-5)
