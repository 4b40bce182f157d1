"""Resampling of images that are much longer than they are wide."""

import cv2
import numpy as np
import pytest
import scipy.ndimage

from npp_jax.imaging.resampling import make_pixel_grid, resize_array, resize_image, sample_image


@pytest.mark.parametrize("height", [200, 20], ids=["area shrinks", "area grows"])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_shrinking_axis_is_averaged_while_the_other_grows(height, axes):
    stripes = np.tile(np.float32([0, 0, 1]), (height, 500)).transpose(axes)
    assert resize_image(stripes, (256, 256)).std() < 0.03
    assert resize_array(stripes, (256, 256), cv2.INTER_AREA).std() < 0.03


@pytest.mark.parametrize("shape", [(4, 70_000), (70_000, 4)])
@pytest.mark.parametrize(("outside", "mode"), [(None, "nearest"), (2.0, "grid-constant")])
def test_sampling_has_no_side_limit(shape, outside, mode):
    image = np.random.default_rng(0).random(shape, np.float32)
    points = make_pixel_grid(shape) + np.float32([0.25, -1.5])
    expected = scipy.ndimage.map_coordinates(image, points.T[::-1], order=1, mode=mode, cval=2).T
    actual = sample_image(image, points, cv2.INTER_LINEAR, outside)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
