"""Rectification: resample a surface to a frontal view in which its periods are whole pixels.

`displacements` is the (2, 2) matrix whose rows are the (x, y) image steps for unit steps of the
pattern coordinates u and v.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.geometry.chart import Chart, compute_displacements, map_to_pattern, map_to_pixels
from npp_jax.geometry.homography import make_camera_matrix, transform_points
from npp_jax.imaging.filters import blur_gaussian, blur_masked, compute_squared_norm
from npp_jax.imaging.masks import compute_distance_map, find_bounding_box
from npp_jax.imaging.resampling import EPSILON, make_pixel_grid, resize_array, sample_image

_MAX_EXEMPLAR_SIDE = 1200
_GRID_STRIDE = 4  # The chart is evaluated at this spacing in exemplar pixels, then interpolated.
_FOCAL_LENGTHS = 2 ** np.arange(-0.5, 2.6, 0.25)  # In units of the image's longer side.
_MIN_DENSITY = 0.55  # Image pixels per exemplar pixel, over the median. Less loses the detail.
_MAX_LEVEL_SLOPE = 0.06
_MIN_SHARPNESS = 0.5  # Relative to the 65th percentile of the exemplar.


class RectifiedExemplar(NamedTuple):
    """The sampling grid of a frontal view of a surface, and the lattice of its pattern."""

    points: np.ndarray  # (h, w, 2): the image (x, y) of each pixel.
    source: np.ndarray  # (h, w) bool: the pixels that may be copied.
    lattice: np.ndarray  # (2, 2) integer (row, column) vectors; the identity if aperiodic.
    cell: np.ndarray  # (rows, columns) of the rectangular period; 1 along an aperiodic axis.
    pitch: np.ndarray  # The height and width of one pixel on the surface, in image pixels.


def make_identity_exemplar(source: np.ndarray) -> RectifiedExemplar:
    """Return the aperiodic exemplar that crops an image to the (H, W) mask `source`."""
    box = find_bounding_box(source)
    points = make_pixel_grid(source.shape)[box].copy()
    return RectifiedExemplar(
        points, source[box].copy(), np.eye(2, dtype=int), np.ones(2, int), np.ones(2)
    )


def sample_mask(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return which of (h, w, 2) points interpolate only pixels inside `mask`."""
    return sample_image(mask.astype(np.float32), points, cv2.INTER_LINEAR, outside=0) > 0.99


def resample_exemplar(exemplar: RectifiedExemplar, grid: np.ndarray) -> RectifiedExemplar:
    """Return the exemplar whose pixels are at the (h, w, 2) points `grid` of `exemplar`."""
    return exemplar._replace(
        points=sample_image(exemplar.points, grid, cv2.INTER_LINEAR),
        source=sample_mask(exemplar.source, grid),
    )


def _estimate_basis_3d(points: np.ndarray, uv: np.ndarray, to_camera: np.ndarray) -> np.ndarray:
    """Return the (2, 3) steps of u and v in camera space, for a focal length of one camera unit."""
    homography = cv2.findHomography(uv - uv.mean(0), transform_points(to_camera, points))[0]
    return np.eye(2, 3) if homography is None else homography[:, :2].T


def _compute_directions(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _compute_uv_gradients(chart: Chart, image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the (N, 2) intensity gradient with respect to (u, v) at `points`, up to a factor."""
    gray, uv = blur_gaussian(image.mean(-1), 1.0), map_to_pattern(chart, points)
    gradient = np.dstack(np.gradient(gray)[::-1])[tuple(points[:, ::-1].astype(int).T)]
    before, after = (map_to_pixels(chart, uv + step * np.eye(2)[:, None]) for step in (-0.01, 0.01))
    return np.nan_to_num(((after - before) * gradient).sum(-1).T)


def _score_edge_alignment(directions: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Return the fraction of edge strength that is parallel to each of (M, 2) `directions`.

    It is weighted by 1 for horizontal and vertical directions, falling to 0 for diagonals.
    """
    magnitudes = np.linalg.norm(gradients, axis=1) + EPSILON
    alignment = np.exp(-((directions @ gradients.T / magnitudes / 0.12) ** 2))
    return alignment @ magnitudes / magnitudes.sum() * (directions**2 @ (1, -1)) ** 2


def _select_rectangular_cell(
    basis_3d: np.ndarray, displacements: np.ndarray, region_side: float, uv_gradients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two short, orthogonal, upright lattice vectors in (u, v), and their 3D lengths.

    The focal length is unknown, so it is searched too. Some focal length makes a rectangle of any
    rhombus, so horizontal and vertical image edges, such as courses of brick, also enter the cost.
    """
    vectors = np.array([v for v in itertools.product(range(-4, 5), repeat=2) if any(v)])
    directions = _compute_directions(vectors @ displacements)
    edge_scores = _score_edge_alignment(directions, uv_gradients @ np.linalg.pinv(displacements).T)
    scales = np.stack([1 / _FOCAL_LENGTHS, 1 / _FOCAL_LENGTHS, np.ones_like(_FOCAL_LENGTHS)], -1)
    vectors_3d = vectors @ (basis_3d * scales[:, None])
    # The unit cells that each pair spans. A negative count would mirror the image.
    u, v = vectors.T
    cell_counts = (np.outer(u, v) - np.outer(v, u)) * np.sign(np.linalg.det(displacements))
    overshoot = np.maximum(np.linalg.norm(vectors @ displacements, axis=1) / region_side - 0.7, 0)
    cosines = _compute_directions(vectors_3d) @ _compute_directions(vectors_3d).swapaxes(1, 2)
    cost = (  # Indexed by (focal length, horizontal vector, vertical vector).
        6 * np.abs(cosines)
        + 0.7 * np.log(np.maximum(cell_counts, 1))
        + 0.5 * np.add.outer(*np.arccos(directions.clip(-1, 1)).T)  # Angles to the x and y axes.
        + 3 * np.add.outer(overshoot, overshoot)
        + 0.25 * np.abs(np.log(_FOCAL_LENGTHS))[:, None, None]
        - 3 * np.add.outer(edge_scores, edge_scores)
    )
    focal_index, *pair = np.unravel_index(
        np.where(cell_counts > 0, cost, np.inf).argmin(), cost.shape
    )
    return vectors[pair], np.linalg.norm(vectors_3d[focal_index][pair], axis=1)


def _select_frieze_axes(displacements: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the exemplar's x and y axes in (u, v), and the index of the periodic one.

    The periodic axis spans one period, and the other spans one image pixel perpendicular to it.
    """
    period = displacements[0]
    normal = period[::-1] * (-1, 1) / np.linalg.norm(period) @ np.linalg.pinv(displacements)
    periodic_axis = int(abs(period[1]) > abs(period[0]))
    axes = np.array([[1, 0], normal]) * np.sign(period[periodic_axis])
    return (np.array([-axes[1], axes[0]]) if periodic_axis else axes), periodic_axis


def exclude_blurred_cells(exemplar: RectifiedExemplar, rectified: np.ndarray) -> RectifiedExemplar:
    """Remove cells that are much blurrier than the others from the source mask.

    Args:
        exemplar: Periodic along both axes.
        rectified: (h, w, C) image sampled at `exemplar.points`.
    """
    interior = compute_distance_map(~exemplar.source) > 4
    if not interior.any():
        return exemplar
    fine, coarse = (blur_gaussian(rectified, sigma) for sigma in (1.0, 3.0))
    window_sigma = max(0.35 * np.sqrt(abs(np.linalg.det(exemplar.lattice))), 6)
    high_band_energy, middle_band_energy = (
        blur_masked(compute_squared_norm(band), interior, window_sigma)
        for band in (rectified - fine, fine - coarse)
    )
    sharpness = high_band_energy / (middle_band_energy + EPSILON)
    return exemplar._replace(
        source=exemplar.source
        & (sharpness > _MIN_SHARPNESS * np.quantile(sharpness[interior], 0.65))
    )


def _find_center(chart: Chart, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) pattern coordinates of `points`, and the point nearest their median."""
    uv = map_to_pattern(chart, points).astype(float)
    return uv, points[compute_squared_norm(uv - np.median(uv, 0)).argmin()]


def select_cell_axes(
    chart: Chart, image: np.ndarray, points: np.ndarray, area: int, to_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (u, v) of the x and y sides of a lattice's rectangular cell, and their lengths.

    `points` are (N, 2) pixels of the (H, W, C) `image` that sample a surface of `area` pixels.
    `to_camera` is the (3, 3) map from those pixels to camera units.
    """
    uv, center = _find_center(chart, points)
    return _select_rectangular_cell(
        _estimate_basis_3d(points, uv, to_camera),
        compute_displacements(chart, center),
        np.sqrt(area),
        _compute_uv_gradients(chart, image, points),
    )


def is_level(exemplar: RectifiedExemplar) -> bool:
    """Return whether the rows and columns of `exemplar` are straight along those of its image."""
    jacobians = np.stack(np.gradient(exemplar.points, axis=(1, 0)), -1)[exemplar.source]
    slopes = jacobians[:, [1, 0], [0, 1]] / (np.abs(jacobians[:, [0, 1], [0, 1]]) + EPSILON)
    return bool(len(slopes) and np.median(np.abs(slopes), 0).max() < _MAX_LEVEL_SLOPE)


def rectify_surface(chart: Chart, image: np.ndarray, source: np.ndarray) -> RectifiedExemplar:
    """Return the exemplar of a surface.

    Args:
        chart: Maps the pixels of `image` to pattern coordinates.
        image: (H, W, C).
        source: (H, W) bool, the pixels of the surface that may be copied. It must not be empty.
    """
    pixels = np.argwhere(source)[:, ::-1].astype(np.float32)
    points = pixels[:: len(pixels) // 2000 | 1]
    uv, center = _find_center(chart, points)
    displacements = compute_displacements(chart, center)

    # Choose the axes, and an integer cell size that keeps the resolution at the center.
    if chart.repeats[1]:
        to_camera = make_camera_matrix(source.shape)
        axes, lengths = select_cell_axes(chart, image, points, len(pixels), to_camera)
        lengths *= np.sqrt(abs(np.linalg.det(axes @ displacements)) / lengths.prod())
        cell_count = abs(round(np.linalg.det(axes)))
        cell = np.maximum(np.rint(lengths / cell_count), 1).astype(int) * cell_count
        lattice = np.rint(np.linalg.inv(axes) * cell).astype(int)
    else:
        axes, periodic_axis = _select_frieze_axes(displacements)
        lengths = np.linalg.norm(axes @ displacements, axis=1)
        cell = np.where(np.arange(2) == periodic_axis, np.rint(lengths).clip(1), 1).astype(int)
        lattice = np.diag(cell)

    # Bound the source in exemplar pixels.
    uv_per_pixel = axes / cell[:, None]
    positions = uv @ np.linalg.inv(uv_per_pixel)
    limits = np.median(positions, 0) + np.array([[-0.5], [0.5]]) * _MAX_EXEMPLAR_SIDE
    start, stop = np.array([positions.min(0) - 8, positions.max(0) + 8]).clip(*limits)
    # Align the grid with the pixel at `center`, so that a frontal image is copied without
    # interpolation. The 0.5 compensates for the half-pixel shift of the upsampling below.
    start -= (start + 0.5 - map_to_pattern(chart, center) @ np.linalg.inv(uv_per_pixel)) % 1
    grid_shape = np.ceil((stop - start)[::-1] / _GRID_STRIDE).astype(int) + 1
    grid_uv = (_GRID_STRIDE * make_pixel_grid(tuple(grid_shape)) + start) @ uv_per_pixel
    max_coordinate = max(1e4, 2 * max(source.shape))
    coarse_points = np.nan_to_num(map_to_pixels(chart, grid_uv)).clip(
        -max_coordinate, max_coordinate
    )
    dense_points = resize_array(coarse_points, tuple(_GRID_STRIDE * grid_shape), cv2.INTER_LINEAR)

    # Exclude what the rectification magnifies too much.
    valid = sample_mask(source, dense_points)
    (dx_drow, dy_drow), (dx_dcolumn, dy_dcolumn) = (
        np.moveaxis(derivative, -1, 0) for derivative in np.gradient(dense_points, axis=(0, 1))
    )
    density = np.sqrt(np.abs(dx_dcolumn * dy_drow - dx_drow * dy_dcolumn))
    valid &= density >= _MIN_DENSITY * np.median(density[valid] if valid.any() else density)
    box = find_bounding_box(valid)
    return RectifiedExemplar(
        points=dense_points[box].copy(),
        source=valid[box].copy(),
        lattice=lattice[:, ::-1],
        cell=cell[::-1],
        pitch=(lengths / cell)[::-1],
    )
