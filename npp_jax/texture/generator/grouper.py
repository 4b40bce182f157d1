"""The learned grouping: graph convolutions over superpixels, then a soft assignment."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from npp_jax.pretrained.distances import normalize_features
from npp_jax.texture.clustering import INVERSE_TEMPERATURE
from npp_jax.types import Array

_ATTENTION_SCALE = 8  # Multiplies cosine similarities, whose softmax would be nearly uniform.


class GrouperInput(NamedTuple):
    """A superpixel graph and its initial clustering."""

    features: Array  # (N, D)
    areas: Array  # (N,)
    edges: Array  # (2, E), including a self-loop at every node.
    initial_memberships: Array  # (N, K)


class Groups(NamedTuple):
    """The output of the grouper."""

    features: Array  # (N, code), after the graph convolutions.
    memberships: Array  # (N, K) memberships; each row sums to 1.
    codes: Array  # (K, code): the mean feature of each group.


def aggregate_neighbors(features: jax.Array, edges: Array) -> jax.Array:
    """Average (N, D) features over each node's neighbors, by the softmax of cosine similarity."""
    receivers, senders = edges
    cosines = (normalize_features(features)[receivers] * normalize_features(features)[senders]).sum(
        1
    )
    weights = jnp.exp(_ATTENTION_SCALE * cosines)[:, None]
    weight_sums = jax.ops.segment_sum(weights, receivers, len(features))
    return jax.ops.segment_sum(weights * features[senders], receivers, len(features)) / weight_sums


def _compute_group_means(features: jax.Array, memberships: Array, areas: Array) -> jax.Array:
    weights = memberships * areas[:, None]
    return weights.T @ features / (weights.sum(0)[:, None] + 1e-6)


class Grouper(nn.Module):
    """Assigns superpixels to groups by the cosine similarity of features to learned centers."""

    code_size: int

    @nn.compact
    def __call__(self, graph: GrouperInput) -> Groups:
        # At initialization this is a random projection, which preserves angles, plus smoothing.
        hidden = nn.Dense(self.code_size)(graph.features) * math.sqrt(graph.features.shape[1])
        for _ in range(2):
            hidden = aggregate_neighbors(hidden, graph.edges)
            hidden += 0.2 * nn.Dense(self.code_size)(nn.relu(hidden))
        centers = _compute_group_means(hidden, graph.initial_memberships, graph.areas)
        centers += self.param("center_offsets", nn.initializers.zeros, centers.shape)
        memberships = nn.softmax(
            INVERSE_TEMPERATURE * normalize_features(hidden) @ normalize_features(centers).T
        )
        return Groups(hidden, memberships, _compute_group_means(hidden, memberships, graph.areas))
