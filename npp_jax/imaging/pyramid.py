"""A tiled image pyramid for display, computed on demand and invalidated by box."""

from collections.abc import Callable

import cv2
import numpy as np

from npp_jax.errors import InputError
from npp_jax.imaging.resampling import resize_array
from npp_jax.types import Box

TILE_SIDE = 512


class TilePyramid:
    """Level L is the image reduced by 2**L. The top level is the first that fits in one tile.

    `read_box` returns (h, w, C) uint8 or uint16 pixels of the image. Level 0 is not cached, so the
    cache holds at most a third as many pixels as the image. It is not thread-safe.
    """

    def __init__(
        self, shape: tuple[int, ...], read_box: Callable[[Box], np.ndarray], has_alpha: bool = False
    ) -> None:
        self._shape, self._read_box, self._has_alpha = shape[:2], read_box, has_alpha
        self._tiles: dict[tuple[int, int, int], np.ndarray] = {}
        self.top_level = ((max(self._shape) - 1) // TILE_SIDE).bit_length()

    def get_tile(self, level: int, column: int, row: int) -> np.ndarray:
        """Return a tile, which is smaller at the edges. Raises InputError if there is none."""
        if not (0 <= level <= self.top_level and self._has_tile(level, column, row)):
            raise InputError(f"there is no tile at level {level}, column {column}, row {row}")
        if level == 0:
            return self._read_box(_get_tile_box(level, column, row))
        if (key := (level, column, row)) not in self._tiles:
            self._tiles[key] = halve_image(self._read_children(*key), self._has_alpha)
        return self._tiles[key]

    def invalidate_box(self, box: Box) -> None:
        """Discard the cached tiles that overlap `box` of the image."""
        for key in list(self._tiles):
            pairs = zip(_get_tile_box(*key), box, strict=True)
            if all(tile.start < span.stop and span.start < tile.stop for tile, span in pairs):
                del self._tiles[key]

    def _has_tile(self, level: int, column: int, row: int) -> bool:
        side = TILE_SIDE << level
        return 0 <= row * side < self._shape[0] and 0 <= column * side < self._shape[1]

    def _read_children(self, level: int, column: int, row: int) -> np.ndarray:
        """Return the area of a tile at the level below it."""
        if level == 1:
            return self._read_box(_get_tile_box(level, column, row))
        columns = [x for x in (2 * column, 2 * column + 1) if self._has_tile(level - 1, x, 0)]
        rows = [y for y in (2 * row, 2 * row + 1) if self._has_tile(level - 1, 0, y)]
        return np.vstack(
            [np.hstack([self.get_tile(level - 1, x, y) for x in columns]) for y in rows]
        )


def _get_tile_box(level: int, column: int, row: int) -> Box:
    side = TILE_SIDE << level
    return np.s_[row * side : (row + 1) * side, column * side : (column + 1) * side]


def halve_image(pixels: np.ndarray, has_alpha: bool = False) -> np.ndarray:
    """Average the 2 x 2 blocks of (H, W, C) integer `pixels`, with colors weighted by any alpha.

    >>> halve_image(np.uint8([[[200, 255], [0, 0], [30, 255]]]), has_alpha=True).tolist()
    [[[200, 128], [30, 255]]]
    """
    if has_alpha and pixels[..., -1].min() < pixels[..., -1].max():
        weighted = pixels.astype(np.float32)
        weighted[..., :-1] *= weighted[..., -1:]
        means = halve_image(weighted)
        colors, opacity = means[..., :-1], means[..., -1:]
        colors /= np.maximum(opacity, 0.25)
        return np.rint(means).astype(pixels.dtype)
    height, width = pixels.shape[:2]
    if height % 2 or width % 2:
        pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    return resize_array(pixels, ((height + 1) // 2, (width + 1) // 2), cv2.INTER_AREA)
