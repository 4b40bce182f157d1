"""The attenuation of a shadow at each pixel, penumbra included.

A shadow is an outline, a penumbra width and a depth. The outline is the zero level of a signed
distance, and the other two vary slowly. They minimize the sum of three terms: the cost of the
relit colors under the lit model, the gradients that remain in the relit image, and roughness.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import compute_distance_map, dilate_mask
from npp_jax.runtime.compilation import cached_jit
from npp_jax.shadows.detection import Umbra
from npp_jax.shadows.likelihood import LitModel, ShadowInput
from npp_jax.types import Array

_GRID_SIZE = 256
GRID_SHAPE = (_GRID_SIZE, _GRID_SIZE)
_LEVEL_COUNT = 16  # Depths at which the color cost is tabulated.
_DEPTH_RANGE = 1.4
_STEP_COUNT, _LEARNING_RATE = 60, 0.2
_GAMMA = 2.2  # A penumbra mixes light linearly, and images are encoded with about this exponent.
_INITIAL_WIDTH = 2.5  # The standard deviation of the penumbra, in grid pixels.
_LIT_MARGIN = 10  # Grid pixels around the umbra that may be penumbra.
_MIN_PIXEL_COUNT = 32
_COLOR_WEIGHT = 0.15  # Under 1, because neighboring pixels are not independent.
_GRADIENT_WEIGHTS = {1: 0.3, 4: 1.0}  # By the factor by which the image is pooled.
_CURVATURE_WEIGHT, _WIDTH_WEIGHT, _DEPTH_WEIGHT = 1.5, 3.0, 3.0


class _Problem(NamedTuple):
    distance: Array  # (H, W): the initial signed distance, positive in the umbra.
    depth: Array  # The initial depth.
    costs: Array  # (H, W, L) at depths from 0 to `_DEPTH_RANGE` times `depth`.
    brightness: Array  # (H, W)
    known: Array  # (H, W), 0 or 1.
    gradient_scales: Array  # (2,): for each key of `_GRADIENT_WEIGHTS`.


def estimate_attenuation(scene: ShadowInput, umbra: Umbra) -> np.ndarray | None:
    """Return the (H, W, C) attenuation near `umbra`, or None if too little is lit or shadowed.

    Both arguments have `GRID_SHAPE`.
    """
    mask, lit = umbra.mask & scene.known, scene.known & ~dilate_mask(umbra.mask, _LIT_MARGIN)
    if min(np.count_nonzero(mask), np.count_nonzero(lit)) < _MIN_PIXEL_COUNT:
        return None
    # The detector's model may have learned from parts of the shadow, so fit its result again.
    model = LitModel(scene, lit)
    attenuation = model.fit_attenuation(umbra.attenuation, mask)
    if (depth := attenuation.mean()) <= 0:
        return None
    tint = attenuation / depth
    costs = model.compute_cost_volume(tint, np.linspace(0, _DEPTH_RANGE * depth, _LEVEL_COUNT))
    # The shadow continues behind unknown pixels, such as the object that casts it.
    inside, outside = compute_distance_map(~mask & scene.known), compute_distance_map(mask)
    brightness = scene.compute_brightness() * scene.known
    problem = _Problem(
        blur_gaussian(inside.clip(0, 60) * mask - outside.clip(0, 60) * scene.known, 2.0),
        depth,
        costs * scene.known[..., None],
        brightness,
        scene.known.astype(np.float32),
        np.float32([_measure_gradient_scale(brightness, lit, size) for size in _GRADIENT_WEIGHTS]),
    )
    return (np.asarray(_minimize_energy(problem))[..., None] * tint).astype(np.float32)


def _measure_gradient_scale(brightness: np.ndarray, lit: np.ndarray, factor: int) -> float:
    """Return the gradient above which the lit texture, pooled by `factor`, has an edge."""
    magnitudes = np.hypot(*np.gradient(_average_blocks(brightness, factor)))
    weights = _average_blocks(lit, factor)
    return max(3 * float(np.median(magnitudes[weights == weights.max()])), 0.008)


def _average_blocks(values: Array, factor: int) -> Array:
    size = _GRID_SIZE // factor
    return values.reshape(size, factor, size, factor).mean((1, 3))


def _upsample_controls(values: jax.Array) -> jax.Array:
    """Interpolate square control points to the grid, with a Gaussian kernel."""
    count = len(values)
    offsets = np.subtract.outer(np.linspace(0, count - 1, _GRID_SIZE), np.arange(count))
    weights = np.exp(np.maximum(-0.5 * (offsets / 0.6) ** 2, -25)).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)
    return weights @ values @ weights.T


def _render_shadow(parameters: dict, problem: _Problem) -> tuple[jax.Array, jax.Array]:
    """Return the signed distance and the mean attenuation."""
    coarse, middle, fine = parameters["outline"]
    distance = (
        problem.distance + 2 * _upsample_controls(coarse) + _upsample_controls(middle) + 0.5 * fine
    )
    width = _INITIAL_WIDTH * jnp.exp(0.5 * sum(map(_upsample_controls, parameters["width"])))
    depth = problem.depth * jnp.exp(0.1 * sum(map(_upsample_controls, parameters["depth"])))
    occlusion = jax.nn.sigmoid(1.7 * distance / width)  # Approximates the normal distribution.
    return distance, -jnp.log(1 - occlusion + occlusion * jnp.exp(-_GAMMA * depth) + 1e-6) / _GAMMA


def _compute_energy(parameters: dict, problem: _Problem) -> jax.Array:
    distance, attenuation = _render_shadow(parameters, problem)
    level = jnp.clip(
        attenuation / (_DEPTH_RANGE * problem.depth) * (_LEVEL_COUNT - 1), 0, _LEVEL_COUNT - 1.001
    )
    index = level.astype(int)[..., None]
    lower, upper = (jnp.take_along_axis(problem.costs, index + i, -1)[..., 0] for i in (0, 1))
    energy = _COLOR_WEIGHT * (lower + level % 1 * (upper - lower)).sum()
    for (factor, weight), scale in zip(
        _GRADIENT_WEIGHTS.items(), problem.gradient_scales, strict=True
    ):
        relit = _average_blocks(problem.brightness + attenuation, factor)
        known = _average_blocks(problem.known, factor) > 0.99
        for values, mask in ((relit, known), (relit.T, known.T)):
            steps = (values[1:] - values[:-1]) / scale
            energy += weight * (mask[1:] * mask[:-1] * jnp.log1p(steps**2)).sum()
    center = distance[1:-1, 1:-1]
    left, right = distance[1:-1, :-2], distance[1:-1, 2:]
    top, bottom = distance[:-2, 1:-1], distance[2:, 1:-1]
    curvature = left + right + top + bottom - 4 * center
    slope = jnp.sqrt((right - left) ** 2 + (bottom - top) ** 2 + 1e-6) / 2
    band = jnp.exp(-0.5 * (problem.distance[1:-1, 1:-1] / 12) ** 2) + 0.02
    energy += (band * (_CURVATURE_WEIGHT * curvature**2 + (slope - 1) ** 2)).sum()
    # The first array of each pair is a global offset, which is free.
    energy += _WIDTH_WEIGHT * jnp.square(parameters["width"][1]).sum()
    return energy + _DEPTH_WEIGHT * jnp.square(parameters["depth"][1]).sum()


@cached_jit
def _minimize_energy(problem: _Problem) -> jax.Array:
    import optax

    sizes = {"outline": (24, 64, _GRID_SIZE), "width": (1, 10), "depth": (1, 8)}
    parameters = jax.tree.map(lambda size: jnp.zeros((size, size)), sizes)
    schedule = optax.linear_schedule(_LEARNING_RATE, 0, _STEP_COUNT)
    optimizer = optax.adam(schedule, 0.8, 0.95, eps=1e-2)

    def run_step(_: int, state: tuple) -> tuple:
        parameters, optimizer_state = state
        gradients = jax.grad(_compute_energy)(parameters, problem)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return optax.apply_updates(parameters, updates), optimizer_state

    state = jax.lax.fori_loop(0, _STEP_COUNT, run_step, (parameters, optimizer.init(parameters)))
    return _render_shadow(state[0], problem)[1]
