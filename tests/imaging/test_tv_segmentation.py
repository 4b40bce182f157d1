"""The TV solver against exhaustive search, a graph cut, and an analytic solution."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.tv_segmentation import solve_tv_segmentation


def solve_graph_cut(unary_term, boundary_weight):
    """Return the minimum cut of an 8-connected grid with Cauchy-Crofton edge weights."""
    nodes = np.arange(unary_term.size).reshape(unary_term.shape)
    source, sink = nodes.size, nodes.size + 1
    edges = [
        (np.full_like(nodes, source), nodes, unary_term.clip(0)),
        (nodes, np.full_like(nodes, sink), (-unary_term).clip(0)),
    ]
    for first, second, length in [
        (np.s_[:, :-1], np.s_[:, 1:], 1),
        (np.s_[:-1], np.s_[1:], 1),
        (np.s_[:-1, :-1], np.s_[1:, 1:], np.sqrt(2)),
        (np.s_[:-1, 1:], np.s_[1:, :-1], np.sqrt(2)),
    ]:
        weight = np.pi / 8 / length * (boundary_weight[first] + boundary_weight[second]) / 2
        edges += [(nodes[first], nodes[second], weight), (nodes[second], nodes[first], weight)]
    tails, heads, weights = (np.concatenate(part, axis=None) for part in zip(*edges, strict=True))
    capacity = scipy.sparse.csr_array(
        (np.rint(1000 * weights).astype(np.int32), (tails, heads)), (sink + 1, sink + 1)
    )
    unsaturated = capacity - maximum_flow(capacity, source, sink).flow > 0
    return np.isin(nodes, breadth_first_order(unsaturated, source, return_predecessors=False))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_stripes_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    stripe_count, stripe_width, boundary_weight = 16, 16, 10.0
    stripe_terms = rng.choice([-1, 1], stripe_count) * rng.choice([0.3, 0.8, 2.0], stripe_count)
    labelings = np.array(list(itertools.product([0, 1], repeat=stripe_count)))

    def compute_objective(labels):
        boundary_count = np.abs(np.diff(labels)).sum(-1)
        return stripe_width * labels @ stripe_terms - boundary_weight * boundary_count

    unary_term = np.tile(stripe_terms.repeat(stripe_width), (256, 1))
    mask = solve_tv_segmentation(unary_term, np.full(unary_term.shape, boundary_weight))
    labels = mask[0, stripe_width // 2 :: stripe_width].astype(int)
    maximum = compute_objective(labelings).max()
    assert compute_objective((stripe_terms > 0).astype(int)) < maximum - 1
    assert compute_objective(labels) == pytest.approx(maximum)
    assert (mask == labels.repeat(stripe_width)).all()


@pytest.mark.parametrize("seed", range(3))
def test_random_problem_matches_a_graph_cut(seed):
    rng = np.random.default_rng(seed)
    signal, log_weight = (blur_gaussian(rng.normal(size=(120, 128)), 4.0) for _ in range(2))
    unary_term = signal / signal.std() + rng.normal(size=signal.shape)
    boundary_weight = 2 * np.exp(0.5 * log_weight / log_weight.std())
    expected = solve_graph_cut(unary_term, boundary_weight)
    assert ((unary_term > 0) != expected).mean() > 0.2
    # The two methods discretize boundary length differently, so they cannot agree exactly.
    assert (solve_tv_segmentation(unary_term, boundary_weight) != expected).mean() < 0.04


@pytest.mark.parametrize("size", [128, 256, 512])
@pytest.mark.parametrize("reward_ratio", [0.7, 1.4])
def test_disk_is_selected_only_if_its_reward_exceeds_its_perimeter_cost(size, reward_ratio):
    radius = size / 20
    disk = np.hypot(*(np.indices((size, size)) - size / 2)) < radius
    unary_term = np.where(disk, reward_ratio, -1) * 2 / radius
    mask = solve_tv_segmentation(unary_term, np.ones(disk.shape))
    assert (mask != (disk & (reward_ratio > 1))).sum() < 0.1 * disk.sum()
