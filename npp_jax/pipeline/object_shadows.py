"""The shadows of objects that are being removed.

A cast or soft shadow is relit. The dark contact around an object is too narrow to measure, and a
deep shadow has too little signal to amplify, so both join the hole instead.
"""

from typing import NamedTuple

import numpy as np

from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import compute_distance_map, dilate_mask
from npp_jax.imaging.resampling import resize_image
from npp_jax.pipeline.crop import (
    embed_mask,
    expand_box,
    make_working_crop,
    split_components,
)
from npp_jax.pipeline.shadows import (
    Shadow,
    ShadowCrop,
    expand_around,
    find_cast_shadow,
    relight_shadow,
)
from npp_jax.shadows.contact import find_contact_shadow
from npp_jax.shadows.detection import GRID_SHAPE
from npp_jax.shadows.soft import estimate_soft_attenuation
from npp_jax.types import Box

# Lengths are multiples of an object's size, which is the root of its area.
_CAST_RANGE, _SOFT_RANGE, _CONTACT_RANGE = 2.0, 1.5, 0.7  # How far each kind is searched for.
_SHADOW_MARGIN = 0.06  # Added around the shadow that joins the hole.
# The attenuation of any channel above which relighting shows noise. A soft one is less exact.
_MAX_CAST_ATTENUATION, _MAX_SOFT_ATTENUATION = 1.2, 0.6
_MIN_SIZE = 16  # Pixels. The margin covers the shadow of a smaller object.
_MAX_OBJECT_COUNT = 8  # Only the largest objects are searched, which bounds the time.


class ShadowSeparation(NamedTuple):
    """An image whose objects are ready to be inpainted."""

    image: InputImage  # With the shadows relit.
    relit: np.ndarray  # (H, W) bool
    hole: np.ndarray  # (H, W) bool: the objects, their margins, and the rest of their shadows.


def separate_shadows(
    image: InputImage, objects: np.ndarray, margin: int, allowed: np.ndarray
) -> ShadowSeparation:
    """Relight the shadows of `objects`, and return the hole that removes everything else.

    Args:
        image: The input image, which is not modified.
        objects: (H, W) mask.
        margin: Pixels by which the outline of an object may be wrong.
        allowed: (H, W) mask of the pixels that may be relit.
    """
    output = image._replace(pixels=image.pixels.copy())
    relit, hole = np.zeros_like(objects), dilate_mask(objects, margin)
    known = image.find_valid_pixels() & ~hole
    allowed = allowed & known

    def make_crop(object_box: Box, mask: np.ndarray, length: float) -> ShadowCrop:
        box = expand_box(object_box, round(length), hole.shape)
        caster = embed_mask(mask, object_box, box)
        return ShadowCrop(output, make_working_crop(output.color, known, known, box, caster))

    components = sorted(split_components(hole, 4 * margin), key=lambda item: -item[1].sum())
    for object_box, mask in components[:_MAX_OBJECT_COUNT]:
        if (size := np.sqrt(np.count_nonzero(mask))) < _MIN_SIZE:
            break
        wide = make_crop(object_box, mask, _CAST_RANGE * size)
        extra, limit = np.zeros_like(wide.crop.hole), _MAX_CAST_ATTENUATION
        if not (shadow := find_cast_shadow(wide, wide.crop.hole)):
            shadow, limit = _find_soft_shadow(wide), _MAX_SOFT_ATTENUATION
        if shadow:
            relit[shadow.box] |= relight_shadow(output, shadow, allowed)
            extra[shadow.crop_box] = (
                resize_image(shadow.attenuation.max(-1), extra[shadow.crop_box].shape) > limit
            )
        near = make_crop(object_box, mask, _CONTACT_RANGE * size)
        for shadow_crop, part in ((wide, extra & wide.crop.known), (near, _find_contact(near))):
            if part.any():
                target = hole[shadow_crop.crop.box]
                target |= resize_image(_pad_shadow(part, shadow_crop.crop.hole), target.shape) > 0.5
    return ShadowSeparation(output, relit, hole)


def _pad_shadow(shadow: np.ndarray, caster: np.ndarray) -> np.ndarray:
    """Add a margin to `shadow`, and close the gaps between it and `caster`."""
    radius = round(_SHADOW_MARGIN * np.sqrt(caster.sum())) + 1
    closed = ~dilate_mask(~dilate_mask(dilate_mask(shadow, radius) | caster, radius), radius)
    return closed & dilate_mask(shadow, 4 * radius)


def _find_soft_shadow(shadow_crop: ShadowCrop) -> Shadow | None:
    """Return the smooth darkening toward the crop's hole."""
    caster = shadow_crop.crop.hole
    box = expand_around(caster, _SOFT_RANGE, 1)
    distance = compute_distance_map(caster[box]) / (_SOFT_RANGE * np.sqrt(caster.sum()))
    attenuation = estimate_soft_attenuation(
        shadow_crop.make_scene(box, GRID_SHAPE),
        dilate_mask(resize_image(caster[box], GRID_SHAPE) > 0, 2),
        resize_image(distance, GRID_SHAPE),
    )
    return shadow_crop.make_shadow(box, attenuation)


def _find_contact(shadow_crop: ShadowCrop) -> np.ndarray:
    """Return the (h, w) mask of the shadow that adjoins the crop's hole."""
    caster = shadow_crop.crop.hole
    scene = shadow_crop.make_scene(np.s_[:, :], GRID_SHAPE)
    distance = resize_image(compute_distance_map(caster), GRID_SHAPE) / np.sqrt(caster.sum())
    mask = find_contact_shadow(scene, distance)
    return resize_image(mask, caster.shape) > 0.5
