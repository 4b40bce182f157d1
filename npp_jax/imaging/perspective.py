"""Antialiased perspective warps, in blocks, so that memory does not depend on the image's size.

A homography maps input pixels to output pixels, and its third row is positive on the input's side
of the horizon. Output pixels with no input are 0.
"""

import itertools

import cv2
import numpy as np

from npp_jax.imaging.input_image import cast_like
from npp_jax.imaging.resampling import PixelTransform, resize_array

_BLOCK_SIDE = 256
_MAX_UNFILTERED_STEP = 1.1  # Input pixels per sample.
_MAX_SUPERSAMPLING = 8


def warp_mask(mask: np.ndarray, homography: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return which output pixels of `shape` have their center on the (H, W) `mask`."""
    inverse = np.linalg.inv(homography)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(mask.astype(np.uint8), inverse, shape[1::-1], flags=flags) > 0
    # Points behind the camera also project into the image.
    row_terms = inverse[2, 1] * np.arange(shape[0]) + inverse[2, 2]
    return warped & (inverse[2, 0] * np.arange(shape[1]) > -row_terms[:, None])


def _warp_block(
    image: np.ndarray, inverse: np.ndarray, visible: np.ndarray, has_alpha: bool
) -> np.ndarray:
    """Average `image` over each pixel of a block, given the map from the block to the image."""
    # The corners of the visible part bound both its footprint and its steps.
    contours = cv2.findContours(visible.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    corners = np.concatenate(contours)[:, 0] + np.array([[[0, 0]], [[1, 0]], [[0, 1]]], float)
    points = cv2.perspectiveTransform(corners, inverse)
    steps = np.linalg.norm(points[1:] - points[0], axis=-1).max(1)
    margin = min(steps.max(), max(image.shape)) + 3
    left, top = np.maximum(points[0].min(0) - margin, 0).astype(int)
    right, bottom = (points[0].max(0) + margin + 1).astype(int)
    original = image[top:bottom, left:right]
    source = original.astype(np.float32)
    if has_alpha:
        source[..., :-1] *= source[..., -1:]

    factors = np.ceil(steps / _MAX_UNFILTERED_STEP).clip(1, _MAX_SUPERSAMPLING).astype(int)
    to_source = PixelTransform(offset=-np.array([left, top])).matrix @ inverse
    samples = [
        cv2.warpPerspective(
            source[..., start : start + 4],  # Cubic interpolation takes at most four channels.
            to_source @ PixelTransform(1 / factors).matrix,
            (visible.shape[::-1] * factors).tolist(),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        for start in range(0, source.shape[2], 4)
    ]
    values = resize_array(np.dstack(samples), visible.shape, cv2.INTER_AREA)
    if has_alpha:
        colors, opacity = values[..., :-1], values[..., -1:]
        colors /= np.maximum(opacity, 1e-6)
    values[~visible] = 0
    if image.dtype.kind == "f":
        original = original[np.isfinite(original)]
        if not original.size:
            return values
    return np.where(visible[..., None], cast_like(original, values), 0)


def warp_image(
    image: np.ndarray, homography: np.ndarray, shape: tuple[int, ...], has_alpha: bool = False
) -> np.ndarray:
    """Warp an (H, W, C) image to `shape`, in its dtype. Colors are weighted by any alpha."""
    visible = warp_mask(np.ones(image.shape[:2], bool), homography, shape)
    result = np.zeros((*shape[:2], image.shape[2]), image.dtype)
    inverse = np.linalg.inv(homography)
    for top, left in itertools.product(*(range(0, side, _BLOCK_SIDE) for side in shape[:2])):
        block = np.s_[top : top + _BLOCK_SIDE, left : left + _BLOCK_SIDE]
        if visible[block].any():
            to_image = inverse @ PixelTransform(offset=np.array([left, top])).matrix
            result[block] = _warp_block(image, to_image, visible[block].copy(), has_alpha)
    return result
