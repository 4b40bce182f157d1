"""A Gaussian mixture with full covariances, small enough to fit in milliseconds.

scikit-learn has one, but importing it takes longer than relighting a shadow. K is the number of
components, N that of points and D that of dimensions.
"""

from typing import NamedTuple

import numpy as np

_COMPONENT_COUNT = 8
_ITERATION_COUNT = 8
_MIN_DEVIATION = 0.02  # Keeps a clipped or noiseless color from becoming a singular component.


class Mixture(NamedTuple):
    """A fitted mixture."""

    means: np.ndarray  # (K, D)
    covariances: np.ndarray  # (K, D, D)
    responsibilities: np.ndarray  # (K, N): the posterior of each component at each point.


def compute_log_densities(offsets: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return the (K, N) log densities at (K, N, D) `offsets` from each component's mean."""
    whitened = np.linalg.inv(np.linalg.cholesky(covariances)) @ offsets.mT
    log_determinants = np.linalg.slogdet(2 * np.pi * covariances)[1]
    return -0.5 * (np.square(whitened).sum(1) + log_determinants[:, None])


def normalize_log_weights(log_weights: np.ndarray) -> np.ndarray:
    """Shift (K, N) `log_weights` so that the K weights of each point sum to 1."""
    shifted = np.maximum(log_weights - log_weights.max(0), -30)
    return shifted - np.log(np.exp(shifted).sum(0))


def fit_mixture(points: np.ndarray) -> Mixture:
    """Fit (N, D) float32 `points` by expectation-maximization, from quantiles of their sums."""
    ranks = np.argsort(np.argsort(points.sum(1))) * _COMPONENT_COUNT // len(points)
    responsibilities = (ranks == np.arange(_COMPONENT_COUNT)[:, None]).astype(np.float32)
    for _ in range(_ITERATION_COUNT):
        counts = responsibilities.sum(1, keepdims=True) + 1e-3
        means = responsibilities @ points / counts
        offsets = points - means[:, None]
        covariances = (offsets.mT * (responsibilities / counts)[:, None]) @ offsets
        covariances += _MIN_DEVIATION**2 * np.eye(points.shape[1], dtype=np.float32)
        log_weights = np.log(counts) + compute_log_densities(offsets, covariances)
        responsibilities = np.exp(normalize_log_weights(log_weights))
    return Mixture(means, covariances, responsibilities)
