"""Min-sum belief propagation on a graph of cells, each with up to four neighbors."""

import jax
import jax.numpy as jnp

from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array

_ITERATIONS = 12
_EDGE_PROBABILITY = 0.7  # Under 1, the reweighting that keeps loops from counting evidence twice.
_SWITCH_COST = 0.1


@cached_jit
def solve_mrf(unary: Array, seams: Array, masking: Array, neighbors: Array) -> jax.Array:
    """Return each node's (N, L) min-marginal costs, whose minimum is its label.

    Args:
        unary: (N, L) cost of each label.
        seams: (2, N, L, D) features of each label on the border of a node with its right and its
            lower neighbor. Two labels cost their Euclidean distance there, plus a constant.
        masking: (2, N, L). A squared distance is divided by its mean for the two labels.
        neighbors: (4, N) index of the right, lower, left and upper neighbor, or N if there is none.
    """
    node_count, label_count = unary.shape
    # The distances come from a cancellation, which TF32 on a GPU would spoil.
    norms = jnp.square(seams).sum(-1)
    squared = (
        norms[..., None]
        + norms[..., None, :]
        - 2 * jnp.einsum("enld,enmd->enlm", seams, seams, precision="highest")
    )
    squared /= (masking[..., None] + masking[..., None, :]) / 2
    pairwise = (jnp.sqrt(jnp.maximum(squared, 0)) + _SWITCH_COST) * (1 - jnp.eye(label_count))
    pairwise /= _EDGE_PROBABILITY
    present = jnp.asarray(neighbors[:2] < node_count)[..., None]

    def gather_rows(values: jax.Array, index: Array) -> jax.Array:
        return values.at[index].get(mode="fill", fill_value=0)

    def compute_beliefs(forward: jax.Array, backward: jax.Array) -> jax.Array:
        incoming = backward.sum(0) + jax.vmap(gather_rows)(forward, neighbors[2:]).sum(0)
        return jnp.asarray(unary) + _EDGE_PROBABILITY * incoming

    def send_messages(costs: jax.Array, previous: jax.Array) -> jax.Array:
        message = (costs[..., None] + pairwise).min(-2)
        return present * (0.75 * (message - message.min(-1, keepdims=True)) + 0.25 * previous)

    def update(_: int, messages: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        forward, backward = messages
        forward = send_messages(compute_beliefs(forward, backward) - backward, forward)
        return forward, send_messages(
            gather_rows(compute_beliefs(forward, backward), neighbors[:2]) - forward, backward
        )

    zeros = jnp.zeros((2, node_count, label_count))
    return compute_beliefs(*jax.lax.fori_loop(0, _ITERATIONS, update, (zeros, zeros)))
