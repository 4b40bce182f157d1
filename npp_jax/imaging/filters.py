"""Host-side image filters that support missing pixels.

Images are float32 (H, W) or (H, W, C). Weights are (H, W), and 0 where there is no data.
Every `sigma` is in pixels.
"""

import cv2
import numpy as np

from npp_jax.imaging.resampling import EPSILON, broadcast_weight, resize_image, restore_channel_axis


def compute_squared_norm(image: np.ndarray) -> np.ndarray:
    """Return the sum of squares along the last axis."""
    return (image * image) @ np.ones(image.shape[-1], image.dtype)


def blur_gaussian(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian blur. A large `sigma` runs at reduced resolution, which bounds the cost."""
    image = np.asarray(image, np.float32)
    if sigma > 4 and min(image.shape[:2]) >= 8:
        half_size = resize_image(image, ((image.shape[0] + 1) // 2, (image.shape[1] + 1) // 2))
        return resize_image(blur_gaussian(half_size, sigma / 2), image.shape)
    return restore_channel_axis(
        cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT), image
    )


def make_gaussian_matrix(size: int, sigma: float, wrap: bool = False) -> np.ndarray:
    """Return the symmetric (size, size) matrix of a 1-D Gaussian blur, circular if `wrap`.

    A matrix product blurs a whole stack of small maps at once, and also works in JAX.
    """
    distance = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    distance = np.minimum(distance, size - distance) if wrap else distance
    # Clamping the exponent keeps products out of the subnormal range, which is slow.
    kernel = np.exp(np.maximum(-0.5 * (distance / sigma) ** 2, -25))
    return (kernel / (sigma * np.sqrt(2 * np.pi))).astype(np.float32)


def blur_masked(image: np.ndarray, weight: np.ndarray, sigma: float) -> np.ndarray:
    """Return the local mean under `weight` and a Gaussian window (normalized convolution)."""
    weight = broadcast_weight(weight.astype(np.float32), image)
    return blur_gaussian(image * weight, sigma) / (blur_gaussian(weight, sigma) + EPSILON)


def inpaint_pull_push(
    image: np.ndarray, weight: np.ndarray, level_gains: tuple[float, ...] = (1.0,)
) -> np.ndarray:
    """Interpolate the missing pixels of `image` smoothly, with a pull-push pyramid.

    Args:
        image: Finite values. Pixels of weight 1 are returned unchanged.
        weight: The confidence of each pixel, from 0 to 1.
        level_gains: The factor on the interpolated values at each pyramid level, finest first.
            The last one repeats. Factors below 1 make the values decay with distance.
    """
    weight = weight.astype(np.float32)
    if max(weight.shape) <= 2:
        return blur_masked(image, weight, 2.0)
    alpha = broadcast_weight(weight, image)
    coarse_weight = cv2.pyrDown(weight, borderType=cv2.BORDER_REFLECT)
    coarse = restore_channel_axis(cv2.pyrDown(image * alpha, borderType=cv2.BORDER_REFLECT), image)
    coarse = inpaint_pull_push(
        coarse / (broadcast_weight(coarse_weight, image) + EPSILON),
        np.minimum(2 * coarse_weight, 1),
        level_gains[1:] or level_gains,
    )
    upsampled = restore_channel_axis(cv2.pyrUp(coarse, dstsize=weight.shape[::-1]), image)
    return alpha * image + (1 - alpha) * level_gains[0] * upsampled


def normalize_local_contrast(image: np.ndarray, known: np.ndarray, sigma: float) -> np.ndarray:
    """Subtract the local mean of an (H, W, C) image and divide by the local standard deviation."""
    detail = (image - blur_masked(image, known, sigma)) * known[..., None]
    energy = compute_squared_norm(detail)
    # Without a lower bound, the noise of a flat region, such as sky, would reach full contrast.
    min_energy = 0.15 * energy.sum() / max(known.sum(), 1) + 1e-6
    return detail / np.sqrt(blur_masked(energy, known, sigma) + min_energy)[..., None]
