"""The square-on exemplar of a region, from its pattern's chart or else from its plane."""

from typing import NamedTuple

import numpy as np

from npp_jax.geometry.chart import transform_chart
from npp_jax.geometry.construction import compute_cell_corners, make_cell_chart
from npp_jax.geometry.grid_lines import describe_chart
from npp_jax.geometry.homography import is_frontal, transform_points
from npp_jax.imaging.filters import inpaint_pull_push
from npp_jax.imaging.masks import dilate_mask, fill_polygon, sample_mask_points
from npp_jax.imaging.resampling import PixelTransform, sample_linear
from npp_jax.periodicity.hypotheses import SearchContext
from npp_jax.pipeline.analysis import (
    analyze_pattern,
    compute_surface_significance,
    segment_crop_anomalies,
)
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.pipeline.line_evidence import detect_scene_lines
from npp_jax.pipeline.plane_fitting import fit_plane_to_corners, fit_plane_to_lines
from npp_jax.pipeline.plane_view import make_plane_view
from npp_jax.pipeline.request import Request
from npp_jax.texture.courses import align_courses
from npp_jax.texture.friezes import add_transverse_period, straighten_stripes
from npp_jax.texture.rectification import (
    RectifiedExemplar,
    exclude_blurred_cells,
    is_level,
    make_identity_exemplar,
    rectify_surface,
    sample_mask,
)

_MIN_RECTANGLE_AREA = 128**2  # Pixels. A smaller rectangle is too little to make a texture from.
_SENSITIVITY = 0.75  # Above the default, since omitting a part of the texture does little harm.
_MAX_ANOMALY_SCORE = 0.9  # It also excludes objects that are too small for the mask.
# A surface replaces the rest of the source, so it must explain this much variance times the
# fraction of the source that it omits. Parallel cracks or fibers explain about 0.2 by chance.
_MIN_PARTIAL_EXPLAINED = 0.4


class ExemplarResult(NamedTuple):
    """An exemplar, in the pixels of a crop."""

    exemplar: RectifiedExemplar
    description: str = ""  # Of the pattern; empty if there is none.
    is_lattice: bool = False  # Whether the pattern repeats along both axes.


def sample_exemplar_colors(crop: WorkingCrop, exemplar: RectifiedExemplar) -> np.ndarray:
    """Return the (h, w, C) colors of `crop` at the points of `exemplar`."""
    return sample_linear(inpaint_pull_push(crop.image, crop.known), exemplar.points)


def _exclude_anomalies(crop: WorkingCrop, anomaly_mask: np.ndarray) -> np.ndarray:
    margin = round(0.012 * np.sqrt(crop.source.size)) + 1
    return crop.source & ~dilate_mask(anomaly_mask, margin)


def _make_aperiodic_exemplar(view: WorkingCrop) -> RectifiedExemplar:
    """Return the exemplar of a square-on `view` without its occluders, with straight courses."""
    anomalies = segment_crop_anomalies(view, [], _SENSITIVITY)
    inliers = _exclude_anomalies(view, anomalies.mask | (anomalies.score > _MAX_ANOMALY_SCORE))
    exemplar = make_identity_exemplar(
        inliers if inliers.sum() > 0.5 * view.source.sum() else view.source
    )
    return align_courses(exemplar, sample_exemplar_colors(view, exemplar))


def _find_pattern_exemplar(
    request: Request, crop: WorkingCrop, to_image: PixelTransform
) -> ExemplarResult | None:
    """Rectify the largest surface of `crop` without its anomalies, if enough of it is usable.

    `to_image` scales the description to input-image pixels.
    """
    surfaces, anomalies = analyze_pattern(request, crop)
    if not surfaces:
        return None
    if request.hints.cell is not None:  # The corners may be those of any rectangle.
        context = SearchContext(crop.image, crop.source, crop.hole)
        if compute_surface_significance(surfaces[0], context) <= 1:
            return None
    inliers = surfaces[0].region & _exclude_anomalies(crop, anomalies.mask)
    if inliers.sum() <= 0.1 * crop.source.sum():
        return None
    omitted_fraction = 1 - surfaces[0].region[crop.source].mean()
    if not any(request.hints) and surfaces[0].explained < _MIN_PARTIAL_EXPLAINED * omitted_fraction:
        return None
    exemplar = rectify_surface(surfaces[0].chart, crop.image, inliers)
    if exemplar.source.sum() <= 0.25 * inliers.sum():
        return None
    chart = transform_chart(surfaces[0].chart, to_image)
    is_lattice = bool(chart.repeats[1])
    for refine_exemplar in (
        (exclude_blurred_cells,) if is_lattice else (straighten_stripes, add_transverse_period)
    ):
        exemplar = refine_exemplar(exemplar, sample_exemplar_colors(crop, exemplar))
    center = to_image.apply(np.argwhere(inliers).mean(0)[::-1])
    return ExemplarResult(exemplar, describe_chart(chart, center), is_lattice)


def _find_plane_exemplar(
    request: Request, crop: WorkingCrop, homography: np.ndarray, needs_level: bool
) -> ExemplarResult | None:
    """Return the exemplar of the square-on view of `crop`, with any pattern that the view has.

    Args:
        homography: (3, 3), from input-image pixels to the plane.
        needs_level: Whether to ignore a pattern that would rotate or shear the view.
    """
    if (view := make_plane_view(crop, homography)) is None:
        return None
    if request.hints.cell is not None:
        to_view = view.homography @ crop.transform.invert().matrix
        corners = transform_points(to_view, compute_cell_corners(request.hints.cell))
        if (np.abs(corners / view.crop.source.shape[::-1] - 0.5) > 1).any():
            return None  # The cell is far outside the view, or beyond its horizon.
        request = request._replace(hints=request.hints._replace(cell=make_cell_chart(corners)))
    result = _find_pattern_exemplar(
        request, view.crop, PixelTransform(view.pitch * crop.transform.scale)
    )
    if result is None or ((needs_level or not result.is_lattice) and not is_level(result.exemplar)):
        result = ExemplarResult(_make_aperiodic_exemplar(view.crop))
    exemplar = result.exemplar
    points = transform_points(np.linalg.inv(view.homography), exemplar.points)
    points = points.clip(-1e4, 1e4).astype(np.float32)
    return result._replace(
        exemplar=exemplar._replace(
            points=points,
            source=exemplar.source & sample_mask(crop.source, points),
            pitch=exemplar.pitch * view.pitch,
        )
    )


def _find_unaided_exemplar(
    request: Request, selection: np.ndarray, crop: WorkingCrop, is_masked: bool
) -> ExemplarResult | None:
    """Combine the pattern search with the plane that the image's lines give."""
    search = request.config.search
    if (
        request.hints.periodicities
        or request.hints.planes
        or search.geometry != "auto"
        or not search.perspective
    ):
        return _find_pattern_exemplar(request, crop, crop.transform)
    # A pattern that fills the frame gives its own perspective, and is then resampled only once.
    direct = None if is_masked else _find_pattern_exemplar(request, crop, crop.transform)
    if direct is not None and direct.is_lattice:
        return direct
    fit = fit_plane_to_lines(detect_scene_lines(request.image, selection), selection)
    homography = fit.plane.homography
    is_slanted = fit.is_flat and not is_frontal(homography, sample_mask_points(selection, 100))
    if is_slanted and (direct is None or fit.is_determined):
        result = _find_plane_exemplar(request, crop, homography, fit.has_courses)
        if result is not None:
            return result
    return _find_pattern_exemplar(request, crop, crop.transform) if is_masked else direct


def find_exemplar(request: Request, selection: np.ndarray, crop: WorkingCrop) -> ExemplarResult:
    """Return the exemplar of the (H, W) mask `selection`, of which `crop` is the working crop.

    With neither a pattern nor a plane, it is the source of `crop` unchanged.
    """
    is_masked = np.count_nonzero(selection) < np.count_nonzero(request.image.find_valid_pixels())
    result = _find_unaided_exemplar(request, selection, crop, bool(is_masked))
    if request.hints.cell is not None and not (result and result.is_lattice):
        corners = compute_cell_corners(request.hints.cell)
        rectangle = selection & fill_polygon(corners, selection.shape)
        region = selection if is_masked or not rectangle.any() else rectangle
        plane = fit_plane_to_corners(detect_scene_lines(request.image, region), region, corners)
        if not is_masked and np.count_nonzero(rectangle) >= _MIN_RECTANGLE_AREA:
            crop = crop._replace(source=crop.source & crop.downsample_mask(rectangle))
        unhinted = request._replace(hints=request.hints._replace(cell=None))
        result = _find_plane_exemplar(unhinted, crop, plane.homography, needs_level=True)
    return result or ExemplarResult(make_identity_exemplar(crop.source))
