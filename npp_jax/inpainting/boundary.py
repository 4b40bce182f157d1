"""The known pixels around a hole, which are the evidence for every warp."""

from typing import NamedTuple

import numpy as np

from npp_jax.imaging.masks import compute_distance_map

_SAMPLE_COUNT = 1200
BOUNDARY_WIDTH = 3.2  # In cells.
CONTEXT_WIDTH = 12  # Wide enough to hold the windows of a wall that is blank beside the hole.


class Boundary(NamedTuple):
    """A band of known pixels around a hole."""

    mask: np.ndarray  # (H, W) bool
    points: np.ndarray  # (N, 2) samples of the band, in random order.


def find_boundary(known: np.ndarray, hole: np.ndarray, width: float, seed: int) -> Boundary:
    """Return the known pixels within `width` of those that are nearest to `hole`."""
    distance = compute_distance_map(hole)
    mask = known & (distance <= distance[known].min() + width)
    points = np.argwhere(mask)[:, ::-1]
    index = np.random.default_rng(seed).permutation(len(points))[:_SAMPLE_COUNT]
    return Boundary(mask, points[index].astype(np.float32))
