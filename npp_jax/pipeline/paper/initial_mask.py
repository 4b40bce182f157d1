"""The initial mask of the published segmentation (supplement 4.1), which ignores periodicity."""

import numpy as np
import scipy.ndimage
from skimage.segmentation import slic
from sklearn.mixture import GaussianMixture

from npp_jax.imaging.filters import inpaint_pull_push
from npp_jax.pipeline.paper.graph_cut import solve_potts_model
from npp_jax.texture.superpixels import measure_boundaries

_SUPERPIXEL_SIDE, _CLASS_COUNT = 20, 3
_MIN_PROBABILITY = 0.01  # Bounds the unary costs, so that neighbors can outweigh the mixture.
_POTTS_WEIGHT = 1.0  # The cost of a boundary of mean length between two classes.
_COVARIANCE_REGULARIZATION = 1e-3  # In standardized units.


def compute_superpixel_features(image: np.ndarray, superpixels: np.ndarray) -> np.ndarray:
    """Return (N, 3 C): each superpixel's mean color, median color and mean gradient magnitude.

    `image` is (h, w, C), and `superpixels` is (h, w) labels from 0 to N - 1.
    """
    gradient = np.hypot(*np.gradient(image, axis=(0, 1)))
    statistics = (
        (scipy.ndimage.mean, image),
        (scipy.ndimage.median, image),
        (scipy.ndimage.mean, gradient),
    )
    indices = np.arange(superpixels.max() + 1)
    return np.column_stack(
        [
            compute_statistic(channel, superpixels, indices)
            for compute_statistic, values in statistics
            for channel in np.moveaxis(values, -1, 0)
        ]
    )


def estimate_nonperiodic_mask(image: np.ndarray, known: np.ndarray, seed: int) -> np.ndarray:
    """Return the (h, w) mask of the known pixels outside the largest class of superpixels.

    A Gaussian mixture gives the unary costs of the classes, and a graph cut assigns them.
    """
    if min(known.shape) < 2:  # The gradient is undefined.
        return np.zeros_like(known)
    image = inpaint_pull_push(image, known)
    superpixel_count = max(known.size // _SUPERPIXEL_SIDE**2, 4 * _CLASS_COUNT)
    superpixels = slic(
        image, superpixel_count, compactness=0.2, sigma=1, convert2lab=False, start_label=0
    )
    features = compute_superpixel_features(image, superpixels)
    # The lower bound keeps the rounding noise of a constant feature from forming classes.
    features = ((features - features.mean(0)) / features.std(0).clip(1e-4)).round(2)
    if len(np.unique(features, axis=0)) < _CLASS_COUNT:
        return np.zeros_like(known)
    mixture = GaussianMixture(_CLASS_COUNT, reg_covar=_COVARIANCE_REGULARIZATION, random_state=seed)
    unary_costs = -np.log(mixture.fit(features).predict_proba(features).clip(_MIN_PROBABILITY))
    edges, lengths, _ = measure_boundaries(superpixels, known, np.zeros(known.shape))
    # `edges` lists each boundary in both directions.
    classes = solve_potts_model(unary_costs, edges, _POTTS_WEIGHT / 2 * lengths)[superpixels]
    return known & (classes != np.bincount(classes[known]).argmax())
