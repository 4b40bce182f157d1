"""Removal: relight the shadows of objects, and inpaint the objects."""

from typing import Any, NamedTuple, Unpack

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.imaging.input_image import restore_input_shape
from npp_jax.imaging.masks import dilate_mask, format_coverage, label_components
from npp_jax.pipeline.distractors import find_distractors
from npp_jax.pipeline.object_shadows import separate_shadows
from npp_jax.pipeline.progress import scale_progress
from npp_jax.pipeline.request import TaskOptions, make_request, select_valid_pixels
from npp_jax.tasks.complete import complete
from npp_jax.tasks.segment import Segmentation, segment

_MARGIN_FRACTION = 0.008  # Of the image side: the dilation that covers an object's soft edge.
_MIN_OVERLAP = 0.6  # The fraction of an anomaly that must lie in the convex hull of the pattern.


class Removal(NamedTuple):
    """An image without the removed objects."""

    image: np.ndarray  # The shape and dtype of the input, and identical to it outside `mask`.
    mask: np.ndarray  # (H, W) bool: the inpainted and the relit pixels.
    periodic: bool  # False if there is no pattern on which to detect anomalies.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        if self.mask.any():
            return f"removed {format_coverage(self.mask)} of the picture"
        return f"{'nothing to remove' if self.periodic else 'no period found'}, so it is unchanged"


def _select_enclosed_anomalies(segmentation: Segmentation) -> np.ndarray:
    """Keep the components within the pattern's convex hull, which excludes the sky above a wall."""
    mask = segmentation.mask
    if not mask.any():
        return mask
    labels, areas = label_components(mask)
    hull = cv2.fillConvexPoly(
        np.zeros(mask.shape, np.uint8), segmentation.extent.astype(np.int32), (1,)
    )
    enclosed_areas = np.bincount(labels[mask], hull[mask], len(areas))
    return (enclosed_areas > _MIN_OVERLAP * areas)[labels]


def remove(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    sensitivity: float = 0.5,
    grow: int = 0,
    object_mask: ArrayLike | None = None,
    select_mask: ArrayLike | None = None,
    select_points: ArrayLike | None = None,
    exclude_points: ArrayLike | None = None,
    **options: Unpack[TaskOptions],
) -> Removal:
    """Remove objects with their shadows: by default, the anomalies that a pattern encloses.

    `object_mask` is the exact (H, W) mask of the objects, instead of a detection or a selection.
    Nothing changes outside `mask`. See `segment` for the other arguments and the errors.

    >>> y, x = np.indices((200, 200))
    >>> dots = np.uint8(255) * ((x % 16 < 5) & (y % 12 < 5))
    >>> occluded = np.where(np.hypot(x - 90, y - 100) < 30, np.uint8(128), dots)
    >>> bool(np.abs(remove(occluded).image - dots.astype(int)).mean() < 1)
    True
    """
    request = make_request(image, options)
    allowed = select_valid_pixels(request.image, mask)
    selection: dict[str, Any] = {
        "select_mask": select_mask,
        "select_points": select_points,
        "exclude_points": exclude_points,
    }
    has_selection = any(value is not None for value in selection.values())
    if object_mask is not None:
        if has_selection:
            raise InputError("object_mask replaces select_mask and select_points; give only one")
        anomalies = objects = request.image.validate_mask(object_mask, "object_mask")
        periodic = True
    else:
        options["progress"] = scale_progress(request.progress, 0, 0.4)
        segmentation = segment(image, mask, sensitivity=sensitivity, **selection, **options)
        anomalies, periodic = segmentation.mask, segmentation.periodic
        objects = anomalies if has_selection else _select_enclosed_anomalies(segmentation)
    # The margin is proportional to the image side, but smaller for a small hole.
    side = min(np.sqrt(objects.size), 4 * np.sqrt(np.count_nonzero(objects)))
    margin = round(_MARGIN_FRACTION * side) + 1
    request.progress("finding shadows", 0.4)
    relit_image, relit, hole = separate_shadows(request.image, objects & allowed, margin, allowed)
    hole = dilate_mask(hole, grow) & allowed
    options["progress"] = scale_progress(request.progress, 0.55, 0.45)
    options["has_alpha"] = request.image.has_alpha
    # Nothing may be copied from an anomaly that stays, from a part outside `mask`, or from
    # a nearby object whose colors are rare.
    source = ~dilate_mask(anomalies & ~hole, margin) & ~find_distractors(relit_image, hole)
    result = complete(relit_image.pixels, hole, source=source, **options).image
    if request.image.has_alpha:  # `complete` replaces the alpha of the hole.
        result[..., -1] = request.image.pixels[..., -1]
    return Removal(restore_input_shape(result, image), hole | relit, periodic)
