"""Graph cuts on small random graphs, against brute force."""

import itertools

import numpy as np
import pytest

from npp_jax.pipeline.paper.graph_cut import solve_minimum_cut, solve_potts_model

NODE_COUNT = 8
BINARY_LABELINGS = np.array(list(itertools.product([False, True], repeat=NODE_COUNT)))


def make_graph(rng):
    """Return edges, which include parallel and opposite ones, and their weights."""
    edges = np.transpose([rng.choice(NODE_COUNT, 2, replace=False) for _ in range(16)])
    return edges, rng.random(16)


def compute_potts_energy(labelings, unary_costs, edges, weights):
    is_cut = labelings[..., edges[0]] != labelings[..., edges[1]]
    return unary_costs[np.arange(NODE_COUNT), labelings].sum(-1) + is_cut @ weights


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
@pytest.mark.parametrize("seed", range(8))
def test_minimum_cut_matches_brute_force(seed, scale):
    rng = np.random.default_rng(seed)
    (edges, weights), unary_costs = make_graph(rng), rng.normal(size=NODE_COUNT)
    is_cut = ~BINARY_LABELINGS[:, edges[0]] & BINARY_LABELINGS[:, edges[1]]
    expected = BINARY_LABELINGS[(BINARY_LABELINGS @ unary_costs + is_cut @ weights).argmin()]
    labels = solve_minimum_cut(scale * unary_costs, edges, scale * weights)
    np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize("label_count", [2, 3])
@pytest.mark.parametrize("seed", range(12))
def test_no_expansion_move_lowers_the_potts_energy(seed, label_count):
    rng = np.random.default_rng(seed)
    problem = 3 * rng.random((NODE_COUNT, label_count)), *make_graph(rng)
    labels = solve_potts_model(*problem)
    moves = np.vstack([np.where(BINARY_LABELINGS, alpha, labels) for alpha in range(label_count)])
    if label_count == 2:  # Every labeling: the result is the global minimum.
        moves = BINARY_LABELINGS.astype(int)
    expected = compute_potts_energy(moves, *problem).min()
    assert compute_potts_energy(labels, *problem) == pytest.approx(expected)


def test_graph_without_edges_takes_the_cheapest_labels():
    labels = solve_potts_model(1 - np.eye(3), np.zeros((2, 0), int), np.zeros(0))
    assert labels.tolist() == [0, 1, 2]
