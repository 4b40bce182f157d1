"""How well an attenuation explains each pixel, given the colors of the lit surface.

Images are (H, W, C) logarithms of the encoded values, so that a shadow subtracts an attenuation
from them under any power-law encoding. Costs are negative log densities.
"""

from typing import NamedTuple

import numpy as np

from npp_jax.imaging.filters import make_gaussian_matrix
from npp_jax.imaging.masks import compute_distance_map
from npp_jax.imaging.resampling import resize_image
from npp_jax.shadows.mixture import compute_log_densities, fit_mixture, normalize_log_weights

_SAMPLE_COUNT = 4000
_OUTLIER_DENSITY = np.float32(1e-3)  # Of a color that the lit surface lacks.
_LOCALITY_GRID = (24, 24)
_LOCALITY_SIGMA = 3.0  # In cells of that grid: how far a lit color counts as evidence.
_GLOBAL_WEIGHT = 0.02  # Of the whole image's colors, in the colors expected at one position.


class ShadowInput(NamedTuple):
    """An image in which to look for shadows."""

    image: np.ndarray
    prediction: np.ndarray | None  # Like `image`: the pattern's mean cell, if there is a pattern.
    known: np.ndarray  # (H, W) bool: the pixels that show the surface.

    def compute_brightness(self) -> np.ndarray:
        """Return the (H, W) channel mean of the image, less that of the prediction."""
        return (self.image if self.prediction is None else self.image - self.prediction).mean(-1)


def _sample_indices(mask: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(mask)
    return np.random.default_rng(0).permutation(indices)[:_SAMPLE_COUNT]


class LitModel:
    """A mixture of lit colors for each pixel, given its position and the pattern's prediction."""

    def __init__(self, scene: ShadowInput, lit: np.ndarray) -> None:
        """Learn from the pixels that are lit with the (H, W) relative probability `lit`."""
        image, prediction, _ = scene
        count, self._shape = image.shape[-1], lit.shape
        features = image if prediction is None else np.dstack([image, prediction])
        features = features.reshape(lit.size, -1)
        indices = _sample_indices(lit)
        means, covariances, responsibilities = fit_mixture(features[indices])
        offsets = features - means[:, None]
        context, context_covariances = offsets[..., count:], covariances[:, count:, count:]
        regression = np.linalg.solve(context_covariances, covariances[:, count:, :count])
        self._offsets = offsets[..., :count] - context @ regression  # (K, N, C)
        self._covariances = (
            covariances[:, :count, :count] - covariances[:, :count, count:] @ regression
        )
        log_weights = compute_log_densities(context, context_covariances)
        responsibilities *= lit.ravel()[indices]
        log_weights += np.log(self._localize_weights(indices, responsibilities))
        self._log_weights = normalize_log_weights(log_weights)  # (K, N)

    def _localize_weights(self, indices: np.ndarray, responsibilities: np.ndarray) -> np.ndarray:
        """Return the (K, N) frequency of each component among the samples near each pixel."""
        rows, columns = np.unravel_index(indices, self._shape)
        size = _LOCALITY_GRID[0]
        cells = rows * size // self._shape[0] * size + columns * size // self._shape[1]
        counts = np.array([np.bincount(cells, row, size**2) for row in responsibilities])
        blur = make_gaussian_matrix(size, _LOCALITY_SIGMA)
        counts = blur @ counts.reshape(-1, size, size) @ blur
        weights = counts / counts.sum(0)
        weights += _GLOBAL_WEIGHT * counts.sum((1, 2), keepdims=True) / counts.sum() + 1e-9
        return np.array([resize_image(weight, self._shape).ravel() for weight in weights])

    def _widen_covariances(self, tolerance: float, tint_tolerance: float = 0.0) -> np.ndarray:
        count = self._offsets.shape[-1]
        variance = tolerance**2 * np.eye(count) + tint_tolerance**2 * (np.eye(count) - 1 / count)
        return self._covariances + variance.astype(np.float32)

    def compute_cost(
        self, attenuation: np.ndarray, tolerance: float = 0.0, tint_tolerance: float = 0.0
    ) -> np.ndarray:
        """Return the (H, W) cost of the image after adding a (C,) or (H, W, C) `attenuation`.

        The tolerances are standard deviations of its error, in each channel and between them.
        """
        offsets = self._offsets + np.float32(attenuation).reshape(-1, self._offsets.shape[-1])
        covariances = self._widen_covariances(tolerance, tint_tolerance)
        return self._sum_components(self._log_weights + compute_log_densities(offsets, covariances))

    def compute_cost_volume(
        self, tint: np.ndarray, levels: np.ndarray, tolerance: float = 0.0
    ) -> np.ndarray:
        """Return the (H, W, L) costs of the attenuations `levels` times the (C,) `tint`."""
        covariances = self._widen_covariances(tolerance)
        constant = self._log_weights + compute_log_densities(self._offsets, covariances)
        direction = (np.linalg.inv(covariances) @ tint).astype(np.float32)
        slope = (self._offsets @ direction[..., None])[..., 0]
        curvature = (direction @ tint).astype(np.float32)[:, None]
        return np.dstack(
            [
                self._sum_components(constant - level * slope - level**2 / 2 * curvature)
                for level in levels.tolist()
            ]
        )

    def _sum_components(self, log_densities: np.ndarray) -> np.ndarray:
        density = np.exp(np.maximum(log_densities, -30)).sum(0)
        return -np.log(density + _OUTLIER_DENSITY).reshape(self._shape)

    def fit_attenuation(self, initial: np.ndarray, umbra: np.ndarray) -> np.ndarray:
        """Return the most probable (C,) attenuation of the pixels in `umbra`, near `initial`."""
        distance = compute_distance_map(~umbra)  # The rim is partly penumbra.
        core = distance >= 0.3 * min(distance.max(), 0.1 * len(umbra))
        indices, attenuation = _sample_indices(core)[:1000], initial.astype(np.float32)
        offsets, log_weights = self._offsets[:, indices], self._log_weights[:, indices]
        # Expectation-maximization, annealed so that a narrow component is found from afar.
        for tolerance in (0.15, 0.1, 0.1, 0.06, 0.06, 0.03, 0.03, 0, 0):
            covariances = self._widen_covariances(tolerance)
            precisions, errors = np.linalg.inv(covariances), offsets + attenuation
            log_densities = log_weights + compute_log_densities(errors, covariances)
            densities = np.exp(np.maximum(log_densities, -30))
            weights = densities / (densities.sum(0) + _OUTLIER_DENSITY)
            gradient = np.einsum("kcd,kd->c", precisions, (weights[:, None] @ errors)[:, 0])
            hessian = np.einsum("k,kcd->cd", weights.sum(1), precisions)
            attenuation -= np.linalg.solve(hessian + np.eye(len(gradient), dtype="f4"), gradient)
        return attenuation
