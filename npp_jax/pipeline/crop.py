"""Working crops: the neighborhood of a hole, cropped from the input image and downscaled.

Time and memory therefore depend on the size of the hole, not on that of the image. (H, W) is the
shape of the input image, and (h, w) that of a crop.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError, MaskPolarityError
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import dilate_mask, find_bounding_box
from npp_jax.imaging.resampling import (
    PixelTransform,
    resize_array,
    resize_image,
)
from npp_jax.types import Box

MIN_KNOWN_PIXELS = 64  # The fewest source pixels that a crop may have.
_WORKING_PIXEL_COUNT = 700 * 700
_MIN_CONTEXT_MARGIN = 320  # Pixels kept on each side of a hole, however small it is.
_BOUNDARY_WIDTH = 2  # Pixels around a hole that are discarded: objects often exceed their masks.
_OUTLIER_GRID_SIZE = 16  # Blocks per side whose peaks give the typical range of a float image.
_OUTLIER_RATIO = 8  # A value above 1 and this many times the typical peak is extreme.
_UNIT_RANGE_OUTLIER_RATIO = 64  # The same up to 1, where an 8-bit image has such highlights too.
_INLIER_RATIO = 2  # Extreme values are clipped to the largest within this ratio, as is their glow.
_OUTLIER_CONTEXT_WIDTH = 8


class WorkingCrop(NamedTuple):
    """One box of the input image, at working resolution."""

    box: Box
    image: np.ndarray  # (h, w, C) floats with a maximum magnitude of 1; 0 where unknown.
    known: np.ndarray  # (h, w) bool: the pixels that a fill must match.
    source: np.ndarray  # (h, w) bool: the known pixels that may be trained on and copied.
    hole: np.ndarray  # (h, w) bool: the pixels to fill.
    white_level: float  # The input value that corresponds to 1 in `image`.

    @property
    def transform(self) -> PixelTransform:
        """The map from the pixels of this crop to those of the input image."""
        return PixelTransform.from_box(self.box, self.hole.shape)

    def downsample_mask(self, mask: np.ndarray) -> np.ndarray:
        """Crop and resize an (H, W) mask to (h, w)."""
        return resize_image(mask[self.box], self.hole.shape) > 0.5


def expand_to_context(hole_box: Box, shape: tuple[int, ...]) -> Box:
    """Add a context margin to `hole_box`, and shift the result into an image of `shape`."""
    margin = max(_MIN_CONTEXT_MARGIN, int(1.5 * max(span.stop - span.start for span in hole_box)))

    def expand_span(span: slice, size: int) -> slice:
        length = min(span.stop - span.start + 2 * margin, size)
        start = min(max(span.start - margin, 0), size - length)
        return slice(start, start + length)

    return expand_span(hole_box[0], shape[0]), expand_span(hole_box[1], shape[1])


def expand_box(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """Add `margin` pixels to each side of `box`, and clip it to an image of `shape`."""
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, size))
        for span, size in zip(box, shape, strict=False)
    )
    return rows, columns


def offset_box(box: Box, parent: Box, sign: int = 1) -> Box:
    """Convert `box` from the pixels of `parent` to those of its image, or back if `sign` is -1."""
    rows, columns = (
        slice(span.start + sign * origin.start, span.stop + sign * origin.start)
        for span, origin in zip(box, parent, strict=True)
    )
    return rows, columns


def split_components(
    mask: np.ndarray, block_size: int = _MIN_CONTEXT_MARGIN // 2
) -> Iterator[tuple[Box, np.ndarray]]:
    """Split an (H, W) `mask` into the connected components of its max-pooling by `block_size`.

    Yields:
        Each component's bounding box with a margin of one pixel, and its mask cropped to that box.
    """
    rows, columns = find_bounding_box(mask)
    if rows.start == rows.stop:
        return
    # The blocks are aligned with the image, so distant components do not affect each other.
    extent = (
        slice(rows.start // block_size * block_size, rows.stop),
        slice(columns.start // block_size * block_size, columns.stop),
    )
    cropped = mask[extent]
    occupied_rows = [
        cropped[top : top + block_size].any(0) for top in range(0, len(cropped), block_size)
    ]
    occupied = np.logical_or.reduceat(occupied_rows, np.arange(0, cropped.shape[1], block_size), 1)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(occupied.astype(np.uint8))
    for label in range(1, count):
        left, top, width, height = stats[label, :4].tolist()
        selected = labels[top : top + height, left : left + width] == label
        box = np.s_[
            top * block_size : (top + height) * block_size,
            left * block_size : (left + width) * block_size,
        ]
        selected = selected.repeat(block_size, 1).repeat(block_size, 0)
        component = cropped[box] & selected[: cropped[box].shape[0], : cropped[box].shape[1]]
        tight_box = find_bounding_box(component)
        image_box = offset_box(offset_box(tight_box, box), extent)
        padded_box = expand_box(image_box, 1, mask.shape)
        yield padded_box, embed_mask(component[tight_box], image_box, padded_box)


def embed_mask(mask: np.ndarray, box: Box, parent: Box) -> np.ndarray:
    """Pad `mask`, which covers `box`, so that it covers the enclosing box `parent`."""
    result = np.zeros([span.stop - span.start for span in parent], bool)
    result[offset_box(box, parent, -1)] = mask
    return result


def group_holes(hole: np.ndarray, source: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    """Split a nonempty (H, W) `hole` into groups of nearby components.

    Returns:
        For each group, its context box and its mask cropped to that box. A box with few pixels of
        the (H, W) mask `source` is enlarged to contain all of them.
    """

    def crop_group(group_box: Box, group_mask: np.ndarray) -> tuple[Box, np.ndarray]:
        tight_box = find_bounding_box(group_mask)
        hole_box = offset_box(tight_box, group_box)
        box = expand_to_context(hole_box, hole.shape)
        if np.count_nonzero(source[box]) < _MIN_CONTEXT_MARGIN**2 / 4:
            extent = source.copy()
            extent[group_box] |= group_mask
            box = find_bounding_box(extent, _MIN_CONTEXT_MARGIN)
        return box, embed_mask(group_mask[tight_box], hole_box, box)

    if max(hole.shape) <= 4 * _MIN_CONTEXT_MARGIN:
        return [crop_group(np.s_[0 : hole.shape[0], 0 : hole.shape[1]], hole)]
    return list(itertools.starmap(crop_group, split_components(hole)))


def clip_outliers(image: np.ndarray, context: np.ndarray) -> np.ndarray:
    """Clip the extreme values of a float image, such as a highlight or a no-data marker.

    A value is extreme if its magnitude far exceeds both the peaks of most of the
    image and the values next to the hole. A sparse but widespread pattern is therefore kept.

    Args:
        image: (h, w, C) finite values, which are 0 where unknown.
        context: (N, C) known values next to the hole.
    """
    if not image.any():
        return image
    magnitude = peaks = np.abs(image)
    for axis in (0, 1):
        starts = np.linspace(0, image.shape[axis], _OUTLIER_GRID_SIZE, endpoint=False).astype(int)
        peaks = np.maximum.reduceat(peaks, starts, axis)
    peaks = peaks.max(-1)
    level = np.quantile(peaks[peaks > 0], 0.7)
    if context.size:
        level = max(level, np.quantile(np.abs(context).max(-1), 0.9))
    if peaks.max() <= max(_OUTLIER_RATIO * level, min(_UNIT_RANGE_OUTLIER_RATIO * level, 1)):
        return image
    is_inlier = magnitude <= _INLIER_RATIO * level
    return image.clip(image.min(where=is_inlier, initial=0), image.max(where=is_inlier, initial=0))


def make_working_crop(
    color: np.ndarray, known: np.ndarray, source: np.ndarray, box: Box, hole: np.ndarray
) -> WorkingCrop:
    """Crop an image to `box`, downscale it if it is large, and normalize it.

    Checkpoint names hash the returned arrays, so even their rounding must not change.

    Args:
        color: (H, W, C) color channels of the input image.
        known: (H, W) mask of the valid pixels. The others have no effect.
        source: (H, W) mask of the pixels that may be trained on and copied.
        box: The rows and columns to crop.
        hole: Mask of the pixels to fill, already cropped to `box`.
    """
    scale = np.sqrt(hole.size / _WORKING_PIXEL_COUNT)
    shape = hole.shape if scale < 1.15 else tuple(max(round(n / scale), 8) for n in hole.shape)
    # The fraction of each working pixel that a mask covers. uint16 takes half the memory of floats.
    known_fraction, source_fraction, hole_fraction = (
        resize_array(mask * np.uint16(65535), shape, cv2.INTER_AREA) / np.float32(65535)
        for mask in (known[box], source[box], hole)
    )
    # Use the strictest mask that keeps enough pixels: with dust or a mesh, most are next to a hole.
    radius = int(np.ceil(_BOUNDARY_WIDTH * shape[0] / hole.shape[0]))
    masks = (~dilate_mask(known_fraction < 1, radius), known_fraction == 1, known_fraction > 0.25)
    crop_known = next(mask for mask in masks if mask.sum() >= 0.4 * masks[-1].sum())

    pixels = color[box] if color.dtype.kind == "u" else color[box].astype(np.float32)
    pixels = cv2.copyTo(pixels, known[box].view(np.uint8), np.zeros(pixels.shape, pixels.dtype))
    pixels = resize_array(pixels, shape, cv2.INTER_AREA).reshape(*shape, -1)
    image = pixels * (crop_known / np.maximum(known_fraction, 0.25))[..., None]
    if color.dtype.kind == "f":
        near_hole = dilate_mask(hole_fraction > 0, _OUTLIER_CONTEXT_WIDTH)
        image = clip_outliers(image, image[near_hole & crop_known])
    white_level = float(np.abs(image).max()) or 1.0
    crop_source = crop_known & (source_fraction >= known_fraction)
    return WorkingCrop(
        box, image / white_level, crop_known, crop_source, hole_fraction > 0, white_level
    )


def make_source_crop(
    image: InputImage, mask: ArrayLike | None, box: Box | None = None
) -> WorkingCrop:
    """Return a crop for analyzing the pattern in `mask`. Its `hole` equals its `source`.

    Args:
        image: The input image.
        mask: The pixels to analyze, or None for all valid pixels.
        box: The rows and columns to crop, or None for the whole image.

    Raises:
        InputError: The crop has fewer than `MIN_KNOWN_PIXELS` source pixels. If `mask` is given,
            the error is a MaskPolarityError.
    """
    valid = image.find_valid_pixels()
    source = valid if mask is None else valid & image.validate_mask(mask, "mask")
    box = box or np.s_[0 : valid.shape[0], 0 : valid.shape[1]]
    if np.count_nonzero(source[box]) >= MIN_KNOWN_PIXELS:
        crop = make_working_crop(image.color, source, source, box, source[box])
        if crop.source.sum() >= MIN_KNOWN_PIXELS:
            return crop._replace(hole=crop.source)
    shortage = f"fewer than {MIN_KNOWN_PIXELS} valid pixels to learn from"
    if mask is None:
        raise InputError(f"the image has {shortage}")
    raise MaskPolarityError(f"the mask selects {shortage}; if black marks them, invert the mask")
