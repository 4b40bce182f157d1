"""The paper's ring search and pseudo masks, against brute force."""

import itertools

import jax
import numpy as np
import pytest
from tiny import HOLE, LATTICE, WALL

from npp_jax import PAPER, override
from npp_jax.evaluation.protocols import compute_periodicity_error
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.model.training import FitOverrides, init_fit_state
from npp_jax.periodicity.pseudo_masks import find_pseudo_masks
from npp_jax.periodicity.ring_search import MIN_OVERLAP, search_rings
from npp_jax.pipeline.paper.proposal import (
    extract_ring_features,
    make_ranking_config,
    search_ring_lattices,
)
from npp_jax.pipeline.paper.ranking_network import RankingMLP
from npp_jax.pipeline.training import make_training_data


def compute_correlations(features, known):
    """Return the normalized correlation at each (x, y) displacement with enough overlap."""
    height, width = known.shape
    correlations = {}
    for x, y in itertools.product(range(1 - width, width), range(height)):
        source = np.s_[: height - y, max(-x, 0) : width - max(x, 0)]
        target = np.s_[y:, max(x, 0) : width - max(-x, 0)]
        overlap = known[source] & known[target]
        if (y > 0 or x > 0) and overlap.sum() >= MIN_OVERLAP * known.sum():
            a, b = features[source][overlap], features[target][overlap]
            correlations[x, y] = (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())
    return correlations


@pytest.mark.parametrize("seed", range(3))
def test_ring_search_matches_a_loop_over_equation_6(seed):
    rng, (height, width) = np.random.default_rng(seed), (20, 24)
    features, known = rng.normal(size=(height, width, 2)), rng.random((height, width)) < 0.8
    result = search_rings(features, known.astype("f"), np.array([width, height], "f"), 9)
    scores = compute_correlations(features, known)

    def select_box(q):
        return {(x, y) for x, y in scores if -width / q < x < width / q and y < height / q}

    for q, (pair, offsets, is_valid) in enumerate(zip(*jax.device_get(result), strict=True), 1):
        ring = select_box(q) - select_box(q + 1)
        assert is_valid == bool(ring)
        if ring:
            first = max(ring, key=scores.get)
            angles = {d: np.degrees(np.angle(complex(*d) / complex(*first))) % 180 for d in ring}
            second = max((d for d in ring if 20 <= angles[d] <= 160), key=scores.get)
            assert pair.tolist() == [list(first), list(second)]
            assert abs(offsets).max() <= 0.5


def test_ring_features_are_gray_values_on_edges_and_the_hole_adds_no_edge():
    image = np.full((*HOLE.shape, 3), 0.2, np.float32)
    image[:, 104:], image[:, 100:104] = 0.8, 0.5
    features, valid = extract_ring_features(np.where(HOLE[..., None], 1, image), ~HOLE, 4)
    expected = np.zeros((24, 32))
    expected[:, 25] = 0.5
    is_valid = ~HOLE[::4, ::4]
    np.testing.assert_array_equal(valid, is_valid)
    np.testing.assert_allclose(features, (expected - expected[is_valid].mean()) * valid, atol=1e-5)


def test_ring_search_finds_the_lattice_without_pretrained_weights(tmp_path):
    config = override(PAPER, [f"weights.folder={tmp_path}"])
    lattices = search_ring_lattices(WALL / np.float32(255), ~HOLE, config)
    assert min(compute_periodicity_error(basis, LATTICE, HOLE.shape) for basis in lattices) < 0.1


def test_ranking_network_takes_20_sinusoids_and_the_position_at_its_last_hidden_layer():
    config, chart = make_ranking_config(PAPER), make_chart_from_displacements(LATTICE, HOLE.shape)
    data = make_training_data((chart,), WALL / np.float32(255), ~HOLE, HOLE, config, 0)
    overrides = FitOverrides(RankingMLP(PAPER.proposal.widths, 3))
    state = init_fit_state.eval_shape(data, jax.random.key(0), config.fit, overrides)
    shapes = [leaf.shape for leaf in jax.tree.leaves(state.model.weights) if leaf.ndim == 2]
    assert shapes == [(20, 256), (256, 256), (256, 256), (256 + 2, 256), (256, 3)]


def test_pseudo_masks_are_known_separated_and_sized_by_distance_to_unknown_pixels():
    known = np.ones((90, 140), bool)
    known[30:60, 50:80] = False
    unknown = np.argwhere(~np.pad(known, 1)) - 1
    boxes = find_pseudo_masks(known)
    centers = np.array([[(span.start + span.stop) // 2 for span in box] for box in boxes])
    assert len(boxes) == 3
    for box, center in zip(boxes, centers, strict=True):
        radius = int(5 * np.hypot(*(unknown - center).T).min() / (6 * np.sqrt(2)))
        assert known[box].all() and known[box].shape == (2 * radius, 2 * radius)
    assert min(np.hypot(*(a - b)) for a, b in itertools.combinations(centers, 2)) >= 0.3 * 90
