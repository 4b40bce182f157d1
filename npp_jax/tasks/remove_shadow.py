"""Shadow removal: divide an image by the smooth ratio of shadowed to lit surface."""

from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.imaging.input_image import restore_input_shape
from npp_jax.imaging.masks import format_coverage
from npp_jax.pipeline.analysis import search_whole_crop
from npp_jax.pipeline.crop import group_holes, make_source_crop
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.pipeline.request import TaskOptions, make_request, select_valid_pixels
from npp_jax.pipeline.shadows import (
    ShadowCrop,
    find_cast_shadow,
    find_selected_shadow,
    relight_shadow,
)


class Relighting(NamedTuple):
    """An image with its shadows relit."""

    image: np.ndarray  # The shape and dtype of the input, and identical to it outside `mask`.
    mask: np.ndarray  # (H, W) bool: the relit pixels, penumbra included.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        if self.mask.any():
            return f"relit {format_coverage(self.mask)} of the picture"
        return "no shadow found, so it is unchanged"


def remove_shadow(
    image: ArrayLike, mask: ArrayLike | None = None, **options: Unpack[TaskOptions]
) -> Relighting:
    """Relight cast shadows. The surface keeps its own pixels, and needs no pattern.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image.
        mask: (H, W): a loose selection around the shadows. Without one, only shadows that have an
            edge all around, on one even surface, are relit.

    Raises:
        InputError: An argument is invalid, or the image has too few valid pixels.

    >>> y, x = np.indices((200, 200))
    >>> tiles = np.where((x % 20 < 3) | (y % 20 < 3), 120, 200)
    >>> shadowed = np.uint8(tiles * np.where(np.hypot(x - 90, y - 100) < 40, 0.5, 1))
    >>> bool(np.abs(remove_shadow(shadowed).image - tiles).mean() < 1)
    True
    """
    request = make_request(image, options)
    allowed = select_valid_pixels(request.image, mask)
    output = request.image._replace(pixels=request.image.pixels.copy())
    relit = np.zeros_like(allowed)
    if mask is None:
        groups = [(np.s_[0 : relit.shape[0], 0 : relit.shape[1]], allowed)]
    else:
        groups = group_holes(allowed, request.image.find_valid_pixels()) if allowed.any() else []
    for index, (box, selection) in enumerate(groups):
        request.progress("finding the pattern", index / len(groups))
        crop = make_source_crop(request.image, None, box)
        surfaces = search_whole_crop(request._replace(progress=ignore_progress), crop)
        request.progress("finding shadows", (index + 0.5) / len(groups))
        shadow_crop, group_mask = ShadowCrop(request.image, crop, surfaces), np.zeros_like(allowed)
        group_mask[box] = selection
        if mask is None:
            shadow = find_cast_shadow(shadow_crop)
        else:
            shadow = find_selected_shadow(shadow_crop, crop.downsample_mask(group_mask))
        if shadow:
            relit[shadow.box] |= relight_shadow(output, shadow, group_mask)
    request.progress("done", 1.0)
    return Relighting(restore_input_shape(output.pixels, image), relit)
