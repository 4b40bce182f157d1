"""The shading of a surface: its log brightness without the texture of its material.

A material is stationary, so at each scale it sets the typical contrast of the surface. Shading is
what exceeds that contrast, or is coarser than every scale. The scales come from a cascade of rank
filters, which keep the edge of a shadow and remove thin joints of any contrast.

Maps are (h, w) float32, and only their values within the mask `known` have a meaning.
"""

import cv2
import numpy as np

from npp_jax.geometry.unit_cell import CellAverager
from npp_jax.imaging.filters import blur_masked, inpaint_pull_push
from npp_jax.imaging.resampling import (
    EPSILON,
    make_pixel_grid,
    resize_image,
    resize_masked,
    sample_image,
)

_CASCADE_SIDE = 200  # The region has about this many pixels squared in the cascade.
_TAP_COUNT = 40
_TRIM_FRACTION = 0.35  # Of the taps at each end. A plain median would keep a checkerboard.
_MAX_MAGNIFICATION = 2.5  # Of a window by perspective.
# Lengths in units of the square root of the region's area.
_WINDOW_RADII = (0.012, 0.025, 0.05, 0.1, 0.2)
_PEAK_RADIUS = 0.12  # Every neighborhood of this radius shows the material's joints.
_PATTERN_SIGMA = 0.06  # The window over which the mean cell has a constant strength.
# Shading exceeds these multiples of the material's contrast.
_SHADOW_CONTRAST, _HIGHLIGHT_CONTRAST = 2.0, 4.0  # Of its typical peak, for a new feature.
_EDGE_CONTRAST = 5.0  # Of its median, for the edge of a coarser feature.
_PATTERN_CONTRAST = 4.0  # Of the part of its mean cell that was not subtracted.
_MIN_CONTRAST = 0.03


def _make_disk_taps() -> np.ndarray:
    """Return (N, 2) points that cover the unit disk evenly, in opposite pairs."""
    index = np.arange(_TAP_COUNT // 2)
    angle, radius = index * np.pi * (3 - np.sqrt(5)) / 2, np.sqrt((index + 0.5) / len(index))
    taps = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    return np.vstack([taps, -taps]).astype(np.float32)


def _filter_trimmed_mean(values: np.ndarray, known: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the trimmed mean of the `known` values in the ellipse with (h, w, 2, 2) `axes`."""
    grid, masked = make_pixel_grid(known.shape), np.where(known, values, np.float32(np.inf))
    first, second = (np.ascontiguousarray(axes[..., index]) for index in (0, 1))
    taps = [
        sample_image(masked, grid + x * first + y * second, cv2.INTER_NEAREST, np.inf)[known]
        for x, y in _make_disk_taps()
    ]
    samples = np.sort(np.stack([values[known], *taps], -1))
    counts, ranks = np.isfinite(samples).sum(1, keepdims=True), np.arange(samples.shape[1])
    start = (_TRIM_FRACTION * counts).astype(int)
    is_kept = (ranks >= start) & (ranks < counts - start)
    result = np.zeros_like(values)
    result[known] = np.where(is_kept, samples, 0).sum(1) / is_kept.sum(1)
    return result


def _compute_window_axes(coordinates: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return (h, w, 2, 2) image axes of a circle on the surface, with a median length of 1."""
    (a, c), (b, d) = (np.moveaxis(each, -1, 0) for each in np.gradient(coordinates, axis=(1, 0)))
    axes = np.dstack([d, -b, -c, a]) / (np.abs(a * d - b * c) + EPSILON)[..., None]
    size = np.sqrt(np.square(axes).sum(-1) / 2) + EPSILON
    relative_size = (size / np.median(size[known])).clip(1 / _MAX_MAGNIFICATION, _MAX_MAGNIFICATION)
    return (axes * (relative_size / size)[..., None]).reshape(*known.shape, 2, 2).astype(np.float32)


def _find_local_maximum(values: np.ndarray, known: np.ndarray, radius: float) -> np.ndarray:
    """Return the maximum of the `known` values within `radius`."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)
    return np.where(known, cv2.dilate(np.where(known, values, values.min()), kernel), values)


def _compute_step_weight(ratio: np.ndarray) -> np.ndarray:
    """Return a smooth step from 0 to 1, at a `ratio` of 1."""
    power = np.minimum(ratio, 10) ** 6
    return power / (1 + power)


def _steepen_edges(
    shading: np.ndarray, level: np.ndarray, known: np.ndarray, radius: float, floor: np.ndarray
) -> np.ndarray:
    """Follow the finer `level` across the edges of `shading`, within their range of values.

    Args:
        radius: The width of those edges, in pixels.
        floor: Contrast that does not count, in addition to that of the material.
    """

    def find_range(values: np.ndarray) -> list[np.ndarray]:
        return [sign * _find_local_maximum(sign * values, known, radius) for sign in (-1, 1)]

    # A ramp is no edge, and would admit the material's texture everywhere.
    low, high = find_range(shading - blur_masked(shading, known, 1.5 * radius))
    threshold = _EDGE_CONTRAST * np.median(np.abs(level - shading)[known]) + floor
    weight = blur_masked(_compute_step_weight((high - low) / threshold), known, radius / 2)
    return shading + weight * (np.clip(level, *find_range(shading)) - shading)


def _weigh_new_features(
    difference: np.ndarray, known: np.ndarray, radius: float, floor: np.ndarray
) -> np.ndarray:
    """Return weights from 0 to 1: where the band `difference`, of `radius` pixels, is shading."""
    sigma = max(0.7 * radius, 1)
    magnitude = np.sqrt(blur_masked(difference**2, known, sigma).clip(0))
    # Joints and inlays are sparse, so their contrast shows in local peaks, not in the median.
    peaks = _find_local_maximum(magnitude, known, _PEAK_RADIUS * np.sqrt(known.sum()))
    is_bright = blur_masked(difference, known, sigma) > 0
    contrast = np.where(is_bright, _HIGHLIGHT_CONTRAST, _SHADOW_CONTRAST) * np.median(peaks[known])
    return _compute_step_weight(magnitude / (contrast + floor)).astype(np.float32)


def _subtract_pattern(
    values: np.ndarray, known: np.ndarray, averager: CellAverager
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract the mean cell as strongly as it appears, and return the contrast that it may leave.

    Where the chart is misaligned, the pattern remains, and must not pass for shadows.
    """
    sigma = _PATTERN_SIGMA * np.sqrt(known.sum())
    detail = values - blur_masked(values, known, 2 * sigma)
    strength = np.ones_like(values)
    for _ in range(2):  # The second mean is not diluted by the misaligned parts.
        pattern = averager.average(detail[..., None], known * strength**4)[..., 0]
        energy = blur_masked(pattern**2, known, sigma).clip(1e-6)
        strength = (blur_masked(pattern * detail, known, sigma) / energy).clip(0, 1.5)
    return values - strength * pattern, _PATTERN_CONTRAST * np.sqrt(energy) * np.abs(1 - strength)


def estimate_log_shading(
    log_brightness: np.ndarray,
    region: np.ndarray,
    coordinates: np.ndarray,
    averager: CellAverager | None = None,
) -> np.ndarray:
    """Return the (H, W) log shading up to a constant, continued smoothly outside `region`.

    Args:
        log_brightness: (H, W) finite values, with at least 2 pixels along each axis.
        region: (H, W) bool, not empty.
        coordinates: (H, W, 2) position of each pixel on the surface, in true proportions.
        averager: Of the material's pattern, if it has one.
    """
    fine_floor = np.full_like(log_brightness, _MIN_CONTRAST)
    if averager is not None:
        log_brightness, remainder = _subtract_pattern(log_brightness, region, averager)
        fine_floor += remainder
    scale = min(_CASCADE_SIDE / np.sqrt(max(region.sum(), region.size / 4)), 1)
    shape = tuple(max(round(n * scale), 2) for n in region.shape)
    values, coverage = resize_masked(log_brightness, region, shape)
    known, floor = coverage > 0.5 * coverage.max(), resize_image(fine_floor, shape)
    axes = _compute_window_axes(resize_image(coordinates, shape).astype(float), known)
    radii = np.maximum(np.sqrt(known.sum()) * np.array(_WINDOW_RADII), 1.5).tolist()
    levels = []
    for radius in radii:
        values = _filter_trimmed_mean(values, known, radius * axes)
        levels.append(values)

    shading = levels.pop()
    for level, radius in zip(levels[::-1], radii[-2::-1], strict=True):
        weight = _weigh_new_features(level - shading, known, radius, floor)
        shading = _steepen_edges(shading, level, known, 2 * radius, floor)
        shading += weight * (level - shading)
    shading = resize_image(inpaint_pull_push(shading, known), region.shape, cubic=True)
    shading = _steepen_edges(
        shading,
        cv2.medianBlur(inpaint_pull_push(log_brightness, region), 5),
        region,
        1.5 / scale,
        fine_floor,
    )
    return inpaint_pull_push(shading, region)
