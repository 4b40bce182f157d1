"""Inpainting by choosing among warps, cell by cell (after He and Sun 2012, Huang et al. 2014).

A warp maps each cell of a hole to the pixels that it may be copied from. Translations of planes,
mirror images, shifts along lines, scalings about vanishing points, lattice shifts and renderings of
patterns all compete in one MRF.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.geometry.surface import Surface
from npp_jax.imaging.blending import Fill, blend_boundary
from npp_jax.imaging.masks import dilate_mask
from npp_jax.imaging.resampling import make_pixel_grid, sample_image
from npp_jax.inpainting.atlas import make_page
from npp_jax.inpainting.compositing import composite_warps
from npp_jax.inpainting.costs import INVALID_COST, WarpScorer, select_labels
from npp_jax.inpainting.free_warps import CONTEXT_MARGIN, FreeWarps, find_free_warps
from npp_jax.inpainting.labeling import compute_beliefs
from npp_jax.inpainting.smooth import fit_smooth_field
from npp_jax.inpainting.warps import (
    make_lattice_warps,
)

# Predicts a surface in and around the hole. Also returns the mask of the pixels that it cannot.
type Renderer = Callable[[Surface], tuple[Fill, np.ndarray]]

NO_SURFACE = -1
_MIN_RENDERED_TRUST = 0.42  # Below this, a mean over repeats is a ghost.
_LABEL_COUNT = 40
_VARIANT_PENALTY = 1.0  # For a label that an earlier variant used in the same cell.


class WarpFill(NamedTuple):
    """One result of `inpaint_with_warps`."""

    fill: Fill
    surface_index: np.ndarray  # (H, W): the surface that supplied each pixel, or NO_SURFACE.
    unfilled: np.ndarray  # (H, W) bool: the pixels of the hole for which no warp has a source.
    mismatch: float  # The mean boundary error of the chosen warps, in units of match features.


def inpaint_with_warps(
    image: np.ndarray,
    known: np.ndarray,
    source: np.ndarray,
    hole: np.ndarray,
    surfaces: Sequence[Surface] = (),
    render: Renderer | None = None,
    seed: int = 0,
    variant_count: int = 1,
    free_warps: FreeWarps | None = None,
) -> list[WarpFill]:
    """Return `variant_count` fills of a hole, best first.

    Args:
        image: (H, W, C) floats, with white at 1.
        known: (H, W) mask of the pixels that the fill must match. It must not be empty.
        source: (H, W) mask of the pixels that may be copied.
        hole: (H, W) mask of the pixels to fill. It must not be empty.
        surfaces: The periodic surfaces that touch the hole.
        render: Called for the surfaces whose lattice shifts match the boundary well.
        seed: Seeds the sampling of the boundary.
        variant_count: The number of fills. Each avoids the warps of the earlier ones.
        free_warps: The result of `find_free_warps` for these arguments, if it is already known.
    """
    free_warps = free_warps or find_free_warps(image, known, source, hole, seed)
    baseline, scorer, grid, atlas, boundary, context, lines, contrast = free_warps
    context_grid, pixels = grid.add_margin(CONTEXT_MARGIN), make_pixel_grid(hole.shape)
    pool, coordinates, points = [baseline], [pixels], context_grid.make_points()
    owners = [NO_SURFACE]
    for index, surface in enumerate(surfaces):
        shifts = make_lattice_warps(surface.chart, points, image, source, hole)
        if not len(shifts):
            continue
        scored, trust = scorer.score_lattice_warps(shifts, surface, baseline)
        pool.append(scored)
        owners.append(index)
        if render and np.quantile(trust, 0.7) >= _MIN_RENDERED_TRUST:
            fill, unseen = render(surface)
            page = make_page(fill.colors, ~unseen, ~unseen, contrast, grid.size)
            rendering = WarpScorer(
                page, context_grid, boundary, context, lines, atlas
            ).score_rendering(scored, trust)
            pool.append(
                rendering._replace(warps=rendering.warps + np.float32([0, len(atlas.colors)]))
            )
            owners.append(index)
            atlas = atlas.append_page(page)
            coordinates.append(fill.source_coordinates)
    surface_index = np.repeat(owners, [len(group.warps) for group in pool])
    warps, costs, mismatch = map(np.concatenate, zip(*pool, strict=True))
    warps = warps[:, CONTEXT_MARGIN:-CONTEXT_MARGIN, CONTEXT_MARGIN:-CONTEXT_MARGIN]

    near_hole, results = known & dilate_mask(hole, max(grid.size // 2, 4)), []
    smooth_field = fit_smooth_field(image, known, grid, boundary)
    for _ in range(variant_count):
        chosen = select_labels(costs, _LABEL_COUNT)
        beliefs = compute_beliefs(warps[chosen], costs[chosen], atlas, grid, known)
        labels = chosen[beliefs.argmin(0)], np.arange(beliefs.shape[1])
        colors, sources = (
            sample_image(each, pixels - grid.origin, cv2.INTER_NEAREST)
            for each in composite_warps(warps[chosen], beliefs, atlas, grid)
        )
        # A rendering's own detail was copied too, so follow it back to the image.
        traced = sample_image(np.concatenate(coordinates), sources, cv2.INTER_NEAREST)
        sources = np.where(sources[..., 1:] >= len(image) - 0.5, traced, sources)
        colors = smooth_field.replace_gradient(colors, min(grid.size / 2, 4))
        colors = np.where(known[..., None], image, blend_boundary(colors, image, near_hole))
        results.append(
            WarpFill(
                Fill(colors, sources),
                grid.rasterize_nodes(surface_index[labels[0]], hole.shape, NO_SURFACE),
                hole & grid.rasterize_nodes(costs[labels] >= INVALID_COST, hole.shape, False),
                float(mismatch[labels].mean()),
            )
        )
        costs[labels] += _VARIANT_PENALTY
    return results
