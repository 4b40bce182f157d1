"""The soft shadow around an object: a smooth darkening toward it, with no edge to measure across.

A change of material is a step, which is a thin line in the image's gradient, so a median filter
removes it and leaves the gradient of the light. That is integrated from far away to the object.
Images are as in `likelihood`, with `detection.GRID_SHAPE`.
"""

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from npp_jax.imaging.filters import blur_gaussian, inpaint_pull_push
from npp_jax.imaging.masks import compute_distance_map
from npp_jax.imaging.resampling import resize_image
from npp_jax.shadows.likelihood import ShadowInput

_SOLVER_SIZE = 64
_MIN_CERTAIN_FRACTION = 0.5  # Of the depth: the part that no texture could explain.
_MIN_RADIUS = 5  # Of the largest disk in the shadow. The median filter distorts a thinner one.
_MIN_SEED_COUNT = 10  # Pixels along the object at which the shadow is certain.
_NOISE_FACTOR = 1.5  # A slope this many times the texture's is half trusted.
_MIN_CONTACT_DEPTH = 0.4  # A shadow is at least this deep where it meets its object.
_MIN_DEPTH = 0.03  # Less is within the error of the integration.


def estimate_soft_attenuation(
    scene: ShadowInput, origin: np.ndarray, distance: np.ndarray
) -> np.ndarray | None:
    """Return the (H, W, C) attenuation of a soft shadow, or None if none is certain.

    Args:
        scene: The image.
        origin: (H, W) mask that holds the darkest part, such as the rim of an object.
        distance: (H, W), rising from 0 to 1 where the shadow has vanished.
    """
    slopes = [_estimate_light_slope(scene, axis) for axis in (0, 1)]
    field = -_integrate_slopes(slopes, scene.known, distance)
    attenuation, certain_depth = field[..., :-1].clip(0), field[..., -1]
    depth = np.median(attenuation, -1) * scene.known
    is_certain = certain_depth > np.maximum(_MIN_CERTAIN_FRACTION * depth, _MIN_CONTACT_DEPTH)
    seeds = origin & is_certain & scene.known
    if np.count_nonzero(seeds) < _MIN_SEED_COUNT:
        return None
    depth = np.minimum(depth, certain_depth / _MIN_CERTAIN_FRACTION).clip(0)
    # Morphological reconstruction: a shadow only fades with the distance from its object.
    attached = depth * seeds
    for _ in range(len(depth) // 2):
        attached = np.minimum(cv2.dilate(attached, np.ones((3, 3))) * 0.98, depth)
    if compute_distance_map(attached < _MIN_CONTACT_DEPTH / 2).max() < _MIN_RADIUS:
        return None
    fraction = (
        (attached - _MIN_DEPTH).clip(0)
        / (np.median(attenuation, -1) + 1e-3)
        * (1 - distance**4).clip(0)
    )
    return blur_gaussian(inpaint_pull_push(fraction, scene.known), 1.0)[..., None] * attenuation


def _filter_median(image: np.ndarray) -> np.ndarray:
    channels = np.moveaxis(image, -1, 0).astype(np.float32, order="C")
    return np.dstack([cv2.medianBlur(cv2.medianBlur(channel, 5), 5) for channel in channels])


def _estimate_light_slope(scene: ShadowInput, axis: int) -> np.ndarray:
    """Return the forward difference along `axis`, without steps, as (H, W, C + 1).

    The last channel is the mean of the others, reduced where the texture could explain it.
    """
    steps = np.roll(scene.image, -1, axis) - scene.image
    valid = scene.known & np.roll(scene.known, -1, axis)
    valid.swapaxes(0, axis)[-1] = False
    steps = inpaint_pull_push(steps, valid)
    slope = _filter_median(steps)
    noise = _filter_median(np.abs(steps - slope)).mean(-1, keepdims=True)
    power = blur_gaussian(slope.mean(-1, keepdims=True) ** 2, 2.0)
    certainty = power / (power + (_NOISE_FACTOR * noise) ** 2 + 1e-12)
    return np.dstack([slope, certainty * slope.mean(-1, keepdims=True)])


def _integrate_slopes(
    slopes: list[np.ndarray], known: np.ndarray, distance: np.ndarray
) -> np.ndarray:
    """Solve for the field with these y and x `slopes` that is 0 from a `distance` of 1."""
    size, shape = _SOLVER_SIZE, (_SOLVER_SIZE, _SOLVER_SIZE)
    weight = sparse.diags_array(resize_image(known, shape).ravel().astype(float) + 1e-3)
    ones, identity = np.ones(size - 1), sparse.eye_array(size)
    difference = sparse.diags_array([-np.r_[ones, 0], ones], offsets=[0, 1])
    system = sparse.diags_array(1e-4 + 0.02 * resize_image(distance, shape).ravel() ** 8)
    divergence = np.zeros((size**2, slopes[0].shape[-1]))
    operators = sparse.kron(difference, identity), sparse.kron(identity, difference)
    for operator, slope in zip(operators, slopes, strict=True):
        target = resize_image(slope, shape).reshape(size**2, -1) * len(slope) / size
        system = system + operator.T @ weight @ operator
        divergence += operator.T @ (weight @ target)
    return resize_image(splu(system.tocsc()).solve(divergence).reshape(*shape, -1), known.shape)
