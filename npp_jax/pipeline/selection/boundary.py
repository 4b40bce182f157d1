"""Upsampling of a mask to full size, with its boundary moved onto the image's own edges.

A pixel is selected if its posterior log-odds are positive: SAM's interpolated logit, plus the
log-likelihood ratio of its color under two local Gaussians, for the object and the background.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.filters import blur_gaussian, blur_masked, compute_squared_norm
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import dilate_mask, find_bounding_box
from npp_jax.imaging.resampling import resize_image
from npp_jax.pipeline.crop import expand_box, offset_box
from npp_jax.pipeline.selection.candidates import CONFIDENT_LOGIT, MAX_HOLE_FRACTION, Candidate
from npp_jax.pipeline.selection.windows import WindowImage
from npp_jax.pretrained.vgg import convert_to_rgb
from npp_jax.types import Box

_BAND_RADIUS = 2  # In cells.
_COLOR_SIGMA = 2.0  # In cells: the extent of the local color models.
_MIN_VARIANCE = 0.04**2  # Of a color in [0, 1], summed over the channels.
_DENOISING_SIGMA = 0.125  # In cells: the blur of the likelihood ratio.
_MIN_ISLAND_CELLS = 3  # A smaller island is noise.
_TILE_SIDE = 128  # In pixels. Only the tiles on the boundary are read.


class CellColors(NamedTuple):
    """The color statistics of each cell of a window."""

    moments: np.ndarray  # (N, N, 4): the mean RGB in [0, 1], and the mean of its squared norm.
    black: float  # The input values that correspond to 0 and 1.
    white: float


class PackedMask(NamedTuple):
    """The part of a full-size mask within `box`, at one bit per pixel."""

    box: Box
    bits: np.ndarray

    def unpack_bits(self) -> np.ndarray:
        """Return the boolean mask of `box`."""
        return np.unpackbits(self.bits, 1, self.box[1].stop - self.box[1].start).view(bool)


def measure_cell_colors(pixels: WindowImage, side: int) -> CellColors:
    """Return the statistics of `pixels` on a grid of `side` x `side` cells."""
    moments = np.dstack([pixels.rgb, compute_squared_norm(pixels.rgb)])
    return CellColors(resize_image(moments, (side, side)), pixels.black, pixels.white)


def _fit_discriminant(logits: np.ndarray, colors: CellColors) -> np.ndarray:
    """Return the (N, N, 4) weights and offset that map an input color to a log-likelihood ratio."""
    # A cell on the boundary mixes both colors, so it counts for little.
    foreground, background = (
        blur_masked(
            colors.moments,
            np.clip(sign * logits / CONFIDENT_LOGIT, 0, 1) ** 2
            * np.where(cv2.erode((sign * logits > 0).view(np.uint8), np.ones((3, 3))), 1, 0.05),
            _COLOR_SIGMA,
        )
        for sign in (1, -1)
    )
    foreground_variance, background_variance = (
        (moments[..., 3] - compute_squared_norm(moments[..., :3])).clip(0)
        for moments in (foreground, background)
    )
    variance = _MIN_VARIANCE + (foreground_variance / 2 + background_variance / 2)
    value_range = colors.white - colors.black
    weights = (foreground - background)[..., :3] / (value_range * variance)[..., None]
    midpoint = colors.black + value_range * (foreground + background)[..., :3] / 2
    return np.dstack([weights, -(weights * midpoint).sum(-1)]).astype(np.float32)


def _interpolate_cells(cells: np.ndarray, cell_matrix: np.ndarray, box: Box) -> np.ndarray:
    """Interpolate `cells` at the pixels of `box`. The (3, 3) `cell_matrix` maps cells to pixels."""
    rows, columns = box
    matrix = cell_matrix[:2] - [[0, 0, columns.start], [0, 0, rows.start]]
    size = columns.stop - columns.start, rows.stop - rows.start
    return cv2.warpAffine(cells, matrix, size, borderMode=cv2.BORDER_REPLICATE)


def _split_cell_ranges(span: slice, scale: float, offset: float) -> list[tuple[slice, slice]]:
    """Split the pixels `span` of one axis into tiles, each with the cells that it interpolates."""
    tiles = [
        slice(start, min(start + _TILE_SIDE, span.stop))
        for start in range(span.start, span.stop, _TILE_SIDE)
    ]
    return [
        (
            tile,
            slice(
                max(int((tile.start - offset) / scale - 0.5), 0),
                int((tile.stop - offset) / scale + 1.5),
            ),
        )
        for tile in tiles
    ]


def _find_contours(mask: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Return each contour of uint8 `mask` with its area, which is positive only for a hole."""
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [(contour, cv2.contourArea(contour, oriented=True)) for contour in contours]


def _remove_pinholes(mask: np.ndarray, candidate: Candidate) -> None:
    """Erase the specks of the full-size uint8 `mask`, and the holes that `candidate` lacks."""
    cell_area, cells = float(candidate.transform.scale.prod()), candidate.mask.view(np.uint8)
    hole_areas = [area / 4 for _, area in _find_contours(cells) if area > 0]
    min_hole_area = cell_area * min([MAX_HOLE_FRACTION * np.count_nonzero(cells), *hole_areas])
    contours = _find_contours(mask)
    largest_area = max((-area for _, area in contours), default=0)
    min_island_area = min(_MIN_ISLAND_CELLS * cell_area, largest_area / 2)
    for contour, area in contours:
        if -min_island_area < area < min_hole_area:
            cv2.fillPoly(mask, [contour], (int(area > 0),))


def _compute_log_likelihood_ratio(
    color: np.ndarray, discriminant: np.ndarray, sigma: float
) -> np.ndarray:
    """Apply the (h, w, 4) `discriminant` to (h, w, C) `color`, then clip and blur the result."""
    rgb = np.ascontiguousarray(convert_to_rgb(color), np.float32)
    terms = cv2.multiply(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), discriminant)  # The alpha is 1.
    ratio = cv2.transform(terms, np.ones((1, 4))).reshape(color.shape[:2])
    ratio = np.maximum(ratio, -CONFIDENT_LOGIT)
    ratio = np.fmin(ratio, CONFIDENT_LOGIT)  # `fmin` replaces NaN.
    return blur_gaussian(ratio, sigma)


def upsample_mask(candidate: Candidate, image: InputImage, colors: CellColors) -> PackedMask:
    """Return the mask of `candidate` at the resolution of `image`. `colors` covers its window."""
    cells, transform = candidate.mask, candidate.transform
    if not cells.any():
        return PackedMask(np.s_[0:0, 0:0], np.zeros((0, 0), np.uint8))
    rows, columns = find_bounding_box(cells, _BAND_RADIUS)
    edges = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
    start, stop = edges * transform.scale + transform.offset
    left, top = np.floor(start).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(stop), candidate.window[2:]).astype(int).tolist()
    extent = np.s_[top:bottom, left:right]
    mask = np.zeros((bottom - top, right - left), np.uint8)

    # Color may move a boundary by a cell or two, but may not open holes where SAM is unsure.
    is_near_boundary = dilate_mask(cells, _BAND_RADIUS) & dilate_mask(~cells, _BAND_RADIUS)
    logits = np.where(is_near_boundary, candidate.logits, np.where(cells, 2, -2) * CONFIDENT_LOGIT)
    logits = logits.astype(np.float32)
    discriminant, cell_matrix = _fit_discriminant(logits, colors), transform.matrix
    sigma = max(_DENOISING_SIGMA * float(transform.scale.mean()), 0.5)
    ranges = map(_split_cell_ranges, extent, transform.scale[::-1], transform.offset[::-1])
    for (rows, cell_rows), (columns, cell_columns) in itertools.product(*ranges):
        box, cell_logits = (rows, columns), logits[cell_rows, cell_columns]
        tile = mask[offset_box(box, extent, -1)]
        if cell_logits.min() > CONFIDENT_LOGIT:
            tile[:] = 1
        elif cell_logits.max() >= -CONFIDENT_LOGIT:
            padded = expand_box(box, round(2 * sigma), image.pixels.shape)
            ratio = _compute_log_likelihood_ratio(
                image.color[padded], _interpolate_cells(discriminant, cell_matrix, padded), sigma
            )
            prior = _interpolate_cells(logits, cell_matrix, box)
            tile[:] = prior + ratio[offset_box(box, padded, -1)] > 0
    _remove_pinholes(mask, candidate)
    return PackedMask(extent, np.packbits(mask, 1))
