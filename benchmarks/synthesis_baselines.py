"""Baseline texture synthesis: tiling and Image Quilting.

Each method takes an (H, W, 3) float image and an (H, W) boolean source region, and returns a
(size, size, 3) texture.
"""

import cv2
import numpy as np
from skimage.graph import shortest_path

_MAX_BLOCK_SIDE, _CANDIDATE_COUNT, _ERROR_TOLERANCE = 60, 4000, 1.1


def find_square_corners(region: np.ndarray, side: int) -> np.ndarray:
    """Return the (N, 2) top-left (row, column) of every square of `side` inside `region`."""
    kernel = np.ones((side, side), np.uint8)
    return np.argwhere(cv2.erode(region.astype(np.uint8), kernel, anchor=(0, 0), borderValue=(0,)))


def _find_max_square_side(region: np.ndarray) -> int:
    distance = cv2.distanceTransform(np.pad(region, 1).astype(np.uint8), cv2.DIST_C, 3)
    return 2 * int(distance.max()) - 1


def synthesize_by_tiling(image: np.ndarray, region: np.ndarray, size: int) -> np.ndarray:
    """Repeat the whole image or, if `region` is partial, the largest square inside it."""
    if not region.all():
        side = _find_max_square_side(region)
        top, left = find_square_corners(region, side)[0]
        image = image[top : top + side, left : left + side]
    return image[np.ix_(*(np.arange(size) % side for side in image.shape[:2]))]


def synthesize_by_quilting(image: np.ndarray, region: np.ndarray, size: int) -> np.ndarray:
    """Run Image Quilting (Efros and Freeman, 2001) on a random subset of the source blocks."""
    rng = np.random.default_rng(0)
    side = max(min(_MAX_BLOCK_SIDE, 2 * _find_max_square_side(region) // 3), 6)
    overlap = max(side // 6, 2)
    corners = rng.permutation(find_square_corners(region, side))[:_CANDIDATE_COUNT]
    blocks = np.stack([image[top : top + side, left : left + side] for top, left in corners])
    border = np.indices((side, side)).min(0) < overlap
    borders = blocks[:, border].reshape(len(blocks), -1)
    squared_borders = borders**2
    canvas = np.zeros((size + side, size + side, 3), np.float32)
    is_filled = np.zeros(canvas.shape, np.float32)
    for top in range(0, size, side - overlap):
        for left in range(0, size, side - overlap):
            window = np.s_[top : top + side, left : left + side]
            existing = canvas[window][border].ravel()
            # Squared error over the already filled overlap, expanded into matrix products.
            errors = np.maximum(
                squared_borders @ is_filled[window][border].ravel()
                - 2 * (borders @ existing)
                + existing @ existing,
                0,
            )
            block = blocks[rng.choice(np.flatnonzero(errors <= _ERROR_TOLERANCE * errors.min()))]
            cost, use_block = ((block - canvas[window]) ** 2).sum(-1), np.ones((side, side), bool)
            for offset, oriented_cost, oriented_mask in (
                (top, cost, use_block),
                (left, cost.T, use_block.T),
            ):
                if offset:
                    seam, _ = shortest_path(oriented_cost[:overlap].astype(float))
                    oriented_mask &= np.arange(side)[:, None] >= seam
            canvas[window][use_block], is_filled[window] = block[use_block], 1
    return canvas[:size, :size]
