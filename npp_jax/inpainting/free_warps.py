"""The warps that need no pattern, scored against the surroundings of a hole.

They are translations and mirror images of planes, shifts along lines, and scalings about vanishing
points. This stage is independent of the pattern search, so the two can run concurrently.
"""

from typing import NamedTuple

import numpy as np

from npp_jax.geometry.vanishing_points import detect_segments, detect_strong_segments, find_planes
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.inpainting.atlas import Atlas, make_page
from npp_jax.inpainting.boundary import BOUNDARY_WIDTH, CONTEXT_WIDTH, Boundary, find_boundary
from npp_jax.inpainting.costs import ScoredWarps, WarpScorer
from npp_jax.inpainting.features import ENERGY_CHANNELS, measure_contrast
from npp_jax.inpainting.grid import CellGrid, make_cell_grid
from npp_jax.inpainting.lines import Line, find_lines
from npp_jax.inpainting.warps import (
    find_plane_translations,
    make_line_translations,
    make_radial_scalings,
    project_points,
)

CONTEXT_MARGIN = int(CONTEXT_WIDTH - BOUNDARY_WIDTH) + 1  # Cells that only the scores need.
_PLANE_COUNT = 3  # Besides the image plane.
_ENERGY_GAIN = 14  # Gray levels per unit of log energy, per pixel of a cell.


class FreeWarps(NamedTuple):
    """The scored warps of one hole, and the evidence against which further warps are scored."""

    scored: ScoredWarps  # On `grid` with `CONTEXT_MARGIN`.
    scorer: WarpScorer
    grid: CellGrid
    atlas: Atlas
    boundary: Boundary
    context: Boundary
    lines: list[Line]
    contrast: float


def find_free_warps(
    image: np.ndarray, known: np.ndarray, source: np.ndarray, hole: np.ndarray, seed: int
) -> FreeWarps:
    """Find and score the warps. The arguments are as in `inpaint_with_warps`."""
    grid = make_cell_grid(hole)
    boundary, context = (
        find_boundary(known, hole, width * grid.size, seed)
        for width in (BOUNDARY_WIDTH, CONTEXT_WIDTH)
    )
    context_grid = grid.add_margin(CONTEXT_MARGIN)
    points = context_grid.make_points()
    contrast = measure_contrast(image, known, boundary.mask, grid.size)
    atlas = make_page(image, known, source, contrast, grid.size)
    box = find_bounding_box(hole, int(max(np.sqrt(np.count_nonzero(hole)), 60)))
    origin = np.float32([box[1].start, box[0].start])
    segments = detect_segments(image[box].mean(-1), known[box]) + origin
    planes, vanishing_points = find_planes(segments, hole, _PLANE_COUNT)
    planes = [np.eye(3), *planes]
    # The border of a textured surface is an edge in gradient energy, even if not in brightness.
    energy = blur_gaussian(atlas.features[box][ENERGY_CHANNELS].mean(-1), grid.size / 2)
    borders = (
        detect_strong_segments(
            128 + _ENERGY_GAIN * grid.size * (energy - energy.mean()), known[box]
        )
        + origin
    )
    lines = find_lines(np.concatenate([segments, borders]), hole, 2 * grid.size + 4)
    homographies = [
        np.eye(3)[None],  # Never valid in the hole, but it keeps the pool from being empty.
        find_plane_translations(atlas.features, boundary, context, source, hole, planes, grid.size),
        make_line_translations(lines, planes),
        make_radial_scalings(vanishing_points, hole),
    ]
    scorer = WarpScorer(atlas, context_grid, boundary, context, lines)
    scored = scorer.score_warps(project_points(np.concatenate(homographies), points))
    return FreeWarps(scored, scorer, grid, atlas, boundary, context, lines, contrast)
