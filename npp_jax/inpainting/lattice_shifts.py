"""Selection of the lattice shifts along which detail is copied into a hole.

A shift is an integer (u, v) offset in pattern coordinates.
"""

import numpy as np

from npp_jax.geometry.chart import Chart, map_to_pattern, map_to_pixels
from npp_jax.imaging.filters import compute_squared_norm
from npp_jax.imaging.masks import compute_distance_map

_SAMPLE_COUNT = 160  # Points drawn from each of the hole, its boundary and the source.
_MAX_CANDIDATE_COUNT = 500


def select_lattice_shifts(
    chart: Chart, residual: np.ndarray, source: np.ndarray, hole: np.ndarray, max_count: int
) -> np.ndarray:
    """Greedily select short shifts that match the hole's boundary and cover the hole many times.

    Args:
        chart: The chart of the pattern.
        residual: (H, W, C) values that are compared on the boundary.
        source: (H, W) mask of the pixels that may be copied.
        hole: (H, W) mask of the pixels to fill.
        max_count: The maximum number of shifts.

    Returns:
        (S, 2) shifts, best first. S is 0 if no shift maps the hole to the source.
    """
    distance = compute_distance_map(hole)
    boundary = source & (distance <= distance[source].min() + 16)
    points = np.concatenate([_sample_points(mask) for mask in (hole, boundary, source)])
    in_hole, on_boundary = np.s_[:_SAMPLE_COUNT], np.s_[_SAMPLE_COUNT : 2 * _SAMPLE_COUNT]
    uv = map_to_pattern(chart, points)
    shifts = _propose_shifts(chart, uv[in_hole], uv[_SAMPLE_COUNT:])
    if not len(shifts):
        return shifts

    # Points outside the image are clipped to index -1, H or W, all of which read the zero padding.
    shifted = np.nan_to_num(map_to_pixels(chart, uv[: 2 * _SAMPLE_COUNT] + shifts[:, None]), nan=-1)
    x, y = np.moveaxis(np.round(shifted.clip(-1, source.shape[::-1])).astype(int), -1, 0)
    is_source = np.pad(source, ((0, 1), (0, 1)))[y, x]
    copied = np.pad(residual, ((0, 1), (0, 1), (0, 0)))[y[:, on_boundary], x[:, on_boundary]]
    target = residual[points[on_boundary, 1], points[on_boundary, 0]]

    # The error is 1 for an uncorrelated copy. A prior of 8 such samples penalizes small overlaps.
    uncorrelated_error = 2 * compute_squared_norm(target).mean() + 1e-9
    overlap = is_source[:, on_boundary]
    error = (compute_squared_norm(copied - target) * overlap).sum(1) / uncorrelated_error
    error = (error + 8) / (overlap.sum(1) + 8)
    length = np.linalg.norm(shifted[:, in_hole] - points[in_hole], axis=-1) / np.sqrt(hole.size)
    scores = is_source[:, in_hole] / (error[:, None] * (1 + 1.5 * length)) ** 2

    # A hole point loses weight each time that it is covered, so later shifts favor the others.
    point_weights = np.ones(_SAMPLE_COUNT)
    selected: list[int] = []
    while len(selected) < max_count and scores.any():
        selected.append(int((scores @ point_weights).argmax()))
        point_weights *= np.where(scores[selected[-1]] > 0, 0.75, 1)
        scores[selected[-1]] = 0
    return shifts[selected]


def _sample_points(mask: np.ndarray) -> np.ndarray:
    """Return (_SAMPLE_COUNT, 2) pixels of `mask` as (x, y), drawn with a fixed seed."""
    y, x = np.nonzero(mask)
    indices = np.random.default_rng(0).integers(len(x), size=_SAMPLE_COUNT)
    return np.stack([x[indices], y[indices]], -1)


def _propose_shifts(chart: Chart, hole_uv: np.ndarray, source_uv: np.ndarray) -> np.ndarray:
    """Return the nonzero shifts from hole points to source points, most frequent first."""
    offsets = source_uv[None] - hole_uv[:, None]
    shifts = np.round(offsets).reshape(-1, 2) * np.asarray(chart.repeats)
    shifts = np.clip(np.nan_to_num(shifts), -2000, 2000).astype(int)
    if chart.folds:
        shifts %= int(chart.folds)
    _, indices, counts = np.unique(shifts @ [4096, 1], return_index=True, return_counts=True)
    shifts = shifts[indices[np.argsort(-counts, kind="stable")]]
    return shifts[shifts.any(1)][:_MAX_CANDIDATE_COUNT]
