"""The phase encoder as a function of plain arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.errors import InputError
from npp_jax.geometry.chart import WARP_MODES, Chart
from npp_jax.model.encoders.phase import PhaseEncoder, compute_period_ratios
from npp_jax.types import Array


def _make_lattice_chart(basis: jax.Array, shape: Any) -> Chart:
    """Return `make_chart_from_displacements` of a (2, 2) `basis`, which may be traced."""
    half_size = jnp.array([shape[1], shape[0]]) / 2
    center = half_size - 0.5
    inverse = jnp.linalg.inv(basis.T)
    affine = jnp.column_stack([inverse * half_size, (inverse * center).sum(1)])
    return Chart(
        frame=jnp.stack([center, half_size]),
        warp=np.zeros((WARP_MODES, WARP_MODES, 2), np.float32),
        homography=jnp.eye(3).at[:2].set(affine),
        repeats=np.array([True, True]),
    )


@jax.jit
def encode_coordinates(
    points: Array,
    periodicity: Array | Chart,
    shape: tuple[int, ...] | None = None,
    *,
    frequencies: Array | tuple[float, ...] = (1.0, 2.0, 4.0),
    offsets: Array | tuple[float, ...] = (0.0,),
) -> jax.Array:
    """Return NPP-Net's (..., D) features of points. Works under `jit`, `vmap` and `grad`.

    Each lattice gives (4 O + 2) (2 F + 1) features: the sine and cosine of both phases at each
    offset, then the position in the image, each with its positional encoding. The first
    4 O (2 F + 1) are the periodic ones.

    Args:
        points: (..., 2) x and y in pixels.
        periodicity: (2, 2) displacements, (K, 2, 2) for K lattices, or a chart.
        shape: (height, width) of the image, which normalizes positions. A chart needs none.
        frequencies: (F,) of the positional encoding, in radians per unit. The paper draws 10 from
            a normal distribution with standard deviation 10.
        offsets: (O,) pixels added to each period. The paper has (0, -0.5, 0.5, -1, 1).

    Raises:
        InputError: An array has the wrong shape, or displacements come without `shape`.

    >>> encode_coordinates(np.zeros((5, 2)), np.array([[8, 0], [0, 6]]), (48, 64)).shape
    (5, 42)
    """
    points = jnp.asarray(points, float)
    if points.shape[-1:] != (2,):
        raise InputError(f"points has shape {points.shape}; expected (..., 2)")
    if isinstance(periodicity, Chart):
        charts = [periodicity]
    else:
        bases = jnp.asarray(periodicity, float)
        if bases.shape[-2:] != (2, 2) or bases.ndim > 3 or not bases.size:
            raise InputError(f"periodicity has shape {bases.shape}; expected (2, 2) or (K, 2, 2)")
        if shape is None:
            raise InputError("shape is None; displacements require the image's (height, width)")
        charts = [_make_lattice_chart(basis, shape) for basis in bases.reshape(-1, 2, 2)]
    period_offsets: tuple[Any, ...] = tuple(offsets)
    encoder = PhaseEncoder(
        period_ratios=jnp.stack([compute_period_ratios(chart, period_offsets) for chart in charts]),
        frequencies=jnp.asarray(frequencies, float),
        secondary_charts=tuple(charts[1:]),
    )
    features = encoder.encode(charts[0], points.reshape(-1, 2)).concatenate_features()
    return features.reshape(*points.shape[:-1], -1)
