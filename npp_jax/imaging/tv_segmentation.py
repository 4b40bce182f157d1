"""Binary segmentation by total-variation (TV) minimization: a continuous minimum cut.

The labels are relaxed to u in [0, 1], and sum(boundary_weight * |grad u| - unary_term * u) is
minimized with the primal-dual algorithm of Chambolle and Pock (2011).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.resampling import EPSILON, resize_image
from npp_jax.runtime.compilation import cached_jit

_GRID_SIZE = 256  # Every problem is resized to this side, so the solver compiles once.
_ITERATION_COUNT = 250


def solve_tv_segmentation(unary_term: np.ndarray, boundary_weight: np.ndarray) -> np.ndarray:
    """Return the mask that maximizes its summed `unary_term` minus its weighted perimeter.

    Args:
        unary_term: (H, W) reward for including each pixel. Negative values favor exclusion.
        boundary_weight: (H, W) cost per pixel of boundary length. The image border is free.
    """
    mean_weight = float(boundary_weight.mean()) + EPSILON
    # Resizing scales areas quadratically and lengths linearly, so their ratio needs this factor.
    pixel_size = np.sqrt(unary_term.size) / _GRID_SIZE
    grid_unary, grid_weight = (
        resize_image(term / mean_weight, (_GRID_SIZE, _GRID_SIZE))
        for term in (unary_term * pixel_size, boundary_weight)
    )
    labels = _solve_relaxation(
        grid_unary, grid_weight, (blur_gaussian(grid_unary, 2.0) > 0).astype(np.float32)
    )
    return resize_image(np.asarray(labels), unary_term.shape) > 0.5


@cached_jit
def _solve_relaxation(
    unary_term: ArrayLike, boundary_weight: ArrayLike, initial_labels: ArrayLike
) -> jax.Array:
    """Return the labels in [0, 1]. The step sizes meet the bound 0.5 * 0.25 * |grad|^2 <= 1."""

    def run_step(_: int, state: tuple) -> tuple:
        labels, extrapolated, dual_x, dual_y = state
        # Dual ascent, then projection onto the disk of radius `boundary_weight`.
        dual_x += 0.5 * jnp.diff(extrapolated, axis=1, append=extrapolated[:, -1:])
        dual_y += 0.5 * jnp.diff(extrapolated, axis=0, append=extrapolated[-1:])
        scale = jnp.minimum(boundary_weight * jax.lax.rsqrt(dual_x**2 + dual_y**2 + 1e-12), 1)
        dual_x, dual_y = dual_x * scale, dual_y * scale
        # Primal descent, then projection onto [0, 1].
        divergence = jnp.diff(dual_x, axis=1, prepend=0.0) + jnp.diff(dual_y, axis=0, prepend=0.0)
        new_labels = jnp.clip(labels + 0.25 * (divergence + unary_term), 0, 1)
        return new_labels, 2 * new_labels - labels, dual_x, dual_y

    state = (initial_labels, initial_labels, 0 * initial_labels, 0 * initial_labels)
    return jax.lax.fori_loop(0, _ITERATION_COUNT, run_step, state)[0]
