"""Lattice algebra, against its defining equations and brute force."""

import jax
import numpy as np
import pytest

from npp_jax.geometry.lattice import (
    compute_periodicity_vectors,
    invert_periodicity_vectors,
    is_same_lattice,
    reduce_basis,
)


def compute_cross_product(a, b):
    return a[0] * b[1] - a[1] * b[0]


def make_random_basis(seed):
    return np.array([[20, 0], [0, 25]]) + np.random.default_rng(seed).uniform(-8, 8, (2, 2))


@pytest.mark.parametrize("seed", range(4))
def test_periodicity_vectors_satisfy_equations_1_and_2(seed):
    d1, d2 = basis = make_random_basis(seed)
    p1, p2 = np.asarray(compute_periodicity_vectors(basis))
    np.testing.assert_allclose([p1 @ d2, d1 @ p2], 0, atol=1e-3)
    areas = [compute_cross_product(p1, d2), compute_cross_product(d1, p2)]
    np.testing.assert_allclose(areas, compute_cross_product(d1, d2), rtol=1e-5)
    sine = np.sin(np.arccos(d1 @ d2 / np.linalg.norm(d1) / np.linalg.norm(d2)))
    np.testing.assert_allclose(np.linalg.norm(p1), np.linalg.norm(d1) * sine, rtol=1e-5)


def test_periodicity_vectors_round_trip_under_jit_and_vmap():
    bases = np.array([make_random_basis(seed) for seed in range(8)])
    round_trip = jax.jit(
        jax.vmap(lambda basis: invert_periodicity_vectors(compute_periodicity_vectors(basis)))
    )
    np.testing.assert_allclose(round_trip(bases), bases, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_reduce_basis_finds_the_shortest_vector_of_the_same_lattice(seed):
    basis = make_random_basis(seed)
    reduced = reduce_basis(np.array([[5, 3], [3, 2]]) @ basis)
    multiples = [(i, j) for i in range(-3, 4) for j in range(-3, 4) if i or j]
    expected_length = np.linalg.norm(multiples @ basis, axis=1).min()
    assert np.linalg.norm(reduced[0]) == pytest.approx(expected_length)
    assert is_same_lattice(reduced, basis)
    assert not is_same_lattice(reduced * [[2], [1]], basis)
