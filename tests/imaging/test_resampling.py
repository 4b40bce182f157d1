"""The laws of PixelTransform, and its agreement with resizing."""

import numpy as np
import pytest

from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, resize_image

POINTS = np.random.default_rng(0).uniform(-50, 50, (4, 5, 2))
BOX = np.s_[10:40, 25:105]
TRANSFORM = PixelTransform.from_box(BOX, (12, 16))


def test_default_transform_is_the_identity():
    np.testing.assert_allclose(PixelTransform().apply(POINTS), POINTS)


def test_inverse_undoes_the_transform():
    np.testing.assert_allclose(TRANSFORM.invert().apply(TRANSFORM.apply(POINTS)), POINTS)
    np.testing.assert_allclose(TRANSFORM.invert().matrix @ TRANSFORM.matrix, np.eye(3), atol=1e-12)


def test_matrix_agrees_with_apply():
    homogeneous = np.insert(POINTS, 2, 1, axis=-1) @ TRANSFORM.matrix.T
    np.testing.assert_allclose(homogeneous, np.insert(TRANSFORM.apply(POINTS), 2, 1, axis=-1))


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (TRANSFORM, [[24.5, 9.5], [104.5, 39.5]]),
        (PixelTransform.from_shapes((12, 16), (7, 50, 3)), [[-0.5, -0.5], [49.5, 6.5]]),
        (PixelTransform.to_unit_square((12, 16)), [[-1, -1], [1, 1]]),
    ],
)
def test_outer_corners_map_to_outer_corners(transform, expected):
    np.testing.assert_allclose(transform.apply(np.array([[-0.5, -0.5], [15.5, 11.5]])), expected)


@pytest.mark.parametrize("shape", [(10, 16), (75, 120)])
def test_transform_agrees_with_resizing_a_coordinate_image(shape):
    expected = resize_image(make_pixel_grid((50, 120))[BOX], shape)
    points = PixelTransform.from_box(BOX, shape).apply(make_pixel_grid(shape))
    # Upsampling replicates the border, so only the interior is linear.
    np.testing.assert_allclose(points[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "expected"), [(np.float32, np.float32), (float, float), (int, float)]
)
def test_apply_preserves_float_precision(dtype, expected):
    assert TRANSFORM.apply(POINTS.astype(dtype)).dtype == expected
