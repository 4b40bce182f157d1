"""Synthetic images of known geometry. Each samples a motif through a map from pixels to (u, v)."""

import cv2
import numpy as np

from npp_jax.imaging.resampling import make_pixel_grid


def render_motif(u, v, seed=0):
    """A color pattern with no symmetry but its repeat at whole u and v."""
    rng = np.random.default_rng(seed)
    total = np.zeros((*u.shape, 3))
    for i, j in [(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, 0), (0, 3)]:
        wave = np.sin(2 * np.pi * (i * u + j * v + rng.uniform()))
        total += wave[..., None] * (rng.choice([-1, 1]) + 0.4 * rng.normal(size=3)) / np.hypot(i, j)
    return 0.5 + 0.35 * np.tanh(total)


def add_sensor_noise(colors, noise_std=0.008, seed=0):
    noise = np.random.default_rng(seed).normal(0, noise_std, colors.shape)
    return (255 * (colors + noise)).round().clip(0, 255).astype(np.uint8)


def make_coordinates(shape):
    return np.moveaxis(make_pixel_grid(shape).astype(float), -1, 0)


def render_lattice(displacements, shape=(200, 240)):
    u, v = np.moveaxis(make_pixel_grid(shape) @ np.linalg.inv(displacements), -1, 0)
    return render_motif(u, v)


def render_slanted(tilt, shape=(300, 360), period=36):
    x, y = make_coordinates(shape)
    x, y = x - shape[1] / 2, y - shape[0] / 2
    depth = 1 + tilt[0] * 2 * x / shape[1] + tilt[1] * 2 * y / shape[0]
    return render_motif(x / depth / period, y / depth / period)


def render_gravel(shape=(200, 240), seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 1.8)
    return 0.5 + 0.3 * np.tanh(1.5 * noise / noise.std())[..., None] * np.array([1, 0.9, 0.7])


def render_wall_and_sky(shape=(260, 320)):
    """Return a wall with a slanted edge beside a flat sky, and the mask of the sky."""
    x, y = make_coordinates(shape)
    sky = x > 170 + 0.2 * (y - 130)
    return np.where(sky[..., None], [0.45, 0.65, 0.95], render_motif(x / 21, y / 24)), sky


def render_box_corner(shape=(320, 420)):
    """Return two faces of a box, and the mask of the right one."""
    x, y = make_coordinates(shape)
    x, y = x - 210, y - 160
    depth = 1 - np.abs(x) / 900
    right = render_motif(x / depth / 24, (y + 0.3 * x) / depth / 27, seed=1)
    left = render_motif(x / depth / 29, (y - 0.4 * x) / depth / 23, seed=2)
    return np.where(x[..., None] > 0, right, 0.8 * left), x > 0


def render_cylinder(shape=(280, 320)):
    x, y = make_coordinates(shape)
    angle = np.arcsin((x - 160) / 200)
    return render_motif(angle * 200 / 34, (y + 50 * np.cos(angle)) / 32)


def render_disc(center, folds, squash=1.0, inner_folds=None, shape=(320, 320)):
    x, y = make_coordinates(shape)
    x, y = x - center[0], (y - center[1]) / squash
    radius, turns = np.hypot(x, y), np.arctan2(y, x) / (2 * np.pi)
    count = np.where(radius < 85, inner_folds or folds, folds)
    # Rings of unequal width, or it would repeat along the radius too.
    return render_motif(turns * count, (radius / 55) ** 1.4)


def make_box_mask(shape, top, left, height, width):
    hole = np.zeros(shape[:2], bool)
    hole[top : top + height, left : left + width] = True
    return hole


def compute_psnr(result, truth, mask):
    return -10 * np.log10(np.mean((result[mask] / 255 - truth[mask] / 255) ** 2) + 1e-12)
