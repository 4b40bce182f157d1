"""Exemplar-based inpainting: a region is synthesized from patches of an exemplar, coarse to fine.

At each pyramid level, overlapping patches are matched to the exemplar and then vote on the pixels
(Wexler et al., 2007). Gradient magnitudes are matched along with color, because otherwise smooth
patches would always have the lowest error (Newson et al., 2017).

The position of a patch is the (row, column) of its top-left pixel. `matches` holds one exemplar
position for each of the N target patches. P is the patch size.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from npp_jax.imaging.blending import Fill, blend_frequency_bands, blend_low_frequencies
from npp_jax.imaging.filters import (
    blur_gaussian,
    blur_masked,
    compute_squared_norm,
    inpaint_pull_push,
)
from npp_jax.imaging.masks import compute_distance_map, find_bounding_box
from npp_jax.imaging.resampling import make_pixel_grid, resize_image, resize_masked

_PATCH_SIZE = 12
_STRIDE = _PATCH_SIZE // 2
_HANN_WINDOW = np.outer(
    *[np.sin(np.pi * (np.arange(_PATCH_SIZE) + 0.5) / _PATCH_SIZE) ** 2] * 2
).astype(np.float32)[..., None]
_NEIGHBOR_STEPS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_MAX_COMPARISON_COUNT = 4_000_000  # Pairs of patches in one global search.


class _PyramidLevel(NamedTuple):
    features: np.ndarray  # (H, W, C + 2): color, then the mean gradient magnitude along y and x.
    known: np.ndarray  # (H, W) bool


class _PatchGrid:
    """The target patches of one pyramid level, on a regular grid with 50% overlap.

    Its images are padded so that four patches cover every pixel.
    """

    def __init__(self, level: _PyramidLevel, target_mask: np.ndarray) -> None:
        self.image_shape = target_mask.shape
        self.grid_shape = tuple(-(-side // _STRIDE) + 1 for side in self.image_shape)
        self.known = self.pad_image(level.known[..., None].astype(np.float32))
        self.known_features = self.pad_image(level.features) * self.known
        self.features = self.pad_image(inpaint_pull_push(level.features, level.known))  # Estimate.
        self.distance_to_known = self.pad_image(compute_distance_map(level.known)[..., None])
        self.target_mask = self.pad_image(target_mask[..., None])
        windows = sliding_window_view(self.target_mask[..., 0], (_PATCH_SIZE, _PATCH_SIZE))
        self.indices = np.argwhere(windows[::_STRIDE, ::_STRIDE].any((2, 3)))  # (N, 2) in the grid.
        self.positions = self.indices * _STRIDE

    def pad_image(self, image: np.ndarray) -> np.ndarray:
        bottom, right = _STRIDE * np.array(self.grid_shape) - self.image_shape
        return np.pad(image, ((_STRIDE, bottom), (_STRIDE, right), (0, 0)))

    def crop_padding(self, image: np.ndarray) -> np.ndarray:
        return image[_STRIDE:, _STRIDE:][: self.image_shape[0], : self.image_shape[1]]

    def scatter_to_grid(self, values: np.ndarray) -> np.ndarray:
        """Arrange (N, ...) per-patch values on the grid, with zeros where there is no patch."""
        grid = np.zeros((*self.grid_shape, *values.shape[1:]), values.dtype)
        grid[*self.indices.T] = values
        return grid

    def assemble_layers(self, patches: np.ndarray) -> np.ndarray:
        """Arrange (N, P, P, C) patches as (4, H, W, C) layers of non-overlapping patches."""
        grid = self.scatter_to_grid(patches)
        layers = np.zeros((4, *self.known.shape[:2], patches.shape[-1]), patches.dtype)
        for layer, (row, column) in zip(layers, np.ndindex(2, 2), strict=True):
            tiles = grid[row::2, column::2].swapaxes(1, 2)
            tiles = tiles.reshape(len(tiles) * _PATCH_SIZE, -1, patches.shape[-1])
            layer[row * _STRIDE :, column * _STRIDE :][: tiles.shape[0], : tiles.shape[1]] = tiles
        return layers

    def average_patches(self, patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (H, W, C) windowed mean of (N, P, P, C) patches with (N,) weights."""
        weight = weights[:, None, None, None] * (_HANN_WINDOW + 0.05)
        sums = self.assemble_layers(np.concatenate([patches * weight, weight], -1)).sum(0)
        return sums[..., :-1] / (sums[..., -1:] + 1e-30)


def contains_patch(mask: np.ndarray) -> bool:
    """Return whether at least one whole patch fits inside the (H, W) `mask`."""
    return bool(_find_valid_positions(mask).any())


def inpaint_exemplar(
    image: np.ndarray,
    known: np.ndarray,
    target_mask: np.ndarray,
    exemplar: np.ndarray,
    source: np.ndarray,
    seed: int = 0,
) -> Fill:
    """Fill `target_mask` with patches of `exemplar` that continue the known pixels of `image`.

    Args:
        image: (H, W, C) float32.
        known: (H, W) mask of the pixels that the patches must match.
        target_mask: (H, W) mask of the pixels to fill. It must not be empty.
        exemplar: Float32 image of any size, with C channels.
        source: Mask of the pixels of `exemplar` that may be copied.
        seed: The seed of the random search.
    """
    if not contains_patch(source):
        # Dust or a mesh interrupts every patch, so interpolate the gaps until a patch fits.
        exemplar, distance = inpaint_pull_push(exemplar, source), compute_distance_map(source)
        kernel = np.ones((_PATCH_SIZE, _PATCH_SIZE))
        source = distance <= 1 + cv2.dilate(distance, kernel, borderValue=(1e6,)).min()
    # At the coarsest level, every target pixel should be within 10 pixels of a known one.
    hole_radius = min(compute_distance_map(known)[target_mask].max(), max(target_mask.shape) / 2)
    level_count = int(np.clip(np.ceil(np.log2(hole_radius / 10)), 0, 5)) + 1
    exemplar_pyramid = [
        level
        for index, level in enumerate(_build_pyramid(exemplar, source, level_count))
        if index == 0 or _find_valid_positions(level.known).sum() >= 60
    ]
    box = find_bounding_box(target_mask, _PATCH_SIZE << (len(exemplar_pyramid) - 1))
    pyramid = _build_pyramid(image[box], known[box], len(exemplar_pyramid))
    # The margin overlaps the known pixels, for boundary blending.
    region = compute_distance_map(target_mask[box]) <= 7
    grid, matches = _match_patches(pyramid, exemplar_pyramid, region, np.random.default_rng(seed))

    fill = Fill(image.copy(), make_pixel_grid(target_mask.shape))
    colors, fill.source_coordinates[box] = _render_matches(grid, exemplar, matches)
    colors = np.where(region[..., None], colors, image[box])
    # Copied low frequencies are unreliable, and errors in them are visible as blotches.
    colors = blend_low_frequencies(colors, region | known[box], image[box], known[box], 0.45)
    colors = np.where(region[..., None], colors, image[box])
    fill.colors[box] = colors
    return fill


def _build_pyramid(image: np.ndarray, known: np.ndarray, level_count: int) -> list[_PyramidLevel]:
    """Return the features of `image` at successively halved resolutions, finest first."""
    gradients = np.stack(np.gradient(inpaint_pull_push(image.mean(-1), known)), -1)
    interior = cv2.erode(known.view(np.uint8), np.ones((3, 3)))
    contrast = 4.0 * blur_masked(np.abs(gradients), interior, 2.0)
    features = np.concatenate([image, contrast], -1) * known[..., None]
    pyramid, coverage = [_PyramidLevel(features, known)], known.astype(np.float32)
    for _ in range(level_count - 1):
        padding = [(0, side % 2) for side in coverage.shape]
        features, coverage = resize_masked(
            np.pad(features, (*padding, (0, 0)), "edge"),
            np.pad(coverage, padding, "edge"),
            tuple((side + 1) // 2 for side in coverage.shape),
        )
        pyramid.append(_PyramidLevel(features, coverage > 0.7))
    return pyramid


def _extract_patches(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the (N, P, P, C) patches of `image` at (N, 2) positions."""
    return sliding_window_view(image, (_PATCH_SIZE, _PATCH_SIZE, image.shape[2]))[*positions.T, 0]


def _find_valid_positions(mask: np.ndarray) -> np.ndarray:
    """Return the mask of the positions whose patch lies entirely inside `mask`."""
    kernel = np.ones((_PATCH_SIZE, _PATCH_SIZE), np.uint8)
    return cv2.erode(mask.view(np.uint8), kernel, anchor=(0, 0), borderValue=(0,)) > 0


def _match_patches(
    pyramid: list[_PyramidLevel],
    exemplar_pyramid: list[_PyramidLevel],
    target_mask: np.ndarray,
    rng: np.random.Generator,
) -> tuple[_PatchGrid, np.ndarray]:
    """Alternate voting and matching, coarse to fine. Return the finest grid and its matches."""
    coarse_grid, matches = None, None
    for index, (level, exemplar) in reversed(
        list(enumerate(zip(pyramid, exemplar_pyramid, strict=True)))
    ):
        grid = _PatchGrid(level, resize_image(target_mask, level.known.shape) > 0)
        # Patches near known pixels dominate the vote, so that structure propagates inward.
        distance = _extract_patches(grid.distance_to_known, grid.positions).mean((1, 2, 3))
        proximity, errors = 1.3 ** -np.minimum(distance, 30), np.ones(len(distance), np.float32)
        if coarse_grid and matches is not None:
            matches = _upsample_matches(grid, coarse_grid, matches, exemplar)
        for iteration in range((2, 3, 3, 4, 4, 4)[index] if coarse_grid else 6):
            if matches is not None:
                weights = proximity / (errors + 0.3 * errors.mean() + 1e-9) ** 2
                patches = _extract_patches(exemplar.features, matches)
                estimate = grid.average_patches(patches, weights / weights.max())
                grid.features = grid.known_features + (1 - grid.known) * estimate
            search_globally = iteration % 2 == 0 or not coarse_grid
            matches, errors = _update_matches(grid, exemplar, matches, search_globally, rng)
        coarse_grid = grid
    assert matches is not None
    return grid, matches


def _update_matches(
    grid: _PatchGrid,
    exemplar: _PyramidLevel,
    matches: np.ndarray | None,
    search_globally: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return improved (N, 2) matches and their (N,) weighted mean squared errors.

    The proposals come from a global search, one-pixel steps, and propagation as in PatchMatch.
    """
    valid = _find_valid_positions(exemplar.known)
    targets = _extract_patches(grid.features, grid.positions)
    # Estimated pixels count less than known ones, and least while they are only interpolated.
    estimate_weight = np.float32(0.05 if matches is None else 0.12) * grid.target_mask
    weights = _extract_patches(np.maximum(grid.known, estimate_weight), grid.positions)
    proposals = [] if matches is None else [matches]
    if matches is None or search_globally:
        positions = np.argwhere(valid)
        count = min(len(positions), max(_MAX_COMPARISON_COUNT // len(targets), 64), 6000)
        positions = positions[rng.choice(len(positions), count, replace=False)]
        candidates = _extract_patches(exemplar.features, positions)
        proposals.append(positions[_find_nearest_patches(targets, weights, candidates)])
    best, min_errors = proposals[0].copy(), np.full(len(targets), np.inf, np.float32)

    def accept_improvements(proposal: np.ndarray, error_scale: float = 1.0) -> None:
        proposal = proposal.clip(0, np.array(valid.shape) - 1)
        is_new = (proposal != best).any(1) | np.isinf(min_errors)
        rows = np.flatnonzero(valid[*proposal.T] & is_new)
        difference = _extract_patches(exemplar.features, proposal[rows]) - targets[rows]
        errors = error_scale * np.einsum("nijc,nijc->n", difference, difference * weights[rows])
        better = errors < min_errors[rows]
        best[rows[better]], min_errors[rows[better]] = proposal[rows[better]], errors[better]

    for proposal in proposals:
        accept_improvements(proposal)
    for step in _NEIGHBOR_STEPS:
        accept_improvements(best + step)
    for step in _NEIGHBOR_STEPS:
        neighbors = (grid.indices + step).clip(0, np.array(grid.grid_shape) - 1)
        # Continuing a neighbor's match leaves no seam, so its error is discounted.
        accept_improvements(grid.scatter_to_grid(best)[*neighbors.T] - step * _STRIDE, 0.85)
    return best, min_errors / (weights.sum((1, 2, 3)) + 1e-9)


def _find_nearest_patches(
    targets: np.ndarray, weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Return, for each target, the index of the candidate of least weighted squared error."""
    # The error is w c^2 - 2 w t c plus a constant, so one matrix product compares all pairs.
    left, right = (
        np.hstack([term.reshape(len(term), -1) for term in terms])
        for terms in (
            (weights, -2 * (weights * targets)),
            (compute_squared_norm(candidates), candidates),
        )
    )
    return (left @ right.T).argmin(1)


def _upsample_matches(
    grid: _PatchGrid, coarse_grid: _PatchGrid, coarse_matches: np.ndarray, exemplar: _PyramidLevel
) -> np.ndarray:
    """Double the offsets of `coarse_matches`, and move each match to the nearest valid position."""
    coarse_offsets = coarse_grid.scatter_to_grid(coarse_matches - coarse_grid.positions + _STRIDE)
    offsets = 2 * coarse_offsets[*(grid.indices // 2).T]
    valid = _find_valid_positions(exemplar.known)
    matches = (grid.positions - _STRIDE + offsets).clip(0, np.array(valid.shape) - 1)
    _, nearest_labels = cv2.distanceTransformWithLabels(
        (~valid).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.argwhere(valid)[nearest_labels[*matches.T] - 1]


def _render_matches(grid: _PatchGrid, exemplar: np.ndarray, matches: np.ndarray) -> Fill:
    """Average the matched patches, and add detail from the patch that is nearest to the mean."""
    patches = _extract_patches(exemplar, matches)
    mean = grid.average_patches(patches, np.ones(len(matches), np.float32))
    color_layers, coordinate_layers, window_layers = map(
        grid.assemble_layers,
        (
            patches,
            _extract_patches(make_pixel_grid(exemplar.shape), matches),
            np.broadcast_to(_HANN_WINDOW, (len(matches), *_HANN_WINDOW.shape)),
        ),
    )
    errors = np.stack([blur_gaussian(compute_squared_norm(x - mean), 1.5) for x in color_layers])
    costs = np.where(window_layers > 0, (errors[..., None] + 1e-6) / (window_layers + 0.1), np.inf)
    best_colors, source_coordinates = (
        np.take_along_axis(layers, costs.argmin(0, keepdims=True), 0)[0]
        for layers in (color_layers, coordinate_layers)
    )
    colors = blend_frequency_bands(mean, best_colors, (0.5, 0.2, 0.0))
    return Fill(grid.crop_padding(colors), grid.crop_padding(source_coordinates))
