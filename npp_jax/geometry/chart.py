"""Charts: maps from pixels to pattern coordinates and back.

    pixel --frame--> normalized --warp--> warped --homography--> plane --> (u, v)

Points are (..., 2) arrays of (x, y). The frame is a box of the image. Normalized coordinates, or
"frame units", span [-1, 1] across it.

On a planar chart, (u, v) are the plane coordinates. On a circular chart, u is the angle around the
origin of the plane, in periods, and v is the radius. The period of a periodic axis is 1. Along an
aperiodic axis, the frame spans less than 1.

Matrix-point products are written elementwise, because the reduced precision of a GPU's matrix
product would corrupt phases.
"""

from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.imaging.resampling import PixelTransform
from npp_jax.runtime.batching import map_batched
from npp_jax.runtime.compilation import cached_jit
from npp_jax.types import Array, Box

FEATURE_SIZE = 256  # Side, in pixels, of the square to which a frame is resampled for the search.
WARP_MODES = 16  # Cosine basis functions along each axis of a warp.
WARP_EXTENT = 1.2  # The basis extends past the frame, so a warp can have a slope at its border.
_WARP_NODES = np.linspace(-WARP_EXTENT, WARP_EXTENT, 64)  # Where a warp is tabulated on each axis.


class Chart(NamedTuple):
    """The map from the pixels of an image to the coordinates (u, v) of a pattern."""

    frame: Array  # (2, 2): center and half size, in pixels, of the box it was estimated on.
    warp: Array  # (WARP_MODES, WARP_MODES, 2): cosine coefficients of a displacement field.
    homography: Array  # (3, 3): from warped coordinates to the plane.
    repeats: Array  # (2,) bool: whether u and v are periodic.
    folds: Array = np.zeros((), np.float32)  # Order of rotational symmetry; 0 if planar.


def compute_frame(box: Box) -> np.ndarray:
    """Return the (2, 2) frame that covers `box`."""
    start, stop = np.array([[box[1].start, box[0].start], [box[1].stop, box[0].stop]])
    return np.array([(start + stop - 1) / 2, (stop - start) / 2], np.float32)


def make_planar_chart(frame: np.ndarray, homography: np.ndarray, two_way: bool = True) -> Chart:
    """Return a chart with zero warp that is periodic in u and, if `two_way`, in v."""
    warp = np.zeros((WARP_MODES, WARP_MODES, 2), np.float32)
    return Chart(frame, warp, homography.astype(np.float32), np.array([True, two_way]))


def transform_chart(chart: Chart, transform: PixelTransform) -> Chart:
    """Return the same chart, in the pixel coordinates that `transform` maps to."""
    center, half_size = np.asarray(chart.frame)
    frame = np.array([transform.apply(center), half_size * transform.scale], np.float32)
    return chart._replace(frame=frame)


def reframe_chart(chart: Chart, frame: np.ndarray) -> Chart:
    """Express a chart on another `frame` of the same image.

    The homography is converted exactly. The warp is refitted by least squares.
    """
    (center, half_size), (old_center, old_half_size) = frame, np.asarray(chart.frame)
    scale, offset = half_size / old_half_size, (center - old_center) / old_half_size
    new_to_old = np.array([[scale[0], 0, offset[0]], [0, scale[1], offset[1]], [0, 0, 1]])
    homography = np.asarray(chart.homography) @ new_to_old
    old_nodes = (_WARP_NODES[:, None] * scale + offset).clip(-WARP_EXTENT, WARP_EXTENT)
    projection = np.linalg.pinv(compute_cosine_basis(_WARP_NODES, WARP_MODES))
    refit_x, refit_y = (projection @ compute_cosine_basis(axis, WARP_MODES) for axis in old_nodes.T)
    warp = np.einsum("ki,ijc,lj->klc", refit_y, chart.warp, refit_x, optimize=True) / scale
    return chart._replace(
        frame=frame, warp=warp.astype(np.float32), homography=homography.astype(np.float32)
    )


def pull_back_chart(
    chart: Chart, homography: np.ndarray, frame: np.ndarray, points: np.ndarray
) -> Chart:
    """Express a planar chart of a rectified image in the pixels of the original image.

    Args:
        chart: The chart, in rectified pixels.
        homography: (3, 3), from original to rectified pixels. It is converted exactly.
        frame: The frame of the result, in original pixels.
        points: (N, 2) original pixels at which the warp is refitted by ridge regression.
    """

    def make_frame_matrix(frame: Array) -> np.ndarray:
        (x, y), (half_width, half_height) = np.asarray(frame, float)
        return np.array([[half_width, 0, x], [0, half_height, y], [0, 0, 1]])

    new_to_old = (
        np.linalg.inv(make_frame_matrix(chart.frame)) @ homography @ make_frame_matrix(frame)
    )
    normalized = (points.astype(float) - frame[0]) / frame[1]
    old = cv2.perspectiveTransform(normalized[None], new_to_old)[0]

    def compute_design_matrix(positions: np.ndarray) -> np.ndarray:
        x, y = (compute_cosine_basis(axis, WARP_MODES) for axis in positions.T)
        return (y[:, :, None] * x[:, None]).reshape(len(positions), -1)

    old += compute_design_matrix(old) @ np.reshape(chart.warp, (-1, 2))
    displacements = cv2.perspectiveTransform(old[None], np.linalg.inv(new_to_old))[0] - normalized
    design = compute_design_matrix(normalized)
    penalty = 1e-5 * len(points) * (1 + np.square(np.indices((WARP_MODES,) * 2)).sum(0).ravel())
    warp = np.linalg.solve(design.T @ design + np.diag(penalty), design.T @ displacements)
    matrix = np.asarray(chart.homography) @ new_to_old
    return chart._replace(
        frame=frame,
        warp=warp.reshape(WARP_MODES, WARP_MODES, 2).astype(np.float32),
        homography=(matrix / abs(matrix[2, 2])).astype(np.float32),
    )


def compute_cosine_basis(positions: np.ndarray, mode_count: int) -> np.ndarray:
    """Return the (N, mode_count) warp basis at N normalized `positions` along one axis."""
    angle = np.pi * (positions[:, None] / WARP_EXTENT + 1) / 2
    return np.cos(angle * np.arange(mode_count)).astype(np.float32)


def interpolate_bilinear(table: Array, points: Array) -> jax.Array:
    """Sample a (H, W, C) `table` at (..., 2) `points`, replicating its border."""
    table = jnp.asarray(table)
    height, width, channel_count = table.shape
    x, y = jnp.clip(points[..., 0], 0, width - 1.001), jnp.clip(points[..., 1], 0, height - 1.001)
    left, top = jnp.floor(x), jnp.floor(y)
    index = (top * width + left).astype(int)
    weight_x, weight_y = (x - left)[..., None], (y - top)[..., None]
    rows = table.reshape(-1, channel_count)
    a, b, c, d = (rows.at[index + offset].get(mode="clip") for offset in (0, 1, width, width + 1))
    return (a + (b - a) * weight_x) * (1 - weight_y) + (c + (d - c) * weight_x) * weight_y


def _tabulate_warp(chart: Chart) -> jax.Array:
    basis = compute_cosine_basis(_WARP_NODES, WARP_MODES)
    return jnp.einsum("yi,ijc,xj->yxc", basis, chart.warp, basis, precision="highest")


def _sample_warp(table: jax.Array, normalized: Array) -> jax.Array:
    return interpolate_bilinear(table, (normalized / WARP_EXTENT + 1) * (len(table) - 1) / 2)


def apply_homography(matrix: Array, points: Array) -> jax.Array:
    """Apply a (3, 3) homography. Depth is clamped, so points beyond its horizon stay finite."""
    x, y = points[..., 0], points[..., 1]
    u, v, depth = (matrix[i, 0] * x + matrix[i, 1] * y + matrix[i, 2] for i in range(3))
    return jnp.stack([u, v], -1) / jnp.maximum(depth, 1e-3)[..., None]


def _invert_homography(matrix: Array) -> jax.Array:
    adjugate = jnp.cross(jnp.roll(matrix, -1, 0), jnp.roll(matrix, -2, 0)).T
    return adjugate / (matrix[0] * adjugate[:, 0]).sum()


def normalize_points(chart: Chart, points: Array) -> jax.Array:
    """Map pixel coordinates to normalized coordinates."""
    return (jnp.asarray(points) - chart.frame[0]) / chart.frame[1]


def apply_warp(chart: Chart, normalized: Array) -> jax.Array:
    """Map normalized coordinates to warped coordinates."""
    return _sample_warp(_tabulate_warp(chart), normalized) + normalized


def warp_unit_grid(chart: Chart, size: int) -> tuple[jax.Array, jax.Array]:
    """Return the x and y of `apply_warp` on `make_unit_grid(size)`, each (size, size).

    On a grid the interpolation is separable, so two matrix products replace four gathers.
    """
    centers = ((2 * np.arange(size) + 1) / size - 1).astype(np.float32)
    nodes = compute_cosine_basis(_WARP_NODES, WARP_MODES)
    basis = np.stack([np.interp(centers, _WARP_NODES, mode) for mode in nodes.T], -1, dtype="f4")
    dx, dy = (
        jnp.einsum("yi,ij,xj->yx", basis, chart.warp[..., axis], basis, precision="highest")
        for axis in (0, 1)
    )
    return dx + centers, dy + centers[:, None]


def project_to_pattern(chart: Chart, warped: Array) -> jax.Array:
    """Map warped coordinates to (u, v)."""

    def to_polar(plane: jax.Array) -> jax.Array:
        x, y = plane[..., 0] + 1e-7, plane[..., 1]  # Keeps derivatives finite at the origin.
        turns = jnp.arctan2(y, x) / (2 * np.pi)
        return jnp.stack([turns * chart.folds, jnp.sqrt(x * x + y * y + 1e-12)], -1)

    return jax.lax.cond(
        chart.folds > 0, to_polar, lambda plane: plane, apply_homography(chart.homography, warped)
    )


def to_pattern(chart: Chart, points: Array) -> jax.Array:
    """Map (..., 2) pixel coordinates to (u, v). Host code should call `map_to_pattern`."""
    return project_to_pattern(chart, apply_warp(chart, normalize_points(chart, points)))


def to_pixels(chart: Chart, uv: Array) -> jax.Array:
    """Map (..., 2) pattern coordinates to pixels. Host code should call `map_to_pixels`."""

    def to_cartesian(uv: jax.Array) -> jax.Array:
        angle = 2 * np.pi * uv[..., 0] / jnp.maximum(chart.folds, 1)
        return uv[..., 1:] * jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)

    plane = jax.lax.cond(chart.folds > 0, to_cartesian, lambda uv: uv, uv)
    warped = apply_homography(_invert_homography(chart.homography), plane)
    table = _tabulate_warp(chart)
    # Invert the warp by fixed-point iteration.
    normalized = jax.lax.fori_loop(0, 8, lambda _, x: warped - _sample_warp(table, x), warped)
    return normalized * chart.frame[1] + chart.frame[0]


_to_pattern_jit, _to_pixels_jit = cached_jit(to_pattern), cached_jit(to_pixels)


def map_to_pattern(chart: Chart, points: np.ndarray) -> np.ndarray:
    """Run `to_pattern` in fixed-size batches, so that one compilation serves every shape."""
    rows = np.asarray(points, np.float32).reshape(-1, 2)
    return map_batched(lambda xy: _to_pattern_jit(chart, xy), 4096, rows).reshape(points.shape)


def map_to_pixels(chart: Chart, uv: np.ndarray) -> np.ndarray:
    """Run `to_pixels` in fixed-size batches, so that one compilation serves every shape."""
    rows = np.asarray(uv, np.float32).reshape(-1, 2)
    return map_batched(lambda batch: _to_pixels_jit(chart, batch), 8192, rows).reshape(uv.shape)


def compute_displacements(chart: Chart, point: np.ndarray) -> np.ndarray:
    """Return the (2, 2) local basis at `point`: the pixel displacements per unit of u and of v."""
    step = np.asarray(chart.frame[1]).min() / 8
    uv = map_to_pattern(chart, point + step * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]))
    difference = (uv[:2] - uv[2:]).astype(float)
    if chart.folds:  # Unwrap the angle across its branch cut.
        difference[:, 0] -= np.round(difference[:, 0] / chart.folds) * chart.folds
    return np.linalg.pinv(difference / (2 * step))


def compute_warp_rms(chart: Chart) -> float:
    """Estimate the root mean square displacement of the warp, in frame units."""
    return float(np.linalg.norm(chart.warp) / 2)
