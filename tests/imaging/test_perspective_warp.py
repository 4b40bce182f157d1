"""Perspective warps against analytic images."""

import numpy as np
from scenes import make_coordinates

from npp_jax.geometry.homography import transform_points
from npp_jax.imaging.perspective import warp_image, warp_mask
from npp_jax.imaging.resampling import make_pixel_grid

HOMOGRAPHY = np.array([[1.5, 0.3, -20], [-0.1, 1.2, 30], [0.001, 0.002, 1]])


def test_warped_coordinates_equal_the_inverse_map_across_blocks():
    shape, interior = (300, 400), np.pad(np.ones((392, 492), bool), 4)
    warped = warp_image(make_pixel_grid(interior.shape), HOMOGRAPHY, shape)
    expected = transform_points(np.linalg.inv(HOMOGRAPHY), make_pixel_grid(shape))
    assert np.abs(warped - expected)[warp_mask(interior, HOMOGRAPHY, shape)].max() < 0.15


def test_minified_axis_is_averaged_and_the_other_stays_sharp():
    x, y = make_coordinates((64, 500))
    warped = warp_image(np.dstack([x % 2, y % 2]), np.diag([1 / 4.3, 1, 1]), (64, 100))[2:-2, 2:-2]
    assert warped[..., 0].std() < 0.08 and warped[..., 1].std() > 0.49


def test_points_behind_the_camera_are_empty():
    # The horizon is at y = 50, and the rows above it would land at negative y.
    homography = np.array([[1, 0, 200], [0, 1, 200], [0, 0, 1]]) @ np.array(
        [[1, 0, -50], [0, 0, 50], [0, 0.02, -1]]
    )
    warped = warp_image(np.full((100, 100, 1), 9, np.uint8), homography, (400, 400))
    assert warped[200:].any() and not warped[:200].any()


def test_transparent_colors_do_not_bleed():
    image = np.full((40, 40, 5), (100, 100, 100, 100, 255), np.uint8)  # CMYK and alpha.
    image[:, 20:] = (255, 255, 255, 255, 0)
    warped = warp_image(image, np.diag([2.3, 2.3, 1]), (80, 80), has_alpha=True)
    assert (warped[..., :4][warped[..., 4] > 0] == 100).all()
