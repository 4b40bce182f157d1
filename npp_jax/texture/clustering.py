"""Grouping without training: diffuse the features of superpixels, then cluster them softly."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax
from sklearn.cluster import AgglomerativeClustering

from npp_jax.imaging.filters import compute_squared_norm
from npp_jax.imaging.resampling import EPSILON
from npp_jax.texture.superpixels import SuperpixelGraph

INVERSE_TEMPERATURE = 23  # Multiplies the logits of a soft assignment, as in the paper.
_DIFFUSION_STEPS, _KMEANS_STEPS = 16, 8
_SELF_LOOP_WEIGHT = 0.07  # The affinity of a node to itself during diffusion.
_SMOOTHNESS_WEIGHT = 0.17  # The weight of the neighbors' memberships in a node's logits.


def _compute_affinities(
    graph: SuperpixelGraph, features: np.ndarray, feature_scale: float, contrast_scale: float
) -> scipy.sparse.csr_array:
    """Return (N, N) affinities: high for similar neighbors with a long, low-contrast boundary."""
    first, second = graph.edges
    cost = (
        compute_squared_norm(features[first] - features[second]) / feature_scale
        + graph.boundary_contrasts / contrast_scale
    )
    return scipy.sparse.csr_array(
        (graph.boundary_lengths * np.exp(-cost), (first, second)), (len(features),) * 2
    )


def diffuse_features(graph: SuperpixelGraph) -> np.ndarray:
    """Return the (N, D) features of `graph` after edge-preserving diffusion."""
    features = graph.features
    affinities = _compute_affinities(graph, features, feature_scale=0.4, contrast_scale=1.2)
    affinities += _SELF_LOOP_WEIGHT * scipy.sparse.eye_array(len(features))
    degrees = affinities.sum(1)[:, None]
    for _ in range(_DIFFUSION_STEPS):
        features = affinities @ features / degrees
    return features


def _cluster_ward(
    features: np.ndarray, affinities: scipy.sparse.csr_array, group_count: int
) -> np.ndarray:
    """Return (N,) labels by Ward's agglomeration of neighbors, which is deterministic."""
    if group_count == 1:
        return np.zeros(len(features), int)
    # Agglomeration requires a connected graph, so link one node of each component to the next.
    roots = np.unique(connected_components(affinities)[1], return_index=True)[1]
    links = scipy.sparse.coo_array((roots[1:] + 1, (roots[1:], roots[:-1])), affinities.shape)
    return AgglomerativeClustering(group_count, connectivity=affinities + links).fit_predict(
        features
    )


def compute_memberships(
    graph: SuperpixelGraph, features: np.ndarray, group_count: int
) -> np.ndarray:
    """Cluster (N, D) `features` by soft k-means with a smoothness term on the graph's edges.

    Returns:
        (N, K) memberships whose rows sum to 1, where K is `min(group_count, N)`.
    """
    affinities = _compute_affinities(graph, features, feature_scale=1.5, contrast_scale=4.0)
    group_count = min(group_count, len(features))
    memberships = np.eye(group_count)[_cluster_ward(features, affinities, group_count)]
    for _ in range(_KMEANS_STEPS):
        weights = memberships * graph.areas[:, None]
        centers = weights.T @ features / (weights.sum(0)[:, None] + EPSILON)
        # Minus half the squared distance to each center, up to a constant for each node.
        similarity = features @ centers.T - compute_squared_norm(centers) / 2
        memberships = softmax(
            INVERSE_TEMPERATURE * (similarity + _SMOOTHNESS_WEIGHT * (affinities @ memberships)), 1
        )
    return memberships
