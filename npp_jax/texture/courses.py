"""Preparing square-on exemplars that have courses but no period, such as boards or random brick.

`rectified` is the (h, w, C) image sampled at the exemplar's points. The helpers take (h, w) arrays
whose courses run along the rows.
"""

import cv2
import numpy as np
import scipy

from npp_jax.imaging.filters import blur_gaussian, normalize_local_contrast
from npp_jax.imaging.resampling import make_pixel_grid, resize_array, sample_linear
from npp_jax.texture.friezes import add_period
from npp_jax.texture.rectification import RectifiedExemplar, resample_exemplar, sample_mask

_MIN_COURSE_FRACTION = 0.2  # Of the variance of the detail, that is constant along courses.
_STRIP_WIDTH = 16
_SHIFT_STEPS = np.linspace(-1, 1, 9)  # Pixels from one strip to the next, at its top and bottom.
_STEP_COST = 0.03  # In correlation, for a step of one pixel.
_CORRECTIONS = np.linspace(-2, 2, 17)  # Pixels added to the period.
_ROW_SIGMA = 6.0  # The rows over which a correction is estimated.


def _compute_profile(detail: np.ndarray, known: np.ndarray) -> np.ndarray:
    return detail.sum(1) / np.maximum(known.sum(1), 1)


def _estimate_shifts(detail: np.ndarray) -> np.ndarray:
    """Return the (h, w) row offsets at which each column shows the courses of the central one."""
    height, strip_count = len(detail), max(detail.shape[1] // _STRIP_WIDTH, 1)
    strips = resize_array(detail, (height, strip_count), cv2.INTER_AREA).T
    rows, ramp = np.arange(height), np.linspace(0, 1, height)
    top, bottom = (steps.reshape(-1, 1) for steps in np.meshgrid(_SHIFT_STEPS, _SHIFT_STEPS))
    steps, costs = top + (bottom - top) * ramp, _STEP_COST * (top**2 + bottom**2)[:, 0]
    center, shifts = strip_count // 2, np.zeros((strip_count, height), np.float32)
    for direction, stop in ((1, strip_count), (-1, -1)):
        reference = strips[center]
        for index in range(center + direction, stop, direction):
            candidates = shifts[index - direction] + steps
            samples = np.interp(rows + candidates, rows, strips[index], 0, 0)
            norms = np.linalg.norm(samples, axis=1) * np.linalg.norm(reference) + 1e-6
            best = (samples @ reference / norms - costs).argmax()
            shifts[index], reference = candidates[best], reference + samples[best]
    return resize_array(blur_gaussian(shifts.T, 1.5), detail.shape, cv2.INTER_LINEAR)


def _estimate_period_corrections(profile: np.ndarray, period: int) -> np.ndarray:
    """Return the offset of each row at which it matches the row `period` before it.

    Courses are not evenly spaced, so no single period aligns all of their joints.
    """
    rows = np.arange(period, len(profile))
    if not len(rows):
        return np.zeros(len(profile))
    shifted = np.interp(rows + _CORRECTIONS[:, None], np.arange(len(profile)), profile)
    errors = scipy.ndimage.gaussian_filter1d((shifted - profile[: len(rows)]) ** 2, _ROW_SIGMA)
    best = _CORRECTIONS[(errors + 0.01 * profile.var() * _CORRECTIONS[:, None] ** 2).argmin(0)]
    best = scipy.ndimage.gaussian_filter1d(best, _ROW_SIGMA)
    return np.interp(np.arange(len(profile)), [len(rows) - 1, *rows], [0, *best])


def align_courses(exemplar: RectifiedExemplar, rectified: np.ndarray) -> RectifiedExemplar:
    """Straighten level or upright courses, and add a period across them.

    Patches then move only along their courses, so joints stay continuous at seams. Lens distortion
    alone bends a course by more than a joint's width. An exemplar without courses is unchanged.
    """
    gray, known = rectified.mean(-1, keepdims=True), exemplar.source
    detail = normalize_local_contrast(gray, known, 8.0)[..., 0]
    candidates = []
    for axis in (0, 1):
        grid = make_pixel_grid(known.shape)
        grid[..., 1 - axis] += _estimate_shifts(detail.swapaxes(0, axis).copy()).swapaxes(0, axis)
        source = sample_mask(known, grid)
        aligned = (sample_linear(detail, grid) * source).swapaxes(0, axis)
        profile = _compute_profile(aligned, source.swapaxes(0, axis))
        candidates.append((profile**2 @ source.sum(1 - axis), axis, grid, profile))
    energy, axis, grid, profile = max(candidates, key=lambda candidate: candidate[0])
    if energy <= _MIN_COURSE_FRACTION * np.square(detail).sum():
        return exemplar
    exemplar = resample_exemplar(exemplar, grid)
    courses = np.broadcast_to(np.expand_dims(profile, 1 - axis), known.shape)
    exemplar = add_period(exemplar, courses[..., None], axis)
    grid = make_pixel_grid(known.shape)
    corrections = _estimate_period_corrections(profile, exemplar.cell[axis])
    grid[..., 1 - axis] += np.expand_dims(corrections, 1 - axis)
    return resample_exemplar(exemplar, grid)
