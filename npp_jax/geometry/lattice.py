"""Lattice algebra. A basis is a (2, 2) array whose rows are displacements, as (x, y)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


def compute_periodicity_vectors(displacements: ArrayLike) -> jax.Array:
    """Return the component of each of (..., 2, 2) `displacements` orthogonal to the other.

    The length of a periodicity vector is the period along its direction (NPP-Net supplement,
    eq. 1 and 2).

    >>> compute_periodicity_vectors(np.array([[4.0, 0.0], [2.0, 2.0]])).tolist()
    [[2.0, -2.0], [0.0, 2.0]]
    """
    basis = jnp.asarray(displacements, float)
    swapped = basis[..., ::-1, :]
    dot_product = (basis * swapped).sum(-1, keepdims=True)
    return basis - dot_product / (swapped * swapped).sum(-1, keepdims=True) * swapped


def invert_periodicity_vectors(vectors: ArrayLike) -> jax.Array:
    """Return the (..., 2, 2) displacements that have these periodicity `vectors`."""
    rows = jnp.asarray(vectors, float)
    normal = jnp.stack([-rows[..., ::-1, 1], rows[..., ::-1, 0]], -1)  # Of the other vector.
    return normal * (rows * rows).sum(-1, keepdims=True) / (rows * normal).sum(-1, keepdims=True)


def compute_cell_area(basis: np.ndarray) -> float:
    """Return the area of the parallelogram that `basis` spans."""
    return float(abs(basis[0, 0] * basis[1, 1] - basis[0, 1] * basis[1, 0]))


def reduce_basis(basis: np.ndarray) -> np.ndarray:
    """Return the shortest basis of the same lattice, shorter row first (Lagrange reduction)."""
    shorter, longer = sorted(np.asarray(basis, float), key=lambda row: row @ row)
    while True:
        longer = longer - round(longer @ shorter / (shorter @ shorter)) * shorter
        if longer @ longer >= shorter @ shorter:
            return np.array([shorter, longer])
        shorter, longer = longer, shorter


def is_same_lattice(a: np.ndarray, b: np.ndarray, tolerance: float = 0.12) -> np.ndarray:
    """Return whether the (..., 2, 2) bases `a` and `b` generate the same lattice.

    They do if the change of basis is within `tolerance` of a unimodular matrix in every entry.
    """
    coefficients = a @ np.linalg.inv(b)
    rounded = np.round(coefficients)
    is_integer = np.abs(coefficients - rounded).max((-2, -1)) < tolerance
    return is_integer & (np.abs(np.abs(np.linalg.det(rounded)) - 1) < 0.5)
