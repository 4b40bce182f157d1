"""What paint inherits from a region of a photo: the shape of its surface, and its shading."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import Config
from npp_jax.geometry.chart import Chart, map_to_pattern, map_to_pixels, transform_chart
from npp_jax.geometry.homography import is_frontal
from npp_jax.geometry.unit_cell import CellAverager
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import find_bounding_box, sample_mask_points
from npp_jax.imaging.resampling import make_pixel_grid, resize_image
from npp_jax.periodicity.hypotheses import SearchContext
from npp_jax.periodicity.windows import search_windows
from npp_jax.pipeline.crop import make_source_crop, make_working_crop
from npp_jax.pipeline.plane import estimate_plane
from npp_jax.texture.placement import SurfaceMap, add_pattern, make_surface_map
from npp_jax.texture.shading import estimate_log_shading

type SurfaceKind = Literal["flat", "frontal", "perspective", "bent"]

_POINT_COUNT = 1000
_MIN_SEARCH_PIXEL_COUNT = 32 * 32
_UNIFORM_FRACTION = 0.9
_MAX_REPEAT_ERROR = 0.8  # The difference across a period, over that across parts of one.
_MIN_CYLINDER_EXPLAINED = 0.5
_BLACK_OFFSET = 0.02  # Added to the brightness, so that noise in the dark is no shading.
_LIT_QUANTILE = 0.7  # The paint has its own colors at this quantile of the shading.
_MAX_LOG_GAIN = 0.5  # Brighter shading approaches this, so that highlights do not burn out.


class TargetSurface(NamedTuple):
    """The geometry of a region to paint."""

    kind: SurfaceKind = "flat"  # "flat" is the image plane, at the scale of the reference.
    mapping: SurfaceMap = SurfaceMap()
    chart: Chart | None = None  # Of the old pattern, if it is a lattice or is bent.


def is_uniform_region(image: InputImage, region: np.ndarray) -> bool:
    """Return whether nearly all of a nonempty (H, W) `region` has one color, as in a layout."""
    columns, rows = sample_mask_points(region, _POINT_COUNT).astype(int).T
    colors = image.color[rows, columns]
    return bool((colors == np.median(colors, 0)).all(1).mean() > _UNIFORM_FRACTION)


def _repeats_throughout(
    image: InputImage, region: np.ndarray, chart: Chart, points: np.ndarray
) -> bool:
    """Return whether most of (N, 2) `points` resemble the pixel one period further on.

    A chart can also bend to follow one shadow on a plain floor, where nothing else repeats.
    """
    uv, errors = map_to_pattern(chart, points), []
    colors = image.color[tuple(points.astype(int).T[::-1])].astype(float)
    for shifts in (np.ones(len(uv)), np.linspace(0.2, 0.8, len(uv))):
        shifted = np.nan_to_num(map_to_pixels(chart, uv + np.outer(shifts, [1, 0])), nan=-1).round()
        clipped = shifted.clip(0, np.subtract(region.shape[::-1], 1))
        indices = tuple(clipped.astype(int).T[::-1])
        is_valid = region[indices] & (shifted == clipped).all(1)
        if not is_valid.any():
            return False
        errors.append(np.abs(image.color[indices] - colors)[is_valid].sum(1))
    # The limit keeps the few pairs across the edge of a shadow from deciding.
    whole, partial = (np.minimum(each, np.quantile(errors[1], 0.85)).mean() for each in errors)
    return bool(whole < _MAX_REPEAT_ERROR * partial)


def _find_cylinder_lattice(image: InputImage, region: np.ndarray, config: Config) -> Chart | None:
    """Return a lattice that is grown from a window, if it explains most of `region`.

    A cylinder repeats exactly along its axis, so the search prefers a flat one-way chart.
    """
    crop = make_source_crop(image, region, find_bounding_box(region))
    context = SearchContext(crop.image, crop.source, crop.hole)
    for hypothesis in search_windows([], context, config.search, max_count=1):
        explained = context.compute_explained(hypothesis, crop.source)
        if hypothesis.chart.repeats[1] and explained > _MIN_CYLINDER_EXPLAINED:
            return transform_chart(hypothesis.chart, crop.transform)
    return None


def find_target_surface(
    image: InputImage, region: np.ndarray, corners: ArrayLike | None, config: Config
) -> TargetSurface:
    """Return the surface of a nonempty (H, W) `region`. `corners` is as in `estimate_plane`."""
    if np.count_nonzero(region) >= _MIN_SEARCH_PIXEL_COUNT:
        plane = estimate_plane(image, region, corners, config)
    elif corners is not None:
        plane = estimate_plane(image, None, corners, config, needs_chart=False)
    else:
        return TargetSurface("frontal")
    points = sample_mask_points(region, _POINT_COUNT)
    mapping = make_surface_map(plane.homography, points)
    kind: SurfaceKind = "frontal" if is_frontal(plane.homography, points) else "perspective"
    if (chart := plane.chart) is None or chart.folds:
        return TargetSurface(kind, mapping)
    patterned = add_pattern(mapping, chart, points, is_fixed=False)
    is_straight = not chart.repeats[1] and patterned.bend is None
    if is_straight and corners is None and _repeats_throughout(image, region, chart, points):
        lattice = _find_cylinder_lattice(image, region, config)
        if lattice is not None:
            chart, patterned = lattice, add_pattern(mapping, lattice, points, is_fixed=False)
    if patterned.bend is not None and not _repeats_throughout(image, region, chart, points):
        return TargetSurface(kind, mapping)
    if corners is not None:
        patterned = add_pattern(mapping, chart, points, is_fixed=True)
    elif patterned.bend is not None:
        kind = "bent"
    # The mean cell of straight stripes would include any shadow that runs across them.
    has_cell = patterned.lattice is not None or kind == "bent"
    return TargetSurface(kind, patterned, chart if has_cell else None)


def estimate_shading(
    image: InputImage, region: np.ndarray, surface: TargetSurface, value_range: tuple[float, float]
) -> np.ndarray:
    """Return the gain of the lighting over the bounding box of `region`: 1 in ordinary light.

    `value_range` is the black and the white of `image`.
    """
    box, (black, white) = find_bounding_box(region), value_range
    crop = make_working_crop(image.color, region, region, box, region[box])
    known = crop.known
    if min(known.shape) < 2 or not known.any():
        return np.ones(region[box].shape, np.float32)
    levels = (crop.image * crop.white_level - black) / (white - black)
    if levels.shape[2] == 4:  # CMYK holds amounts of ink.
        levels = (1 - levels[..., :3]) * (1 - levels[..., 3:])
    log_brightness = np.log(levels.mean(-1).clip(0) + _BLACK_OFFSET).astype(np.float32)
    averager = None
    if surface.chart is not None:
        chart = transform_chart(surface.chart, crop.transform.invert())
        averager = CellAverager([chart], np.where(known, 0, -1))
    coordinates = surface.mapping.apply(crop.transform.apply(make_pixel_grid(known.shape)))
    log_gain = estimate_log_shading(log_brightness, known, coordinates, averager)
    lit_level = np.quantile(log_gain[known], _LIT_QUANTILE)
    log_gain -= lit_level
    log_gain = np.minimum(log_gain, _MAX_LOG_GAIN * np.tanh(log_gain.clip(0) / _MAX_LOG_GAIN))
    return resize_image(np.exp(log_gain), region[box].shape)


def apply_shading(levels: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Light (h, w, C) colors of 0 to 1 with an (h, w) `gain`. CMYK gets more or less black ink."""
    if levels.shape[2] == 4:
        return np.dstack([levels[..., :3], 1 - (1 - levels[..., 3]) * gain])
    return levels * gain[..., None]
