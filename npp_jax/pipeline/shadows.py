"""Finding and relighting the shadows of an image, on small grids that cover one box of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npp_jax.geometry.surface import Surface
from npp_jax.imaging.inks import INK_COUNT, brighten_inks, convert_inks_to_rgb
from npp_jax.imaging.input_image import InputImage, cast_like
from npp_jax.imaging.masks import (
    compute_distance_map,
    dilate_mask,
    find_bounding_box,
)
from npp_jax.imaging.resampling import (
    PixelTransform,
    make_pixel_grid,
    resize_image,
    resize_masked,
    sample_image,
)
from npp_jax.pipeline.analysis import make_cell_averager
from npp_jax.pipeline.crop import MIN_KNOWN_PIXELS, WorkingCrop, offset_box
from npp_jax.shadows import detection, matte
from npp_jax.shadows.detection import ShadowDetector, Umbra
from npp_jax.shadows.likelihood import ShadowInput
from npp_jax.shadows.soft import estimate_soft_attenuation
from npp_jax.shadows.verification import select_cast_shadows
from npp_jax.types import Box

_BLACK_OFFSET = 0.004  # Of white. It keeps the logarithm of black finite.
_MIN_ATTENUATION = 0.004  # Less changes no 8-bit value.
_MIN_COVERAGE = 0.5  # Of the region, for a pattern to predict its colors.
# Prior log odds of shadow, per pixel of the detection grid.
_SELECTED_PRIOR, _UNSELECTED_PRIOR = -0.3, -0.7
_MIN_SHADOW_FRACTION = 0.08  # Of a selection. With less, its shadow probably continues outside it.
_DARKNESS_PENALTY, _UNAIDED_PENALTY, _ATTACHED_PENALTY = 3.0, 6.0, 1.0  # See `ShadowDetector`.
_MIN_UNSELECTED_FRACTION = 0.01  # Of the image. A smaller patch may be one dark brick.
_MIN_CAST_FRACTION = 0.15  # Of an object's area. A smaller shadow is a contact shadow.
_MIN_LIT_FRACTION = 0.1  # Of a grid. A selection that leaves less is no guide to the lit colors.
_STRIP_HEIGHT = 256  # Rows that are relit at once, which bounds the memory.
_SOFT_FADE_WIDTH = 20  # Grid pixels within a selection over which a soft shadow fades out.
_MAX_SOFT_ATTENUATION = 1.0  # Beyond this, the core of a soft shadow has only noise to amplify.


class Shadow(NamedTuple):
    """A shadow within one box of the input image."""

    box: Box
    crop_box: Box  # The same area in the pixels of the crop that it was found in.
    attenuation: np.ndarray  # (h, w, C) over `box`: the logarithm of the gain that relights it.


class ShadowCrop:
    """A working crop as logarithms, which is resampled to the grids of the shadow algorithms."""

    def __init__(
        self, image: InputImage, crop: WorkingCrop, surfaces: Sequence[Surface] = ()
    ) -> None:
        self.crop, self._surfaces = crop, list(surfaces)
        light = crop.image
        if light.shape[-1] == INK_COUNT:
            light = convert_inks_to_rgb(light * np.float32(crop.white_level / image.white_level))
        self._image = np.log(np.maximum(light, 0) + np.float32(_BLACK_OFFSET))
        self._prediction: np.ndarray | None = None

    def predict_pattern(self, region: np.ndarray, lit: np.ndarray) -> None:
        """Average the `lit` repeats, if the surfaces cover enough of `region`. Both are (h, w)."""
        covered = np.any([surface.region for surface in self._surfaces], 0) & region
        if covered.sum() >= _MIN_COVERAGE * region.sum():
            averager = make_cell_averager(self._surfaces, lit.shape, lit.shape)
            self._prediction = averager.average(self._image, (lit & self.crop.known).astype("f4"))

    def make_scene(self, box: Box, shape: tuple[int, int]) -> ShadowInput:
        """Resample `box`, which is in the pixels of the crop, to `shape`."""
        image, coverage = resize_masked(self._image[box], self.crop.known[box], shape)
        prediction = (
            None if self._prediction is None else resize_image(self._prediction[box], shape)
        )
        return ShadowInput(image, prediction, coverage > 0.5)

    def estimate_shadow(self, umbra: Umbra, box: Box) -> Shadow | None:
        """Refine an `umbra` whose grid covers `box` of the crop, on a grid that fits it closely."""
        mask = np.zeros(self.crop.known.shape, np.float32)
        mask[box] = resize_image(umbra.mask, mask[box].shape)
        box = expand_around(mask > 0.25, 0.3, 32)
        umbra = umbra._replace(mask=resize_image(mask[box], matte.GRID_SHAPE) > 0.5)
        attenuation = matte.estimate_attenuation(self.make_scene(box, matte.GRID_SHAPE), umbra)
        return self.make_shadow(box, attenuation)

    def make_shadow(self, box: Box, attenuation: np.ndarray | None) -> Shadow | None:
        """Return the `attenuation` of `box` of the crop as a shadow of the input image."""
        if attenuation is None:
            return None
        scale = self.crop.transform.scale[::-1]
        rows, columns = (
            slice(round(span.start * factor), round(span.stop * factor))
            for span, factor in zip(box, scale, strict=True)
        )
        return Shadow(offset_box((rows, columns), self.crop.box), box, attenuation)


def expand_around(mask: np.ndarray, fraction: float, min_margin: int) -> Box:
    """Return the bounding box of `mask`, with a margin of `fraction` of the root of its area."""
    return find_bounding_box(mask, max(round(fraction * np.sqrt(mask.sum())), min_margin))


def find_selected_shadow(shadow_crop: ShadowCrop, selection: np.ndarray) -> Shadow | None:
    """Return the shadow that the (h, w) `selection` of the crop loosely surrounds."""
    box = expand_around(selection, 0.2, 16)
    selected = resize_image(selection[box], detection.GRID_SHAPE) > 0.5
    is_enclosed = (~selection & shadow_crop.crop.known)[box].mean() >= _MIN_LIT_FRACTION
    shadow_crop.predict_pattern(selection, ~selection | (not is_enclosed))
    scene = shadow_crop.make_scene(box, detection.GRID_SHAPE)
    lit = scene.known & (~selected | (not is_enclosed))
    if np.count_nonzero(lit) < MIN_KNOWN_PIXELS:
        return None
    prior = np.where(selected, _SELECTED_PRIOR, _UNSELECTED_PRIOR)
    for penalty in (0, _DARKNESS_PENALTY):
        detector = ShadowDetector(scene, lit, penalty)
        umbra = detector.find_umbra(prior)
        area = np.count_nonzero(umbra.mask & selected) if umbra else 0
        if area >= _MIN_SHADOW_FRACTION * np.count_nonzero(selected & scene.known):
            break
    if not (umbra and area):
        return None
    if detector.has_darker_core(umbra):
        distance = 1 - compute_distance_map(~selected) / _SOFT_FADE_WIDTH
        attenuation = estimate_soft_attenuation(scene, selected, distance.clip(0, 1))
        if attenuation is not None:
            return shadow_crop.make_shadow(box, np.minimum(attenuation, _MAX_SOFT_ATTENUATION))
    return shadow_crop.estimate_shadow(umbra, box)


def find_cast_shadow(shadow_crop: ShadowCrop, caster: np.ndarray | None = None) -> Shadow | None:
    """Return the shadows of the whole crop that are certain without a selection.

    With `caster`, the (h, w) mask of an object, return only those attached to it.
    """
    known = shadow_crop.crop.known
    box, lit = np.s_[0 : known.shape[0], 0 : known.shape[1]], known
    min_area = _MIN_UNSELECTED_FRACTION * np.prod(detection.GRID_SHAPE)
    contact = None
    if caster is not None:
        contact = dilate_mask(resize_image(caster, detection.GRID_SHAPE) > 0, 5)
        lit = known & ~dilate_mask(caster, round(0.3 * np.sqrt(caster.sum())))
        min_area = _MIN_CAST_FRACTION * caster.mean() * np.prod(detection.GRID_SHAPE)
    # The first pass removes the shadows from the pixels that the second learns from.
    for penalty in (_UNAIDED_PENALTY if caster is None else _ATTACHED_PENALTY, 0):
        shadow_crop.predict_pattern(known, lit)
        scene = shadow_crop.make_scene(box, detection.GRID_SHAPE)
        grid_lit = scene.known & (resize_image(lit, detection.GRID_SHAPE) > 0.5)
        if np.count_nonzero(grid_lit) < MIN_KNOWN_PIXELS:
            return None
        prior = np.full(
            detection.GRID_SHAPE, _UNSELECTED_PRIOR if caster is None else _SELECTED_PRIOR
        )
        if not (found := ShadowDetector(scene, grid_lit, penalty).find_umbra(prior, contact)):
            return None
        umbra = found._replace(mask=select_cast_shadows(scene, found, min_area, caster is not None))
        if not umbra.mask.any():
            return None
        lit = known & (resize_image(dilate_mask(umbra.mask, 3), known.shape) < 0.5)
    return shadow_crop.estimate_shadow(umbra, box)


def relight_shadow(output: InputImage, shadow: Shadow, allowed: np.ndarray) -> np.ndarray:
    """Relight `output` in place within the (H, W) mask `allowed`.

    Returns:
        The mask of the relit pixels, cropped to `shadow.box`.
    """
    colors, allowed = output.color[shadow.box], allowed[shadow.box]
    relit = allowed & (resize_image(shadow.attenuation.max(-1), allowed.shape) > _MIN_ATTENUATION)
    gain, white = np.exp(shadow.attenuation), np.float32(output.white_level)
    transform = PixelTransform.from_shapes(allowed.shape, gain.shape)
    is_float = colors.dtype.kind == "f"
    # A float image that exceeds 1 has no white level to clip at.
    limit = np.inf if is_float and colors.max(where=allowed[..., None], initial=0) > 1 else white
    for top in range(0, len(colors), _STRIP_HEIGHT):
        strip, mask = colors[top : top + _STRIP_HEIGHT], relit[top : top + _STRIP_HEIGHT]
        points = transform.apply(make_pixel_grid(mask.shape) + np.float32([0, top]))
        strip_gain = sample_image(gain, points)
        if colors.shape[-1] == INK_COUNT:
            values = white * brighten_inks(strip / white, strip_gain)
        else:
            values = np.minimum(strip * strip_gain, limit)
        np.copyto(
            strip, values if is_float else cast_like(strip, values), "unsafe", mask[..., None]
        )
    return relit
