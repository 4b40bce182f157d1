"""Rectified exemplars of an input image, and the textures and tiles quilted from them.

A `size` is (width, height) in output pixels. A `shape` is (rows, columns) in exemplar pixels.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.imaging.input_image import InputImage, cast_like, validate_image
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.pipeline.crop import WorkingCrop, make_source_crop, offset_box
from npp_jax.pipeline.exemplar_search import find_exemplar, sample_exemplar_colors
from npp_jax.pipeline.request import Request, select_valid_pixels
from npp_jax.pipeline.value_range import suppress_outliers
from npp_jax.texture.lighting import estimate_evident_lighting, estimate_gradient
from npp_jax.texture.quilting import quilt_texture
from npp_jax.texture.rectification import (
    RectifiedExemplar,
)
from npp_jax.texture.rendering import (
    TextureLayout,
    divide_lighting,
    make_sampler,
    match_exemplar_colors,
    render_texture,
    rotate_normals,
)
from npp_jax.types import Box

# For each value of `wrap`: whether the y axis wraps, and whether the x axis does.
WRAP_AXES = {"none": (False, False), "x": (False, True), "y": (True, False), "both": (True, True)}
MIN_TEXTURE_SIDE, MAX_TEXTURE_SIDE = 16, 8192
# The search resamples its crop to a square, so only a section of a longer strip is used.
_MAX_SOURCE_ASPECT, _MIN_SECTION_LENGTH = 6, 800
_MIN_COVERAGE = 0.88  # The fraction of a tile that keeps the arrangement of the input image.


class Texture(NamedTuple):
    """A synthesized texture."""

    image: np.ndarray  # In the dtype of the input, without alpha.
    region: np.ndarray  # (H, W) bool: the input pixels that it was synthesized from.
    pattern: str  # A description of the pattern; empty if there is none.
    reconstruction: np.ndarray | None = None  # Of the input, if the generator was fitted.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        size = f"{self.image.shape[1]} x {self.image.shape[0]} pixels"
        return f"{self.pattern or 'no period found'}; {size}"


# Called with (request, group, size, wrap). The request has the image that it was fitted to, but
# may have another seed and progress callback.
type Synthesizer = Callable[[Request, int, tuple[int, int], str], Texture]


class TextureSource(NamedTuple):
    """An exemplar, and the input pixels that it was rectified from."""

    image: InputImage
    selection: np.ndarray  # (H, W) bool: the valid pixels within the mask.
    crop: WorkingCrop
    exemplar: RectifiedExemplar
    description: str  # Of the pattern; empty if there is none.
    is_lattice: bool = False  # Whether the pattern repeats along both axes.
    lighting: np.ndarray | None = None  # (h, w, C): the exemplar's gain, if already estimated.

    @property
    def pitch(self) -> np.ndarray:
        """The (height, width) of an exemplar pixel, in input-image pixels."""
        return self.exemplar.pitch * self.crop.transform.scale.mean()


def validate_texture_options(size: tuple[int, int] | None, wrap: str) -> None:
    """Raise InputError if `size` is out of range or `wrap` is not a key of `WRAP_AXES`."""
    if wrap not in WRAP_AXES:
        raise InputError(f"wrap is {wrap!r}; choose from {', '.join(WRAP_AXES)}")
    if size is not None and not (MIN_TEXTURE_SIDE <= min(size) <= max(size) <= MAX_TEXTURE_SIDE):
        raise InputError(
            f"size is {size}; expected a width and a height of "
            f"{MIN_TEXTURE_SIDE} to {MAX_TEXTURE_SIDE} pixels"
        )


def _roll_to_lowest_gradient(
    source_indices: np.ndarray, colors: np.ndarray, wrap_axes: tuple[bool, bool]
) -> np.ndarray:
    """Roll the (row, column) `source_indices` so that each wrapping border has the least gradient.

    An edge of the pattern that lay on the border could be split between the two sides.
    """
    if not any(wrap_axes):
        return source_indices
    texture = colors[source_indices[..., 0], source_indices[..., 1]]
    for axis in np.flatnonzero(wrap_axes):
        gradient = np.abs(texture - np.roll(texture, 1, axis)).mean((1 - axis, 2))
        border_index = (gradient + np.roll(gradient, 1) + np.roll(gradient, -1)).argmin()
        source_indices = np.roll(source_indices, -border_index, axis)
    return source_indices


def _choose_source_box(selection: np.ndarray) -> Box:
    """Return the bounding box of `selection` or, if that is a long strip, its fullest section."""
    box = find_bounding_box(selection)
    shape = np.array(selection[box].shape)
    max_length = max(_MAX_SOURCE_ASPECT * shape.min(), _MIN_SECTION_LENGTH)
    if shape.max() <= max_length:
        return box
    shape = np.minimum(shape, max_length)
    (top, left), _ = find_best_window(selection[box], shape)
    return offset_box(np.s_[top : top + shape[0], left : left + shape[1]], box)


def extract_texture_source(request: Request, mask: ArrayLike | None) -> TextureSource:
    """Rectify the largest surface within `mask`, as `find_exemplar` describes."""
    request.progress("finding the pattern", 0)
    image, selection = request.image, select_valid_pixels(request.image, mask)
    box = find_bounding_box(selection) if request.hints.planes else _choose_source_box(selection)
    crop = make_source_crop(image, mask, box)
    return TextureSource(image, selection, crop, *find_exemplar(request, selection, crop))


def make_texture_layout(
    source: TextureSource,
    shape: np.ndarray,
    wrap: str,
    even_light: bool,
    seed: int,
    window_corner: np.ndarray | None = None,
) -> TextureLayout:
    """Quilt a layout of `shape` from the exemplar.

    Args:
        even_light: Divide out the evident lighting, instead of only its gradient. It has no effect
            if `source.lighting` is set.
        window_corner: (row, column) of an exemplar window whose arrangement the layout keeps.
    """
    exemplar, wrap_axes, (rows, columns) = source.exemplar, WRAP_AXES[wrap], map(int, shape)
    colors = sample_exemplar_colors(source.crop, exemplar)
    estimate_lighting = estimate_evident_lighting if even_light else estimate_gradient
    lighting = estimate_lighting(colors, exemplar) if source.lighting is None else source.lighting
    colors /= lighting
    source_indices = quilt_texture(
        colors, exemplar.source, exemplar.lattice, (rows, columns), wrap_axes, seed, window_corner
    )
    source_indices = _roll_to_lowest_gradient(source_indices, colors, wrap_axes)
    # No offset: samplers read the crop's box of the input image, not the whole image.
    points = PixelTransform(source.crop.transform.scale).apply(exemplar.points)
    return TextureLayout(source_indices[..., ::-1], points, lighting, wrap_axes)


def render_colors(
    source: TextureSource,
    layout: TextureLayout,
    size: tuple[int, int],
    matches_colors: bool = False,
) -> np.ndarray:
    """Render `layout` as a (height, width, C) image in the dtype of the input.

    With `matches_colors`, it gets the mean color and the contrast of the whole exemplar.
    """
    colors, selected = source.image.color[source.crop.box], source.selection[source.crop.box]
    sampler = divide_lighting(layout, make_sampler(layout, colors, selected, size))
    texture = render_texture(layout, sampler, size)
    if matches_colors:
        match_exemplar_colors(texture, layout, sampler, source.exemplar.source)
        # The contrast gain must not add values that the source lacks.
        np.clip(texture, colors[selected].min(), colors[selected].max(), out=texture)
    return cast_like(colors[selected], texture)


def find_best_window(mask: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, float]:
    """Find the window of `shape` that contains the most of `mask`, the most central among ties.

    Returns:
        The (row, column) of its top-left corner, and the fraction of it that `mask` covers.
    """
    rows, columns = np.minimum(shape, mask.shape)
    integral = cv2.integral(mask.view(np.uint8))
    counts = (
        integral[rows:, columns:]
        - integral[:-rows, columns:]
        - integral[rows:, :-columns]
        + integral[:-rows, :-columns]
    )
    corners = np.argwhere(counts == counts.max())
    return corners[np.abs(corners - corners.mean(0)).sum(1).argmin()], counts.max() / shape.prod()


def choose_tile_shape(
    source: TextureSource, cells: tuple[int, int] | None, size: tuple[int, int] | None
) -> np.ndarray:
    """Return the (rows, columns) of a tile in exemplar pixels, which is a multiple of the cell.

    Args:
        cells: The number of cells along x and y. By default, as many as the exemplar covers.
        size: The output (width, height), whose aspect ratio the default approximates.

    Raises:
        InputError: A side exceeds `MAX_TEXTURE_SIDE`.
    """
    usable, cell = source.exemplar.source, source.exemplar.cell
    aspect = np.array(usable.shape) if size is None else size[::-1] / source.pitch
    max_extent = aspect * np.divide(usable.shape, aspect).min()
    for fraction in np.arange(1, 0.25, -0.04):
        counts = np.maximum(fraction * max_extent / cell + 0.1, 1).astype(int)
        if find_best_window(usable, counts * cell)[1] >= _MIN_COVERAGE:
            break
    if cells is None and size is not None:
        # A strip has more material than its largest window, so use that before enlarging.
        extent = aspect * min(np.sqrt(usable.sum() / aspect.prod()), 1)
        if extent.prod() > 2 * (counts * cell).prod():
            counts = np.maximum(extent / cell, 1).astype(int)
    if cells is not None:
        counts = np.where(cell > 1, cells[::-1], counts)
    elif size is not None:
        # Rounding down to whole cells changes the aspect ratio, so extend the shorter axis.
        extent = aspect * (counts * cell / aspect).max()
        # The axis with the larger cell is rounded first, and the other follows its scale.
        axis = cell.argmax()
        extent *= max(round(extent[axis] / cell[axis]), 1) * cell[axis] / extent[axis]
        counts = np.maximum(np.rint(extent / cell), 1).astype(int)
    if (side := (counts * cell).max()) > MAX_TEXTURE_SIDE:
        raise InputError(f"cells would span {side} pixels; the maximum is {MAX_TEXTURE_SIDE}")
    return counts * cell


def render_material_map(
    source: TextureSource,
    layout: TextureLayout,
    values: np.ndarray,
    size: tuple[int, int],
    normal_convention: str | None,
) -> np.ndarray:
    """Render an (H, W) or (H, W, C) map with `layout`, at `size` and in the map's dtype.

    `normal_convention` is "opengl" or "directx" for a normal map, whose vectors are rotated with
    the exemplar and renormalized. It is None for any other map.
    """
    material = suppress_outliers(validate_image(values, False), source.selection)
    cropped = material.color[source.crop.box]
    valid = (source.selection & material.find_valid_pixels())[source.crop.box]
    if not valid.any():
        raise InputError("a material map has no valid pixels in the region to learn from")
    sampler = make_sampler(layout, cropped, valid, size)
    if normal_convention is None:
        rendered = cast_like(cropped[valid], render_texture(layout, sampler, size))
        return rendered.reshape(size[::-1] + values.shape[2:])
    white_level = material.white_level
    rendered = render_texture(
        layout, rotate_normals(layout, sampler, white_level, normal_convention == "opengl"), size
    )
    vectors = rendered[..., :3] - white_level / 2
    rendered[..., :3] = (
        (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9 + 1) * white_level / 2
    )
    return cast_like(np.array([0, white_level], values.dtype), rendered)
