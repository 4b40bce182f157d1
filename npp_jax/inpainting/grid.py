"""The grid of cells that covers a hole. Each cell is a node of the MRF."""

from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.masks import compute_distance_map, find_bounding_box
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, resize_array, sample_linear
from npp_jax.types import Box

NODE_COUNT = 768  # Fixed, so that the solver compiles once.
SAMPLES_PER_CELL = 4  # Along each side.
_MIN_CELL_SIZE = 4
_MAX_CELL_COUNT = 4096  # Including the inactive ones.
_MARGIN = 4  # Cells around the hole's bounding box.


class CellGrid(NamedTuple):
    """A warp is stored as the (rows, columns, 2) source coordinates of these cells' centers."""

    size: int  # The side of a cell, in pixels.
    origin: np.ndarray  # (x, y) of the first pixel of the first cell. It may be out of bounds.
    active: np.ndarray  # (rows, columns) bool: the cells in or beside the hole.

    def make_points(self, samples_per_cell: int = 1) -> np.ndarray:
        """Return the pixel coordinates of a regular grid with this many samples along a cell."""
        transform = PixelTransform(np.full(2, self.size / samples_per_cell), self.origin)
        return transform.apply(
            make_pixel_grid(tuple(side * samples_per_cell for side in self.active.shape))
        )

    def add_margin(self, cell_count: int) -> "CellGrid":
        """Return this grid with `cell_count` more inactive cells on each side."""
        origin = self.origin - cell_count * self.size
        return CellGrid(self.size, origin, np.pad(self.active, cell_count))

    def upsample_values(
        self, values: np.ndarray, samples_per_cell: int, cells: Box = np.s_[:, :]
    ) -> np.ndarray:
        """Interpolate (rows, columns, ...) values at `make_points`, within `cells`."""
        values = values[cells]
        shape = tuple(side * samples_per_cell for side in values.shape[:2])
        return resize_array(values, shape, cv2.INTER_LINEAR)

    def interpolate_warps(self, warps: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the (M, P, 2) values of (M, rows, columns, 2) warps at (P, 2) pixels."""
        index = PixelTransform(np.full(2, self.size), self.origin).invert().apply(points)
        index = index.clip(0, np.subtract(self.active.shape[::-1], 1)).astype(np.float32)
        return np.concatenate([sample_linear(warp, index[None]) for warp in warps])

    def expand_to_pixels(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Interpolate (rows, columns, C) values at every pixel of an image of `shape`."""
        index = (
            PixelTransform(np.full(2, self.size), self.origin)
            .invert()
            .apply(make_pixel_grid(shape))
        )
        return sample_linear(values.astype(np.float32), index)

    def rasterize_nodes(
        self, values: np.ndarray, shape: tuple[int, ...], background: int
    ) -> np.ndarray:
        """Return the image of `shape` in which each active cell has its one of (N,) `values`."""
        cells = np.full(self.active.shape, background, values.dtype)
        cells[self.active] = values
        rows, columns = (
            ((np.arange(length) - start) // self.size).clip(0, count - 1)
            for length, start, count in zip(shape, self.origin[::-1], cells.shape, strict=True)
        )
        return cells[rows][:, columns]


def make_cell_grid(hole: np.ndarray) -> CellGrid:
    """Return the finest grid whose `NODE_COUNT` cells cover `hole` and a margin around it."""
    box, distance = find_bounding_box(hole), compute_distance_map(hole)
    start, stop = np.array([[box[1].start, box[0].start], [box[1].stop, box[0].stop]])
    size = max(int(np.sqrt(np.count_nonzero(hole) / NODE_COUNT)), _MIN_CELL_SIZE)
    while True:
        shape = (-((start - stop) // size) + 2 * _MARGIN)[::-1]
        grid = CellGrid(size, start - _MARGIN * size, np.zeros(shape, bool))
        points = grid.make_points()
        inside = (
            (points > -size / 2 - 0.5) & (points < np.add(hole.shape[::-1], size / 2 - 0.5))
        ).all(-1)
        active = inside & (sample_linear(distance, points) <= 1.3 * size)
        if active.sum() <= NODE_COUNT and active.size <= _MAX_CELL_COUNT:
            return grid._replace(active=active)
        size += 1
