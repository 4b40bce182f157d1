"""Preparing exemplars that repeat along one axis only, so that they can be tiled along both.

A "line" is a row or column that runs along the periodic axis. The transverse axis indexes lines.
`rectified` is the (h, w, C) image sampled at the exemplar's points.
"""

import numpy as np

from npp_jax.imaging.filters import blur_gaussian, compute_squared_norm
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid
from npp_jax.texture.rectification import RectifiedExemplar, resample_exemplar


def _find_long_lines(exemplar: RectifiedExemplar, transverse_axis: int) -> np.ndarray:
    """Return the indices of the lines with enough source pixels to be compared."""
    pixel_counts = exemplar.source.sum(1 - transverse_axis)
    return np.flatnonzero(pixel_counts > 0.4 * pixel_counts.max())


def straighten_stripes(exemplar: RectifiedExemplar, rectified: np.ndarray) -> RectifiedExemplar:
    """Shift each line so that stripes are straight. An exemplar without stripes is unchanged.

    A chart does not model a curvature that all repeats share, but curved stripes would not meet
    at a seam. The shifts are estimated from the phase of the strongest harmonic of the period.
    """
    axis, period = int(exemplar.cell.argmin()), exemplar.cell.max()
    lines = _find_long_lines(exemplar, axis)
    if len(lines) < 16:
        return exemplar
    gray, known = (np.moveaxis(a, axis, 0)[lines] for a in (rectified.mean(-1), exemplar.source))
    gray = (gray - np.average(gray, 1, known)[:, None]) * known
    frequencies = 2 * np.pi * np.arange(1, max(min(period // 4, 6), 1) + 1) / period
    coefficients = gray @ np.exp(-1j * np.outer(np.arange(gray.shape[1]), frequencies))
    energy_fractions = (
        2 * np.abs(coefficients) ** 2 / ((gray**2).sum(1) * known.sum(1) + EPSILON)[:, None]
    )
    harmonic = energy_fractions.mean(0).argmax()
    if np.quantile(energy_fractions[:, harmonic], 0.05) < 0.2:  # Stripes cross nearly every line.
        return exemplar
    shifts = -np.unwrap(np.angle(coefficients[:, harmonic])) / frequencies[harmonic]
    if (shifts[8:] - shifts[:-8]).std() > 0.35 * 8:  # A zigzag is part of the pattern.
        return exemplar
    slope, intercept = np.polyfit(lines, shifts, 1)
    # Keep a slant only if it returns to phase at a lag that `add_transverse_period` searches.
    shifts -= (
        intercept + slope * lines if 0.35 * len(lines) * abs(slope) > period else shifts.mean()
    )
    shifts = np.interp(np.arange(exemplar.source.shape[axis]), lines, shifts)
    grid = make_pixel_grid(exemplar.source.shape)
    shifts = blur_gaussian(shifts[:, None], 3.0)[:, 0]
    grid[..., axis] += np.expand_dims(shifts, 1 - axis)
    return resample_exemplar(exemplar, grid)


def add_transverse_period(exemplar: RectifiedExemplar, rectified: np.ndarray) -> RectifiedExemplar:
    """Add a period along the aperiodic axis, as `add_period` chooses it."""
    return add_period(exemplar, rectified, int(exemplar.cell.argmin()))


def add_period(exemplar: RectifiedExemplar, rectified: np.ndarray, axis: int) -> RectifiedExemplar:
    """Add a period along `axis`: the best-matching lag from 50% to 85% of the exemplar's extent."""
    lines = _find_long_lines(exemplar, axis)
    span = np.s_[lines[0] : lines[-1] + 1]
    values, known = (np.moveaxis(a, axis, 0)[span, ::3] for a in (rectified, exemplar.source))

    def compute_cost(lag: int) -> float:
        """Return the mean squared error at `lag`, divided by `lag` to favor long periods."""
        overlap = known[lag:] & known[:-lag]
        errors = compute_squared_norm(values[lag:] - values[:-lag])[overlap]
        return float(errors.mean()) / lag if overlap.any() else np.inf

    cell = exemplar.cell.copy()
    cell[axis] = min(range(len(known) // 2 + 1, int(0.85 * len(known)) + 2), key=compute_cost)
    return exemplar._replace(lattice=np.diag(cell), cell=cell)
