"""The smallest cell that repeats in color, given a lattice that repeats in structure.

The search compares contrast-normalized features at a fixed resolution. Its cell can therefore be a
divisor of the color repeat, as on a tartan, or a multiple of a very fine one.
"""

import dataclasses

import cv2
import numpy as np
import scipy

from npp_jax.geometry.basis import change_basis, reduce_chart_basis
from npp_jax.geometry.chart import Chart, compute_displacements, map_to_pattern, map_to_pixels
from npp_jax.geometry.surface import Surface
from npp_jax.imaging.filters import blur_masked, compute_squared_norm
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid, resize_image, sample_image

_MAX_SIDE = 512  # Of the rectified image.
_MAX_DIVISOR = 7
_MIN_OVERLAP = 0.25  # The fraction of the region that a shift has to compare.
# A shift is a period if its error is at most `_ERROR_RATIO` times the least, plus `_ERROR_MARGIN`.
_ERROR_RATIO, _ERROR_MARGIN = 1.2, 0.03
_MAX_ERROR = 0.3  # Above this, repeats differ too much to tell one shift from another.


def _rectify_colors(
    chart: Chart, image: np.ndarray, known: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return zero-mean colors on a (u, v) grid, their weights, and the (2,) samples per period."""
    points = np.argwhere(known)[:, ::-1]
    uv = map_to_pattern(chart, points[:: len(points) // 4000 | 1])
    low, high = np.quantile(uv, [0.01, 0.99], 0)
    density = np.minimum(lengths, _MAX_SIDE / (high - low + EPSILON))
    width, height = np.maximum(np.rint((high - low) * density / 4).astype(int), 2)
    # The map is smooth, so it is evaluated at every fourth sample.
    coarse = map_to_pixels(chart, (make_pixel_grid((height, width)) + 0.5) * 4 / density + low)
    pixels = resize_image(coarse, (4 * height, 4 * width))
    weight = sample_image(known.astype(np.float32), pixels, cv2.INTER_LINEAR, 0) > 0.99
    colors = sample_image(blur_masked(image, known, 0.8), pixels, cv2.INTER_LINEAR)
    colors = (colors - blur_masked(colors, weight, max(weight.shape) / 6)) * weight[..., None]
    # Partial whitening: hue has less variance than brightness, but lighting disturbs it less.
    samples = colors.reshape(weight.size, -1)
    variances, axes = np.linalg.eigh(samples.T @ samples)
    whitening = axes * np.sqrt(
        (variances[-1] + EPSILON) / (variances + 0.03 * variances[-1] + EPSILON)
    )
    return colors @ whitening.astype(np.float32), weight.astype(np.float32), density


def _compute_shift_errors(colors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the (2h, 2w) relative squared error of each shift, with the zero shift at [h, w].

    It is 0 for an exact period, about 1 for uncorrelated colors, and 2 if the overlap is too small.
    """
    shape = (2 * weight.shape[0], 2 * weight.shape[1])
    planes = np.stack([weight, compute_squared_norm(colors), *np.moveaxis(colors, -1, 0)])
    spectra = scipy.fft.rfft2(planes, shape)
    power = np.abs(spectra) ** 2
    products = np.stack([power[2:].sum(0), (spectra[1] * spectra[0].conj()).real, power[0]])
    covariance, energy, overlap = scipy.fft.fftshift(scipy.fft.irfft2(products, shape), (1, 2))
    errors = 1 - covariance / np.maximum(energy, EPSILON)
    return np.where(overlap > _MIN_OVERLAP * weight.sum(), errors, 2).astype(np.float32)


def fit_color_cell(surface: Surface, image: np.ndarray, known: np.ndarray) -> Surface:
    """Return `surface` on the lattice of its two shortest shifts that preserve the colors.

    The shifts are multiples and simple fractions of its displacements. `image` is (H, W, C) and
    `known` is (H, W), in the pixels of the chart. One-way and circular surfaces are unchanged.
    """
    chart, known = surface.chart, known & surface.region
    if not chart.repeats[1] or np.count_nonzero(known) < 1024:
        return surface
    basis = compute_displacements(chart, surface.centre)
    colors, weight, density = _rectify_colors(chart, image, known, np.linalg.norm(basis, axis=1))
    errors, size = _compute_shift_errors(colors, weight), np.array(weight.shape[::-1])

    def sample_errors(shifts: np.ndarray) -> np.ndarray:
        return sample_image(errors, np.reshape(shifts * density + size, (1, -1, 2)), outside=2)[0]

    radius = np.minimum(size / density, 40).astype(int) + 1
    multiples = make_pixel_grid(tuple(2 * radius[::-1] + 1)).reshape(-1, 2) - radius
    multiples = multiples[multiples.any(1)]
    max_error = _ERROR_RATIO * max(sample_errors(multiples).min(), 0) + _ERROR_MARGIN
    if max_error > _MAX_ERROR:
        return surface
    fractions = np.concatenate(
        [
            make_pixel_grid((n + 1, 2 * n + 1)).reshape(-1, 2) / n - (1, 0)
            for n in range(2, _MAX_DIVISOR + 1)
        ]
    )
    # Any short shift has a small error, so a fraction also needs a mismatch at half its length.
    fractions = fractions[
        (sample_errors(fractions / 2) > 1) & (sample_errors(fractions) < _ERROR_MARGIN)
    ]
    shifts = np.concatenate([multiples[sample_errors(multiples) <= max_error], fractions])
    shifts = shifts[np.argsort(np.linalg.norm(shifts @ basis, axis=1), kind="stable")]
    others = shifts[np.abs(shifts @ (shifts[0, ::-1] * (1, -1))) > 1e-3]
    if not len(others) or abs(abs(np.linalg.det([shifts[0], others[0]])) - 1) < 1e-3:
        return surface
    matrix = np.linalg.inv(np.array([shifts[0], others[0]])).T
    return dataclasses.replace(surface, chart=reduce_chart_basis(change_basis(chart, matrix)))
