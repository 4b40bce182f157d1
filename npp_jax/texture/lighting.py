"""The lighting of an exemplar: the gain to divide out of its colors.

`colors` is the (h, w, C) image sampled at the exemplar's points, with a maximum magnitude of 1.
Each gain has that shape.
"""

import numpy as np

from npp_jax.imaging.filters import blur_masked
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid
from npp_jax.texture.rectification import RectifiedExemplar

_BLACK_OFFSET = 0.03  # Keeps the logarithm of black finite.
_GAIN_RANGE = (0.2, 5)
_OCTAVE_SIGMAS = 1 / np.array([48, 24, 12, 6, 3])  # Of the side.
_DETAIL_SIGMAS = 1 / np.array([192, 48, 12])  # Of the side. They bound two bands of two octaves.
# A texture's own variation at the scale of lighting is at most this times that of its detail.
_MAX_MOTTLING_RATIO = 1.6
_MIN_LIT_RATIO = 0.7  # Of the median brightness.
_SATURATION_RANGE = (0.15, 0.4)  # From a gray material to a colored one.
_SATURATED_QUANTILE = 0.9


def _has_lattice(exemplar: RectifiedExemplar) -> bool:
    """Return whether both axes repeat. Courses of boards have a period along only one."""
    return bool(exemplar.cell.min() > 1)


def _measure_band_deviations(
    colors: np.ndarray, source: np.ndarray, sigmas: np.ndarray
) -> np.ndarray:
    """Return the standard deviation of the log brightness between consecutive `sigmas`."""
    gray = colors.mean(-1)
    log_levels = [np.log(blur_masked(gray, source, sigma)[source]) for sigma in sigmas]
    return np.diff(log_levels, axis=0).std(1)


def _choose_sigma(exemplar: RectifiedExemplar) -> float:
    """Return the width of a blur that removes the texture and keeps broad lighting."""
    sigma, cell_side = np.sqrt(exemplar.source.sum()) / 12, exemplar.cell.max()
    return float(
        np.clip(0.5 * cell_side, sigma, 2 * sigma) if _has_lattice(exemplar) else 3 * sigma
    )


def _fit_gain(
    colors: np.ndarray, source: np.ndarray, sigma: float, iteration_count: int
) -> np.ndarray:
    """Fit a log-linear gradient, then `iteration_count` times the local mean of what remains."""
    log_colors = np.log(blur_masked(colors, source, sigma)[source][::5])
    regressors = np.dstack([make_pixel_grid(source.shape) / len(source), np.ones_like(source)])
    gain = np.exp(regressors @ np.linalg.lstsq(regressors[source][::5], log_colors)[0])
    for _ in range(iteration_count):  # A single iteration leaves much of a vignette.
        gain *= blur_masked(colors / gain, source, sigma).clip(0.3, 3)
    return gain


def _remove_hue(gain: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Return an (h, w, 1) gain. Without repeats, a change of hue may belong to the texture."""
    return (gain / gain[source].mean(0)).mean(-1, keepdims=True)


def _scale_gain(
    gain: np.ndarray, colors: np.ndarray, source: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """Scale `gain` so that the mean color within `source` becomes the (C,) `target`."""
    scale = (colors / gain)[source].mean(0) / target
    return (gain * scale).clip(*_GAIN_RANGE).astype(np.float32)


def estimate_gradient(colors: np.ndarray, exemplar: RectifiedExemplar) -> np.ndarray:
    """Return the log-linear gradient of the lighting, which cannot wrap."""
    colors, source = np.abs(colors) + _BLACK_OFFSET, exemplar.source
    gain = _fit_gain(colors, source, _choose_sigma(exemplar), 0)
    gain = gain if _has_lattice(exemplar) else _remove_hue(gain, source)
    return _scale_gain(gain, colors, source, colors[source].mean(0))


def estimate_evident_lighting(colors: np.ndarray, exemplar: RectifiedExemplar) -> np.ndarray:
    """Return the low-frequency variation that cannot be the texture's own.

    On a lattice that is all of it. Rust, marble and water vary at every scale, so without a lattice
    it is the excess over what the texture's detail predicts, as in a Wiener filter.
    """
    colors, source = np.abs(colors) + _BLACK_OFFSET, exemplar.source
    gain = _fit_gain(colors, source, _choose_sigma(exemplar), 3)
    if not _has_lattice(exemplar):
        gray_gain = _remove_hue(gain, source)
        sigmas = np.maximum(np.sqrt(source.sum()) * _DETAIL_SIGMAS, (0.5, 2, 8))
        fine, medium = _measure_band_deviations(colors / gray_gain, source, sigmas)
        # Power that falls from the fine to the medium band is extrapolated to keep falling.
        mottling = _MAX_MOTTLING_RATIO * min(fine, medium**2 / (fine + EPSILON))
        gain **= max(1 - mottling**2 / (np.log(gray_gain[source]).var() + EPSILON), 0)
    return _scale_gain(gain, colors, source, colors[source].mean(0))


def _estimate_material_color(colors: np.ndarray, local_means: np.ndarray) -> np.ndarray:
    """Return the (C,) color of a material without shade or glare, from (N, C) samples.

    Glare desaturates a material, so its color is that of the most saturated part of the lit area.
    On a gray material, that part would only show the tint of the light.
    """
    brightness = local_means.max(-1)
    is_lit = brightness >= _MIN_LIT_RATIO * np.median(brightness)
    colors, saturation = colors[is_lit], (1 - local_means.min(-1) / brightness)[is_lit]
    quantile = np.interp(np.median(saturation), _SATURATION_RANGE, (0, _SATURATED_QUANTILE))
    return colors[saturation >= np.quantile(saturation, quantile)].mean(0)


def estimate_full_lighting(colors: np.ndarray, exemplar: RectifiedExemplar) -> np.ndarray:
    """Return all low-frequency variation, relative to the color of the material."""
    colors, source = np.abs(colors) + _BLACK_OFFSET, exemplar.source
    sigma = _choose_sigma(exemplar)
    if not _has_lattice(exemplar):
        # A texture's power falls toward coarse scales and that of lighting rises: cut between them.
        sigmas = np.sqrt(source.sum()) * _OCTAVE_SIGMAS
        sigma = float(sigmas[1 + _measure_band_deviations(colors, source, sigmas).argmin()])
    gain = _fit_gain(colors, source, sigma, 3)
    return _scale_gain(gain, colors, source, _estimate_material_color(colors[source], gain[source]))
