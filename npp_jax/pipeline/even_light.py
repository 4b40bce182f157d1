"""Removal of all light and shade from the source of a tile."""

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import dilate_mask, find_bounding_box
from npp_jax.pipeline.analysis import search_whole_crop
from npp_jax.pipeline.crop import make_source_crop
from npp_jax.pipeline.exemplar_search import sample_exemplar_colors
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.pipeline.request import Request, select_valid_pixels
from npp_jax.pipeline.shadows import (
    ShadowCrop,
    find_cast_shadow,
    find_selected_shadow,
    relight_shadow,
)
from npp_jax.pipeline.texturing import TextureSource, extract_texture_source
from npp_jax.texture.lighting import estimate_full_lighting
from npp_jax.texture.rectification import RectifiedExemplar

_MIN_EXPLAINED_VARIANCE = 0.15  # For a lattice to predict the lit colors.
_MIN_GAIN = 0.6  # Dividing by less would amplify noise and tint, so such pixels are not copied.
_SHADE_MARGIN = 0.03  # Of the side.
_MIN_KEPT_FRACTION, _MIN_KEPT_CELL_COUNT = 0.5, 3


def _exclude_shade(exemplar: RectifiedExemplar, shade: np.ndarray) -> RectifiedExemplar:
    """Remove the (h, w) mask `shade` and its margin from the source, if enough of it remains."""
    area = np.count_nonzero(exemplar.source)
    kept = exemplar.source & ~dilate_mask(
        shade & exemplar.source, round(_SHADE_MARGIN * np.sqrt(area))
    )
    min_area = max(
        _MIN_KEPT_FRACTION * area, _MIN_KEPT_CELL_COUNT * abs(np.linalg.det(exemplar.lattice))
    )
    return exemplar._replace(source=kept) if np.count_nonzero(kept) >= min_area else exemplar


def _relight_cast_shadows(request: Request, mask: ArrayLike | None) -> InputImage:
    """Return the image of `request` without the cast shadows within `mask`."""
    request.progress("finding shadows", 0)
    image, selection = request.image, select_valid_pixels(request.image, mask)
    image, box = image._replace(pixels=image.pixels.copy()), find_bounding_box(selection)
    crop = make_source_crop(image, mask, box)
    surfaces = search_whole_crop(request._replace(progress=ignore_progress), crop)
    if shadow := find_cast_shadow(ShadowCrop(image, crop, surfaces)):
        relight_shadow(image, shadow, selection)
        crop = make_source_crop(image, mask, box)
    # On a lattice, whatever else is darker than its repeats is shade. Elsewhere it may be texture.
    if any(s.chart.repeats[1] and s.explained > _MIN_EXPLAINED_VARIANCE for s in surfaces) and (
        shadow := find_selected_shadow(ShadowCrop(image, crop, surfaces), crop.source)
    ):
        relight_shadow(image, shadow, selection)
    return image


def extract_evenly_lit_source(request: Request, mask: ArrayLike | None) -> TextureSource:
    """Like `extract_texture_source`, but without cast shadows, shading and glare."""
    # Shadows go first, since they would also mislead the search for the cell.
    request = request._replace(image=_relight_cast_shadows(request, mask))
    source = extract_texture_source(request, mask)
    colors = sample_exemplar_colors(source.crop, source.exemplar)
    gain = estimate_full_lighting(colors, source.exemplar)
    exemplar = _exclude_shade(source.exemplar, gain.mean(-1) < _MIN_GAIN)
    return source._replace(exemplar=exemplar, lighting=estimate_full_lighting(colors, exemplar))
