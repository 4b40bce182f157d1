"""Periodic activations, built on a polynomial sine because XLA's CPU sine would dominate a fit."""

import jax
import jax.numpy as jnp
import numpy as np

_NODES = np.cos(np.linspace(0, np.pi, 200)) / 2  # Chebyshev nodes on [-1/2, 1/2].
# Coefficients of the odd powers of t in sin(2 pi t), highest first. The error is under 1e-6.
_SINE_COEFFICIENTS = np.linalg.lstsq(
    _NODES[:, None] ** np.arange(11, 0, -2), np.sin(2 * np.pi * _NODES)
)[0]


@jax.custom_jvp
def sin_turns(turns: jax.Array) -> jax.Array:
    """Return sin(2 pi turns), by range reduction and Horner's rule."""
    reduced = turns - jnp.round(turns)
    squared, polynomial = reduced * reduced, jnp.full_like(reduced, _SINE_COEFFICIENTS[0])
    for coefficient in _SINE_COEFFICIENTS[1:]:
        polynomial = polynomial * squared + float(coefficient)
    return polynomial * reduced


@sin_turns.defjvp
def _sin_turns_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return sin_turns(primals[0]), 2 * np.pi * cos_turns(primals[0]) * tangents[0]


def cos_turns(turns: jax.Array) -> jax.Array:
    """Return cos(2 pi turns)."""
    return sin_turns(turns + 0.25)


def snake(x: jax.Array) -> jax.Array:
    """Return x + sin(x) ** 2 (Ziyin, Hartwig and Ueda, 2020)."""
    return x + 0.5 - 0.5 * cos_turns(x / np.pi)


def sine(x: jax.Array) -> jax.Array:
    """Return sin(x), the activation of SIREN (Sitzmann et al., 2020)."""
    return sin_turns(x / (2 * np.pi))


ACTIVATIONS = {"snake": snake, "sine": sine}
