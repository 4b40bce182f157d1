"""The canvas of a completion: the image with its added margins, and the axes along which it wraps.

Masks are boolean (H, W), in the shape of the canvas.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npp_jax.geometry.chart import transform_chart
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.pipeline.alpha import fill_alpha
from npp_jax.pipeline.completion import FillRecord, FillSettings, fill_holes
from npp_jax.pipeline.limits import Padding
from npp_jax.pipeline.pattern_search import PatternHints
from npp_jax.pipeline.progress import scale_progress
from npp_jax.types import Progress

_MIN_SEAM_CLEARANCE = 8  # Known pixels between a hole and the line at which a canvas is unrolled.
_MAX_SEAM_RADIUS = 64  # Half the width of the band that is filled again across that line.


class Canvas(NamedTuple):
    """The image to complete."""

    image: InputImage  # 0 in the hole.
    hole: np.ndarray
    source: np.ndarray | None  # The pixels that may be copied, if the caller restricts them.
    wrap_axes: tuple[bool, bool]  # Whether the y axis wraps, and whether the x axis does.


def make_canvas(
    image: InputImage,
    hole: np.ndarray,
    source: np.ndarray | None,
    padding: Padding,
    wrap_axes: tuple[bool, bool],
) -> Canvas:
    """Copy `image`, erase its `hole`, and add `padding` to both."""
    if np.any(padding):
        pixels = np.pad(image.pixels, (*padding, (0, 0)))
        hole = np.pad(hole, padding, constant_values=True)
        source = None if source is None else np.pad(source, padding)
    else:
        pixels, hole = image.pixels.copy(), np.ascontiguousarray(hole)
    box = find_bounding_box(hole)
    np.copyto(pixels[box], 0, where=hole[box][..., None])
    return Canvas(image._replace(pixels=pixels), hole, source, wrap_axes)


def pad_hints(hints: PatternHints, padding: Padding) -> PatternHints:
    """Return `hints` in the pixels of a padded image. A plane continues from the image border."""
    if not np.any(padding):
        return hints
    planes = [np.pad(plane, padding, "edge") for plane in hints.planes]
    return _translate_cell(hints, (padding[0][0], padding[1][0]))._replace(planes=planes)


def fill_canvas(
    canvas: Canvas, settings: FillSettings, variant_count: int, progress: Progress
) -> tuple[list[np.ndarray], FillRecord]:
    """Fill `canvas.image` in place, and return the (H, W, C) pixels of each variant, best first.

    A wrapping axis is rolled so that the border of the array avoids the hole. If the hole spans
    the axis, a further pass fills the band across that border again.
    """
    image, hole = canvas.image, canvas.hole
    known = image.find_valid_pixels()
    box = find_bounding_box(hole)
    known[box] &= ~hole[box]
    source = known if canvas.source is None else known & canvas.source
    outputs = [image] + [
        image._replace(pixels=image.pixels.copy()) for _ in range(1, variant_count)
    ]

    def run_pass(
        images: Sequence[InputImage],
        target: np.ndarray,
        context: np.ndarray,
        shift: tuple[int, int],
        progress: Progress,
    ) -> FillRecord:
        def roll_array(array: np.ndarray) -> np.ndarray:
            return np.roll(array, shift, (0, 1)) if any(shift) else array

        rolled = [image._replace(pixels=roll_array(image.pixels)) for image in images]
        target, hints = roll_array(target), settings.hints
        if any(shift):
            planes = list(map(roll_array, hints.planes))
            hints = _translate_cell(hints, shift)._replace(planes=planes)
        record = fill_holes(
            rolled,
            target,
            roll_array(context),
            roll_array(source),
            settings._replace(hints=hints),
            progress,
            -np.array(shift[::-1]),
        )
        if image.has_alpha:
            fill_alpha(rolled, target)
        if any(shift):
            for output, result in zip(images, rolled, strict=True):
                output.pixels[:] = np.roll(result.pixels, (-shift[0], -shift[1]), (0, 1))
        return record

    first_pass, *seam_passes = itertools.product(
        *(_plan_axis_passes(hole, axis, wraps) for axis, wraps in enumerate(canvas.wrap_axes))
    )
    step = 1 / (1 + len(seam_passes) * variant_count)
    pass_progress = (scale_progress(progress, index * step, step) for index in itertools.count())
    (y_shift, _), (x_shift, _) = first_pass
    record = run_pass(outputs, hole, known, (y_shift, x_shift), next(pass_progress))
    for ((y_shift, rows), (x_shift, columns)), output in itertools.product(seam_passes, outputs):
        band = hole & rows[:, None] & columns
        run_pass([output], band, (known | hole) & ~band, (y_shift, x_shift), next(pass_progress))
    return [output.pixels for output in outputs], record


def _plan_axis_passes(hole: np.ndarray, axis: int, wraps: bool) -> list[tuple[int, np.ndarray]]:
    """Return each pass along `axis` as its roll and a 1-D mask of the indices that it fills."""
    size = hole.shape[axis]
    all_indices = np.ones(size, bool)
    occupied = np.flatnonzero(hole.any(1 - axis)) if wraps else np.zeros(0, int)
    if not len(occupied):
        return [(0, all_indices)]
    gaps = np.diff(occupied, append=occupied[0] + size)
    if gaps.max() > 2 * _MIN_SEAM_CLEARANCE:
        if min(occupied[0], size - 1 - occupied[-1]) >= min(gaps.max() // 4, _MAX_SEAM_RADIUS):
            return [(0, all_indices)]
        seam = int(occupied[gaps.argmax()] + (gaps.max() + 1) // 2)
        return [((size // 2 - seam) % size - size // 2, all_indices)]
    radius = min(max(size // 12, 2), _MAX_SEAM_RADIUS)
    return [(0, all_indices), (size // 2, (np.arange(size) + radius) % size < 2 * radius)]


def _translate_cell(hints: PatternHints, shift: tuple[int, int]) -> PatternHints:
    """Move `hints.cell` by `shift`, which is (rows, columns)."""
    if hints.cell is None:
        return hints
    transform = PixelTransform(offset=np.array(shift[::-1], float))
    return hints._replace(cell=transform_chart(hints.cell, transform))
