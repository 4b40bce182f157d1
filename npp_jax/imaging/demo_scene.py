"""The demo's synthetic image: a brick wall in perspective, occluded by a road sign.

Lengths and the coordinates `x` and `y` are in pixels of the final image. Colors are RGB, 0 to 255.
"""

import cv2
import numpy as np

from npp_jax.imaging.masks import dilate_mask
from npp_jax.imaging.resampling import resize_array

_IMAGE_SIDE = 512
_SUPERSAMPLING = 2  # For antialiased edges.
_BRICK_WIDTH, _BRICK_HEIGHT = 66.0, 25.0  # Including the joint, at the center of the image.
_BRICK_COLORS = np.array(
    [[166, 80, 56], [178, 96, 66], [150, 70, 54], [186, 112, 78], [160, 86, 64]]
)
_MORTAR_COLOR = np.array([196, 186, 170])
_SIGN_CENTER, _SIGN_RADIUS = (262, 200), 74
_SHADOW_OFFSET = (13, 10)


def render_wall_with_sign(seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the (512, 512, 3) uint8 image and the bool mask of the sign and its shadow."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[: _IMAGE_SIDE * _SUPERSAMPLING, : _IMAGE_SIDE * _SUPERSAMPLING] / _SUPERSAMPLING
    sign_color, sign_alpha = _render_sign(x, y)
    translation = np.c_[np.eye(2), np.multiply(_SHADOW_OFFSET, _SUPERSAMPLING)]
    shadow = _blur_canvas(cv2.warpAffine(sign_alpha, translation, sign_alpha.shape), 2.5)
    canvas = _render_bricks(x, y, rng) * _render_lighting(x, y) * (1 - 0.45 * shadow[..., None])
    canvas += sign_alpha[..., None] * (sign_color - canvas)

    image = resize_array(canvas, (_IMAGE_SIDE, _IMAGE_SIDE), cv2.INTER_AREA)
    image += rng.normal(0, 2.5, (_IMAGE_SIDE, _IMAGE_SIDE, 1))
    mask = np.maximum(sign_alpha, shadow)[::_SUPERSAMPLING, ::_SUPERSAMPLING] > 0.02
    return np.clip(np.rint(image), 0, 255).astype(np.uint8), dilate_mask(mask, 2)


def _render_bricks(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the colors of a running-bond wall in perspective."""
    x, y = x - _IMAGE_SIDE / 2, y - _IMAGE_SIDE / 2
    depth = 1 - 0.0007 * x + 0.00012 * y
    row, v = np.divmod((y + 0.05 * x) / depth / _BRICK_HEIGHT, 1)
    column, u = np.divmod(x / depth / _BRICK_WIDTH + row / 2, 1)

    color_indices = rng.integers(len(_BRICK_COLORS), size=(64, 64))
    color_table = _BRICK_COLORS[color_indices] * rng.normal(1, 0.04, (64, 64, 1))
    brick_color = color_table[row.astype(int), column.astype(int)]
    brick_color *= (1 + 0.035 * _sample_noise(rng, 5) + 0.05 * _sample_noise(rng, 0.6))[..., None]

    joint_distance = np.minimum(
        np.minimum(u, 1 - u) * _BRICK_WIDTH, np.minimum(v, 1 - v) * _BRICK_HEIGHT
    )
    joint_distance += 0.22 * _sample_noise(rng, 1.2)
    brick_alpha = np.clip(joint_distance - 1.3, 0, 1)[..., None]
    mortar_gain = (1 + 0.05 * _sample_noise(rng, 0.5))[..., None]
    color = brick_alpha * brick_color + (1 - brick_alpha) * _MORTAR_COLOR * mortar_gain
    # `brick_alpha` also serves as a height map, lit from the upper left.
    slope_y, slope_x = np.gradient(_blur_canvas(brick_alpha, 0.8), 1 / _SUPERSAMPLING)
    shading = slope_y + 0.6 * slope_x
    return color * (1 + np.where(shading < 0, 1.1, 0.25) * shading)[..., None]


def _render_lighting(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return RGB gains that blend a warm Gaussian highlight into cool ambient light."""
    highlight = np.exp(-((x - 400) ** 2 + (y - 90) ** 2) / (2 * 270**2))[..., None]
    return (1 - highlight) * np.array([0.58, 0.6, 0.68]) + highlight * np.array([1.16, 1.12, 1.02])


def _render_sign(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the color and alpha of the sign and its pole."""
    x, y = x - _SIGN_CENTER[0], y - _SIGN_CENTER[1]
    radius = np.hypot(x, y) / _SIGN_RADIUS
    is_disk, is_pole = radius < 1, (np.abs(x) < 7) & (y > 0)
    is_arrow = ((np.abs(y) < 10) & (x > -48) & (x < 15)) | ((x >= 12) & (x + 1.2 * np.abs(y) < 52))
    albedo = np.where((is_arrow | (radius > 0.92))[..., None], [238, 240, 242], [24, 88, 178])
    disk_color = albedo * (1 - 0.0012 * (x + y))[..., None]
    pole_color = (95 + 105 * np.exp(-(((x + 2) / 4) ** 2)))[..., None] * np.array([0.97, 1, 1.04])
    return np.where(is_disk[..., None], disk_color, pole_color), (is_pole | is_disk).astype(float)


def _sample_noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    """Return unit-variance noise, low-pass filtered by a Gaussian of `sigma`."""
    noise = _blur_canvas(rng.normal(size=(_IMAGE_SIDE * _SUPERSAMPLING,) * 2), sigma)
    return noise / noise.std()


def _blur_canvas(canvas: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(canvas, (0, 0), sigma * _SUPERSAMPLING)
