"""From the labels of the MRF to pixels: a multi-band blend of the warped sources."""

import cv2
import numpy as np

from npp_jax.imaging.blending import Fill
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import resize_image, sample_image, sample_linear
from npp_jax.inpainting.atlas import Atlas
from npp_jax.inpainting.grid import SAMPLES_PER_CELL, CellGrid

_MIDDLE_TEMPERATURE = 0.25
_LOW_TEMPERATURE = 1.0  # Higher scores a better PSNR, but visibly flattens coarse texture.
_MIDDLE_SIGMA = 0.3  # The bands are split at these two blurs, in cells.
_LOW_SIGMA = 0.8
_SEAM_SHARPNESS = 4  # The exponent of a label's membership, in the finest band.


def _blend_low_bands(
    warps: np.ndarray, beliefs: np.ndarray, atlas: Atlas, grid: CellGrid
) -> np.ndarray:
    """Return the middle and low bands, summed, at `SAMPLES_PER_CELL` samples along a cell.

    Each is a mean of all labels under a softmin of their beliefs. The low band has the higher
    temperature: a mean of broad shapes is the best guess, but one of finer shapes is a ghost.
    """
    middle, low = (
        blur_gaussian(atlas.colors, sigma * grid.size) for sigma in (_MIDDLE_SIGMA, _LOW_SIGMA)
    )
    sources = np.concatenate([grid.upsample_values(warp, SAMPLES_PER_CELL) for warp in warps])
    shape = (len(warps), -1, sources.shape[1])
    usable = (sample_linear(atlas.clearance, sources, 0) / 4).clip(1e-4, 1).reshape(shape)
    total = np.zeros((), np.float32)
    for band, temperature, sigma in [
        (middle - low, _MIDDLE_TEMPERATURE, 0.5),
        (low, _LOW_TEMPERATURE, 1.2),
    ]:
        posterior = np.exp(np.maximum((beliefs.min(0) - beliefs) / temperature, -20))
        weights = np.zeros(warps.shape[:3], np.float32)
        weights[:, grid.active] = posterior / posterior.sum(0)
        weights = np.stack(
            [grid.upsample_values(blur_gaussian(w, sigma), SAMPLES_PER_CELL) for w in weights]
        )
        weights = (weights + 1e-12) * usable
        values = sample_linear(band, sources).reshape(*weights.shape, -1)
        total = total + np.einsum("lyx,lyxc->yxc", weights / weights.sum(0), values)
    return total


def composite_warps(warps: np.ndarray, beliefs: np.ndarray, atlas: Atlas, grid: CellGrid) -> Fill:
    """Return the fill over the extent of `grid`, with its source coordinates in `atlas`.

    Args:
        warps: (L, rows, columns, 2) labels.
        beliefs: (L, N) cost of each at each node. The finest band comes from the cheapest alone.
    """
    labels = np.full(grid.active.shape, -1)
    labels[grid.active] = beliefs.argmin(0)
    fine = atlas.colors - blur_gaussian(atlas.colors, _MIDDLE_SIGMA * grid.size)
    coordinates = grid.make_points(grid.size)
    detail = np.zeros((*coordinates.shape[:2], fine.shape[2]), np.float32)
    weight_sum, squared_sum, max_weight = np.zeros((3, *coordinates.shape[:2]), np.float32)
    for label in np.unique(labels[grid.active]):
        cells = find_bounding_box(labels == label, 2)
        box = tuple(slice(span.start * grid.size, span.stop * grid.size) for span in cells)
        sources, membership = (
            grid.upsample_values(each, grid.size, cells)
            for each in (warps[label], blur_gaussian(labels == label, 0.6))
        )
        usable = (sample_linear(atlas.clearance, sources, 0) / 3).clip(1e-4, 1)
        weight = np.maximum(membership, 0.05) ** _SEAM_SHARPNESS * usable
        detail[box] += weight[..., None] * sample_image(fine, sources, cv2.INTER_LANCZOS4)
        weight_sum[box] += weight
        squared_sum[box] += weight**2
        np.copyto(coordinates[box], sources, where=(weight > max_weight[box])[..., None])
        np.maximum(max_weight[box], weight, out=max_weight[box])
    # A mean of unrelated textures loses contrast, and dividing by the norm restores it.
    detail /= ((weight_sum + np.sqrt(squared_sum)) / 2 + 1e-20)[..., None]
    smooth = resize_image(_blend_low_bands(warps, beliefs, atlas, grid), detail.shape, cubic=True)
    return Fill(smooth + detail, coordinates)
