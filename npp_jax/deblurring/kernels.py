"""Defocus kernels whose radius varies across an image, and filtering with them.

Frequencies are in cycles per pixel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.special

from npp_jax.imaging.masks import find_bounding_box
from npp_jax.types import Box

# The radii at which filters are evaluated, in pixels. Results for other radii are interpolated.
RADII = np.float32([0, 1, 1.6, 2.3, 3, 3.8, 4.6, 5.5, 6.5, 7.6, 8.8, 10.1, 11.5, 13, 15, 17, 19.5])
MARGIN = 24  # Pixels around its output that a filter may read.
_BIN_COUNT = 1024  # Radial frequency bins at which a transfer function is tabulated.

type FftShape = tuple[int, ...]


class Defocus(NamedTuple):
    """A blur kernel whose size varies across the image."""

    radius: np.ndarray  # (H, W), in pixels.
    is_disk: bool  # Otherwise the kernel is a Gaussian of the same variance.


def select_fft_shape(shape: tuple[int, ...]) -> FftShape:
    """Return the smallest shape that contains `shape` and has a fast real FFT."""
    return tuple(scipy.fft.next_fast_len(side, real=True) for side in shape)


def compute_frequencies(shape: FftShape) -> np.ndarray:
    """Return the magnitude of each frequency in the real FFT of an array of `shape`."""
    return np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]), dtype=np.float32)


def compute_transfer_function(frequency: np.ndarray, radius: float, is_disk: bool) -> np.ndarray:
    """Return the response of the kernel of `radius` at each `frequency`."""
    x = 2 * np.pi * radius * np.arange(_BIN_COUNT) / _BIN_COUNT + 1e-6
    # A disk's response is 2 J1(x) / x. Its variance per axis is radius**2 / 4, and a Gaussian
    # with that variance has the response exp(-x**2 / 8).
    response = 2 * scipy.special.j1(x) / x if is_disk else np.exp(-(x**2) / 8).round(9)
    return response.astype(np.float32)[np.rint(frequency * _BIN_COUNT).astype(np.intp)]


class _Layer(NamedTuple):
    """One convolution within `box`, between two multiplications by per-pixel weights."""

    box: Box
    input_weight: np.ndarray | None
    output_weight: np.ndarray | None
    fft_shape: FftShape
    response: np.ndarray  # Real and even, so the convolution is its own transpose.


class LayeredFilter(NamedTuple):
    """A spatially varying linear filter: a weighted sum of convolutions, one for each radius."""

    layers: list[_Layer]

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Filter a float32 (C, H, W) image."""
        result = np.zeros_like(image)
        for box, input_weight, output_weight, shape, response in self.layers:
            crop = image[:, *box] if input_weight is None else image[:, *box] * input_weight
            spectrum = scipy.fft.rfft2(crop, shape)
            spectrum *= response
            crop = scipy.fft.irfft2(spectrum, shape, overwrite_x=True)[
                :, : crop.shape[1], : crop.shape[2]
            ]
            result[:, *box] += crop if output_weight is None else crop * output_weight
        return result

    def transpose(self) -> "LayeredFilter":
        """Return the adjoint filter."""
        return LayeredFilter(
            [
                layer._replace(input_weight=layer.output_weight, output_weight=layer.input_weight)
                for layer in self.layers
            ]
        )


def make_blur_filter(defocus: Defocus, mask: np.ndarray) -> LayeredFilter:
    """Return the filter that applies `defocus` in `mask`, and outputs 0 elsewhere.

    The (H, W) `mask` must be at least `MARGIN` pixels from the border of the image.
    """
    fractional_index = np.interp(defocus.radius, RADII, range(len(RADII))).astype(np.float32)
    layers = []
    for index, radius in enumerate(RADII.tolist()):
        weight = np.maximum(1 - np.abs(fractional_index - index), 0) * mask
        if weight.any():
            box = find_bounding_box(weight > 0, min(int(1.3 * radius) + 6, MARGIN))
            shape = select_fft_shape(weight[box].shape)
            otf = compute_transfer_function(compute_frequencies(shape), radius, defocus.is_disk)
            layers.append(_Layer(box, None, weight[box].copy(), shape, otf))
    return LayeredFilter(layers)


def make_symmetric_filter(
    blur: LayeredFilter, make_response: Callable[[np.ndarray, FftShape], np.ndarray]
) -> LayeredFilter:
    """Return a self-adjoint filter on the layers of `blur`.

    `make_response` maps a layer's transfer function and FFT shape to its new response.
    """
    layers = []
    for box, _, weight, shape, otf in blur.layers:
        root = None if weight is None else np.sqrt(weight)
        layers.append(_Layer(box, root, root, shape, make_response(otf, shape)))
    return LayeredFilter(layers)
