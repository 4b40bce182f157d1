"""Tiling: rectify the pattern of an image into a texture that wraps without a seam."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.imaging.arrays import convert_to_array
from npp_jax.imaging.input_image import restore_input_shape, validate_image
from npp_jax.pipeline.even_light import extract_evenly_lit_source
from npp_jax.pipeline.limits import validate_integer_pair
from npp_jax.pipeline.request import TaskOptions, make_request
from npp_jax.pipeline.texturing import (
    choose_tile_shape,
    extract_texture_source,
    find_best_window,
    make_texture_layout,
    render_colors,
    render_material_map,
    validate_texture_options,
)
from npp_jax.pipeline.value_range import suppress_outliers

_NORMAL_CONVENTIONS = ("opengl", "directx")
_MAX_DEFAULT_SIDE = 2048
_MIN_REPORTED_ENLARGEMENT = 1.15


class Tile(NamedTuple):
    """A seamless texture and its material maps."""

    image: np.ndarray  # In the dtype of the input, without alpha.
    maps: dict[str, np.ndarray]  # Each in the dtype of its input map.
    cells: tuple[int, int]  # Repeats along x and y; 0 along an axis that has no period.
    pattern: str  # A description of the pattern; empty if there is none.
    enlargement: float = 1.0  # Pixels of `image` per pixel of the source, along one side.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        size = f"{self.image.shape[1]} x {self.image.shape[0]} pixels"
        if self.enlargement >= _MIN_REPORTED_ENLARGEMENT:
            size += f", enlarged {self.enlargement:.1f} times"
        if not self.pattern:
            return f"no period found; {size}"
        return f"{self.pattern}; {' x '.join(str(n) for n in self.cells if n)} cells in {size}"


def tile(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    cells: Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    wrap: str = "both",
    even_light: bool = False,
    maps: Mapping[str, ArrayLike] | None = None,
    convention: str = "opengl",
    **options: Unpack[TaskOptions],
) -> Tile:
    """Make a seamless texture, with perspective and warp rectified and occluders removed.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16 or floats.
        mask: (H, W), true on the source pixels. By default, the whole image.
        cells: Repeats along x and y. By default, as many as the image contains.
        size: (width, height). By default, the scale of the image, up to 2048 pixels a side.
        wrap: The axes that wrap: "both", "x", "y" or "none".
        even_light: Remove cast shadows, shading and glare, instead of only the lighting's gradient.
        maps: Material maps of the image's size, by name, which get the same layout. The vectors
            of the one named "normal" are rotated.
        convention: Of the normal map: "opengl", where green points up, or "directx".

    Raises:
        InputError: An argument is invalid, or `mask` selects too few pixels.

    >>> y, x = np.indices((100, 130))
    >>> tile(np.uint8(255) * ((x % 16 < 5) & (y % 12 < 5)), cells=(2, 3)).image.shape
    (36, 32)
    """
    request = make_request(image, options)
    material_maps = {name: convert_to_array(values) for name, values in (maps or {}).items()}
    size = None if size is None else validate_integer_pair(size, "size")
    cells = None if cells is None else validate_integer_pair(cells, "cells")
    validate_texture_options(size, wrap)
    if convention not in _NORMAL_CONVENTIONS:
        raise InputError(
            f"convention is {convention!r}; choose from {', '.join(_NORMAL_CONVENTIONS)}"
        )
    if cells is not None and min(cells) < 1:
        raise InputError(f"cells is {cells}; expected two counts, along x and y, of at least 1")
    for name, values in material_maps.items():
        height, width, channel_count = validate_image(values, False).pixels.shape
        if (height, width) != request.image.pixels.shape[:2]:
            raise InputError(f"the {name} map is {width}x{height}; expected the size of the image")
        if name == "normal" and channel_count < 3:
            raise InputError(f"the normal map needs 3 channels but has {channel_count}")

    request = request._replace(image=suppress_outliers(request.image, mask))
    source = (extract_evenly_lit_source if even_light else extract_texture_source)(request, mask)
    request.progress("laying out", 0.6)
    cell, shape = source.exemplar.cell, choose_tile_shape(source, cells, size)
    if size is None:
        sides = (shape * source.pitch)[::-1]
        scale = min(_MAX_DEFAULT_SIDE / sides.max(), 1)
        size = max(round(sides[0] * scale), 1), max(round(sides[1] * scale), 1)
    window_corner, _ = find_best_window(source.exemplar.source, shape)
    layout = make_texture_layout(source, shape, wrap, even_light, request.seed, window_corner)
    row_count, column_count = (shape // cell * (cell > 1) * bool(source.description)).tolist()
    return Tile(
        restore_input_shape(render_colors(source, layout, size), image),
        {
            name: render_material_map(
                source, layout, values, size, convention if name == "normal" else None
            )
            for name, values in material_maps.items()
        },
        (column_count, row_count),
        source.description,
        enlargement=float(np.sqrt(np.prod(size) / (shape * source.pitch).prod())),
    )
