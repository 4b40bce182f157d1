"""Per-pixel anomaly scores: the deviation of a pixel from its repeats, regardless of illumination.

Features are computed from log intensities, in which a shadow is an additive constant. Each one is
standardized by its variance at that position in the unit cell, so that bricks may vary more than
mortar. The mean cell is the average of all repeats of the unit cell; see `geometry.unit_cell`.
"""

from typing import NamedTuple

import numpy as np

from npp_jax.geometry.unit_cell import CellAverager
from npp_jax.imaging.filters import (
    blur_gaussian,
    blur_masked,
    compute_squared_norm,
    inpaint_pull_push,
)
from npp_jax.imaging.resampling import EPSILON

_ILLUMINATION_SIGMA = 50.0  # Pixels. Slower variation is attributed to illumination.
_CORRELATION_WEIGHTS = np.array([0.2, 0.8, 0.5], np.float32)  # High, middle and low band.
# The log energy of the high band, then the two components of the orientation vector.
_TEXTURE_WEIGHTS = np.array([1.1, 0.7, 0.7], np.float32)


class AnomalyScores(NamedTuple):
    """(H, W) maps. `color` and `structure` are near 0 on the pattern; their sum is the score."""

    color: np.ndarray
    structure: np.ndarray
    correlation: np.ndarray  # With the mean cell, over the middle and low bands. At most 1.


class AnomalyFeatures:
    """The features of an (H, W, C) image, computed once and scored under varying inlier weights."""

    def __init__(self, image: np.ndarray, known: np.ndarray, averager: CellAverager) -> None:
        self._averager = averager
        log_image = np.log(np.maximum(inpaint_pull_push(image, known), 0) + 0.1)
        gray = log_image.mean(-1)
        # Luminance, then chroma. The chroma channels sum to 0, so the last one is redundant.
        self._color = blur_gaussian(np.dstack([gray, (log_image - gray[..., None])[..., :-1]]), 1.0)
        scale_space = [gray] + [blur_gaussian(gray, sigma) for sigma in (1.0, 2.5, 6.0)]
        # (H, W, 3) differences of Gaussians: the high, middle and low frequency band.
        self._bands = -np.diff(np.dstack(scale_space))
        dy, dx = np.gradient(blur_gaussian(gray, 0.7))
        # The structure tensor, as its trace and a double-angle orientation vector.
        tensor = blur_gaussian(np.dstack([dx**2 + dy**2, dx**2 - dy**2, 2 * dx * dy]), 2.5)
        self._orientation = tensor[..., 1:] / (tensor[..., :1] + 1e-5)

    def compute_scores(self, inlier_weight: np.ndarray) -> AnomalyScores:
        """Score every pixel against cell statistics weighted by the (H, W) `inlier_weight`."""
        color_z_scores = self._standardize_features(self._color, inlier_weight, min_std=0.004)
        chroma = color_z_scores[..., 1:]
        # Score chroma by its squared Mahalanobis distance under the regularized inlier covariance.
        weighted_chroma = chroma * inlier_weight[..., None]
        scatter = np.tensordot(weighted_chroma, chroma, ((0, 1), (0, 1)))
        covariance = scatter / inlier_weight.sum() + 0.05 * np.eye(len(scatter))
        whitening = np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)
        chroma_score = np.log1p(compute_squared_norm(chroma @ whitening) / 2)

        # Per band, the local normalized cross-correlation of the image with the mean cell.
        observed, expected = self._bands, self._averager.average(self._bands, inlier_weight)
        variance = self._estimate_variance(observed - expected, inlier_weight, min_std=0.002)
        observed_energy, cross_energy, expected_energy = (
            blur_gaussian(product / variance, 3.0)
            for product in (observed**2, observed * expected, expected**2)
        )
        correlation = cross_energy / np.sqrt((observed_energy + 0.1) * (expected_energy + 0.1))
        # Channels 0-2: band correlations. 3: high-band log energy. 4-5: orientation.
        texture_z_scores = self._standardize_features(
            np.dstack([correlation, np.log(observed_energy[..., 0] + 0.05), self._orientation]),
            inlier_weight,
            min_std=0.03,
        )
        # Only a drop in correlation is anomalous; the other features may deviate either way.
        correlation_score = -texture_z_scores[..., :3].clip(-4, 3) @ _CORRELATION_WEIGHTS
        texture_score = (np.log1p(texture_z_scores[..., 3:] ** 2) - 0.5) @ _TEXTURE_WEIGHTS
        # log1p(z**2) averages about 0.5 for a standard normal z, so subtracting 0.5 centers it.
        return AnomalyScores(
            color=3.0 * (chroma_score - 0.5) + 0.5 * (np.log1p(color_z_scores[..., 0] ** 2) - 0.5),
            structure=correlation_score + texture_score,
            correlation=correlation[..., 1:].mean(-1),
        )

    def _estimate_variance(
        self, residual: np.ndarray, weight: np.ndarray, min_std: float
    ) -> np.ndarray:
        """Return the variance at each pixel's cell position, regularized by the global variance."""
        squared_residual = residual**2
        global_variance = np.tensordot(weight, squared_residual, axes=2) / (weight.sum() + EPSILON)
        return (
            self._averager.average(squared_residual, weight, sigma=2.5)
            + 0.3 * global_variance
            + min_std**2
        )

    def _standardize_features(
        self, features: np.ndarray, weight: np.ndarray, min_std: float
    ) -> np.ndarray:
        """Return z-scores of `features`, after subtracting the mean cell and the illumination."""
        residual = features - self._averager.average(features, weight)
        residual -= blur_masked(residual, weight, _ILLUMINATION_SIGMA)
        return residual / np.sqrt(self._estimate_variance(residual, weight, min_std))
