"""Presentation of a chart: its grid lines and its text description."""

import numpy as np
from skimage.measure import find_contours

from npp_jax.geometry.chart import Chart, compute_displacements, map_to_pattern, map_to_pixels
from npp_jax.geometry.homography import transform_points
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, make_unit_grid

_MAX_LINES_PER_AXIS = 200
_PLANE_GRID_CELL_COUNT = 12  # Along the side of a square region.
_MIN_RESOLVED_PERIOD = 2.0  # Pixels: the Nyquist limit.


def trace_grid_lines(
    chart: Chart, region: np.ndarray, transform: PixelTransform
) -> list[np.ndarray]:
    """Trace the integer level sets of each periodic coordinate of a chart.

    Args:
        chart: The chart to trace.
        region: (h, w) bool mask to which the lines are clipped.
        transform: From the pixels of `region` to those of `chart`.

    Returns:
        (N, 2) polylines in the pixel coordinates of `chart`.
    """
    stride = max(max(region.shape) // 160, 1)
    mask = region[::stride, ::stride]
    if min(mask.shape) < 2 or not mask.any():
        return []
    uv = map_to_pattern(chart, transform.apply(make_pixel_grid(mask.shape) * stride))
    contours = []
    for coordinate in np.moveaxis(uv, -1, 0)[np.asarray(chart.repeats)]:
        # Omit lines that are too dense to resolve, as they are near a horizon.
        is_resolved = mask & (np.hypot(*np.gradient(coordinate)) < 0.7)
        for level in np.unique(np.round(coordinate[is_resolved]))[:_MAX_LINES_PER_AXIS]:
            contours += find_contours(coordinate, level, mask=is_resolved)
    return [transform.apply(contour[:, ::-1] * stride) for contour in contours]


def trace_plane_grid(homography: np.ndarray, region: np.ndarray) -> list[np.ndarray]:
    """Return a square grid, clipped to the (h, w) `region` and mapped by a (3, 3) `homography`."""
    spacing = max(round(np.sqrt(region.size) / _PLANE_GRID_CELL_COUNT), 1)
    lines = []
    for mask, order in ((region, [0, 1]), (region.T, [1, 0])):
        for row in range(spacing // 2, len(mask), spacing):
            changes = np.flatnonzero(np.diff(mask[row], prepend=False, append=False))
            for start, stop in changes.reshape(-1, 2):
                ends = np.array([[start, row], [stop - 1, row]])[:, order]
                lines.append(transform_points(homography, ends))
    return lines


def _find_resolved_periods(chart: Chart, point: np.ndarray) -> np.ndarray:
    """Return the lengths of the periodic displacements at `point`, or nearby if unresolved there.

    Toward a horizon the period falls to 0, which says nothing about the pattern that was found.
    """

    def compute_periods(point: np.ndarray) -> np.ndarray:
        basis = compute_displacements(chart, point)[np.asarray(chart.repeats)]
        return np.linalg.norm(basis, axis=1)

    center, half_size = np.asarray(chart.frame)
    grid = make_unit_grid(5).reshape(-1, 2) * half_size + center
    points = [point, *grid[np.linalg.norm(grid - point, axis=1).argsort()]]
    resolved = (p for p in map(compute_periods, points) if p.min() >= _MIN_RESOLVED_PERIOD)
    return next(resolved, compute_periods(point))


def describe_chart(chart: Chart, point: np.ndarray) -> str:
    """Return a phrase that gives the type of the pattern and its period at `point`."""
    if chart.folds:
        x, y = map_to_pixels(chart, np.zeros(2))
        return f"circular pattern of {int(chart.folds)} repeats round ({x:.0f}, {y:.0f})"
    periods = _find_resolved_periods(chart, point)
    if chart.repeats[1]:
        return f"lattice of {periods[0]:.1f} x {periods[1]:.1f} px"
    return f"one-way pattern every {periods[0]:.1f} px"
