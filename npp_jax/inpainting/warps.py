"""Candidate warps: maps from the pixels of a hole to pixels that they may be copied from."""

import itertools

import numpy as np
import scipy.fft

from npp_jax.geometry.chart import Chart, map_to_pattern, map_to_pixels
from npp_jax.imaging.filters import blur_gaussian, compute_squared_norm
from npp_jax.imaging.peaks import find_local_maxima, interpolate_peak
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, sample_linear
from npp_jax.inpainting.boundary import Boundary
from npp_jax.inpainting.lattice_shifts import select_lattice_shifts
from npp_jax.inpainting.lines import Line

_CANVAS = 160  # The side of a rectified plane, in samples.
_WINDOW_COUNT = 8
_CONTEXT_WEIGHT = 0.4
_MATCH_COUNT = 4  # For each window.
_MIRRORED_PLANE_COUNT = 2
_MIN_COVERAGE = 0.3  # The fraction of the hole near a window that a match must find a source for.
_LATTICE_SHIFT_COUNT = 20
_SHIFTED_LINE_COUNT = 4
_SCALING_CENTER_COUNT = 4
_MAX_SCALING_DISTANCE = 1e4  # Pixels. A scaling about a farther point is a translation.
# As fractions of the hidden length.
_LINE_SHIFTS = np.outer([1, -1], [0.2, 0.4, 0.6, 0.85, 1.1]).ravel()
_CANVAS_MARGIN = 1.15  # On each side of the hole, in units of its size.
_UNKNOWN_ERROR = 1.6  # In units of the variance of the window.
_WINDOW_SIGMA = 0.7  # In units of the distance that a window's center has to cover.
_ANTIALIAS_SIGMA = 0.08  # In cells.


def project_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply (..., 3, 3) homographies to (h, w, 2) points. Points past the horizon go far away."""
    rows = np.c_[points.reshape(-1, 2), np.ones(points.size // 2)].astype(np.float32)
    projected = rows @ homography.swapaxes(-1, -2).astype(np.float32)
    depth = projected[..., 2:]
    mapped = np.where(depth > 1e-3, projected[..., :2] / np.maximum(depth, 1e-3), -1e4)
    return mapped.clip(-1e4, 1e4).reshape(*homography.shape[:-2], *points.shape)


def _choose_window_centers(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Spread `count` centers over (N, 2) points. Also return the distance that they cover."""
    centers, distance = [], np.linalg.norm(points - points.mean(0), axis=1)
    for index in range(count):
        centers.append(points[distance.argmax()])
        latest = np.linalg.norm(points - centers[-1], axis=1)
        distance = np.minimum(distance, latest) if index else latest
    return np.array(centers), float(distance.max())


def _fit_canvas(plane: np.ndarray, hole_points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return the homography from pixels to a canvas that holds the hole and its surroundings."""
    low, high = np.quantile(
        project_points(plane, hole_points[None])[0].clip(-2e3, 2e3), [0.03, 0.97], 0
    )
    extent = np.sqrt((high - low).prod()) + 8
    margin = _CANVAS_MARGIN * np.maximum(np.maximum(high - low, extent), 48)
    low, high = low - margin, high + margin
    bounds = project_points(plane, corners[None])[0]
    if bounds.min() > -1e4:
        low, high = np.maximum(low, bounds.min(0)), np.minimum(high, bounds.max(0))
    # The FFT wraps around, and the blank border keeps windows from matching across the edge.
    scale = np.maximum((high - low) / (_CANVAS - 8), 1)
    return PixelTransform(scale, low).invert().matrix @ plane


def _find_minima(cost: np.ndarray, error: np.ndarray, count: int) -> np.ndarray:
    """Return the (count, 2) shifts at the lowest local minima of `cost`, refined on `error`."""
    y, x = np.nonzero(find_local_maxima(-cost, 5) & np.isfinite(cost))
    best = np.argsort(cost[y, x])[:count]
    y, x = y[best], x[best]
    across = interpolate_peak(*(-error[y, (x + step) % _CANVAS] for step in (-1, 0, 1)))
    down = interpolate_peak(*(-error[(y + step) % _CANVAS, x] for step in (-1, 0, 1)))
    shifts = np.c_[x + across.clip(-0.6, 0.6), y + down.clip(-0.6, 0.6)]
    return (shifts + _CANVAS // 2) % _CANVAS - _CANVAS // 2


def _make_translations(shifts: np.ndarray) -> np.ndarray:
    matrices = np.tile(np.eye(3), (len(shifts), 1, 1))
    matrices[:, :2, 2] = shifts
    return matrices


def _match_windows(
    features: np.ndarray, source: np.ndarray, windows: list[np.ndarray], mirror_axis: int | None
) -> list[np.ndarray]:
    """Score every translation of a canvas on each window, by masked squared error through FFTs.

    Args:
        features: (F, S, S).
        source: (S, S): 1 where pixels may be copied.
        windows: (2, S, S) weights that each sum to 1: of the boundary, and of the hole beside it.
        mirror_axis: 0 to also match the canvas flipped along x, or 1 along y.

    Returns:
        The best matches, as (3, 3) maps from target to source on the canvas.
    """
    energy = np.square(features).sum(0)
    maps = np.stack([*(features * source), energy * source, source])
    orientations = [(np.eye(3), scipy.fft.rfft2(maps), _MATCH_COUNT)]
    if mirror_axis is not None:
        flip = np.eye(3)
        flip[mirror_axis, [mirror_axis, 2]] = -1, _CANVAS - 1
        orientations.append((flip, scipy.fft.rfft2(np.flip(maps, 2 - mirror_axis)), 1))
    matches: list[np.ndarray] = []
    for index, (window, interior) in enumerate(windows):
        weighted = np.stack([*(features * window), window, energy * window, interior])
        variance = weighted[-2].sum() - np.square(weighted[:-3].sum((1, 2))).sum()
        target = scipy.fft.rfft2(weighted).conj()
        for flip, spectra, count in orientations:
            squares = target[-3] * spectra[-2] + target[-2] * spectra[-1]
            products = [
                squares - 2 * (target[:-3] * spectra[:-2]).sum(0),
                *(target[[-3, -1]] * spectra[-1]),
            ]
            error, overlap, coverage = scipy.fft.irfft2(np.stack(products), source.shape)
            # A pixel whose source is unknown counts as unrelated.
            cost = (error + (1 - overlap) * _UNKNOWN_ERROR * variance) * (1 + (1 - coverage) ** 2)
            cost[coverage < _MIN_COVERAGE] = np.inf
            # The first window is the whole boundary, whose matches serve every cell.
            shifts = _find_minima(
                cost, error / np.maximum(overlap, 0.05), count * (1 if index else 3)
            )
            matches.extend(flip @ _make_translations(shifts))
    return matches


def find_plane_translations(
    features: np.ndarray,
    boundary: Boundary,
    context: Boundary,
    source: np.ndarray,
    hole: np.ndarray,
    planes: list[np.ndarray],
    cell_size: int,
) -> np.ndarray:
    """Find the translations and reflections of planes that best match parts of a hole's boundary.

    Args:
        features: (H, W, F) match features.
        boundary: The band on which matches are scored, whole and in overlapping windows.
        context: A wider band, which counts less.
        source: (H, W) mask of the pixels that may be copied.
        hole: (H, W) mask.
        planes: (3, 3) homographies from pixels to each plane, likeliest first.
        cell_size: The side of a cell of the MRF.

    Returns:
        (M, 3, 3) homographies from target pixels to source pixels.
    """
    centers, radius = _choose_window_centers(boundary.points, _WINDOW_COUNT)
    radius = max(_WINDOW_SIGMA * radius, 2 * cell_size)
    hole_points = np.argwhere(hole)[:, ::-1]
    hole_points = hole_points[:: len(hole_points) // 1000 + 1]
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * hole.shape[::-1]
    features = blur_gaussian(features, _ANTIALIAS_SIGMA * cell_size)
    evidence = boundary.mask + _CONTEXT_WEIGHT * context.mask
    masks = np.dstack([evidence, source, hole]).astype(np.float32)
    found: list[np.ndarray] = []
    for index, plane in enumerate(planes):
        to_canvas = _fit_canvas(plane, hole_points, corners)
        to_image = np.linalg.inv(to_canvas)
        points = project_points(to_image, make_pixel_grid((_CANVAS, _CANVAS)))
        band, usable, inside = np.moveaxis(sample_linear(masks, points, 0), -1, 0)
        rectified = np.moveaxis(sample_linear(features, points), -1, 0).copy()
        rectified -= np.tensordot(rectified, band, 2)[:, None, None] / (band.sum() + 1e-6)
        distances = (compute_squared_norm(points - center) / (4 * radius**2) for center in centers)
        tapers = [np.float32(1), *(np.exp(-np.minimum(each, 15)) for each in distances)]
        windows = [np.stack([band * taper**2, inside * taper]) for taper in tapers]
        windows = [w / w.sum((1, 2), keepdims=True) for w in windows if w.sum((1, 2)).min() >= 1]
        # Scenes are symmetric about the vertical far more often than about the horizontal.
        axes = np.linalg.inv(plane)[:2, :2]
        level_axis = int(np.abs(axes[0] / np.hypot(*axes)).argmax())
        mirror_axis = level_axis if index < _MIRRORED_PLANE_COUNT else None
        matches = _match_windows(rectified, np.float32(usable > 0.9), windows, mirror_axis)
        found += [to_image @ match @ to_canvas for match in matches]
    return np.reshape(found, (-1, 3, 3))


def make_line_translations(lines: list[Line], planes: list[np.ndarray]) -> np.ndarray:
    """Return (M, 3, 3) translations of the likeliest planes along the strongest lines."""
    found: list[np.ndarray] = []
    distinct: dict[int, Line] = {}  # Parallel lines have the same translations.
    for line in lines:
        angle = np.degrees(np.arctan2(*(line.end - line.start)))
        distinct.setdefault(int((angle + 7.5) % 180 // 15), line)
    for line, plane in itertools.product([*distinct.values()][:_SHIFTED_LINE_COUNT], planes[:2]):
        start, end = project_points(plane, np.array([[line.start, line.end]]))[0]
        shifts = _LINE_SHIFTS[:, None] * (end - start)
        found.extend(np.linalg.inv(plane) @ _make_translations(shifts) @ plane)
    return np.reshape(found, (-1, 3, 3))


def make_radial_scalings(vanishing_points: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Return (M, 3, 3) scalings about the first of (P, 3) vanishing points.

    Such a scaling keeps every line through its center, on all planes at once.
    """
    centroid, size = np.argwhere(hole).mean(0)[::-1], np.sqrt(np.count_nonzero(hole))
    found = []
    for *point, weight in vanishing_points[:_SCALING_CENTER_COUNT]:
        if np.linalg.norm(point - weight * centroid) >= _MAX_SCALING_DISTANCE * abs(weight):
            continue
        x, y = center = point / weight
        distance = max(float(np.linalg.norm(center - centroid)), 0.7 * size)
        for scale in (1 + size / distance) ** _LINE_SHIFTS:
            found.append([[scale, 0, (1 - scale) * x], [0, scale, (1 - scale) * y], [0, 0, 1]])
    return np.reshape(found, (-1, 3, 3))


def make_lattice_warps(
    chart: Chart, points: np.ndarray, image: np.ndarray, source: np.ndarray, hole: np.ndarray
) -> np.ndarray:
    """Return the (M, h, w, 2) images of (h, w, 2) `points` under the best shifts of a lattice."""
    residual = (image - image[source].mean(0)) * source[..., None]
    shifts = select_lattice_shifts(chart, residual, source, hole, _LATTICE_SHIFT_COUNT)
    shifted = map_to_pixels(chart, map_to_pattern(chart, points) + shifts[:, None, None])
    return np.nan_to_num(shifted, nan=-1e4).clip(-1e4, 1e4)
