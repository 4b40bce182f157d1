"""Graph cuts: a minimum s-t cut, and alpha-expansion (Boykov, Veksler and Zabih, 2001).

A graph has N nodes and E edges. `edges` is (2, E) node indices, and weights are nonnegative.
"""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

_TOTAL_CAPACITY = 2**30  # `maximum_flow` takes int32 capacities, so their sum is scaled to this.


def solve_minimum_cut(
    unary_costs: np.ndarray, edges: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the (N,) bool labeling of minimum cost.

    Args:
        unary_costs: (N,) the cost of labeling each node True, minus that of labeling it False.
        edges: (2, E) directed edges.
        weights: (E,) the cost of an edge whose first node is False and whose second is True.
    """
    node_count = len(unary_costs)
    nodes, source, sink = np.arange(node_count), node_count, node_count + 1
    tails = np.concatenate([edges[0], np.where(unary_costs > 0, source, nodes)])
    heads = np.concatenate([edges[1], np.where(unary_costs > 0, nodes, sink)])
    costs = np.concatenate([weights, np.abs(unary_costs)], dtype=float)
    capacities = np.rint(costs * (_TOTAL_CAPACITY / (costs.sum() or 1))).astype(np.int32)
    graph = scipy.sparse.csr_array((capacities, (tails, heads)), (node_count + 2,) * 2)
    residual_graph = (graph - maximum_flow(graph, source, sink).flow) > 0
    return ~np.isin(nodes, breadth_first_order(residual_graph, source, return_predecessors=False))


def solve_potts_model(
    unary_costs: np.ndarray, edges: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return (N,) labels whose energy no expansion move lowers. For two labels it is the minimum.

    Args:
        unary_costs: (N, K) the cost of each label at each node.
        edges: (2, E) edges.
        weights: (E,) the cost of an edge whose nodes have different labels.
    """
    node_count, label_count = unary_costs.shape
    nodes = np.arange(node_count)

    def compute_energy(labels: np.ndarray) -> float:
        first_labels, second_labels = labels[edges]
        is_cut = first_labels != second_labels
        unary_energy, pairwise_energy = unary_costs[nodes, labels].sum(), weights[is_cut].sum()
        return unary_energy + pairwise_energy

    def expand_label(labels: np.ndarray, alpha: int) -> np.ndarray:
        # An edge's cost if neither node, only the first or only the second switches to `alpha`.
        first, second = labels[edges]
        neither, only_first, only_second = weights * [
            first != second,
            second != alpha,
            first != alpha,
        ]
        switch_costs = (
            unary_costs[:, alpha]
            - unary_costs[nodes, labels]
            + np.bincount(edges[0], only_first - neither, node_count)
            - np.bincount(edges[1], only_first, node_count)
        )
        switches = solve_minimum_cut(switch_costs, edges, only_first + only_second - neither)
        return np.where(switches, alpha, labels)

    labels = unary_costs.argmin(1)
    while True:
        candidates = (expand_label(labels, alpha) for alpha in range(label_count))
        best_labels = min(candidates, key=compute_energy)
        if compute_energy(best_labels) >= compute_energy(labels):
            return labels
        labels = best_labels
