"""Scan conversion of strokes and polygons. A pixel is covered if its center is in the shape.

Each function returns the shape's box, clipped to an image of `shape`, and its mask in that box.
Shapes are filled by the nonzero winding rule: an outline adds 1 or -1 where it crosses a row, and
the cumulative sum along the row is the winding number.
"""

from collections.abc import Iterator

import numpy as np

from npp_jax.errors import InputError
from npp_jax.types import Box

MAX_POINT_COUNT = 16_000  # So that winding numbers fit in int16.
_MAX_ROW_COUNT = 30_000_000  # Summed over the edges or disks of a shape; it bounds the run time.
_BATCH_ROW_COUNT = 500_000


def rasterize_polygon(points: np.ndarray, shape: tuple[int, ...]) -> tuple[Box, np.ndarray]:
    """Fill the polygon of (N, 2) (x, y) `points`.

    >>> rasterize_polygon(np.array([[0.5, 0.5], [3.5, 0.5], [3.5, 1.5], [0.5, 1.5]]), (9, 9))
    ((slice(1, 2, None), slice(1, 4, None)), array([[ True,  True,  True]]))
    """
    box, origin, crossings = _allocate_crossings(points, 0, shape)
    _add_polygons(crossings, (points - origin)[None])
    return box, _fill_crossings(crossings)


def rasterize_stroke(
    points: np.ndarray, radius: float, shape: tuple[int, ...]
) -> tuple[Box, np.ndarray]:
    """Cover the pixels within `radius` of the polyline of (N, 2) (x, y) `points`."""
    box, origin, crossings = _allocate_crossings(points, radius, shape)
    points = points - origin
    x, y = points.T
    for indices, rows in _iterate_rows(y - radius, y + radius, len(crossings)):
        half_widths = np.sqrt(np.maximum(radius**2 - (rows - y[indices]) ** 2, 0))
        _add_crossings(crossings, rows, x[indices] - half_widths, np.int16(1))
        _add_crossings(crossings, rows, x[indices] + half_widths, np.int16(-1))
    # A rectangle joins each pair of disks, and winds in the same direction as they do.
    starts, ends = points[:-1], points[1:]
    lengths = np.linalg.norm(ends - starts, axis=1, keepdims=True)
    normals = (ends - starts)[:, ::-1] * [-radius, radius] / np.maximum(lengths, 1e-9)
    corners = [starts + normals, ends + normals, ends - normals, starts - normals]
    _add_polygons(crossings, np.stack(corners, 1))
    return box, _fill_crossings(crossings)


def _allocate_crossings(
    points: np.ndarray, margin: float, shape: tuple[int, ...]
) -> tuple[Box, np.ndarray, np.ndarray]:
    """Return the box, its (x, y) origin, and zeros with one more column than it has."""
    bounds = np.ceil([points.min(0) - margin, points.max(0) + margin])
    (left, top), (right, bottom) = bounds.clip(0, shape[1::-1]).astype(int).tolist()
    crossings = np.zeros((bottom - top, right - left + 1), np.int16)
    return np.s_[top:bottom, left:right], np.array([left, top]), crossings


def _iterate_rows(
    tops: np.ndarray, bottoms: np.ndarray, height: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, in batches, each pair of an interval's index and a row with top <= row < bottom."""
    first_rows, stop_rows = np.ceil([tops, bottoms]).clip(0, height).astype(int)
    counts = stop_rows - first_rows
    if counts.sum() > _MAX_ROW_COUNT:
        raise InputError("the shape is too complex; draw it in several shorter parts")
    batch_size = max(_BATCH_ROW_COUNT // counts.max(initial=1), 1)
    for start in range(0, len(counts), batch_size):
        batch_counts = counts[start : start + batch_size]
        indices = np.repeat(np.arange(len(batch_counts)), batch_counts)
        offsets = np.arange(len(indices)) - (batch_counts.cumsum() - batch_counts)[indices]
        yield start + indices, first_rows[start + indices] + offsets


def _add_polygons(crossings: np.ndarray, polygons: np.ndarray) -> None:
    """Add the edges of (P, N, 2) `polygons`."""
    (x0, y0), (x1, y1) = polygons.reshape(-1, 2).T, np.roll(polygons, -1, 1).reshape(-1, 2).T
    signs = np.sign(y1 - y0).astype(np.int16)
    for edges, rows in _iterate_rows(np.minimum(y0, y1), np.maximum(y0, y1), len(crossings)):
        fractions = (rows - y0[edges]) / (y1 - y0)[edges]
        _add_crossings(crossings, rows, x0[edges] + fractions * (x1 - x0)[edges], signs[edges])


def _add_crossings(
    crossings: np.ndarray, rows: np.ndarray, x: np.ndarray, signs: np.ndarray | np.int16
) -> None:
    columns = np.ceil(x).clip(0, crossings.shape[1] - 1).astype(int)
    np.add.at(crossings.reshape(-1), rows * crossings.shape[1] + columns, signs)


def _fill_crossings(crossings: np.ndarray) -> np.ndarray:
    return np.cumsum(crossings, 1, np.int16, out=crossings)[:, :-1] != 0
