"""Where a texture lies on a surface: the map from image pixels to the pixels of its reference.

    image pixel --bend--> flattened pixel --homography--> surface --linear map--> reference pixel

Surface coordinates are square-on and in true proportions. A lattice is a (2, 2) array whose rows
are (x, y) displacements.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
import scipy.linalg

from npp_jax.geometry.chart import (
    WARP_EXTENT,
    WARP_MODES,
    Chart,
    compute_cosine_basis,
    map_to_pattern,
)
from npp_jax.geometry.homography import (
    compute_magnifications,
    make_similarity,
    transform_points,
)
from npp_jax.geometry.lattice import compute_cell_area, reduce_basis
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.resampling import EPSILON, PixelTransform, make_unit_grid, sample_image

_BEND_TABLE_SIDE = 256
_MIN_AREA_RATIO = 0.35  # A bend that shrinks an area more is about to fold.
_SMOOTHING_SIGMA, _MAX_SMOOTHING_COUNT = 10.0, 20  # The sigma is in entries of the table.
# Median errors, over the median radius of the region.
_MIN_BEND = 0.015  # Of a chart against its best homography. Less is uneven laying or noise.
_MAX_LATTICE_DRIFT = 0.1  # Of a chart against the nearest lattice on the plane.
_MIN_CELL_AREA = 36  # In pixels. A texture that matched a finer weave would be invisible.
_MAX_DISTORTION = 0.3  # Of a texture that is fitted cell for cell: 17 degrees, or 1.85 : 1.
_FREE_ROTATION_WEIGHT = 0.25


class SurfaceMap(NamedTuple):
    """The map from the pixels of an image to a surface."""

    homography: np.ndarray = np.eye(3)
    lattice: np.ndarray | None = None  # Of the surface's own pattern.
    bend: np.ndarray | None = None  # (h, w, 2) displacements in pixels, before `homography`.
    to_bend: PixelTransform = PixelTransform()  # From image pixels to those of `bend`.

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Map (h, w, 2) image points to float64 surface coordinates."""
        if self.bend is not None:
            points = points + sample_image(self.bend, self.to_bend.apply(points), cv2.INTER_LINEAR)
        return transform_points(self.homography, points)


def _measure_relative_error(fitted: np.ndarray, points: np.ndarray) -> float:
    """Return the median error of (N, 2) `fitted`, over the median radius of `points`."""
    errors, offsets = fitted - points, points - np.median(points, 0)
    return float(np.median(np.hypot(*errors.T)) / np.median(np.hypot(*offsets.T)))


def make_surface_map(homography: np.ndarray, points: np.ndarray) -> SurfaceMap:
    """Return the map of a plane, scaled to one unit per pixel at the median of (N, 2) `points`."""
    scale = 1 / np.median(compute_magnifications(homography, points))
    origin = transform_points(homography, np.median(points, 0))
    return SurfaceMap(make_similarity(scale, origin) @ homography)


def _remove_folds(bend: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Smooth (h, w, 2) displacements, tabulated every (x, y) `pitch` pixels, where they fold over.

    A chart is extrapolated where it has lost its pattern, and a fold there would mirror the paint.
    """
    for _ in range(_MAX_SMOOTHING_COUNT):
        along_x, along_y = (
            np.gradient(bend, pitch[axis], axis=1 - axis) + np.eye(2)[axis] for axis in (0, 1)
        )
        areas = along_x[..., 0] * along_y[..., 1] - along_x[..., 1] * along_y[..., 0]
        if areas.min() >= _MIN_AREA_RATIO:
            break
        weight = np.minimum(4 * blur_gaussian(areas < _MIN_AREA_RATIO, _SMOOTHING_SIGMA), 1)
        bend = bend + weight[..., None] * (blur_gaussian(bend, _SMOOTHING_SIGMA) - bend)
    return bend.astype(np.float32)


def _make_bent_map(chart: Chart, basis: np.ndarray) -> SurfaceMap:
    """Return the map of a planar `chart`, with the rows of `basis` as the steps of u and v."""
    center, half_size = np.asarray(chart.frame, float)
    to_frame = PixelTransform(1 / half_size, (-center - 0.5) / half_size + 0.5)
    pitch = 2 * WARP_EXTENT * half_size / _BEND_TABLE_SIDE
    from_bend = PixelTransform(pitch, center + 0.5 - WARP_EXTENT * half_size)
    nodes = WARP_EXTENT * make_unit_grid(_BEND_TABLE_SIDE)[0, :, 0]
    modes = compute_cosine_basis(nodes, WARP_MODES)
    bend = np.einsum("yi,ijc,xj->yxc", modes, chart.warp, modes, optimize=True) * half_size
    homography = scipy.linalg.block_diag(basis.T, 1) @ chart.homography @ to_frame.matrix
    return SurfaceMap(homography, None, _remove_folds(bend, pitch), from_bend.invert())


def _fit_affine(uv: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2, 2) steps per unit of `uv` that fit (N, 2) `positions`, and the fitted ones."""
    design = np.c_[uv, np.ones(len(uv))]
    # Distant points would dominate, although they are the least accurate.
    distances = np.hypot(*(uv - np.median(uv, 0)).T)
    is_near = distances <= np.quantile(distances, 0.7)
    affine = np.linalg.lstsq(design[is_near], positions[is_near])[0]
    return affine[:2], design @ affine


def add_pattern(
    surface: SurfaceMap, chart: Chart, points: np.ndarray, is_fixed: bool
) -> SurfaceMap:
    """Give a flat `surface` the lattice of a planar `chart`.

    Unless it `is_fixed`, the surface then follows the chart, and keeps only its proportions. A flat
    chart that is no lattice on the plane belongs to something else, and is ignored.

    Args:
        points: (N, 2) pixels that cover the region evenly.
    """
    uv, positions = map_to_pattern(chart, points).astype(float), surface.apply(points[None])[0]
    if (to_pixels := cv2.findHomography(uv - np.median(uv, 0), points)[0]) is None:
        return surface
    bend = _measure_relative_error(transform_points(to_pixels, uv - np.median(uv, 0)), points)
    basis, fitted = _fit_affine(uv, positions)
    is_on_plane = _measure_relative_error(fitted, positions) < _MAX_LATTICE_DRIFT + bend
    if bend > _MIN_BEND and not is_fixed:
        # Without a plane to give the proportions, the surface faces the camera on average.
        basis = basis if is_on_plane else _fit_affine(uv, points)[0]
        surface = _make_bent_map(chart, basis)
    elif not is_on_plane:
        return surface
    elif chart.repeats[1] and not is_fixed:
        surface = SurfaceMap(scipy.linalg.block_diag(basis.T, 1) @ np.linalg.inv(to_pixels))
    has_lattice = chart.repeats[1] and compute_cell_area(basis) >= _MIN_CELL_AREA
    return surface._replace(lattice=basis if has_lattice else None)


def _list_bases(lattice: np.ndarray) -> np.ndarray:
    """Return (N, 2, 2) short bases of `lattice`, in every order and sign."""
    matrices = np.reshape(list(itertools.product((-1, 0, 1), repeat=4)), (-1, 2, 2))
    return matrices[np.abs(np.linalg.det(matrices)).round() == 1] @ reduce_basis(lattice)


def match_lattices(
    surface_lattice: np.ndarray, texture_lattice: np.ndarray, is_level: bool = True
) -> np.ndarray:
    """Return the (2, 2) matrix from surface to texture that maps a cell to a cell.

    It is the uniform scaling that makes the cells equally large, unless a slight distortion makes
    the lattices coincide. Rotation counts less as distortion unless the surface `is_level`.
    """
    scale = np.sqrt(compute_cell_area(texture_lattice) / compute_cell_area(surface_lattice))
    matrices = (np.linalg.inv(reduce_basis(surface_lattice)) @ _list_bases(texture_lattice)).mT
    (a, b), (c, d) = np.moveaxis(matrices, 0, -1)
    anisotropy = np.hypot(a - d, b + c) / (np.hypot(a + d, b - c) + EPSILON)
    angles = np.arctan2(b - c, a + d)
    distortions = np.hypot(anisotropy, angles * (1 if is_level else _FREE_ROTATION_WEIGHT))
    if distortions.min() > _MAX_DISTORTION:
        return scale * np.eye(2)
    return matrices[distortions.argmin()]


def make_rotation(degrees: float) -> np.ndarray:
    """Return the (2, 2) matrix from surface to texture that turns the texture counterclockwise."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])
