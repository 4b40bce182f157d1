"""Writing a fill back at the resolution of the input image."""

import itertools

import cv2
import numpy as np

from npp_jax.imaging.blending import Fill
from npp_jax.imaging.filters import blur_masked, compute_squared_norm
from npp_jax.imaging.input_image import cast_like
from npp_jax.imaging.masks import (
    compute_distance_map,
    compute_interior_distance,
    dilate_mask,
    find_bounding_box,
)
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, resize_array, sample_image
from npp_jax.inpainting.fine_period import (
    WINDOW_SIZE,
    FinePattern,
    find_fine_frequencies,
    measure_fine_pattern,
)
from npp_jax.pipeline.crop import WorkingCrop

_TILE_SIZE = 512  # A fill is upsampled in tiles of this side, which bounds memory.
_MAX_FINE_PERIOD = 5  # In working pixels. The search resolves longer periods.


def paste_fill(
    crop: WorkingCrop, fill: Fill, hole: np.ndarray, color: np.ndarray, output: np.ndarray
) -> None:
    """Write `fill` into the hole of `output`, at the resolution of the input image.

    If the crop was downscaled, the frequencies that it lacks are copied from `color`, at
    `fill.source_coordinates`.

    Args:
        crop: The crop that was filled.
        fill: The (h, w) fill.
        hole: Full-resolution mask of the pixels to write, cropped to `crop.box`.
        color: (H, W, C) color channels of the input image.
        output: (H, W, C) array that is modified in place.
    """
    to_box = PixelTransform.from_shapes(crop.hole.shape, hole.shape)
    is_downscaled = crop.hole.shape != hole.shape
    original = np.ascontiguousarray(color[crop.box]) if is_downscaled else color
    original = original if original.dtype.kind == "u" else original.astype(np.float32, copy=False)
    # Interpolation reads nearby pixels, and all of them must be source pixels.
    clearance = compute_distance_map(~crop.source | crop.hole)
    colors, base = fill.colors, crop.image
    if fine_pattern := is_downscaled and _find_fine_pattern(crop, original, to_box.scale):
        # The crop holds only an alias of that pattern, so the whole band comes from `color`.
        colors = blur_masked(colors, crop.known | dilate_mask(crop.hole, 3), _MAX_FINE_PERIOD / 2)
        base = blur_masked(base, crop.known, _MAX_FINE_PERIOD / 2)
    rows, columns = find_bounding_box(hole)
    for top, left in itertools.product(
        range(rows.start, rows.stop, _TILE_SIZE), range(columns.start, columns.stop, _TILE_SIZE)
    ):
        tile = np.s_[
            top : min(top + _TILE_SIZE, rows.stop), left : min(left + _TILE_SIZE, columns.stop)
        ]
        if not (tile_mask := hole[tile]).any():
            continue
        if is_downscaled:
            points = to_box.invert().apply(
                make_pixel_grid(tile_mask.shape) + np.array([left, top], "f")
            )
            source_points = _interpolate_source_coordinates(fill.source_coordinates, points)
            sources = to_box.apply(source_points)
            if fine_pattern:
                sources = fine_pattern.register_sources(sources, to_box.apply(points))
            detail = sample_image(original, sources, cv2.INTER_LANCZOS4)
            detail = detail / np.float32(crop.white_level) - sample_image(base, source_points)
            has_detail = (
                sample_image(clearance, to_box.invert().apply(sources), cv2.INTER_NEAREST)[
                    ..., None
                ]
                > 1 + 4 / to_box.scale.min()
            )
            values = sample_image(colors, points) + np.where(has_detail, detail, 0)
        else:
            values = fill.colors[tile]
        values = values[tile_mask] * crop.white_level
        if output.dtype.kind != "f":
            values = cast_like(output, values)
        else:  # Floats have no fixed range, so clip to that of the crop.
            values = values.clip(min(crop.image.min(), 0) * crop.white_level, crop.white_level)
        output[crop.box][tile][tile_mask] = values


def _interpolate_source_coordinates(coordinates: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Sample `coordinates` at `points`: bilinearly, but by nearest neighbor across a seam."""
    linear, rounded = sample_image(coordinates, points, cv2.INTER_LINEAR), np.round(points)
    nearest = sample_image(coordinates, rounded, cv2.INTER_NEAREST) + points - rounded
    return np.where((compute_squared_norm(linear - nearest) < 0.25)[..., None], linear, nearest)


def _find_fine_pattern(
    crop: WorkingCrop, original: np.ndarray, scale: np.ndarray
) -> FinePattern | None:
    """Return the period, if any, that `original` has beside the hole and `crop` cannot resolve."""
    clearance = compute_interior_distance(crop.source & ~crop.hole) * scale.min()
    if not (has_room := clearance > 0.75 * WINDOW_SIZE).any():
        return None
    distance = np.where(has_room, compute_distance_map(crop.hole), np.inf)
    center = np.multiply(np.unravel_index(distance.argmin(), distance.shape), scale[::-1])
    top, left = center.astype(int) - WINDOW_SIZE // 2
    window = original[top : top + WINDOW_SIZE, left : left + WINDOW_SIZE].mean(-1)
    frequencies = find_fine_frequencies(window, _MAX_FINE_PERIOD * scale.max())
    if not len(frequencies):
        return None
    known = (
        resize_array(np.uint8(clearance > scale.max()), original.shape, cv2.INTER_NEAREST_EXACT) > 0
    )
    return measure_fine_pattern(
        np.where(known, original.mean(-1, np.float32), 0), known, frequencies
    )
