"""LPIPS of an image of any size, in bounded memory."""

import itertools

import numpy as np

from npp_jax.pretrained.distances import compute_lpips_maps
from npp_jax.pretrained.vgg import Vgg
from npp_jax.runtime.compilation import cached_jit

# Both are multiples of the last block's stride of 16, so tiles pool on the grid of the whole image.
_TILE_SIDE = 768
_MARGIN = 96  # The receptive field of relu5_3 extends 90 pixels beyond its 16 x 16 cell.
_compute_lpips_maps = cached_jit(compute_lpips_maps)


def _split_axis(length: int) -> list[tuple[slice, slice]]:
    """Return each tile's span with its margins, and its span without them relative to that."""
    starts = range(0, max(length - _MARGIN, 1), _TILE_SIDE)
    spans = []
    for start, stop in itertools.pairwise([*starts, length]):
        origin = max(start - _MARGIN, 0)
        spans.append((slice(origin, stop + _MARGIN), slice(start - origin, stop - origin)))
    return spans


def compute_tiled_lpips(vgg: Vgg, image: np.ndarray, target: np.ndarray) -> float:
    """Return `compute_lpips` of two (H, W, C) images, up to rounding, one tile at a time."""
    totals, counts = np.zeros((2, len(vgg.blocks)))
    for tile in itertools.product(*map(_split_axis, image.shape[:2])):
        box, interior = zip(*tile, strict=True)
        distance_maps = _compute_lpips_maps(vgg, image[box][None], target[box][None])
        for block, distance_map in enumerate(distance_maps):
            rows, columns = (slice(span.start >> block, span.stop >> block) for span in interior)
            distances = np.asarray(distance_map)[0, rows, columns]
            totals[block] += distances.sum(dtype=float)
            counts[block] += distances.size
    return float((totals / counts).sum())
