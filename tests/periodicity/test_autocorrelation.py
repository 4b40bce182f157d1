"""The masked autocorrelation, against brute force."""

import itertools

import numpy as np
import pytest

from npp_jax.periodicity.autocorrelation import compute_autocorrelation


@pytest.mark.parametrize("seed", range(4))
def test_autocorrelation_matches_a_loop_over_displacements(seed):
    rng, height, width = np.random.default_rng(seed), 9, 11
    features, known = rng.normal(size=(height, width, 2)), rng.uniform(size=(height, width)) > 0.2
    correlation, overlap = compute_autocorrelation(features, known.astype(np.float32))
    for dy, dx in itertools.product(range(-4, 5), range(-5, 6)):
        pairs = [
            (features[y, x], features[y + dy, x + dx])
            for y, x in np.argwhere(known)
            if 0 <= y + dy < height and 0 <= x + dx < width and known[y + dy, x + dx]
        ]
        a, b = np.array(pairs).swapaxes(0, 1)
        expected = (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())
        assert correlation[height + dy, width + dx] == pytest.approx(expected, abs=1e-4)
        assert overlap[height + dy, width + dx] == pytest.approx(len(pairs) / known.sum(), abs=1e-4)
