"""Pixel losses on (N, C) colors. `alpha` and `scale` are as in Barron (2019)."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.errors import InputError
from npp_jax.types import Array

type PixelLoss = str | Callable[[jax.Array, jax.Array], jax.Array]

_ALPHA_MARGIN = 1e-3  # The general loss divides by alpha and by 2 - alpha.
_MIN_SCALE = 1e-5
_CHARBONNIER_EPSILON = 0.05


def compute_robust_loss(residual: jax.Array, alpha: jax.Array, scale: jax.Array) -> jax.Array:
    """Return Barron's general loss, elementwise, for `alpha` between 0 (Cauchy) and 2 (L2)."""
    gap = 2 - alpha
    return gap / alpha * jnp.expm1(alpha / 2 * jnp.log1p((residual / scale) ** 2 / gap))


@functools.cache
def _tabulate_log_partition() -> tuple[np.ndarray, np.ndarray]:
    """Return values of alpha and, for each, the log of the integral of exp(-loss) at scale 1."""
    # Chebyshev nodes are densest at both ends, where the curvature is highest.
    alphas = 1 - (1 - _ALPHA_MARGIN) * np.cos(np.linspace(0, np.pi, 257))
    # Substituting x = tan(angle) maps the heavy tails to a finite interval.
    angles = (np.arange(2000) + 0.5) * np.pi / 4000
    gap = 2 - alphas[:, None]
    loss = gap / alphas[:, None] * ((np.tan(angles) ** 2 / gap + 1) ** (alphas[:, None] / 2) - 1)
    return alphas, np.log(np.pi * (np.exp(-loss) / np.cos(angles) ** 2).mean(1))


def compute_adaptive_loss(residual: jax.Array, loss_params: jax.Array) -> jax.Array:
    """Return the general loss as a mean negative log-likelihood, so that it can be learned.

    Args:
        residual: (N, C) errors.
        loss_params: (2, C) unconstrained alpha and scale. Zeros make both 1.
    """
    alpha = _ALPHA_MARGIN + (2 - 2 * _ALPHA_MARGIN) * jax.nn.sigmoid(loss_params[0])
    scale = _MIN_SCALE + (1 - _MIN_SCALE) * jax.nn.softplus(loss_params[1] + np.log(np.e - 1))
    loss = compute_robust_loss(residual, alpha, scale).mean()
    return loss + (jnp.log(scale) + jnp.interp(alpha, *_tabulate_log_partition())).mean()


def compute_pixel_loss(
    predicted: Array, target: Array, loss: PixelLoss = "charbonnier", params: Array | None = None
) -> jax.Array:
    """Return the mean loss between (..., C) colors. Works under `jit`, `vmap` and `grad`.

    Args:
        predicted: (..., C) floats.
        target: Floats of the same shape.
        loss: "charbonnier", "l2", "adaptive", or a function of (predicted, target), whose result
            is averaged.
        params: (2, C) parameters of "adaptive", as in `compute_adaptive_loss`. Zeros by default.

    Raises:
        InputError: The shapes differ, or `loss` is unknown.

    >>> float(compute_pixel_loss(np.zeros((4, 3)), np.full((4, 3), 0.5), "l2"))
    0.25
    """
    colors, expected = jnp.asarray(predicted, float), jnp.asarray(target, float)
    if colors.shape != expected.shape:
        raise InputError(f"predicted has shape {colors.shape}, but target has {expected.shape}")
    if callable(loss):
        return jnp.mean(loss(colors, expected))
    residual = colors - expected
    if loss == "adaptive":
        return compute_adaptive_loss(
            residual, jnp.asarray((0, 0) if params is None else params, float)
        )
    if loss not in ("charbonnier", "l2"):
        raise InputError(f"loss is {loss!r}; expected charbonnier, l2, adaptive or a function")
    squared = (residual**2).mean(-1)
    return (squared if loss == "l2" else jnp.sqrt(squared + _CHARBONNIER_EPSILON)).mean()
