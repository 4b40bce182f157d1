"""Belief propagation against exhaustive search."""

import itertools

import numpy as np
import pytest

from npp_jax.inpainting import mrf


@pytest.mark.parametrize("seed", range(5))
def test_labels_reach_nearly_the_least_energy_on_a_small_grid(seed):
    rng, node_count, label_count = np.random.default_rng(seed), 6, 3
    unary = rng.uniform(0, 3, (node_count, label_count)).astype("f")
    seams = rng.normal(0, 0.3, (2, node_count, label_count, 4)).astype("f")
    masking = rng.uniform(0.5, 2, (2, node_count, label_count)).astype("f")
    # Two rows of three nodes. 6 marks a missing neighbor.
    neighbors = np.array(
        [[1, 2, 6, 4, 5, 6], [3, 4, 5, 6, 6, 6], [6, 0, 1, 6, 3, 4], [6, 6, 6, 0, 1, 2]]
    )

    def compute_energy(labels):
        energy = unary[range(node_count), labels].sum()
        for axis, node in np.argwhere(neighbors[:2] < node_count):
            pair = [labels[node], labels[neighbors[axis, node]]]
            if pair[0] != pair[1]:
                distance = np.linalg.norm(np.diff(seams[axis, node, pair], axis=0))
                energy += distance / np.sqrt(masking[axis, node, pair].mean()) + mrf._SWITCH_COST
        return energy

    least = min(map(compute_energy, itertools.product(range(label_count), repeat=node_count)))
    labels = np.asarray(mrf.solve_mrf(unary, seams, masking, neighbors)).argmin(1)
    assert compute_energy(labels) <= 1.01 * least
    assert compute_energy(labels) <= compute_energy(unary.argmin(1))
