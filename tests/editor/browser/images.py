"""The images that the browser tests open, and comparisons of exported pixels."""

import io

import numpy as np
import scenes
from PIL import Image

from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import dilate_mask

SHAPE = HEIGHT, WIDTH = 240, 320
PERIOD_X, PERIOD_Y = 24, 20
X, Y = scenes.make_coordinates(SHAPE) + 0.5  # The editor has pixel centers at +0.5.
BALL_CENTER, BALL_RADIUS = (100, 110), 22
LOOSE_BALL_BOX, BOX = (72, 82, 128, 138), (200, 130, 244, 170)


def make_disk_mask(center, radius):
    return np.hypot(X - center[0], Y - center[1]) < radius


def make_stroke_mask(start, end, radius):
    """Return the mask of a horizontal or vertical stroke, with `start` above or left of `end`."""
    return make_disk_mask((X.clip(start[0], end[0]), Y.clip(start[1], end[1])), radius)


def make_box_mask(box):
    left, top, right, bottom = box
    return scenes.make_box_mask(SHAPE, top, left, bottom - top, right - left)


def render_tiles(period_x=PERIOD_X, period_y=PERIOD_Y):
    """Return float colors of a lattice with dark joints, which a blur visibly softens."""
    u, v = X / period_x, Y / period_y
    is_joint = (u % 1 < 0.14) | (v % 1 < 0.14)
    return blur_gaussian(np.where(is_joint[..., None], 0.15, scenes.render_motif(u, v)), 0.6)


BALL_MASK, BOX_MASK = make_disk_mask(BALL_CENTER, BALL_RADIUS), make_box_mask(BOX)
WALL_COLORS = render_tiles()
OCCLUDED_COLORS = np.where((BALL_MASK | BOX_MASK)[..., None], [0.0, 0.1, 1.0], WALL_COLORS)
WALL = scenes.add_sensor_noise(WALL_COLORS)
OCCLUDED_WALL = scenes.add_sensor_noise(OCCLUDED_COLORS)
# A hole this thin is filled without a pattern search, for tests in which any fill will do.
SCRATCH_BOX = (60, 108, 140, 111)
SCRATCH_MASK = make_box_mask(SCRATCH_BOX)
SCRATCHED_WALL = np.where(SCRATCH_MASK[..., None], np.uint8([0, 0, 255]), WALL)


def encode_png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def decode_image(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def find_changed_pixels(actual, original):
    assert (actual.shape, actual.dtype) == (original.shape, original.dtype)
    return (actual != original).any(axis=-1)


def assert_unchanged_outside(actual, original, mask, margin=2):
    """Assert bitwise equality at every pixel more than `margin` pixels from `mask`."""
    changed_count = (find_changed_pixels(actual, original) & ~dilate_mask(mask, margin)).sum()
    assert changed_count == 0, f"{changed_count} pixels changed outside the mask"


def assert_matches_wall(actual, mask):
    psnr = scenes.compute_psnr(actual, WALL, mask)
    assert psnr > 22, f"PSNR is {psnr:.1f} dB"


def assert_masks_match(actual, expected, tolerance=2):
    """Assert that the boundaries of two masks are within `tolerance` pixels of each other."""
    extra_count = (actual & ~dilate_mask(expected, tolerance)).sum()
    missing_count = (expected & ~dilate_mask(~expected, tolerance) & ~actual).sum()
    assert (extra_count, missing_count) == (0, 0), f"{extra_count=}, {missing_count=}"
