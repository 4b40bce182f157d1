"""Deblurring of a frontal plane, a slanted plane and the floor of a panorama."""

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise, compute_psnr

from npp_jax import FAST, InputError, override, remap
from npp_jax.errors import MaskPolarityError
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.resampling import make_pixel_grid, resize_image


def render_tiles(u, v):
    """Return the motif with sharp grout lines, whose high frequencies a blur removes."""
    return np.where(((u % 1 < 0.14) | (v % 1 < 0.14))[..., None], 0.12, scenes.render_motif(u, v))


def apply_defocus(colors, blur_weight, sigma=3.0):
    return colors + blur_weight[..., None] * (blur_gaussian(colors, sigma) - colors)


X, Y = scenes.make_coordinates((240, 320))
LIGHTING = (1 - X / 900)[..., None]
SHARP = blur_gaussian(render_tiles(X / 27.3, Y / 24.6), 0.6) * LIGHTING
FAR, BASIS = X > 200, np.diag([27.3, 24.6])
BLURRED = apply_defocus(SHARP, np.clip((X - 170) / 30, 0, 1))


def test_detected_blur_is_restored_consistently_with_the_input():
    image, truth = add_sensor_noise(BLURRED), add_sensor_noise(SHARP)
    result = remap(image)
    assert compute_psnr(result.image, truth, FAR) > compute_psnr(image, truth, FAR) + 7
    np.testing.assert_array_equal(result.image[X < 150], image[X < 150])
    assert compute_psnr(blur_gaussian(result.image, 3.0), image, X > 215) > 36


def test_masked_blur_is_restored_and_keeps_its_tint():
    tint = 1 + np.exp(-((X - 260) ** 2 + (Y - 120) ** 2) / 40**2)[..., None] * [0.3, 0, -0.3]
    image, truth = add_sensor_noise(BLURRED * tint), add_sensor_noise(SHARP * tint)
    result = remap(image, X > 170, displacements=BASIS).image
    np.testing.assert_array_equal(result[X <= 170], image[X <= 170])
    assert compute_psnr(result, truth, FAR) > compute_psnr(image, truth, FAR) + 6


def test_sharp_image_is_unchanged():
    image = add_sensor_noise(SHARP)
    np.testing.assert_array_equal(remap(image).image, image)


def test_masked_pixels_that_cannot_be_improved_are_unchanged_and_reported():
    image = add_sensor_noise(SHARP)
    result = remap(image, FAR, displacements=BASIS)
    np.testing.assert_array_equal(result.image, image)
    np.testing.assert_array_equal(result.skipped, FAR)
    assert result.summary() == "37.2% of the picture could not be improved, so it is unchanged"


def test_loose_mask_is_split_into_restored_and_skipped_pixels():
    image, mask = add_sensor_noise(BLURRED), X > 90
    result = remap(image, mask, displacements=BASIS)
    np.testing.assert_array_equal(result.blurred ^ result.skipped, mask)
    np.testing.assert_array_equal(result.image[~result.blurred], image[~result.blurred])
    assert result.skipped[mask & (X < 140)].all()
    assert result.blurred[FAR].mean() > 0.95
    assert "could not be improved" in result.summary()


@pytest.mark.parametrize("setting", ["fill.detail=false", "fill.copies=1", "fit.steps=150"])
def test_settings_change_the_restoration(setting):
    image, truth = add_sensor_noise(BLURRED), add_sensor_noise(SHARP)
    default, custom = (
        remap(image, X > 170, displacements=BASIS, config=config).image
        for config in (FAST, override(FAST, [setting]))
    )
    assert (custom != default).any()
    assert compute_psnr(custom, truth, FAR) > compute_psnr(image, truth, FAR) + 4


def test_small_mask_in_a_large_image_is_restored_on_its_context():
    x, y = scenes.make_coordinates((700, 2400))
    sharp, mask = render_tiles(x / 27.3, y / 24.6), np.hypot(x - 2000, y - 350) < 70
    sharp = blur_gaussian(sharp, 0.6)
    image, truth = add_sensor_noise(apply_defocus(sharp, mask, 2.0)), add_sensor_noise(sharp)
    result = remap(image, mask, displacements=BASIS).image
    np.testing.assert_array_equal(result[~mask], image[~mask])
    assert compute_psnr(result, truth, mask) > compute_psnr(image, truth, mask) + 8


def test_far_end_of_slanted_floor_is_restored():
    depth = 1 + 0.3 * (Y - 120) / 120
    sharp = blur_gaussian(render_tiles((X - 160) / depth / 30, (Y - 120) / depth / 30), 0.6)
    image = add_sensor_noise(apply_defocus(sharp, np.clip((95 - Y) / 25, 0, 1), 2.2))
    truth = add_sensor_noise(sharp)
    assert compute_psnr(remap(image).image, truth, Y < 70) > compute_psnr(image, truth, Y < 70) + 4


def test_panorama_floor_is_restored_and_the_rest_is_unchanged():
    x, y = np.moveaxis(make_pixel_grid((1600, 3200)) + 0.5, -1, 0)
    distance = 1 / np.tan(np.maximum(np.pi * (y / 1600 - 0.5), 0.05))
    ground = distance * np.array([np.sin(np.pi * x / 1600), -np.cos(np.pi * x / 1600)])
    colors = np.where((distance < 6)[..., None], render_tiles(*ground / 0.47), [0.5, 0.7, 0.9])
    sharp, distance = resize_image(colors, (800, 1600)), resize_image(distance, (800, 1600))
    image = add_sensor_noise(apply_defocus(sharp, np.clip((distance - 1.4) / 0.5, 0, 1), 1.6))
    result, truth = remap(image, panorama=True).image, add_sensor_noise(sharp)
    far = (distance > 2) & (distance < 3.2)
    # The view of the floor stretches the blur radially, which a round kernel only approximates.
    assert compute_psnr(result, truth, far) > compute_psnr(image, truth, far) + 1.5
    unchanged = (distance < 0.9) | (distance > 5.5)
    np.testing.assert_array_equal(result[unchanged], image[unchanged])


def test_remap_rejects_wrong_panorama_aspect_and_full_mask():
    with pytest.raises(InputError, match="twice as wide"):
        remap(BLURRED, panorama=True)
    with pytest.raises(MaskPolarityError, match="invert"):
        remap(BLURRED, X >= 0)
