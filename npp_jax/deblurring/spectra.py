"""Second-order statistics of an image: the power spectrum of its texture, and its noise level."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from npp_jax.deblurring.kernels import FftShape, compute_frequencies, select_fft_shape
from npp_jax.imaging.blending import feather_mask
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import EPSILON, resize_image

_MAX_LAG = 20  # In pixels. It sets the frequency resolution of a power spectrum.
_MIN_RELATIVE_POWER = 1e-4  # Of the mean power. It keeps the covariance invertible in float32.
_NOISE_BLOCK_SIDE = 16
_NOISE_QUANTILE = 0.1  # Of the blocks: texture hides the noise in the others.
_MIN_NOISE_STD = 0.008  # With white at 1. Compression removes noise only at high frequencies.


class Autocovariance(NamedTuple):
    """The stationary covariance of each of C independent channels."""

    values: np.ndarray  # (C, 2 * _MAX_LAG + 1, 2 * _MAX_LAG + 1), with lag 0 at the center.

    def compute_power_spectrum(self, shape: FftShape) -> np.ndarray:
        """Return the positive (C, h, w) power on the real FFT grid of `shape`.

        White noise has a power equal to its variance.
        """
        rows, columns = (np.arange(-_MAX_LAG, _MAX_LAG + 1) % side for side in shape)
        wrapped = np.zeros((len(self.values), *shape), np.float32)
        np.add.at(wrapped, (slice(None), rows[:, None], columns), self.values)
        variance = self.values[:, _MAX_LAG, _MAX_LAG, None, None]
        return np.maximum(scipy.fft.rfft2(wrapped).real, _MIN_RELATIVE_POWER * variance + 1e-9)


def estimate_autocovariance(image: np.ndarray, mask: np.ndarray) -> Autocovariance:
    """Return the Blackman-Tukey estimate for a zero-mean (H, W, C) `image`, from `mask` only."""
    box = find_bounding_box(mask)
    taper = feather_mask(mask[box], 6)
    shape = select_fft_shape(tuple(side + _MAX_LAG for side in taper.shape))
    spectrum = scipy.fft.rfft2(np.moveaxis(image[box], -1, 0) * taper, shape)
    products = scipy.fft.irfft2(np.abs(spectrum) ** 2, shape) / ((taper**2).sum() + EPSILON)
    lags = np.arange(-_MAX_LAG, _MAX_LAG + 1)
    # The Parzen window has a nonnegative transform, and so has the estimate.
    distance = np.abs(lags) / (_MAX_LAG + 1)
    window = 2 * (1 - distance) ** 3 - np.maximum(1 - 2 * distance, 0) ** 3
    values = products[:, lags[:, None] % shape[0], lags % shape[1]] * np.outer(window, window)
    return Autocovariance(values.astype(np.float32))


def estimate_noise_variance(gray: np.ndarray, mask: np.ndarray) -> float:
    """Return the variance of the white noise of an (H, W) image, from its smoothest blocks.

    It is measured at half resolution, in the band that a deconvolution amplifies.
    """
    side = _NOISE_BLOCK_SIDE
    shape = tuple(max(length // 2, side) for length in gray.shape)
    blocks, coverage = (
        sliding_window_view(resize_image(array, shape), (side, side))[:: side // 2, :: side // 2]
        for array in (gray, mask)
    )
    coverage = coverage.mean((2, 3))
    blocks = blocks[coverage >= 0.9 * coverage.max()]
    window = np.outer(*[np.hanning(side + 2)[1:-1]] * 2)
    spectra = scipy.fft.rfft2((blocks - blocks.mean((1, 2), keepdims=True)) * window)
    power = np.abs(spectra[:, compute_frequencies((side, side)) > 0.25]) ** 2 / (window**2).sum()
    # The median ignores the peaks of the pattern. For noise, it is log(2) times the mean.
    variance = np.quantile(np.median(power, 1), _NOISE_QUANTILE) / np.log(2)
    return float(4 * variance + _MIN_NOISE_STD**2)
