"""A sharp prediction from exemplars: the patches in focus that best match a restored image.

The repeats of a real pattern differ in shape and position, so the best few of them predict a patch
better than the mean cell does. Q is the number of patches to predict, and K their exemplar count.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from npp_jax.imaging.filters import blur_gaussian, compute_squared_norm
from npp_jax.imaging.masks import compute_distance_map, compute_interior_distance
from npp_jax.imaging.resampling import make_pixel_grid, sample_image

_STRIDE = 8  # Between the centers of predicted patches, whose side is twice this.
_DESCRIPTOR_RADIUS = 4  # In samples, which are 2 pixels apart.
_DESCRIPTOR_SIZE = 32  # Principal components.
_MAX_SOURCE_COUNT = 24_000  # Only this many positions, nearest to the target, are searched.
_AVERAGED_FRACTION = 1 / 3  # Of the candidates of a patch.
_WEIGHT_EXPONENT = 3  # An exemplar's weight is its distance to the power of minus this.
# Ridge penalties on an exemplar's x shift, y shift and gain, relative to its distance.
_ALIGNMENT_PENALTY = np.diag(np.float32([0.05, 0.05, 0.5]))
_MAX_ALIGNMENT = 0.6  # The limit of each of those, with shifts in samples.


class ExemplarPrediction(NamedTuple):
    """A prediction of the target pixels. Elsewhere, `mean` is the guide."""

    mean: np.ndarray  # (H, W, C): the weighted mean of the exemplars.
    deviation: np.ndarray  # (H, W, C): the best exemplar minus `mean`.
    variance: np.ndarray  # (H, W): of the exemplars around `mean`, summed over channels.
    source_coordinates: np.ndarray  # (H, W, 2): the (x, y) of the best exemplar.


class _Matches(NamedTuple):
    """The exemplars of each patch, best first."""

    centers: np.ndarray  # (Q, K, 2), in pixels.
    gain: np.ndarray  # (Q, K)
    weight: np.ndarray  # (Q, K), with a sum of 1 for each patch.


def predict_from_exemplars(
    guide: np.ndarray, source: np.ndarray, target: np.ndarray, candidate_count: int
) -> ExemplarPrediction | None:
    """Predict the `target` pixels of `guide` from its patches in `source`.

    Args:
        guide: (H, W, C) float32 image that is sharp in `source` and an estimate in `target`.
        source: (H, W) mask.
        target: (H, W) nonempty mask.
        candidate_count: `source` is split into this many parts, and each gives one candidate.

    Returns:
        None if `candidate_count` is 0, or no patch fits in `source`.
    """
    is_source = compute_interior_distance(source)[::2, ::2] > 0.75 * _STRIDE
    if not candidate_count or not is_source.any():
        return None
    distance = compute_distance_map(target)[::2, ::2]
    is_source &= distance <= np.sort(distance[is_source])[:_MAX_SOURCE_COUNT][-1]
    footprint = np.ones((2 * _STRIDE - 1,) * 2, np.uint8)
    dilated = cv2.dilate(np.pad(target, (0, _STRIDE)).view(np.uint8), footprint)
    is_node = dilated[::_STRIDE, ::_STRIDE] > 0
    centers = np.argwhere(is_node)[:, ::-1] * _STRIDE
    matches = _match_patches(guide, is_source, centers, candidate_count)

    offsets = make_pixel_grid((2 * _STRIDE,) * 2).reshape(-1, 2) - _STRIDE
    window = np.cos((offsets + 0.5) * np.float32(np.pi / 2 / _STRIDE)).prod(-1) ** 2

    def sample_patches(points: np.ndarray, method: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the zero-mean (Q, pixels, C) patches at `points`, and their mean colors."""
        patches = sample_image(guide, points.astype(np.float32)[:, None] + offsets, method)
        color = (window / window.sum() @ patches)[:, None]
        return patches - color, color

    best = sample_patches(matches.centers[:, 0], cv2.INTER_LANCZOS4)[0] * matches.gain[:, :1, None]
    mean = best * matches.weight[:, :1, None]
    square_mean = compute_squared_norm(best) * matches.weight[:, :1]
    for index in range(1, matches.weight.shape[1]):
        patches = sample_patches(matches.centers[:, index], cv2.INTER_CUBIC)[0]
        gain, weight = matches.gain[:, index, None], matches.weight[:, index, None]
        mean += patches * (gain * weight)[..., None]
        square_mean += compute_squared_norm(patches) * (gain**2 * weight)
    variance = np.maximum(square_mean - compute_squared_norm(mean), 0)[..., None]
    color = sample_patches(centers, cv2.INTER_NEAREST)[1]
    # The windows sum to 1. For independent deviations, their squares have to.
    blended, deviation, variance = (
        _add_overlapping(patches * weight[:, None], is_node, target.shape)
        for patches, weight in (
            (mean + color, window),
            (best - mean, np.sqrt(window)),
            (variance, window),
        )
    )
    shifts = np.zeros((*is_node.shape, 2), np.float32)
    shifts[is_node] = matches.centers[:, 0] - centers
    rows, columns = ((np.arange(side) + _STRIDE // 2) // _STRIDE for side in target.shape)
    is_target = target[..., None]
    return ExemplarPrediction(
        np.where(is_target, blended, guide),
        deviation * is_target,
        variance[..., 0],
        make_pixel_grid(target.shape) + shifts[rows][:, columns] * is_target,
    )


def _add_overlapping(
    patches: np.ndarray, is_node: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Sum (Q, pixels, C) `patches`, centered on the nodes of a grid, into an image of `shape`."""
    (height, width), channel_count = is_node.shape, patches.shape[-1]
    quadrants = patches.reshape(-1, 2, _STRIDE, 2, _STRIDE, channel_count)
    image = np.zeros((height + 1, _STRIDE, width + 1, _STRIDE, channel_count), np.float32)
    rows, columns = np.nonzero(is_node)
    for down, right in np.ndindex(2, 2):
        image[rows + down, :, columns + right] += quadrants[:, down, :, right]
    image = image.reshape((height + 1) * _STRIDE, -1, channel_count)
    return image[_STRIDE : _STRIDE + shape[0], _STRIDE : _STRIDE + shape[1]]


def _compute_descriptors(
    guide: np.ndarray, queries: np.ndarray, sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Describe the patches at two sets of (N, 2) (row, column) positions, at half resolution."""
    # The finest detail of the estimate is unreliable, and the coarsest would dominate the distance.
    band = (blur_gaussian(guide, 1.0) - 0.7 * blur_gaussian(guide, 4.0))[::2, ::2]
    radius, side = _DESCRIPTOR_RADIUS, 2 * _DESCRIPTOR_RADIUS + 1
    padded = np.pad(band, [(radius, radius + _STRIDE)] * 2 + [(0, 0)], "symmetric")
    windows = sliding_window_view(padded, (side, side), (0, 1))
    profile = np.exp(-(np.linspace(-1, 1, side, dtype=np.float32) ** 2))
    weight = np.outer(profile, profile).ravel()
    # Most of the mean color is removed, because it depends on the illumination.
    centering = (np.eye(side**2) - 0.9 * (weight**2 / (weight @ weight))[:, None]) * weight
    transform = np.kron(np.eye(guide.shape[2]), centering).astype(np.float32)
    query_patches, source_patches = (
        windows[*positions.T].reshape(len(positions), -1) for positions in (queries, sources)
    )
    samples = query_patches[:: len(queries) // 1000 + 1] @ transform
    projection = transform @ np.linalg.eigh(samples.T @ samples)[1][:, -_DESCRIPTOR_SIZE:]
    return query_patches @ projection, source_patches @ projection


def _match_patches(
    guide: np.ndarray, is_source: np.ndarray, centers: np.ndarray, candidate_count: int
) -> _Matches:
    """Find exemplars for the patches at (Q, 2) `centers`. `is_source` is at half resolution."""
    positions = np.argwhere(is_source)
    queries, sources = _compute_descriptors(guide, centers[:, ::-1] // 2, positions)
    # The nearest neighbor maximizes q.s - |s|^2 / 2, which is one matrix product.
    left = np.c_[queries, np.ones(len(queries), np.float32)]
    right = np.c_[sources, -compute_squared_norm(sources) / 2]
    parts = np.array_split(np.arange(len(sources)), min(candidate_count, len(sources)))
    indices = np.stack([part[(left @ right[part].T).argmax(1)] for part in parts], 1)

    # One Gauss-Newton step fits each candidate's subpixel shift and gain.
    index_map = np.full(np.add(is_source.shape, 1), -1)
    index_map[*positions.T] = np.arange(len(positions))
    rows, columns = np.moveaxis(positions[indices], -1, 0)

    def compute_derivative(down: int, right: int) -> np.ndarray:
        neighbors = [index_map[rows + sign * down, columns + sign * right] for sign in (1, -1)]
        after, before = (sources[np.where(index < 0, indices, index)] for index in neighbors)
        spacing = np.maximum((np.array(neighbors) >= 0).sum(0), 1).astype(np.float32)
        return (after - before) / spacing[..., None]

    jacobian = np.stack([compute_derivative(0, 1), compute_derivative(1, 0), sources[indices]], -2)
    error = queries[:, None] - sources[indices]
    distance = compute_squared_norm(error) + 1e-8
    hessian = jacobian @ jacobian.mT + distance[..., None, None] * _ALIGNMENT_PENALTY
    gradient = jacobian @ error[..., None]
    hessian *= 1 + 1e-4 * np.eye(3, dtype=np.float32)  # Stripes make the shifts degenerate.
    step = np.linalg.solve(hessian, gradient).clip(-_MAX_ALIGNMENT, _MAX_ALIGNMENT)
    distance += (step * (hessian @ step - 2 * gradient)).sum((-2, -1))

    order = np.argsort(distance, 1)[:, : int(np.ceil(_AVERAGED_FRACTION * len(parts)))]
    selected = np.arange(len(order))[:, None], order
    distance, step = np.maximum(distance[selected], 1e-8), step[selected][..., 0]
    weight = (distance[:, :1] / distance) ** _WEIGHT_EXPONENT
    return _Matches(
        2 * (positions[indices[selected]][..., ::-1] + step[..., :2]),
        1 + step[..., 2],
        weight / weight.sum(1, keepdims=True),
    )
