"""Periods that are too fine for the working resolution, such as a halftone or a weave.

Detail is copied from full-resolution source points that are only accurate to a working pixel. The
phase of the fine pattern says how to move each point so that the copy is in register.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
import scipy.fft

from npp_jax.imaging.filters import blur_masked, inpaint_pull_push
from npp_jax.imaging.peaks import interpolate_peak
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, resize_array, sample_linear

WINDOW_SIZE = 256
_MIN_PEAK_POWER = 0.1  # The fraction of the window's power in a peak, for it to count.
_MIN_COHERENCE = 0.6
_PEAK_RADIUS = 2  # In frequency bins: the main lobe of a Hann window.
_PHASE_BLOCK_SIZE = 16  # Pixels per sample of the phase maps.


class FinePattern(NamedTuple):
    """One or two plane waves, whose phases may drift across the image."""

    frequencies: np.ndarray  # (K, 2) in cycles per pixel along x and y.
    phasors: np.ndarray  # (h, w, 2 K): the real and imaginary parts of each wave's local amplitude.
    transform: PixelTransform  # From image pixels to those of `phasors`.

    def register_sources(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the points nearest to (h, w, 2) `sources` that have the phases of `targets`."""
        source, target = (
            sample_linear(self.phasors, self.transform.apply(points)).view(np.complex64)
            for points in (sources, targets)
        )
        turns = (targets - sources) @ self.frequencies.T + np.angle(target * source.conj()) / (
            2 * np.pi
        )
        basis = np.linalg.pinv(self.frequencies).T
        nearest = sources + (turns - np.round(turns)) @ basis
        # Interpolation blurs so fine a pattern, so prefer a repeat that falls on whole pixels.
        steps = np.array(list(itertools.product((0, -1, 1), repeat=len(basis)))) @ basis
        candidates = (nearest + steps[:, None, None]).astype(np.float32)
        best = np.abs(candidates - np.round(candidates)).sum(-1).argmin(0)
        return np.take_along_axis(candidates, best[None, ..., None], 0)[0]


def find_fine_frequencies(window: np.ndarray, max_period: float) -> np.ndarray:
    """Return the (K, 2) dominant frequencies of a square gray `window`, with K from 0 to 2."""
    taper = np.outer(*[np.hanning(len(window))] * 2)
    power = (
        np.abs(scipy.fft.fftshift(scipy.fft.fft2((window - window.mean()) * taper))) ** 2 + 1e-20
    )
    bins = make_pixel_grid(power.shape) - len(window) // 2
    allowed = np.hypot(*bins.T).T * max_period > len(window)
    total, found = power.sum(), []
    allowed[[0, -1]] = allowed[:, [0, -1]] = False
    for _ in range(2):
        y, x = np.unravel_index((power * allowed).argmax(), power.shape)
        lobe = np.abs(bins - bins[y, x]).max(-1) <= _PEAK_RADIUS
        if not allowed.any() or 2 * power[lobe & allowed].sum() < _MIN_PEAK_POWER * total:
            break
        rows = np.log([power[y, x - 1 : x + 2], power[y - 1 : y + 2, x]])
        found.append((bins[y, x] + interpolate_peak(*rows.T)) / len(window))
        # The second wave has to be at least 30 degrees from the first.
        allowed &= np.abs(bins @ (bins[y, x, ::-1] * (-1, 1))) > 0.5 * np.hypot(
            *bins.T
        ).T * np.hypot(*bins[y, x])
    return np.reshape(found, (-1, 2))


def measure_fine_pattern(
    gray: np.ndarray, known: np.ndarray, frequencies: np.ndarray
) -> FinePattern | None:
    """Demodulate the `known` pixels of (H, W) `gray`, and interpolate the phases over the rest.

    Returns None if the waves do not keep their phase, as under perspective.
    """
    shape = tuple(max(side // _PHASE_BLOCK_SIZE, 1) for side in gray.shape)
    detail = (gray - blur_masked(gray, known, 0.5 / np.hypot(*frequencies.T).min())) * known
    parts = []
    for across, down in frequencies:
        rows, columns = (
            np.exp(-2j * np.pi * f * np.arange(n)).astype(np.complex64)
            for f, n in zip((down, across), gray.shape, strict=True)
        )
        product = detail * rows[:, None] * columns
        parts.append(resize_array(product[..., None].view(np.float32), shape, cv2.INTER_AREA))
    is_measured = resize_array(known.astype(np.float32), shape, cv2.INTER_AREA) > 0.99
    phasors = inpaint_pull_push(blur_masked(np.dstack(parts), is_measured, 1.5), is_measured)
    amplitudes = phasors.astype(np.float32).view(np.complex64)[is_measured]
    if not (np.abs(amplitudes.sum(0)) > _MIN_COHERENCE * np.abs(amplitudes).sum(0)).all():
        return None
    return FinePattern(
        frequencies, phasors.astype(np.float32), PixelTransform.from_shapes(gray.shape, shape)
    )
