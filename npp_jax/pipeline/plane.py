"""The plane of a region: the homography that shows it square-on, in true proportions."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import Config
from npp_jax.geometry.chart import Chart, map_to_pattern, pull_back_chart, transform_chart
from npp_jax.geometry.homography import compute_inverse_depths, make_camera_matrix, transform_points
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import fill_polygon, find_bounding_box, sample_mask_points
from npp_jax.pipeline.analysis import search_whole_crop
from npp_jax.pipeline.crop import WorkingCrop, make_source_crop
from npp_jax.pipeline.line_evidence import detect_scene_lines
from npp_jax.pipeline.pattern_search import PatternHints, validate_hints
from npp_jax.pipeline.plane_fitting import (
    LineFit,
    Plane,
    fit_plane_to_corners,
    fit_plane_to_lattice,
    fit_plane_to_lines,
)
from npp_jax.pipeline.plane_view import PlaneView, make_plane_view
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.pipeline.request import Request, select_valid_pixels
from npp_jax.texture.rectification import select_cell_axes

__all__ = ["Plane", "estimate_plane"]

_MIN_EXPLAINED = 0.25  # A weaker lattice does not overrule the lines of the scene.
_MIN_EXPLAINED_ON_COURSES = 0.15  # Any shift along straight courses explains about this much.
_MAX_DEPTH_ERROR = 0.04  # The relative standard deviation up to which two horizons agree.


class _Pattern(NamedTuple):
    """The largest periodic surface of a region, in input-image pixels."""

    chart: Chart
    explained: float
    points: np.ndarray  # (N, 2) samples of the surface.


def _find_pattern(
    image: InputImage, crop: WorkingCrop, view: PlaneView | None, config: Config
) -> _Pattern | None:
    """Search the square-on `view` of `crop` or, if that is None, `crop` itself."""
    request = Request(image, PatternHints(None, [], []), config, 0, ignore_progress)
    searched = crop if view is None else view.crop
    surfaces = search_whole_crop(request, searched)
    if not surfaces or not (source := surfaces[0].region & searched.source).any():
        return None
    chart, points = surfaces[0].chart, sample_mask_points(source, 1500)
    if view is None:
        chart, points = transform_chart(chart, crop.transform), crop.transform.apply(points)
    elif chart.folds:
        return None
    else:
        to_view = view.homography @ crop.transform.invert().matrix
        points = transform_points(np.linalg.inv(to_view), points)
        frame = np.array([(points.max(0) + points.min(0)) / 2, np.ptp(points, axis=0) / 2 + 1])
        chart = pull_back_chart(chart, to_view, frame.astype(np.float32), points)
    return _Pattern(chart, surfaces[0].explained, points)


def _fit_lattice_homography(
    pattern: _Pattern, crop: WorkingCrop, image_shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return the map from input-image pixels to multiples of a lattice's rectangular cell."""
    to_crop = crop.transform.invert()
    axes, _ = select_cell_axes(
        transform_chart(pattern.chart, to_crop),
        crop.image,
        to_crop.apply(pattern.points).clip(0, np.array(crop.source.shape[::-1]) - 1),
        int(np.count_nonzero(crop.source)),
        make_camera_matrix(image_shape) @ crop.transform.matrix,
    )
    uv = map_to_pattern(pattern.chart, pattern.points) @ np.linalg.inv(axes)
    return cv2.findHomography(pattern.points, uv)[0]


def _has_same_horizon(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> bool:
    ratios = compute_inverse_depths(first, points) / compute_inverse_depths(second, points)
    return bool(ratios.std() < _MAX_DEPTH_ERROR * abs(ratios.mean()))


def estimate_plane(
    image: InputImage,
    mask: ArrayLike | None,
    corners: ArrayLike | None,
    config: Config,
    *,
    needs_chart: bool = True,
) -> Plane:
    """Find the plane of a region.

    Args:
        image: The whole photo, since its center and its other lines determine the camera.
        mask: (H, W), true on the surface. None selects the whole image.
        corners: (4, 2) consecutive corners of any rectangle on the plane, or None.
        config: For the pattern search.
        needs_chart: If false, the pattern is sought only where it may change the homography.

    Raises:
        InputError: `corners` is invalid, or `mask` selects too few pixels.
    """
    validate_hints(image, corners, None, None)
    region = select_valid_pixels(image, mask)
    crop = make_source_crop(image, mask, find_bounding_box(region))
    if corners is None:
        lines = detect_scene_lines(image, region)
        fit = fit_plane_to_lines(lines, region)
    else:
        corners = np.asarray(corners, float)
        if mask is None and (rectangle := region & fill_polygon(corners, region.shape)).any():
            region = rectangle
        lines = detect_scene_lines(image, region)
        fit = LineFit(fit_plane_to_corners(lines, region, corners), True, True, True)
    if fit.is_determined and not needs_chart:
        return fit.plane

    view = make_plane_view(crop, fit.plane.homography) if fit.is_flat else None
    pattern, plane = _find_pattern(image, crop, view, config), fit.plane
    if pattern is None or (fit.has_courses and pattern.explained < _MIN_EXPLAINED_ON_COURSES):
        return plane
    is_decisive = plane.method == "none" or pattern.explained > _MIN_EXPLAINED
    if pattern.chart.repeats[1] and is_decisive and not fit.is_determined:
        to_cells = _fit_lattice_homography(pattern, crop, region.shape)
        is_from_scene = plane.method != "none" and not fit.has_courses
        if to_cells is not None and not (
            is_from_scene and _has_same_horizon(plane.homography, to_cells, pattern.points)
        ):
            plane = fit_plane_to_lattice(lines, region, to_cells)
    return plane._replace(chart=pattern.chart)
