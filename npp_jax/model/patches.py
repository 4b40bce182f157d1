"""The patch loss, which compares rendered patches with image patches at lattice shifts."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.config import PatchConfig
from npp_jax.geometry.chart import Chart, compute_displacements, to_pattern, to_pixels
from npp_jax.geometry.lattice import compute_periodicity_vectors
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.model.patch_distances import compute_patch_distances
from npp_jax.model.sampling import PaddedImage, compute_known_fraction, draw_points, gather_pixels
from npp_jax.pretrained.vgg import MIN_INPUT_SIDE, Vgg
from npp_jax.types import Array

_MIN_KNOWN_FRACTION = 0.7  # Of the pixels of a target patch.
_UNSHIFTED_PROBABILITY = 0.4  # Applies to the half of the patches that are known: a fifth of all.
_CANDIDATE_COUNT = 64  # Random centers that are tested for each known patch.
_MAX_DOUBLED_COUNT = 128  # A larger patch count would exceed the limit of `patch.count` if doubled.
# In periods: every small shift, and sparse large ones that reach out of a hole many periods wide.
_AXIS_SHIFTS = np.union1d(np.arange(-20, 21), np.arange(-120, 121, 8)).astype(np.float32)
_SHIFTS = np.stack(np.meshgrid(_AXIS_SHIFTS, _AXIS_SHIFTS), -1).reshape(-1, 2)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PatchData:
    """The inputs of the patch loss. `config.size` is resolved, so it is never 0."""

    image: PaddedImage
    vgg: Vgg
    config: PatchConfig = dataclasses.field(metadata={"static": True})


class PatchBatch(NamedTuple):
    """B patches of side S, each with N targets. The first half are centered in the hole."""

    points: jax.Array  # (B, S, S, 2)
    targets: jax.Array  # (B, N, S, S, C)
    known: jax.Array  # (B, N, S, S) bool
    valid: jax.Array  # (B, N) bool: a patch may have fewer than N targets.
    is_unshifted: jax.Array  # () bool: the second half have one target, at their own position.
    own_colors: jax.Array  # (B, S, S, C): the image at `points`.
    own_known: jax.Array  # (B, S, S) bool


def choose_patch_size(chart: Chart) -> int:
    """Return the next multiple of 32 above the longer period, clipped to [64, 160]."""
    vectors = compute_periodicity_vectors(compute_displacements(chart, np.asarray(chart.frame[0])))
    period = np.nan_to_num(np.linalg.norm(vectors, axis=1)[np.asarray(chart.repeats)]).max()
    return int(np.clip((np.round(period, 2) // 32 + 1) * 32, 64, 160))


def schedule_patches(
    patches: PatchData | None, step_count: int
) -> list[tuple[range, PatchData | None]]:
    """Split a fit into stages, each with patches of half the previous size and twice the count."""
    if patches is None:
        return [(range(step_count), None)]
    stages: list[tuple[range, PatchData | None]] = []
    start, config = 0, patches.config
    while (
        (stop := start + config.halve_every) < step_count
        and config.size >= 2 * MIN_INPUT_SIDE
        and config.count <= _MAX_DOUBLED_COUNT
    ):
        stages.append((range(start, stop), dataclasses.replace(patches, config=config)))
        start = stop
        config = dataclasses.replace(config, size=config.size // 2, count=config.count * 2)
    return [*stages, (range(start, step_count), dataclasses.replace(patches, config=config))]


def _find_shifted_targets(
    chart: Chart, image: PaddedImage, points: jax.Array, config: PatchConfig
) -> tuple[jax.Array, jax.Array]:
    """Return the (N, S, S, 2) nearest mostly known shifts of one patch, and which are valid.

    Shifts are ordered by the sum of their absolute lattice steps, and ties by distance in pixels.
    """
    uv, middle, folds = to_pattern(chart, points), config.size // 2, chart.folds
    centers = to_pixels(chart, uv[middle, middle] + _SHIFTS)
    valid = (_SHIFTS != 0).any(1) & ((_SHIFTS == 0) | chart.repeats).all(1)
    within_one_turn = (-folds < 2 * _SHIFTS[:, 0]) & (2 * _SHIFTS[:, 0] <= folds)
    valid &= (folds == 0) | within_one_turn
    valid &= compute_known_fraction(image, centers, config.size) >= _MIN_KNOWN_FRACTION
    distance = jnp.linalg.norm(centers - points[middle, middle], axis=-1)
    cost = np.abs(_SHIFTS).sum(1) + distance / (distance + config.size)
    _, nearest = jax.lax.top_k(jnp.where(valid, -cost, -jnp.inf), config.neighbours)
    return to_pixels(chart, uv + jnp.asarray(_SHIFTS)[nearest, None, None]), valid[nearest]


def _draw_known_centers(
    image: PaddedImage, key: Array, count: int, size: int
) -> tuple[jax.Array, jax.Array]:
    """Draw (count, 2) centers of mostly known patches, and whether one was found for each."""
    candidates = draw_points(image, image.known_cumsum, key, count * _CANDIDATE_COUNT)
    candidates = candidates.reshape(count, -1, 2)
    # After clipping, argmax selects the first acceptable candidate and not the best known one.
    fractions = jnp.minimum(compute_known_fraction(image, candidates, size), _MIN_KNOWN_FRACTION)
    centers = candidates[np.arange(count), fractions.argmax(1)]
    return centers, fractions.max(1) >= _MIN_KNOWN_FRACTION


def draw_patches(chart: Chart, image: PaddedImage, key: Array, config: PatchConfig) -> PatchBatch:
    """Draw the patches of one training step, and their targets, on the device."""
    hole_key, known_key, unshifted_key, target_key = jax.random.split(key, 4)
    half = config.count // 2
    offsets = make_pixel_grid((config.size, config.size)) - config.size // 2
    hole_centers = draw_points(image, image.hole_cumsum, hole_key, half)
    known_centers, _ = _draw_known_centers(image, known_key, half, config.size)
    points = jnp.concatenate([hole_centers, known_centers])[:, None, None] + offsets
    if config.sampling == "lattice":
        target_points, valid = jax.vmap(
            lambda patch_points: _find_shifted_targets(chart, image, patch_points, config)
        )(points)
    else:
        target_count = config.count * config.neighbours
        centers, valid = _draw_known_centers(image, target_key, target_count, config.size)
        target_points = centers.reshape(config.count, -1, 1, 1, 2) + offsets
        valid = valid.reshape(config.count, -1)
    is_unshifted = jax.random.bernoulli(unshifted_key, _UNSHIFTED_PROBABILITY)
    unshifted = (is_unshifted & (np.arange(config.count) >= half))[:, None]
    target_points = jnp.where(unshifted[..., None, None, None], points[:, None], target_points)
    valid = jnp.where(unshifted, np.arange(config.neighbours) == 0, valid)
    targets, known = gather_pixels(image, target_points)
    return PatchBatch(points, targets, known, valid, is_unshifted, *gather_pixels(image, points))


def compute_patch_loss(
    predicted: jax.Array, batch: PatchBatch, vgg: Vgg, config: PatchConfig
) -> jax.Array:
    """Return the mean loss of (B, S, S, C) patches.

    In the patches centered in the hole, known pixels replace the predicted ones. Unknown target
    pixels are then zeroed in both patches of each pair.
    """
    half = config.count // 2
    is_replaced = batch.own_known & (np.arange(config.count) < half)[:, None, None]
    composited = jnp.where(is_replaced[..., None], batch.own_colors, predicted)
    masked = composited[:, None] * batch.known[..., None]
    distances = compute_patch_distances(masked, batch.targets, vgg, config.loss)
    target_loss = ((distances * batch.valid).sum(1) / batch.valid.sum(1).clip(1)).sum()

    def compute_unshifted_loss(patches: jax.Array) -> jax.Array:
        return compute_patch_distances(patches, batch.targets[half:, 0], vgg, config.own_loss).sum()

    unshifted_loss = jax.lax.cond(
        batch.is_unshifted, compute_unshifted_loss, lambda _: jnp.zeros(()), masked[half:, 0]
    )
    return (config.loss_weight * target_loss + config.own_weight * unshifted_loss) / config.count
