"""Initial frequencies and phases for the decoder's sine waves."""

import numpy as np
import scipy.ndimage

from npp_jax.imaging.filters import blur_gaussian, blur_masked


def find_dominant_waves(
    image: np.ndarray, region: np.ndarray, count: int, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` strongest spectral peaks of an (h, w, C) image in the mask `region`.

    Gradient descent can refine a frequency but not find one, so a random initialization would
    miss a regular pattern. Only frequencies below the Nyquist limit of `stride` are considered.

    Returns:
        (count, 2) frequencies in cycles per pixel, and the (count,) phases of sines, in cycles.
    """
    fft_side = max(2 * max(region.shape), 4 * stride * int(np.sqrt(count) + 1))
    gray = image.mean(-1)
    high_pass = (gray - blur_masked(gray, region, 6 * stride)) * region
    spectrum = np.fft.fft2(high_pass * blur_gaussian(region, stride), (fft_side, fft_side))
    frequencies = np.stack(np.meshgrid(*[np.fft.fftfreq(fft_side)] * 2, indexing="ij"), -1)
    # Whiten the 1/f spectrum, since the lowest frequencies would otherwise dominate.
    strength = np.abs(spectrum) * np.linalg.norm(frequencies, axis=-1)
    # `find_local_maxima` does not apply, because the spectrum wraps around.
    is_peak = strength == scipy.ndimage.maximum_filter(strength, 5, mode="wrap")
    # The half-plane keeps one frequency of each conjugate pair.
    allowed = (np.abs(frequencies).max(-1) < 0.5 / stride) & (frequencies @ [1, 1e-4] > 0)
    best = np.lexsort((-strength[allowed], ~is_peak[allowed]))[:count]
    return frequencies[allowed][best], np.angle(spectrum[allowed][best]) / (2 * np.pi) + 0.25
