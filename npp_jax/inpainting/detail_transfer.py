"""Detail transfer: the residual of the pattern model is copied into a hole along lattice shifts.

S is the number of shifts, and (h, w) the shape of a box around the hole or of its coarse grid.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.geometry.chart import Chart, map_to_pattern, map_to_pixels
from npp_jax.imaging.blending import Fill, blend_frequency_bands, feather_mask
from npp_jax.imaging.filters import (
    blur_gaussian,
    compute_squared_norm,
    inpaint_pull_push,
    make_gaussian_matrix,
)
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import (
    EPSILON,
    PixelTransform,
    make_pixel_grid,
    resize_array,
    resize_image,
    sample_image,
)
from npp_jax.inpainting.lattice_shifts import select_lattice_shifts
from npp_jax.types import Box

_BOUNDARY_WIDTH = 24  # Pixels around the hole on which the copies are compared.
_BAND_WEIGHTS = (0.9, 0.5, 0.2)  # Of the best copy, whose low frequencies are mostly wrong.
_WEIGHT_STRIDE = 4  # Blending weights are computed on a grid this many times coarser.
_WARP_STRIDE = 8  # The chart is evaluated on a grid this many times coarser.


class _ShiftedResidual(NamedTuple):
    """The copy of the residual that one lattice shift maps onto the box."""

    source_coordinates: np.ndarray  # (h, w, 2)
    values: np.ndarray  # (h, w, C)
    source_weight: np.ndarray  # (h, w): 0 outside the source mask, rising to 1 inside it.


def transfer_detail(
    chart: Chart,
    base: np.ndarray,
    gain: np.ndarray,
    image: np.ndarray,
    source: np.ndarray,
    hole: np.ndarray,
    copy_count: int,
) -> Fill:
    """Add copied detail to a model's rendering, in and around the hole.

    The weighted mean of the copies estimates the residual, and the locally best copy restores the
    high frequencies that averaging removes.

    Args:
        chart: The chart of the pattern.
        base: (H, W, C) rendering of the model.
        gain: (H, W, 1) illumination gain of the model.
        image: (H, W, C) image that the model was fitted to.
        source: (H, W) mask of the pixels that may be copied.
        hole: (H, W) mask of the pixels to fill.
        copy_count: The maximum number of lattice shifts.
    """
    residual = (image - base) * (source[..., None] / gain)
    fill = Fill(base.copy(), make_pixel_grid(hole.shape))
    shifts = select_lattice_shifts(chart, residual, source, hole, copy_count)
    if not len(shifts):
        return fill
    box = find_bounding_box(hole, _BOUNDARY_WIDTH)
    shape, source_weight = hole[box].shape, feather_mask(source, 12)
    inpainted_residual = inpaint_pull_push(residual, source)
    copies = [
        _ShiftedResidual(
            points,
            sample_image(inpainted_residual, points),
            sample_image(source_weight, points, cv2.INTER_LINEAR, outside=0),
        )
        for points in _compute_source_coordinates(chart, box, shifts)
    ]
    weights = _compute_copy_weights(copies, residual[box], source[box])

    mean_residual, best_residual = np.zeros((2, residual.shape[2], *shape), np.float32)
    mean_weight_sum, best_weight_sum, best_square_sum, max_weight = np.zeros((4, *shape), "f")
    for copy, *coarse_weights in zip(copies, *weights, strict=True):
        validity, channels = np.minimum(3 * copy.source_weight, 1), np.array(cv2.split(copy.values))
        mean_weight, best_weight = (resize_image(w, shape) * validity for w in coarse_weights)
        mean_residual += mean_weight * channels
        best_residual += best_weight * channels
        mean_weight_sum += mean_weight
        best_weight_sum += best_weight
        best_square_sum += best_weight * best_weight
        is_best = (best_weight > max_weight).view(np.uint8)
        cv2.copyTo(copy.source_coordinates, is_best, fill.source_coordinates[box])
        np.maximum(max_weight, best_weight, out=max_weight)
    mean_residual /= mean_weight_sum + 0.6
    # A cross-fade loses contrast. Normalizing halfway to the L2 norm restores part of it.
    best_residual /= (best_weight_sum + np.sqrt(best_square_sum)) / 2 + 1e-12
    detail = blend_frequency_bands(
        np.dstack(list(mean_residual)), np.dstack(list(best_residual)), _BAND_WEIGHTS
    )
    if source[box].any():
        detail = _match_noise_level(detail, hole[box], inpainted_residual[box], source[box])
    fill.colors[box] += gain[box] * detail
    return fill


def _compute_source_coordinates(chart: Chart, box: Box, shifts: np.ndarray) -> list[np.ndarray]:
    """Return, for each shift, the (h, w, 2) points to which it maps the pixels of `box`."""
    (height, width), stride = (span.stop - span.start for span in box), _WARP_STRIDE
    # One extra node on each side lets the border pixels be interpolated too.
    grid_shape = -(-np.array([height, width]) // stride) + 2
    to_image = PixelTransform(np.full(2, stride), np.array([box[1].start, box[0].start]) - stride)
    uv = map_to_pattern(chart, to_image.apply(make_pixel_grid(grid_shape).astype(float)))
    grids = np.nan_to_num(map_to_pixels(chart, uv + shifts[:, None, None]), nan=-1e4)
    interior = np.s_[stride : stride + height, stride : stride + width]
    return [
        resize_array(grid, tuple(stride * grid_shape), cv2.INTER_LINEAR)[interior]
        for grid in grids.clip(-1e4, 1e4)
    ]


def _blur_stack(maps: np.ndarray, sigma: float) -> np.ndarray:
    """Blur the last two axes of `maps`, with zero padding."""
    blur_y, blur_x = (make_gaussian_matrix(side, sigma) for side in maps.shape[-2:])
    return blur_y @ maps @ blur_x


def _blur_multiscale(maps: np.ndarray) -> np.ndarray:
    """Sum Gaussian blurs at four sigmas, so that boundary values propagate to the hole's center."""
    return np.sum(
        [_blur_stack(maps, sigma) / 2**index for index, sigma in enumerate((2, 5, 12, 30))], 0
    )


def _compute_copy_weights(
    copies: list[_ShiftedResidual], target: np.ndarray, target_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coarse (S, h, w) weights of the copies in the mean and in the best residual.

    The copies are compared with the (h, w, C) residual `target`, which is 0 outside `target_mask`.
    """
    coarse_shape = tuple(-(-side // _WEIGHT_STRIDE) for side in target_mask.shape)

    def downsample_maps(maps: Iterable[np.ndarray]) -> np.ndarray:
        return np.stack([resize_image(values, coarse_shape) for values in maps])

    target_weight, target_energy = downsample_maps([target_mask, compute_squared_norm(target)])
    source_weight = downsample_maps(copy.source_weight for copy in copies)
    energy = downsample_maps(compute_squared_norm(copy.values) for copy in copies)
    product = downsample_maps(np.einsum("yxc,yxc->yx", copy.values, target) for copy in copies)
    validity = np.minimum(4 * source_weight, 1)
    energy_sum = _blur_multiscale(validity * target_weight * energy + validity * target_energy)
    # The regularizer takes the correlation to 0 where a copy overlaps little of the target.
    correlation = (
        2 * _blur_multiscale(product * validity) / (energy_sum + 0.1 * energy_sum.max(0) + 1e-12)
    ).clip(-1, 0.999)

    # A copy with far more energy than the others contains an occluder, such as a wire.
    energy = (
        _blur_stack(energy * source_weight, 2.0) / (_blur_stack(source_weight, 2.0) + 1e-6) + 1e-9
    )
    mean_energy = np.exp((source_weight * np.log(energy)).sum(0) / (source_weight.sum(0) + 1e-6))
    mean_energy *= (
        (_blur_multiscale(target_energy) + 1e-12)
        / (_blur_multiscale(target_weight * mean_energy) + 1e-12)
    ).clip(0.25, 4) ** 0.5
    inlier_weight = np.minimum(1.3 * mean_energy / energy, 1)
    mean_weights = (np.maximum(correlation, 0) / (1 - correlation) + 0.1) ** 2 * inlier_weight

    # Favor the copy nearest to the mean, so that it sharpens the mean's ghosts and adds no others.
    values = downsample_maps(copy.values for copy in copies)
    votes = (mean_weights * source_weight)[..., None]
    deviation = compute_squared_norm(values - (votes * values).sum(0) / (votes.sum(0) + 0.6))
    similarity = 1 / (
        _blur_stack(deviation * source_weight, 3.0) / (_blur_stack(source_weight, 3.0) + 1e-6)
        + 0.3 * mean_energy
    )
    scores = (
        (1 - correlation) ** -4
        * source_weight**2
        * inlier_weight
        * (similarity / similarity.max(0)) ** 1.5
        * np.minimum(energy / mean_energy, 1) ** 0.5
    )
    scores /= scores.max(0) + 1e-30
    # The 30th power is a soft argmax over the copies.
    return mean_weights, _blur_stack(np.maximum(scores, 0.2) ** 30 + 1e-6 * scores, 0.7)


def _match_noise_level(
    detail: np.ndarray, hole: np.ndarray, residual: np.ndarray, source: np.ndarray
) -> np.ndarray:
    """Amplify the highest band of `detail` in `hole` toward that of `residual` in `source`.

    Resampling and blending attenuate this band.
    """
    noise, target_noise = (image - blur_gaussian(image, 0.7) for image in (detail, residual))
    energy_ratio = np.median(compute_squared_norm(target_noise)[source]) / (
        np.median(compute_squared_norm(noise)[hole]) + EPSILON
    )
    return detail + (np.clip(0.9 * np.sqrt(energy_ratio), 1, 1.7) - 1) * noise
