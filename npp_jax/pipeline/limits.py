"""Limits on the arguments of tasks. The command line checks them before JAX is imported."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError

type Padding = tuple[tuple[int, int], tuple[int, int]]  # (top, bottom), (left, right)

_MAX_RELATIVE_MARGIN = 2  # Times the side of the image along the same axis.
_MAX_CANVAS_PIXEL_COUNT = 2**28
MAX_VARIANT_COUNT = 8
MAX_TEXTURE_SCALE = 100


def validate_extension(extend: Sequence[int] | None, shape: tuple[int, ...]) -> Padding:
    """Convert (left, top, right, bottom) margins of an image of `shape` to `np.pad` widths.

    Raises:
        InputError: A margin is not an integer or is out of range, or the canvas is too large.
    """
    if extend is None:
        return (0, 0), (0, 0)
    margins = np.array(extend, object)
    if margins.shape != (4,) or not all(
        isinstance(margin, int | np.integer) and margin >= 0 for margin in margins
    ):
        raise InputError(
            f"extend is {extend!r}; expected four integers of at least 0: left, top, right, bottom"
        )
    left, top, right, bottom = map(int, margins)
    max_y, max_x = (_MAX_RELATIVE_MARGIN * side for side in shape[:2])
    if max(left, right) > max_x or max(top, bottom) > max_y:
        raise InputError(
            f"extend is {left},{top},{right},{bottom}; for a {shape[1]}x{shape[0]} image, left and "
            f"right are at most {max_x}, and top and bottom at most {max_y}"
        )
    width, height = left + shape[1] + right, top + shape[0] + bottom
    if width * height > _MAX_CANVAS_PIXEL_COUNT:
        raise InputError(
            f"extend gives a {width}x{height} image; the maximum is "
            f"{_MAX_CANVAS_PIXEL_COUNT:,} pixels"
        )
    return (top, bottom), (left, right)


def validate_integer_pair(pair: ArrayLike, name: str) -> tuple[int, int]:
    """Return any sequence of two integers as a tuple. Raise InputError, citing `name`, if not."""
    items = np.array(pair, object)
    if items.shape != (2,) or not all(isinstance(item, int | np.integer) for item in items):
        raise InputError(f"{name} is {pair!r}; expected two integers, along x and y")
    return int(items[0]), int(items[1])


def validate_variant_count(variant_count: int) -> None:
    """Raise InputError unless `variant_count` is an integer from 1 to `MAX_VARIANT_COUNT`."""
    if not isinstance(variant_count, int | np.integer) or not (
        1 <= variant_count <= MAX_VARIANT_COUNT
    ):
        raise InputError(
            f"variant_count is {variant_count!r}; expected an integer from 1 to {MAX_VARIANT_COUNT}"
        )


def validate_texture_placement(scale: float, rotation: float) -> None:
    """Raise InputError unless `texture_scale` is in range and `texture_rotation` is finite."""
    if not isinstance(scale, Real) or not 1 / MAX_TEXTURE_SCALE <= scale <= MAX_TEXTURE_SCALE:
        raise InputError(
            f"texture_scale is {scale!r}; expected a number from {1 / MAX_TEXTURE_SCALE} to "
            f"{MAX_TEXTURE_SCALE}"
        )
    if not isinstance(rotation, Real) or not np.isfinite(rotation):
        raise InputError(f"texture_rotation is {rotation!r}; expected a finite number of degrees")
