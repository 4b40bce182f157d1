"""The features on which warps are compared."""

import numpy as np

from npp_jax.imaging.filters import blur_gaussian, blur_masked, inpaint_pull_push

SMOOTH_CHANNELS = np.s_[..., 1:]  # All but the detail: they vary slowly across one surface.
ENERGY_CHANNELS = np.s_[..., 4:]
_NOISE_FLOOR = 0.004  # With white at 1.
_OPPONENT_BASIS = np.float32([[1 / 3, 1 / 3, 1 / 3], [1, 0, -1], [-0.5, 1, -0.5]])
# (dy, dx). Two directions could not tell a slanted texture from its mirror image.
_DIRECTIONS = np.float32([[1, 0], [0.5, 0.866], [-0.5, 0.866]])
_COLOR_WEIGHT = 0.8
_ENERGY_WEIGHT = 0.8
_DETAIL_SIGMA = 1.3  # This and the other sigmas are in units of `scale`.
_ENERGY_SIGMA = 0.35
_FEATURE_SIGMA = 0.07
_LIGHTING_DISCOUNT = 0.4


def measure_contrast(image: np.ndarray, known: np.ndarray, band: np.ndarray, scale: float) -> float:
    """Return the RMS, over the mask `band`, of the gray detail finer than `scale` pixels."""
    gray = image.mean(-1)
    return (
        float(np.sqrt(np.square(gray - blur_masked(gray, known, scale))[band].mean()))
        + _NOISE_FLOOR
    )


def extract_match_features(
    image: np.ndarray, known: np.ndarray, contrast: float, scale: float
) -> np.ndarray:
    """Return (H, W, 7) features: detail, brightness, two of chroma, and three of gradient energy.

    Args:
        image: (H, W, C) floats.
        known: (H, W) mask of valid pixels. The features extend smoothly over the others.
        contrast: The unit of the features, so that faint grout counts as much as bold brick.
        scale: The size in pixels that separates detail from brightness.
    """
    color = inpaint_pull_push(image, known)[..., np.arange(3) % image.shape[2]]
    opponent = color @ _OPPONENT_BASIS.T
    gray = opponent[..., 0].copy()
    opponent[..., 0] = blur_masked(gray, known, _DETAIL_SIGMA * scale)
    detail = (gray - opponent[..., 0]) * known
    local_contrast = np.sqrt(blur_masked(detail**2, known, 3 * scale)) + _NOISE_FLOOR
    detail /= np.sqrt(contrast * local_contrast)
    # Blending corrects lighting, so it counts only in part.
    lighting = blur_masked(opponent, known, 6 * scale)
    smooth = (opponent - _LIGHTING_DISCOUNT * lighting) * (_COLOR_WEIGHT / (contrast + 0.03))
    gradients = np.abs(np.dstack(np.gradient(blur_gaussian(gray, 0.6))) @ _DIRECTIONS.T)
    energy = np.log(blur_masked(gradients, known, _ENERGY_SIGMA * scale) + 0.1 * contrast + 0.001)
    features = np.dstack([2 * np.tanh(detail / 2), smooth, _ENERGY_WEIGHT * energy])
    return blur_gaussian(features, max(_FEATURE_SIGMA * scale, 0.6))
