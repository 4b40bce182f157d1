"""Other objects around a hole, which a fill must not duplicate."""

import numpy as np

from npp_jax.imaging.filters import blur_masked
from npp_jax.imaging.input_image import InputImage
from npp_jax.imaging.masks import dilate_mask, label_components, select_touching_components
from npp_jax.imaging.resampling import resize_image
from npp_jax.pipeline.crop import MIN_KNOWN_PIXELS, group_holes, make_working_crop
from npp_jax.pipeline.shadows import ShadowCrop
from npp_jax.shadows.likelihood import LitModel

_GRID_SHAPE = (160, 160)
_MIN_SURPRISE = 3.0  # Nats by which an object's colors cost more than is typical around it.
_MARGIN = 3  # Grid pixels.
_MAX_REGION_COUNT = 60  # With more, they are the texture.
_MIN_REPEAT_COUNT, _COLOR_TOLERANCE = 4, 0.25  # The tolerance is of the logarithm of a color.
_MAX_FRACTION = 0.1  # Of the context. With more rare colors, they are the texture.


def find_distractors(image: InputImage, hole: np.ndarray) -> np.ndarray:
    """Return the (H, W) mask of the regions near `hole` whose colors are rare where they are.

    Regions that touch the hole are left out, because the fill has to continue them.
    """
    known, distractors = image.find_valid_pixels() & ~hole, np.zeros_like(hole)
    for box, mask in group_holes(hole, known) if hole.any() else ():
        crop = make_working_crop(image.color, known, known, box, mask)
        scene = ShadowCrop(image, crop).make_scene(np.s_[:, :], _GRID_SHAPE)
        if np.count_nonzero(scene.known) < MIN_KNOWN_PIXELS:
            continue
        cost = LitModel(scene, scene.known).compute_cost(np.zeros(scene.image.shape[-1]), 0.03)
        surprise = blur_masked(cost, scene.known, 1.0) - blur_masked(cost, scene.known, 12.0)
        rare = _drop_repeated_regions(scene.known & (surprise > _MIN_SURPRISE), scene.image)
        rare = dilate_mask(rare, _MARGIN)
        rare &= ~select_touching_components(rare, resize_image(mask, _GRID_SHAPE) > 0)
        if rare.mean() <= _MAX_FRACTION:
            distractors[box] |= resize_image(rare, mask.shape) > 0.5
    return distractors


def _drop_repeated_regions(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Remove the components of `mask` whose color recurs, as that of sparse dots or joints does."""
    labels, areas = label_components(mask)
    if len(areas) > _MAX_REGION_COUNT:
        return np.zeros_like(mask)
    sums = [np.bincount(labels.ravel(), channel.ravel()) for channel in np.moveaxis(image, -1, 0)]
    colors = np.transpose(sums)[1:] / areas[1:, None]
    is_similar = np.abs(colors[:, None] - colors).max(-1) < _COLOR_TOLERANCE
    return np.r_[False, is_similar.sum(1) < _MIN_REPEAT_COUNT][labels]
