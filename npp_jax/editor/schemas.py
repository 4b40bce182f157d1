"""The bodies of requests. Their points have pixel centers at +0.5, unlike the library's."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from npp_jax.files.documents.mask_edits import Mode
from npp_jax.imaging.rasterization import MAX_POINT_COUNT
from npp_jax.pipeline.limits import MAX_TEXTURE_SCALE

VARIANT_COUNT = 4
_MAX_COORDINATE = 10_000_000
_MAX_RADIUS = 10_000
_MAX_CLICK_COUNT = 64

type Coordinate = Annotated[float, Field(ge=-_MAX_COORDINATE, le=_MAX_COORDINATE)]
type Point = tuple[Coordinate, Coordinate]
type Corners = Annotated[list[Point], Field(min_length=4, max_length=4)]
type Margin = Annotated[int, Field(ge=0, le=_MAX_COORDINATE)]
type TileSide = Annotated[int, Field(ge=16, le=8192)]


def convert_to_library(points: list[Point]) -> np.ndarray:
    """Return the page's `points` as (N, 2) in the library's convention."""
    return np.array(points, float).reshape(-1, 2) - 0.5


def convert_corners(corners: Corners | None) -> np.ndarray | None:
    """Return any `corners` in the library's convention."""
    return None if corners is None else convert_to_library(corners)


def convert_to_page(points: ArrayLike) -> list[list[float]]:
    """Return the library's (N, 2) `points` in the page's convention."""
    return (np.asarray(points, float) + 0.5).round(2).tolist()


class _Body(BaseModel, allow_inf_nan=False):
    pass


class Stroke(_Body):
    kind: Literal["stroke"]
    points: list[Point] = Field(min_length=1, max_length=MAX_POINT_COUNT)
    radius: float = Field(gt=0, le=_MAX_RADIUS)
    mode: Mode = "add"


class Polygon(_Body):
    kind: Literal["polygon"]
    points: list[Point] = Field(min_length=3, max_length=MAX_POINT_COUNT)
    mode: Mode = "add"


class Growth(_Body):
    kind: Literal["grow"]
    radius: float = Field(ge=-_MAX_RADIUS, le=_MAX_RADIUS)


class WholeMaskEdit(_Body):
    kind: Literal["invert", "clear", "all"]


class PlainOperation(_Body):
    operation: Literal["refine_selection", "suggest", "remove", "remove_shadow"]


class SurfaceOperation(_Body):
    operation: Literal["fill", "restore_blur", "rectify", "lattice"]
    corners: Corners | None = None


class SelectObject(_Body):
    operation: Literal["select_object"]
    points: list[Point] = Field(min_length=1, max_length=_MAX_CLICK_COUNT)
    exclude_points: list[Point] = Field([], max_length=_MAX_CLICK_COUNT)
    extends: bool = False


class Variant(_Body):
    operation: Literal["variant"]
    index: int = Field(ge=0, lt=VARIANT_COUNT)


class Extend(_Body):
    operation: Literal["extend"]
    margins: tuple[Margin, Margin, Margin, Margin]


class Tile(_Body):
    operation: Literal["tile"]
    corners: Corners | None = None
    size: tuple[TileSide, TileSide] | None = None
    even_light: bool = False


class Group(_Body):
    operation: Literal["group"]
    count: int = Field(10, ge=1, le=64)


class Retexture(_Body):
    operation: Literal["retexture"]
    reference: str = Field(max_length=64)
    group: int | None = Field(None, ge=0, lt=64)
    scale: float = Field(1, ge=1 / MAX_TEXTURE_SCALE, le=MAX_TEXTURE_SCALE)
    rotation: float = Field(0, ge=-3600, le=3600)
    corners: Corners | None = None
    replaces: bool = False


MaskRequest = Stroke | Polygon | Growth | WholeMaskEdit
JobRequest = (
    PlainOperation | SurfaceOperation | SelectObject | Variant | Extend | Tile | Group | Retexture
)
