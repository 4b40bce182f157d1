"""The MRF whose labels are warps: its terms from sampled features, and its solution."""

import numpy as np

from npp_jax.imaging.filters import compute_squared_norm
from npp_jax.imaging.resampling import sample_linear
from npp_jax.inpainting.atlas import Atlas
from npp_jax.inpainting.grid import NODE_COUNT, SAMPLES_PER_CELL, CellGrid
from npp_jax.inpainting.mrf import solve_mrf

_CONSENSUS_TEMPERATURE = 0.09
_CONSENSUS_WEIGHT = 0.3
_KNOWN_PIXEL_WEIGHT = 2
_PRIOR_WEIGHT = 0.5  # Of the costs that the caller passes.
_SEAM_WEIGHT = 0.85
_FLAT_MASKING = 0.4
_TEXTURE_MASKING = 0.6


def _find_neighbors(active: np.ndarray) -> np.ndarray:
    """Return the `neighbors` argument of `solve_mrf` for the active cells, in row-major order."""
    rows, columns = np.nonzero(active)
    index = np.full(active.shape, NODE_COUNT, np.int32)
    index[active] = np.arange(len(rows))
    neighbors = np.full((4, NODE_COUNT), NODE_COUNT, np.int32)
    for target, (down, right) in zip(neighbors, [(0, 1), (1, 0), (0, -1), (-1, 0)], strict=True):
        target[: len(rows)] = index[rows + down, columns + right]
    return neighbors


def compute_beliefs(
    warps: np.ndarray, costs: np.ndarray, atlas: Atlas, grid: CellGrid, known: np.ndarray
) -> np.ndarray:
    """Return the (L, N) min-marginal cost of each warp at each node, given its unary `costs`.

    Besides those costs, a label pays for its mismatch with the `known` pixels in the cell, for its
    distance from the consensus of all labels, and for the seams with its neighbors.
    """
    side = SAMPLES_PER_CELL
    points = grid.make_points(side)
    copied = sample_linear(
        atlas.features, np.concatenate([grid.upsample_values(w, side) for w in warps])
    )
    copied = copied.reshape(len(warps), points[..., 0].size, -1)
    rows, columns = (side * index[:, None, None] for index in np.nonzero(grid.active))
    inner, border = np.arange(side), np.array([side - 1, side])

    def index_samples(down: np.ndarray, right: np.ndarray) -> np.ndarray:
        return ((rows + down[:, None]) * points.shape[1] + columns + right).reshape(len(rows), -1)

    index = index_samples(inner, inner)
    cells, cell_points = copied.take(index, 1), points.reshape(-1, 2)[index]
    is_known = sample_linear(known.astype(np.float32), cell_points, 0)
    error = compute_squared_norm(cells - sample_linear(atlas.features, cell_points))
    mismatch = np.sqrt((error * is_known).mean(-1) * is_known.mean(-1))
    weights = np.exp(np.maximum((costs.min(0) - costs) / _CONSENSUS_TEMPERATURE, -30))
    consensus = np.einsum("ln,lnsf->nsf", weights / weights.sum(0), cells)
    disagreement = np.sqrt(compute_squared_norm(cells - consensus).mean(-1))
    unary = (
        _PRIOR_WEIGHT * costs + _KNOWN_PIXEL_WEIGHT * mismatch + _CONSENSUS_WEIGHT * disagreement
    )
    seams = np.zeros((2, NODE_COUNT, len(warps), 2 * side * copied.shape[-1]), np.float32)
    for target, index in zip(
        seams, [index_samples(inner, border), index_samples(border, inner)], strict=True
    ):
        target[: len(rows)] = copied.take(index, 1).reshape(*costs.shape, -1).swapaxes(0, 1)
    # A seam shows less in busy texture. Without this, flat content would spread through the hole.
    masking = _FLAT_MASKING + _TEXTURE_MASKING * np.square(seams[..., :: copied.shape[-1]]).mean(-1)
    seams *= _SEAM_WEIGHT / np.sqrt(2 * side)
    padded = np.pad(unary.T.astype(np.float32), ((0, NODE_COUNT - len(rows)), (0, 0)))
    return np.asarray(solve_mrf(padded, seams, masking, _find_neighbors(grid.active)))[
        : len(rows)
    ].T
