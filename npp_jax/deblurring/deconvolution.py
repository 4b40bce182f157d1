"""Maximum a posteriori deconvolution under a Gaussian prior.

The restored image x minimizes

    (|K x - y|^2 + KERNEL_VARIANCE |x - mean|^2) / noise_variance + (x - mean)^T C^-1 (x - mean)

where y is the input in a mask, and K is the spatially varying blur. The covariance C is diagonal in
frequency, up to a scale for each pixel, so the prior mean is trusted most at the frequencies where
its error on the sharp pixels is least.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft

from npp_jax.deblurring.kernels import (
    MARGIN,
    Defocus,
    FftShape,
    LayeredFilter,
    make_blur_filter,
    make_symmetric_filter,
    select_fft_shape,
)
from npp_jax.deblurring.spectra import Autocovariance, estimate_autocovariance
from npp_jax.imaging.masks import dilate_mask, find_bounding_box
from npp_jax.imaging.resampling import EPSILON

# The variance of the error of the kernel's response. The noise that it adds is proportional to the
# signal, so it limits the gain at any frequency to 1 / (2 sqrt(KERNEL_VARIANCE)).
KERNEL_VARIANCE = 0.002
_BORDER_WIDTH = 12  # Pixels around the mask that are solved for too, because they blur into it.


class PriorCovariance(NamedTuple):
    """The covariance of the error of a prior mean."""

    color_axes: np.ndarray  # (C, C) orthonormal columns, by increasing variance of the error.
    autocovariance: Autocovariance  # Along each of those axes.


def estimate_prior_covariance(error: np.ndarray, mask: np.ndarray) -> PriorCovariance:
    """Measure the (H, W, C) `error` of a prediction on the sharp pixels in `mask`."""
    samples = error[mask]
    color_axes = np.linalg.eigh(samples.T @ samples)[1].astype(np.float32)
    return PriorCovariance(color_axes, estimate_autocovariance(error @ color_axes, mask))


class _ChannelSystem(NamedTuple):
    """The parts of the normal equations that depend on the color axis."""

    regularizer: np.ndarray  # (1, h, w): the noise variance over the power spectrum of the prior.
    preconditioner: LayeredFilter  # The exact inverse wherever the radius is constant.


class Deconvolver:
    """Minimizes the objective for any prior mean, by preconditioned conjugate gradients."""

    def __init__(
        self,
        defocus: Defocus,
        mask: np.ndarray,
        covariance: PriorCovariance,
        noise_variance: float,
    ) -> None:
        """Prepare the operators for the observed pixels in the nonempty (H, W) `mask`."""
        self._box = find_bounding_box(mask, _BORDER_WIDTH)
        self._color_axes = covariance.color_axes
        self._mask = np.pad(mask[self._box], MARGIN)
        defocus = defocus._replace(radius=np.pad(defocus.radius[self._box], MARGIN, "edge"))

        self._fft_shape = select_fft_shape(self._mask.shape)
        self._blur = make_blur_filter(defocus, self._mask)
        wide_blur = make_blur_filter(defocus, dilate_mask(self._mask, _BORDER_WIDTH))

        def make_channel_system(values: np.ndarray) -> _ChannelSystem:
            def compute_regularizer(shape: FftShape) -> np.ndarray:
                return noise_variance / Autocovariance(values[None]).compute_power_spectrum(shape)

            preconditioner = make_symmetric_filter(
                wide_blur,
                lambda otf, shape: 1 / (otf**2 + KERNEL_VARIANCE + compute_regularizer(shape)),
            )
            return _ChannelSystem(compute_regularizer(self._fft_shape), preconditioner)

        self._systems = list(map(make_channel_system, covariance.autocovariance.values))

    def solve(
        self, image: np.ndarray, mean: np.ndarray, step_count: int, scale: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Return the (H, W, C) minimizer for the observed `image` and the prior `mean`.

        The positive (H, W) `scale` multiplies the standard deviation of the prior at each pixel.
        The minor color axes have a lower signal-to-noise ratio, and need half of `step_count`.
        """
        scale = np.broadcast_to(np.asarray(scale, np.float32), image.shape[:2])
        scale = np.pad(scale[self._box], MARGIN, "edge")
        gradients = self._blur.transpose().apply(self._compute_misfit(image, mean))
        step_counts = [max(step_count // 2, 1)] * (len(gradients) - 1) + [step_count]
        corrections = [
            self._solve_channel(system, gradient[None], scale, count)
            for system, gradient, count in zip(self._systems, gradients, step_counts, strict=True)
        ]
        return mean + self._embed_channels(np.concatenate(corrections), mean.shape)

    def compute_residual(self, image: np.ndarray, restored: np.ndarray) -> np.ndarray:
        """Return the (H, W, C) difference y - K x, which is 0 outside the mask."""
        return self._embed_channels(self._compute_misfit(image, restored), image.shape)

    def _compute_misfit(self, image: np.ndarray, restored: np.ndarray) -> np.ndarray:
        return self._extract_channels(image) * self._mask - self._blur.apply(
            self._extract_channels(restored)
        )

    def _solve_channel(
        self, system: _ChannelSystem, residual: np.ndarray, scale: np.ndarray, step_count: int
    ) -> np.ndarray:
        """Solve the normal equations whose (1, h, w) right-hand side is `residual`."""
        adjoint, shape = self._blur.transpose(), self._fft_shape
        solution, direction = np.zeros((2, *residual.shape), np.float32)
        previous_norm = 1.0
        for _ in range(step_count):
            gradient = system.preconditioner.apply(residual)
            if (norm := float(np.vdot(residual, gradient))) < EPSILON:
                break
            direction = gradient + norm / previous_norm * direction
            spectrum = scipy.fft.rfft2(direction / scale, shape) * system.regularizer
            product = scipy.fft.irfft2(spectrum, shape)[:, *map(slice, scale.shape)] / scale
            product += adjoint.apply(self._blur.apply(direction)) + KERNEL_VARIANCE * direction
            step_size = norm / float(np.vdot(direction, product))
            solution += step_size * direction
            residual, previous_norm = residual - step_size * product, norm
        return solution

    def _extract_channels(self, image: np.ndarray) -> np.ndarray:
        """Return the box of an (H, W, C) image as padded (C, h, w) channels on the color axes."""
        channels = np.moveaxis(image[self._box] @ self._color_axes, -1, 0)
        padding = [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)]
        return np.pad(np.ascontiguousarray(channels), padding, "symmetric")

    def _embed_channels(self, channels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Invert `_extract_channels`, with zeros outside the box."""
        image, interior = np.zeros(shape, np.float32), np.s_[MARGIN:-MARGIN]
        image[self._box] = np.moveaxis(channels[:, interior, interior], 0, -1) @ self._color_axes.T
        return image
