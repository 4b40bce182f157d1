"""Image quilting: tile the output with overlapping patches, cut where they differ least.

The result is a map of exemplar coordinates, so every image that is aligned with the exemplar can
be rendered with the same layout. Positions in this module are (row, column).
"""

import itertools
from typing import Any

import cv2
import numpy as np
from skimage.segmentation import watershed

from npp_jax.errors import InputError
from npp_jax.imaging.filters import blur_gaussian, compute_squared_norm
from npp_jax.imaging.masks import compute_distance_map

_MIN_PATCH_SIDE, _MAX_PATCH_SIDE = 9, 180
_MAX_OVERLAP = 60
# A large output is quilted from an intermediate texture of this side plus one unit cell. Its
# patches are large whatever the exemplar's size, which bounds the cost per output pixel.
_INTERMEDIATE_SIDE = 1024
_SOURCE_MARGIN = 2  # Pixels this close to the boundary of the source mask are not copied.
_MAX_CANDIDATES = 1200  # Per output patch. Larger candidate sets are sampled randomly.
_SEARCH_ROUNDS = ((48, 100), (400, 1))  # (pixels compared, candidates kept) in each round.


class _PatchIndex:
    """The patches that lie inside a source mask, indexed by their phase in a lattice.

    Two positions have the same phase if they differ by a lattice vector.

    Attributes:
        patch_shape: (2,) height and width of every patch, at most `max_shape`.
        corners: (N, 2) top left corners, sorted by phase.
        phases: (N,) their phases.
    """

    def __init__(
        self, source: np.ndarray, lattice: np.ndarray, max_shape: np.ndarray, max_side: int
    ) -> None:
        # An integer lattice has |det| phases, one per pixel of its unit cell. Its adjugate (up to
        # sign) maps a position to its lattice coordinates times |det|, which are integers.
        self._phase_count = abs(round(np.linalg.det(lattice)))
        self._adjugate = np.rint(np.linalg.inv(lattice) * self._phase_count).astype(int)
        side = np.clip(0.36 * np.sqrt(source.sum()), _MIN_PATCH_SIDE, max_side)
        # Shrink the patches until every phase occurs, on average at two or more corners, and the
        # corner count is at least 20% of the area of `source`.
        while True:
            self.patch_shape = np.minimum(int(side), max_shape)
            kernel = np.ones(self.patch_shape, np.uint8)
            # Erosion anchored at (0, 0) keeps the top left corners of the patches inside `source`.
            corners = np.argwhere(
                cv2.erode(source.view(np.uint8), kernel, anchor=(0, 0), borderValue=(0,))
            )
            phases = self._compute_phase(corners)
            has_enough_corners = len(corners) >= max(2 * self._phase_count, 0.2 * source.sum())
            if side <= _MIN_PATCH_SIDE or (
                has_enough_corners and len(np.unique(phases)) == self._phase_count
            ):
                break
            side = max(0.8 * side, _MIN_PATCH_SIDE)
        if not len(corners):
            raise InputError(
                "the region to learn from is too narrow; it must contain a square of "
                f"{_MIN_PATCH_SIDE + 2 * _SOURCE_MARGIN} pixels per side"
            )
        order = np.argsort(phases, kind="stable")
        self.corners, self.phases = corners[order], phases[order]

    def _compute_phase(self, positions: np.ndarray) -> np.ndarray:
        """Encode the fractional lattice coordinates of (..., 2) positions as one integer each."""
        return (positions @ self._adjugate % self._phase_count) @ [self._phase_count, 1]

    def sample_candidates(self, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return corners with the phase of `position`, or of any phase if there are none."""
        phase = self._compute_phase(position)
        start, stop = np.searchsorted(self.phases, [phase, phase + 1])
        corners = self.corners[start:stop] if stop > start else self.corners
        if len(corners) > _MAX_CANDIDATES:
            return corners[rng.integers(len(corners), size=_MAX_CANDIDATES)]
        return corners


def _compute_patch_starts(length: int, patch_side: int, wraps: bool) -> np.ndarray:
    """Return where patches start along an output axis, overlapping by a third or `_MAX_OVERLAP`."""
    stride = patch_side - min(patch_side // 3, _MAX_OVERLAP)
    # -(-a // b) is ceiling division. With `wraps`, the starts are modulo `length`.
    if wraps:
        return (
            np.linspace(0, length, -(-length // stride), endpoint=False).astype(int)
            - patch_side // 2
        )
    return np.linspace(0, length - patch_side, -(-(length - patch_side) // stride) + 1).astype(int)


def _compute_match_errors(
    exemplar: np.ndarray, corners: np.ndarray, offsets: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Return the errors of the patches at (N, 2) `corners` against (P, C) `target` colors.

    Patches are compared at the (P, 2) `offsets` from their corners. Each squared error is divided
    by the contrast of patch and target, since low-contrast patches would otherwise be favored.
    """
    strides = np.array([exemplar.shape[1], 1])
    indices = (corners @ strides)[:, None] + offsets @ strides
    colors = np.take(exemplar.reshape(-1, exemplar.shape[2]), indices, 0).reshape(len(corners), -1)
    error = compute_squared_norm(colors - target.ravel())
    contrast = compute_squared_norm(colors - np.tile(target.mean(0), len(target)))
    # The caller multiplies by a reuse penalty. Adding 0.02 lets it rank patches with zero error.
    return error / (contrast + len(target) * (target.var(0).sum() + 1e-6)) + 0.02


def _compute_patch_mask(
    existing: np.ndarray, patch: np.ndarray, overlap: np.ndarray, border: np.ndarray
) -> np.ndarray:
    """Return the (h, w) mask of the pixels to take from `patch`.

    Pixels outside `overlap` are taken, and those of `overlap` on `border` are not. Between them,
    the seam follows the minima of the difference between `existing` and `patch`.
    """
    markers = np.where(overlap, border.astype(int), 2)  # 1: existing, 2: patch, 0: undecided.
    if not (markers == 1).any():
        return np.ones_like(overlap)
    difference = blur_gaussian(np.sqrt(compute_squared_norm(existing - patch)), 1.5)
    # Only markers next to undecided pixels affect the result, and each marker costs a heap entry.
    is_active = cv2.dilate((markers == 0).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    # Watershed boundaries follow maxima, so negate `difference`.
    return ~overlap | (watershed(-difference, markers, mask=is_active) == 2)


def quilt_texture(
    exemplar: np.ndarray,
    source: np.ndarray,
    lattice: np.ndarray,
    shape: tuple[int, int],
    wrap: tuple[bool, bool],
    seed: int,
    window: np.ndarray | None = None,
) -> np.ndarray:
    """Return the (H, W, 2) position in `exemplar` that each output pixel copies.

    Args:
        exemplar: (h, w, C) rectified colors.
        source: (h, w) bool, True where pixels may be copied.
        lattice: (2, 2) integer basis, one vector per row. Patches are shifted by lattice vectors
            only. The identity allows every shift.
        shape: (H, W).
        wrap: Whether the output wraps vertically and horizontally.
        seed: Seeds the choice of patches.
        window: The top left corner of a crop of `exemplar` to start from. Only its missing pixels
            and its wrapping edges are then quilted.

    Raises:
        InputError: If no patch fits inside `source`.
    """
    rng = np.random.default_rng(seed)
    rows, columns = (_INTERMEDIATE_SIDE + np.abs(lattice).sum(0)).tolist()
    if shape[0] * shape[1] <= 2 * rows * columns:
        indices = _quilt_indices(exemplar, source, lattice, shape, wrap, rng, window)
    else:
        intermediate = _quilt_indices(
            exemplar, source, lattice, (rows, columns), (False, False), rng, window
        )
        # Patches keep their phase, so the intermediate texture has the exemplar's lattice.
        colors = exemplar.reshape(source.size, -1)[intermediate]
        everywhere = np.ones((rows, columns), bool)
        window = None if window is None else np.zeros(2, int)
        indices = _quilt_indices(
            colors, everywhere, lattice, shape, wrap, rng, window, _INTERMEDIATE_SIDE
        )
        indices = intermediate.ravel()[indices]
    return np.stack(np.divmod(indices, source.shape[1]), -1)


def _quilt_indices(
    exemplar: np.ndarray,
    source: np.ndarray,
    lattice: np.ndarray,
    shape: tuple[int, int],
    wrap: tuple[bool, bool],
    rng: np.random.Generator,
    window: np.ndarray | None,
    max_patch_side: int = _MAX_PATCH_SIDE,
) -> np.ndarray:
    """Quilt one level of `quilt_texture`, and return (H, W) flat indices into `source`."""
    source = compute_distance_map(~np.pad(source, 1))[1:-1, 1:-1] > _SOURCE_MARGIN
    # Along a wrapping axis, a patch spans at most 2/3 of the output, so it cannot overlap itself.
    wrapped_limit = np.multiply(shape, 2) // 3
    max_shape = np.where(wrap, np.maximum(wrapped_limit, 1), shape)
    patch_index = _PatchIndex(source, lattice, max_shape, max_patch_side)
    height, width = patch_shape = patch_index.patch_shape
    blurred = blur_gaussian(exemplar, 1.0)
    colors, blurred_colors = (each.reshape(source.size, -1) for each in (exemplar, blurred))
    exemplar_indices = np.arange(source.size, dtype=np.int32).reshape(source.shape)
    usage_window = np.outer(np.hanning(height), np.hanning(width))
    # Output position p copies an exemplar position with the phase of `origin` + p, if there is one.
    origin = rng.integers(1000, size=2) if window is None else window
    indices = np.zeros(shape, np.int32)
    filled, usage_map = np.zeros(shape, bool), np.zeros(source.shape, np.float32)
    if window is not None:
        window_box = np.s_[window[0] : window[0] + shape[0], window[1] : window[1] + shape[1]]
        output_box = tuple(map(slice, source[window_box].shape))
        filled[output_box], indices[output_box] = source[window_box], exemplar_indices[window_box]
        # Clear the first and last row or column of each wrapping axis, so that they are quilted.
        for axis in np.flatnonzero(wrap):
            np.moveaxis(filled, axis, 0)[[0, -1]] = False
        indices[~filled] = 0

    for top, left in itertools.product(*map(_compute_patch_starts, shape, patch_shape, wrap)):
        rows, columns = top + np.arange(height), left + np.arange(width)
        destination: Any = np.s_[top : top + height, left : left + width]
        if filled[destination].shape != (height, width) or min(top, left) < 0:
            destination = np.ix_(rows % shape[0], columns % shape[1])  # Much slower than slices.
        if (overlap := filled[destination]).all():
            continue

        # Choose the patch that best matches the overlap, with a penalty for reuse and some noise.
        corners = patch_index.sample_candidates(origin + np.array([top, left]), rng)
        usage = usage_map[tuple((corners + patch_shape // 2).T)]
        penalty = (1 + 0.5 * (usage - usage.min())) * rng.uniform(1, 1.2, len(corners))
        existing, overlap_indices = indices[destination], np.flatnonzero(overlap)
        for pixel_count, keep_count in _SEARCH_ROUNDS if overlap.any() else ():
            samples = overlap_indices[rng.integers(len(overlap_indices), size=pixel_count)]
            offsets = np.stack(np.divmod(samples, width), -1)
            # The blurred colors that the output already has at `offsets`.
            target = blurred_colors[existing[offsets[:, 0], offsets[:, 1]]]
            order = np.argsort(penalty * _compute_match_errors(blurred, corners, offsets, target))
            corners, penalty = corners[order[:keep_count]], penalty[order[:keep_count]]
        corner = corners[penalty.argmin()]
        patch_box = np.s_[corner[0] : corner[0] + height, corner[1] : corner[1] + width]

        # A seam is required on each side of the patch, except along a non-wrapping output edge.
        border = np.zeros_like(overlap)
        border[[0, -1]] |= (wrap[0] | (rows[[0, -1]] != (0, shape[0] - 1)))[:, None]
        border[:, [0, -1]] |= wrap[1] | (columns[[0, -1]] != (0, shape[1] - 1))
        patch_mask = _compute_patch_mask(
            np.take(colors, existing, 0), exemplar[patch_box], overlap, border
        )
        indices[destination] = np.where(patch_mask, exemplar_indices[patch_box], existing)
        filled[destination] = True
        usage_map[patch_box] += usage_window
    return indices
