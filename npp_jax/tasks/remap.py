"""Remapping: restore the blurred part of a pattern from its sharp repeats."""

from typing import NamedTuple, Unpack

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError, MaskPolarityError
from npp_jax.imaging.equirectangular import make_floor_projection
from npp_jax.imaging.input_image import InputImage, restore_input_shape
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import resize_array
from npp_jax.pipeline.crop import MIN_KNOWN_PIXELS, WorkingCrop, expand_to_context, make_source_crop
from npp_jax.pipeline.procedures import get_procedures
from npp_jax.pipeline.request import Request, TaskOptions, make_request, select_valid_pixels
from npp_jax.pipeline.upsampling import paste_fill

_HIGHLIGHT_RATIO = 2  # A pixel this many times brighter than the working crop's peak is unchanged.


class Remapping(NamedTuple):
    """A deblurred image."""

    image: np.ndarray  # The shape and dtype of the input, and identical to it outside `blurred`.
    blurred: np.ndarray  # (H, W) bool: the restored pixels.
    periodic: bool
    # (H, W) bool: the pixels that are masked or found to be blurred, but could not be improved.
    skipped: np.ndarray

    def summary(self) -> str:
        """Describe the result in one phrase."""
        restored, skipped = (
            f"{max(np.count_nonzero(mask) / mask.size, 0.001):.1%}"
            for mask in (self.blurred, self.skipped)
        )
        if self.blurred.any():
            notice = f"; {skipped} could not be improved"
            return f"restored {restored} of the picture{notice if self.skipped.any() else ''}"
        if self.periodic and self.skipped.any():
            return f"{skipped} of the picture could not be improved, so it is unchanged"
        return f"{'no blur found' if self.periodic else 'no period found'}, so it is unchanged"


def _make_crop(image: InputImage, mask: np.ndarray | None) -> WorkingCrop:
    """Return the context of `mask`, or the whole image if that has too few sharp pixels."""
    if mask is not None and mask.any():
        box = expand_to_context(find_bounding_box(mask), mask.shape)
        if mask[box].size < mask.size and (~mask & image.find_valid_pixels())[box].mean() > 0.5:
            return make_source_crop(image, None, box)
    return make_source_crop(image, None)


def _remap_image(request: Request, mask: np.ndarray | None) -> Remapping:
    """Restore a working crop of the image, and paste it into a copy of the image."""
    image, crop = request.image, _make_crop(request.image, mask)
    result = image._replace(pixels=image.pixels.copy())
    blur_mask = None if mask is None else crop.downsample_mask(mask) & crop.known
    if (
        blur_mask is not None
        and (sharp_count := (crop.known & ~blur_mask).sum()) < MIN_KNOWN_PIXELS
    ):
        raise MaskPolarityError(
            f"the mask leaves {sharp_count} sharp pixels but at least {MIN_KNOWN_PIXELS} are "
            "required; if black marks the blur, invert the mask"
        )
    selected = select_valid_pixels(image, mask)
    restored = np.zeros_like(selected)
    blurred = np.zeros_like(selected) if mask is None else selected
    if blur_mask is not None and not blur_mask.any():
        return Remapping(result.pixels, restored, True, blurred)
    restoration = get_procedures(request.config).restore_crop(request, crop, blur_mask)
    if restoration is None:
        return Remapping(result.pixels, restored, False, blurred)

    def upsample_mask(crop_mask: np.ndarray) -> np.ndarray:
        levels = resize_array(crop_mask * np.uint8(255), selected[crop.box].shape, cv2.INTER_LINEAR)
        return (levels > 127) & selected[crop.box]

    if mask is None:
        blurred[crop.box] = upsample_mask(restoration.blurred)
    restored[crop.box] = upsample_mask(restoration.restored)
    if image.pixels.dtype.kind == "f":  # The crop clips a highlight, so its fill would erase it.
        magnitude = np.abs(image.color[restored]).max(-1)
        restored[restored] = magnitude <= _HIGHLIGHT_RATIO * crop.white_level
    crop = crop._replace(hole=restoration.blurred)
    paste_fill(crop, restoration.fill, restored[crop.box], image.color, result.color)
    return Remapping(result.pixels, restored, True, blurred & ~restored)


def remap(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    panorama: bool = False,
    **options: Unpack[TaskOptions],
) -> Remapping:
    """Restore the blurred part of a pattern, preserving its lighting and color.

    Pixels that cannot be improved are left as they are, and marked in `Remapping.skipped`.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image.
        mask: (H, W), true on the blurred pixels. By default, they are detected.
        panorama: Treat `image` as a level equirectangular panorama, and restore its floor.

    Raises:
        InputError: An argument is invalid, or `mask` leaves too few sharp pixels.
    """
    request = make_request(image, options)
    blur_mask = None if mask is None else request.image.validate_mask(mask, "mask")
    if not panorama:
        result = _remap_image(request, blur_mask)
    elif any(request.hints):
        raise InputError("corners, displacements and planes do not apply to a panorama")
    else:
        projection = make_floor_projection(request.image)
        floor = _remap_image(
            request._replace(image=projection.view_image),
            None if blur_mask is None else projection.project_to_view(blur_mask) > 0.5,
        )
        pixels, restored = projection.paste_view(floor.image, floor.blurred, blur_mask)
        blurred = select_valid_pixels(request.image, blur_mask)
        if blur_mask is None:
            blurred &= projection.project_mask_to_panorama(floor.skipped)
        result = Remapping(pixels, restored, floor.periodic, blurred & ~restored)
    return result._replace(image=restore_input_shape(result.image, image))
