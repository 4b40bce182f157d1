"""Masked autocorrelation of a feature map at every displacement, by FFT."""

from typing import NamedTuple

import jax.numpy as jnp

from npp_jax.types import Array


class Autocorrelation(NamedTuple):
    """(2H, 2W) maps in which the displacement (x, y) has the index [H + y, W + x]."""

    correlation: Array  # Normalized to [-1, 1], over the pairs of pixels that are both known.
    overlap: Array  # The number of those pairs, as a fraction of the known pixels.


def compute_autocorrelation(features: Array, known: Array) -> Autocorrelation:
    """Correlate zero-mean (H, W, C) `features` with themselves where the (H, W) `known` is 1.

    The result covers the whole range R of the NPP-Net supplement, eq. 6.
    """
    shape = (2 * known.shape[0], 2 * known.shape[1])
    masked = jnp.moveaxis(features, -1, 0) * known
    spectra = jnp.fft.rfft2(jnp.stack([known, (masked**2).sum(0), *masked]), shape)
    power = spectra.real**2 + spectra.imag**2
    products = jnp.stack([power[2:].sum(0), spectra[1] * spectra[0].conj(), power[0]])
    covariance, energy, pair_count = jnp.fft.fftshift(jnp.fft.irfft2(products, shape), (1, 2))
    mirrored_energy = jnp.roll(energy[::-1, ::-1], (1, 1), (0, 1))  # At the negated displacement.
    min_energy = 1e-5 * energy.max() + 1e-12  # Above the rounding error of the FFT.
    norm = jnp.sqrt(jnp.maximum(energy, min_energy) * jnp.maximum(mirrored_energy, min_energy))
    return Autocorrelation(covariance / norm, pair_count / jnp.maximum(known.sum(), 1))
