"""Per-pixel squared error and SSIM of two (H, W, C) float32 images with white at 1, by dm-pix.

Both are computed in tiles of one size, so they compile once and their memory use is bounded.
"""

import math
from collections.abc import Callable

import dm_pix
import jax
import numpy as np

_TILE_SIDE = 128
_SSIM_WINDOW_SIDE = 7


def compute_squared_error_map(predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the (H, W) squared error, averaged over the channels."""
    return _map_tiles(_compute_tile_squared_error, predicted, target, margin=0)


def compute_ssim_map(predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the (H, W) SSIM as scikit-image defines it, averaged over the channels."""
    return _map_tiles(_compute_tile_ssim, predicted, target, margin=_SSIM_WINDOW_SIDE // 2)


@jax.jit
def _compute_tile_squared_error(predicted: jax.Array, target: jax.Array) -> jax.Array:
    # Each pixel is one image of a batch, so that the caller can average any region in float64.
    batches = (tile.reshape(-1, 1, 1, tile.shape[2]) for tile in (predicted, target))
    return dm_pix.mse(*batches).reshape(predicted.shape[:2])


@jax.jit
def _compute_tile_ssim(predicted: jax.Array, target: jax.Array) -> jax.Array:
    return dm_pix.ssim(
        predicted,
        target,
        filter_size=_SSIM_WINDOW_SIDE,
        filter_sigma=math.inf,  # A uniform window.
        # Scaling k2 is equivalent to using sample covariances, which dm-pix has no option for.
        k2=0.03 * math.sqrt(1 - 1 / _SSIM_WINDOW_SIDE**2),
        return_map=True,
    ).mean(-1)


def _map_tiles(
    compute_tile: Callable[..., jax.Array], predicted: np.ndarray, target: np.ndarray, margin: int
) -> np.ndarray:
    """Return the (H, W) outputs of `compute_tile`, which crops `margin` pixels from each side."""
    height, width = predicted.shape[:2]
    padding = [(margin, margin + -side % _TILE_SIDE) for side in (height, width)]
    images = [np.pad(image, [*padding, (0, 0)], "symmetric") for image in (predicted, target)]
    input_side = _TILE_SIDE + 2 * margin

    def evaluate_tile(top: int, left: int) -> np.ndarray:
        window = np.s_[top : top + input_side, left : left + input_side]
        return np.asarray(compute_tile(*(image[window] for image in images)))

    tiles = [
        [evaluate_tile(top, left) for left in range(0, width, _TILE_SIDE)]
        for top in range(0, height, _TILE_SIDE)
    ]
    return np.block(tiles)[:height, :width]
