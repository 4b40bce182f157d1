"""Estimation of perspective from the spectrum, without lines or vanishing points.

A tilt (a, b) is the last row of a homography that maps the normalized point p = (x, y) to
p / (1 + a x + b y). The correct tilt makes the pattern evenly spaced, which concentrates its
spectrum in the sharpest peaks.
"""

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.geometry.chart import FEATURE_SIZE
from npp_jax.geometry.unit_cell import sample_cell
from npp_jax.imaging.filters import blur_gaussian, make_gaussian_matrix, normalize_local_contrast
from npp_jax.imaging.peaks import find_local_maxima
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, make_unit_grid, resize_image
from npp_jax.periodicity.features import FeatureMap
from npp_jax.runtime.batching import map_batched
from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array

_FFT_SIZE = 128
_MAX_TILT = 0.9  # At 1, the horizon touches the frame.
_TILT_STEP = 0.075  # Spacing of the coarse search grid.


def make_tilt_homography(tilt: np.ndarray) -> np.ndarray:
    """Return the (3, 3) homography that rectifies a (2,) `tilt`."""
    return np.array([[1, 0, 0], [0, 1, 0], [*tilt, 1]])


def warp_unit_square(image: np.ndarray, homography: np.ndarray, size: int) -> np.ndarray:
    """Warp `image` by a `homography` of [-1, 1] x [-1, 1] to a zero-padded square of `size`."""
    to_output = PixelTransform.to_unit_square((size, size)).invert().matrix
    matrix = to_output @ homography @ PixelTransform.to_unit_square(image.shape).matrix
    return cv2.warpPerspective(image, matrix, (size, size), flags=cv2.INTER_LINEAR)


def compute_spectral_sharpness(image: Array, tilt: Array) -> jax.Array:
    """Measure how peaked the spectrum of a zero-mean (S, S) `image` is after rectifying `tilt`."""
    size, grid = len(image), make_unit_grid(_FFT_SIZE)
    depth = jnp.maximum(1 - tilt[0] * grid[..., 0] - tilt[1] * grid[..., 1], 1e-2)
    x, y = ((grid[..., axis] / depth + 1) * size / 2 for axis in (0, 1))
    is_inside = (x >= 0) & (x < size) & (y >= 0) & (y < size)
    # Pixels outside the image read an appended zero. The barrier keeps the arithmetic vectorized.
    index = jnp.where(is_inside, jnp.floor(y) * size + jnp.floor(x), size**2).astype(int)
    index = jax.lax.optimization_barrier(index)
    spectrum = jnp.fft.rfft2(sample_cell(jnp.append(image, 0), index))
    power = spectrum.real**2 + spectrum.imag**2
    # Whiten by the envelope: a large tilt magnifies the image, which also concentrates its power.
    envelope = (
        make_gaussian_matrix(_FFT_SIZE, 2.5, wrap=True)
        @ power
        @ make_gaussian_matrix(power.shape[1], 2.5)
    )
    whitened = power / (envelope + power.mean() + 1e-12)
    return (whitened * power).sum() / ((whitened * envelope).sum() + 1e-12)


_compute_sharpness_batch = cached_jit(jax.vmap(compute_spectral_sharpness, (None, 0)))


def find_tilts(feature_map: FeatureMap, max_count: int) -> list[np.ndarray]:
    """Return from 1 to `max_count` likely (2,) tilts of a full-size map, best first."""
    features, known = np.asarray(feature_map.features), np.asarray(feature_map.known)
    # Use high frequencies, because low-frequency peaks stay sharp under any tilt.
    edges = normalize_local_contrast(features[..., :1], known, FEATURE_SIZE / 48)[..., 0]
    # Upsample, because the sharpness is computed from nearest-neighbor samples.
    image = resize_image(blur_gaussian(edges, 0.8), (2 * FEATURE_SIZE, 2 * FEATURE_SIZE))

    def score_tilts(tilts: np.ndarray) -> np.ndarray:
        return map_batched(
            lambda batch: _compute_sharpness_batch(image, batch), 24, tilts.astype(np.float32)
        )

    grid_radius = round(_MAX_TILT / _TILT_STEP)
    tilts = (make_pixel_grid((2 * grid_radius + 1,) * 2) - grid_radius) * _TILT_STEP
    is_valid = np.linalg.norm(tilts, axis=-1) <= _MAX_TILT
    scores = np.zeros(is_valid.shape, np.float32)
    scores[is_valid] = score_tilts(tilts[is_valid])
    is_peak = is_valid & find_local_maxima(scores, 3)
    # Refine each peak on a finer 5 x 5 grid, less one corner so that it fits in one batch.
    offsets = (make_pixel_grid((5, 5)).reshape(-1, 2)[1:] - 2) * _TILT_STEP / 3
    refined = []
    for tilt in tilts[is_peak][np.argsort(-scores[is_peak])[: max_count + 1]]:
        local_scores = score_tilts(tilt + offsets)
        refined.append((local_scores.max(), tilt + offsets[local_scores.argmax()]))
    refined.sort(key=lambda pair: -pair[0])
    return [tilt for score, tilt in refined[:max_count] if score >= 0.85 * refined[0][0]]
