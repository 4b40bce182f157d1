"""Straight edges that enter a hole, such as a horizon or a curb, and what they predict in it."""

from typing import NamedTuple

import numpy as np

from npp_jax.geometry.vanishing_points import compute_lengths
from npp_jax.imaging.masks import compute_distance_map
from npp_jax.imaging.resampling import sample_linear

_MAX_LINES = 20
_MAX_SEGMENTS = 150
_PARALLEL_SINE = 0.15
_COLLINEARITY_TOLERANCE = 1.0  # Pixels.
_PROFILE_OFFSETS = np.float32([-0.5, -0.17, 0.17, 0.5])  # Across a line, in cells.


class Line(NamedTuple):
    """The continuation of an edge through a hole."""

    start: np.ndarray  # (x, y) where the visible edge ends.
    end: np.ndarray  # Where it reappears or, if it does not, where the prediction stops.
    segments: np.ndarray  # (2, 2, 2): the visible segments at the start and at the end.
    weight: float  # From 0 to 1.


def find_lines(segments: np.ndarray, hole: np.ndarray, max_gap: float) -> list[Line]:
    """Continue the (N, 2, 2) directed `segments` that end within `max_gap` pixels of `hole`.

    A segment is joined to a collinear one of the same polarity across the hole. Without one, it
    continues for its own length, at a lower weight. The strongest lines come first.
    """
    if not len(segments):
        return []
    distance = compute_distance_map(hole)
    gaps = sample_linear(distance, segments)
    segments = segments[gaps.min(1) < max_gap]
    segments = segments[np.argsort(-compute_lengths(segments))[:_MAX_SEGMENTS]]
    lengths, midpoints = compute_lengths(segments), segments.mean(1)
    directions = (segments[:, 1] - segments[:, 0]) / lengths[:, None]
    joins = midpoints - midpoints[:, None]
    spans = np.linalg.norm(joins, axis=-1) + 1e-6
    along = (joins @ directions[..., None])[..., 0] / spans
    # How far the ends of each segment lie from the line through both midpoints.
    deviation = np.sqrt(np.maximum(1 - along**2, 0)) * lengths[:, None] / 2
    tolerance = _COLLINEARITY_TOLERANCE * np.minimum(lengths[:, None] / 40 + 0.4, 1.5)
    is_pair = (deviation < tolerance) & (deviation < tolerance).T & (along > 0) & (along.T < 0)
    # Each segment has at most one partner on either side: the most nearly collinear.
    residual = np.where(is_pair, deviation + deviation.T, np.inf)
    is_pair &= (residual == residual.min(0, initial=np.inf)) & (
        residual == residual.min(1, keepdims=True, initial=np.inf)
    )
    lines = []
    for first, second in np.argwhere(is_pair):
        pair = segments[[first, second]]
        support = 2 * np.sqrt(lengths[first] * lengths[second]) / spans[first, second]
        lines.append(Line(pair[0, 1], pair[1, 0], pair, min(float(support), 1)))
    size = np.sqrt(np.count_nonzero(hole))
    for index in np.flatnonzero(~is_pair.any(0) & ~is_pair.any(1)):
        for tail, head in (segments[index], segments[index, ::-1]):
            weight = min(float(lengths[index] / size), 0.7)
            lines.append(Line(head, 2 * head - tail, segments[[index, index]], weight))

    def compute_hidden_length(line: Line) -> float:
        inside = sample_linear(distance, np.linspace(line.start, line.end, 16)[None]) < 1
        return float(np.linalg.norm(line.end - line.start) * inside.mean()) * (inside.mean() > 0.6)

    lines = [line for line in lines if line.weight > 0.2]
    scores = np.array([line.weight * compute_hidden_length(line) for line in lines])
    # A score is divided by its rank among parallel lines, so that one direction leaves room.
    angles = np.array([np.arctan2(*(line.end - line.start)) for line in lines])
    position = np.argsort(np.argsort(-scores))
    is_parallel = np.abs(np.sin(angles[:, None] - angles)) < _PARALLEL_SINE
    scores = scores / (1 + (is_parallel & (position < position[:, None])).sum(1))
    return [lines[index] for index in np.argsort(-scores)[:_MAX_LINES] if scores[index]]


def predict_along_line(
    line: Line, features: np.ndarray, cell_size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 4, 2) points across `line`, and the (N, 4, F) `features` expected there."""
    step = line.end - line.start
    length = np.linalg.norm(step)
    across = _PROFILE_OFFSETS[:, None] * cell_size * step[::-1] * (-1, 1) / length
    first, last = (
        sample_linear(features, np.linspace(segment[0], segment[1], 16)[:, None] + across).mean(0)
        for segment in line.segments
    )
    fractions = np.linspace(0, 1, int(length / cell_size) + 2, dtype=np.float32)[:, None, None]
    return line.start + fractions * step + across, first + fractions * (last - first)
