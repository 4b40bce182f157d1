"""Alignment of a chart to its own mean cell, by robust Gauss-Newton iteration.

Each iteration recomputes the mean cell, linearizes the residual of each block in a local
translation, and solves for the homography and the warp jointly. The warp has a Gaussian smoothness
prior whose scale is re-estimated from the data, so a planar wall stays planar and cloth can deform.

B stands for BLOCK_COUNT in shapes. A "gradient" is J^T W r, which points downhill.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.geometry.chart import (
    WARP_MODES,
    Chart,
    apply_warp,
    compute_cosine_basis,
    warp_unit_grid,
)
from npp_jax.geometry.unit_cell import (
    accumulate_cell,
    compute_axis_bins,
    compute_pattern_jacobian,
    compute_pixel_footprint,
    sample_cell,
)
from npp_jax.imaging.filters import make_gaussian_matrix
from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.periodicity.features import BLOCK_COUNT, dot_channels, pool_blocks
from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array

WARP_FAMILY_COUNT = 8  # Groups of warp coefficients that share one prior scale.
_FULL_STEP_CONTRAST = 0.75  # Steps shrink if the mean cell retains less of the contrast.


class AlignmentSchedule(NamedTuple):
    """The settings of one alignment, which fits a window that grows around a seed point."""

    step_count: int
    seed: Array  # (2,): center of the window, in frame units.
    radius: float  # Initial radius of the window, in frame units.
    growth_rate: float  # Factor applied to the radius at each step.
    warp_prior_std: (
        Array  # (WARP_FAMILY_COUNT,): initial prior scale of each family, in frame units.
    )
    blur_sigma: float  # Of the mean cell, in pixels of a full-size feature map.


def _predict_features(
    chart: Chart, features: list[jax.Array], weight: Array, blur_sigma: float
) -> tuple[list[jax.Array], list[jax.Array], list[jax.Array]]:
    """Return each channel of the mean cell at each pixel, and its derivatives in warped x and y."""
    bin_count = len(weight) // 2
    u, v, du_dx, dv_dx, du_dy, dv_dy = compute_pattern_jacobian(
        chart, *warp_unit_grid(chart, len(weight))
    )
    index = compute_axis_bins(v, bin_count) * bin_count + compute_axis_bins(u, bin_count)
    index = jax.lax.optimization_barrier(index)  # Otherwise each gather computes it again.
    sigma = blur_sigma * compute_pixel_footprint(chart)
    sums = accumulate_cell(index, features, weight, (bin_count, bin_count), sigma)
    offset_u, offset_v = (
        (c * bin_count - jnp.floor(c * bin_count) - 0.5) / bin_count for c in (u, v)
    )
    cell = sums[:-1] / (sums[-1] + 1e-2)
    derivatives = [
        (jnp.roll(cell, -1, axis) - jnp.roll(cell, 1, axis)) * bin_count / 2 for axis in (2, 1)
    ]
    predicted, d_dx, d_dy = [], [], []
    for tables in zip(cell, *derivatives, strict=True):
        value, d_du, d_dv = jax.lax.optimization_barrier(
            [sample_cell(table, index) for table in tables]
        )
        # Extrapolate linearly from the center of the bin.
        predicted.append(value + d_du * offset_u + d_dv * offset_v)
        d_dx.append(d_du * du_dx + d_dv * dv_dx)
        d_dy.append(d_du * du_dy + d_dv * dv_dy)
    return predicted, d_dx, d_dy


def _compute_normal_equations(
    chart: Chart,
    features: list[jax.Array],
    known: Array,
    inlier_weight: jax.Array,
    blur_sigma: float,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Linearize the residual of each block in a translation of that block.

    Returns:
        The (B, B, 2, 2) Hessian, the (B, B, 2) gradient and the updated (B, B) `inlier_weight`.
    """
    block_size = len(known) // BLOCK_COUNT
    weight = known * jnp.repeat(jnp.repeat(inlier_weight, block_size, 0), block_size, 1)
    predicted, d_dx, d_dy = _predict_features(chart, features, weight, blur_sigma)
    residual = list(map(jnp.subtract, features, predicted))
    squared_error = dot_channels(residual, residual)
    noise_variance = (weight * squared_error).sum() / (weight.sum() + 1e-6) + 0.01
    robust_weight = known / (noise_variance + 0.1 * squared_error)  # Cauchy loss.
    normal_pairs = [(d_dx, d_dx), (d_dx, d_dy), (d_dy, d_dy), (d_dx, residual), (d_dy, residual)]
    moment_pairs = [(features, predicted), (features, features), (predicted, predicted)]
    products = [robust_weight * dot_channels(a, b) for a, b in normal_pairs]
    products += [known * dot_channels(a, b) for a, b in moment_pairs]
    hessian, gradient, moments = jnp.split(pool_blocks(products), [3, 5], -1)

    # A block is an inlier if the prediction correlates with the features in its neighborhood.
    kernel = make_gaussian_matrix(BLOCK_COUNT, 1.5)
    local_moments = jnp.einsum("ij,jk...,lk->il...", kernel, moments, kernel)
    covariance, target_variance, predicted_variance = jnp.moveaxis(local_moments, -1, 0)
    correlation = jnp.maximum(covariance, 0) / jnp.sqrt(target_variance * predicted_variance + 1e-6)

    # Blur attenuates the derivatives of a fine motif, so a full step would overshoot and diverge.
    covariance, _, predicted_variance = (moments * inlier_weight[..., None]).sum((0, 1))
    contrast = predicted_variance / (jnp.abs(covariance) + 1e-6)
    return (
        hessian[..., np.array([[0, 1], [1, 2]])],
        jnp.minimum(contrast / _FULL_STEP_CONTRAST, 1) ** 2 * gradient,
        (correlation / (correlation.max() + 1e-6)) ** 0.7,
    )


def _make_warp_prior(mode_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) relative variance and the one-hot family of each coefficient.

    Families 0 to 3 are frequency bands, which separate lens distortion from irregular tiles.
    Families 4 to 7 vary along one axis only, as unevenly spaced rows or columns do.
    """
    i, j, component = np.indices((mode_count, mode_count, 2)).reshape(3, -1)
    variances = (1 + (i**2 + j**2) / 4) ** -1.7
    band = np.digitize(np.hypot(i, j), [2.5, 4.5, 8])
    family = np.where((i * j == 0) & (band > 0), 4 + 2 * (i == 0) + component, band)
    return variances.astype(np.float32), np.eye(WARP_FAMILY_COUNT, dtype=np.float32)[family]


def _assemble_system(
    chart: Chart, hessian: jax.Array, gradient: jax.Array, mode_count: int
) -> tuple[jax.Array, jax.Array]:
    """Project the per-block normal equations onto the parameters of the chart.

    The parameters are 8 increments of the homography, then 2 * mode_count**2 warp coefficients.
    Returns the normal matrix and the right-hand side.
    """
    centers = make_unit_grid(BLOCK_COUNT)
    x, y = jnp.moveaxis(apply_warp(chart, centers), -1, 0)
    one, zero = jnp.ones_like(x), jnp.zeros_like(x)
    jacobian = jnp.stack(  # (B, B, 2, 8): of a homography at the identity.
        [
            jnp.stack([x, y, one, zero, zero, zero, -x * x, -x * y], -1),
            jnp.stack([zero, zero, zero, x, y, one, -x * y, -y * y], -1),
        ],
        -2,
    )
    basis, size = compute_cosine_basis(centers[0, :, 0], mode_count), 2 * mode_count**2
    outer = basis[:, :, None] * basis[:, None, :]
    einsum = functools.partial(jnp.einsum, precision="highest")
    # [H J | g], so that one contraction gives both sides of the equations.
    augmented = jnp.concatenate(
        [(hessian[..., None] * jacobian[:, :, None]).sum(3), gradient[..., None]], -1
    )
    homography_rows = einsum("yxch,yxck->hk", jacobian, augmented)
    warp_rows = einsum("yi,yxck,xj->ijck", basis, augmented, basis).reshape(size, 9)
    warp_block = einsum("yik,yxcd,xjl->ijckld", outer, hessian, outer).reshape(size, size)
    return (
        jnp.block([[homography_rows[:, :8], warp_rows[:, :8].T], [warp_rows[:, :8], warp_block]]),
        jnp.concatenate([homography_rows[:, 8], warp_rows[:, 8]]),
    )


def _update_chart(
    chart: Chart, hessian: jax.Array, gradient: jax.Array, prior_std: jax.Array, mode_count: int
) -> tuple[Chart, jax.Array]:
    """Take one regularized Gauss-Newton step. Return the chart and the re-estimated `prior_std`."""
    matrix, rhs = _assemble_system(chart, hessian, gradient, mode_count)
    warp, data_precision = chart.warp[:mode_count, :mode_count].ravel(), jnp.diag(matrix)[8:]
    variances, families = _make_warp_prior(mode_count)
    prior_precision = 1 / (variances * (families @ prior_std) ** 2)
    # Damping suppresses unobservable motion, such as translation along stripes.
    damping = 1e-4 * jnp.trace(matrix[:8, :8]) / 8 + 1.0
    matrix += jnp.diag(jnp.concatenate([jnp.zeros(8), prior_precision]) + damping)
    # A heavy-tailed prior on the perspective terms favors a fronto-parallel plane.
    tilt = chart.homography[2, :2] / chart.homography[2, 2]
    tilt_precision = 15.0 / (tilt**2 + 0.003**2)
    matrix = matrix.at[np.array([6, 7]), np.array([6, 7])].add(tilt_precision)
    rhs = jnp.concatenate([rhs[:8], rhs[8:] - prior_precision * warp])
    rhs = rhs.at[6:8].add(-tilt_precision * tilt)
    step = jnp.nan_to_num(jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), rhs))

    warp += step[8:]
    increment = jnp.eye(3) + jnp.append(step[:8], 0).reshape(3, 3)
    chart = chart._replace(
        homography=jnp.matmul(chart.homography, increment, precision="highest"),
        warp=jnp.asarray(chart.warp)
        .at[:mode_count, :mode_count]
        .set(warp.reshape(mode_count, mode_count, 2)),
    )
    # Empirical Bayes: energy per effective parameter in each family, shrunk to the pooled value.
    energy = (warp**2 / variances) @ families
    effective_count = (data_precision / (data_precision + prior_precision)) @ families
    pooled_variance = (energy.sum() + 1e-8) / (effective_count.sum() + 1e-3)
    prior_std = jnp.sqrt((energy + 0.7 * pooled_variance) / (effective_count + 0.7))
    return chart, jnp.clip(prior_std * 1.1, 1e-4, 0.1)


@cached_jit
def align_chart(
    chart: Chart,
    features: Array,
    known: Array,
    schedule: AlignmentSchedule,
    *,
    mode_count: int = WARP_MODES,
) -> Chart:
    """Refine `chart` so that `features` are as nearly periodic as possible under it.

    Args:
        chart: The initial estimate, on the frame of the features.
        features: (S, S, C), zero-mean. S is a power of 2, and at least BLOCK_COUNT.
        known: (S, S) weights, 0 where the features are invalid.
        schedule: The window, the step count and the initial prior.
        mode_count: Warp modes to optimize along each axis, from the lowest frequency.
    """
    channels = list(jnp.moveaxis(features, -1, 0))  # Separate arrays vectorize on the CPU.
    squared_distance = ((make_unit_grid(BLOCK_COUNT) - jnp.asarray(schedule.seed)) ** 2).sum(-1)

    def run_step(index: int, state: tuple[Chart, jax.Array, jax.Array]) -> tuple:
        chart, inlier_weight, prior_std = state
        radius = schedule.radius * schedule.growth_rate**index
        window = jnp.exp(-((squared_distance / radius**2) ** 2))
        hessian, gradient, inlier_weight = _compute_normal_equations(
            chart, channels, known, inlier_weight * window, schedule.blur_sigma
        )
        weight = 2.0 * window * (inlier_weight + 0.02)  # The offset lets outliers recover.
        hessian, gradient = hessian * weight[..., None, None], gradient * weight[..., None]
        # The factor 1.5 is over-relaxation.
        chart, prior_std = _update_chart(chart, hessian, 1.5 * gradient, prior_std, mode_count)
        return chart, inlier_weight + 0.02, prior_std

    state = (chart, jnp.ones((BLOCK_COUNT, BLOCK_COUNT)), jnp.asarray(schedule.warp_prior_std))
    return jax.lax.fori_loop(0, schedule.step_count, run_step, state)[0]
