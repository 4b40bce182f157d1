"""Antialiased sampling of a texture that wraps, through an arbitrary coordinate map.

Points are (..., 2) arrays of (x, y) in texels, with texel centers at integer coordinates.
"""

import cv2
import numpy as np

from npp_jax.imaging.resampling import PixelTransform, resize_image, restore_channel_axis

_MAX_TAP_COUNT = 12  # A footprint that is more elongated than this is widened.
_MAX_STEP = 1e6  # In texels. Near a horizon, its fourth power would overflow.
_PREFILTER_SIGMA = 0.5  # In texels, before each halving. A box filter alone leaves moire.


def build_mipmaps(texture: np.ndarray) -> list[np.ndarray]:
    """Return float32 versions of an (H, W, C) `texture`, each half the last, down to one texel."""
    levels = [np.asarray(texture, np.float32)]
    while max(shape := levels[-1].shape[:2]) > 1:
        padded = np.pad(levels[-1], ((2, 2), (2, 2), (0, 0)), "wrap")
        blurred = restore_channel_axis(cv2.GaussianBlur(padded, (5, 5), _PREFILTER_SIGMA), padded)
        levels.append(resize_image(blurred[2:-2, 2:-2], tuple((n + 1) // 2 for n in shape)))
    return levels


def _measure_footprints(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the major and minor diameter and the major direction of each pixel's ellipse.

    `points` is (h + 2, w + 2, 2). The results are (h, w), (h, w) and (h, w, 2).
    """
    (du_dx, dv_dx), (du_dy, dv_dy) = (
        np.moveaxis(difference.clip(-_MAX_STEP, _MAX_STEP) / 2, -1, 0).astype(np.float32, order="C")
        for difference in (
            points[1:-1, 2:] - points[1:-1, :-2],
            points[2:, 1:-1] - points[:-2, 1:-1],
        )
    )
    uu, vv, uv = du_dx**2 + du_dy**2, dv_dx**2 + dv_dy**2, du_dx * dv_dx + du_dy * dv_dy
    mean, spread = (uu + vv) / 2, np.sqrt(((uu - vv) / 2) ** 2 + uv**2)
    angle = np.arctan2(2 * uv, uu - vv) / 2
    direction = np.dstack([np.cos(angle), np.sin(angle)])
    return np.sqrt(mean + spread), np.sqrt(np.maximum(mean - spread, 0)), direction


def sample_anisotropic(mipmaps: list[np.ndarray], points: np.ndarray) -> np.ndarray:
    """Average a texture over the footprint of each pixel of a block, and return (h, w, C).

    The minor axis of a footprint selects the mipmap level, and taps along its major axis cover
    the rest. The most elongated footprint sets the tap count, so blocks should be small.

    Args:
        mipmaps: From `build_mipmaps`.
        points: (h + 2, w + 2, 2) texture coordinates of the block and of a one-pixel border.
    """
    shape = mipmaps[0].shape
    major, minor, direction = _measure_footprints(points)
    # Whole periods are subtracted before the cast, because float32 is coarse far from the origin.
    points = points[1:-1, 1:-1]
    points = (points - np.floor(points / shape[1::-1]) * shape[1::-1]).astype(np.float32)
    tap_spacing = major / _MAX_TAP_COUNT
    minor = np.maximum(np.maximum(minor, tap_spacing), 1)
    level_map = np.minimum(np.log2(minor), len(mipmaps) - 1)
    # Rounding errors must not add a tap or a level to an unscaled map.
    tap_count = max(int(np.ceil((major / minor).max() - 0.01)), 1)
    # With this spacing, the variance that the taps add does not depend on their count.
    spacing = np.sqrt(np.maximum(major**2 - minor**2, 0) / max(tap_count**2 - 1, 1))
    step = direction * spacing[..., None]

    result = np.zeros((*major.shape, shape[2]), np.float32)
    for level in range(int(level_map.min()), int(np.ceil(level_map.max())) + 1):
        weight = np.maximum(1 - np.abs(level_map - level), 0) / tap_count
        if weight.max() < 1e-6:
            continue
        texture = mipmaps[level]
        to_level = PixelTransform.from_shapes(shape, texture.shape)
        centers = to_level.apply(points)
        level_step, period = (
            step * to_level.scale.astype(np.float32),
            np.float32(texture.shape[1::-1]),
        )
        total = np.zeros_like(result)
        for tap in range(tap_count):
            taps = centers + (tap - (tap_count - 1) / 2) * level_step
            taps -= np.floor(taps / period) * period
            samples = cv2.remap(texture, taps, None, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)  # type: ignore[call-overload]
            total += restore_channel_axis(samples, texture)
        result += weight[..., None] * total
    return result
