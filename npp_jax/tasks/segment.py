"""Segmentation: find the anomalies of a pattern, such as occluders and defects."""

from typing import NamedTuple, Unpack

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import dilate_mask, find_bounding_box, format_coverage
from npp_jax.imaging.resampling import resize_image
from npp_jax.pipeline.crop import expand_to_context, make_source_crop
from npp_jax.pipeline.procedures import get_procedures
from npp_jax.pipeline.request import TaskOptions, make_request, select_valid_pixels
from npp_jax.tasks.select_object import select_object


class Segmentation(NamedTuple):
    """The anomalies of an image."""

    mask: np.ndarray  # (H, W) bool: true on anomalies.
    score: np.ndarray  # (H, W) float32 in [0, 1]: how much each pixel differs from its repeats.
    periodic: bool  # If false, `mask` is empty.
    extent: np.ndarray  # (N, 2): the (x, y) vertices of the convex hull of the pattern.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        if not self.periodic:
            return "no period found, so nothing interrupts it"
        count = cv2.connectedComponents(self.mask.view(np.uint8))[0] - 1
        return (
            f"{count} interruption{'s' * (count != 1)}, {format_coverage(self.mask)} of the picture"
        )


def segment(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    sensitivity: float = 0.5,
    grow: int = 0,
    select_mask: ArrayLike | None = None,
    select_points: ArrayLike | None = None,
    exclude_points: ArrayLike | None = None,
    **options: Unpack[TaskOptions],
) -> Segmentation:
    """Segment the anomalies of a pattern. Shading and color variation between cells are normal.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image.
        mask: (H, W), true where anomalies are reported. The pattern is also learned around it.
        sensitivity: From 0, which reports only the strongest anomalies, to 1.
        grow: The radius, in pixels, by which the result is dilated.
        select_mask, select_points, exclude_points: As in `select_object`. With any of them, no
            pattern is searched for: the result is the selected objects within `mask`, its `score`
            is 1 on them, `periodic` is true and `extent` is empty.

    Raises:
        InputError: An argument is invalid, or the image has too few valid pixels.

    >>> y, x = np.indices((200, 200))
    >>> dots = np.uint8(255) * ((x % 16 < 5) & (y % 12 < 5))
    >>> dots[70:120, 60:120] = 128
    >>> mask = segment(dots).mask
    >>> bool(mask[75:115, 65:115].all()), bool(mask[140:].any())
    (True, False)
    """
    request = make_request(image, options)
    if not 0 <= sensitivity <= 1:
        raise InputError(f"sensitivity is {sensitivity}; expected a value from 0 to 1")
    selection = select_valid_pixels(request.image, mask)
    if not (select_mask is None and select_points is None and exclude_points is None):
        object_mask = (
            selection
            & select_object(
                request.image.pixels,
                select_mask,
                select_points=select_points,
                exclude_points=exclude_points,
                has_alpha=request.image.has_alpha,
                config=request.config,
                progress=request.progress,
            ).mask
        )
        grown_mask = dilate_mask(object_mask, grow) & selection
        return Segmentation(grown_mask, object_mask.astype(np.float32), True, np.zeros((0, 2)))
    anomaly_mask, score = np.zeros_like(selection), np.zeros(selection.shape, np.float32)
    if mask is not None and not selection.any():
        return Segmentation(anomaly_mask, score, True, np.zeros((0, 2)))
    box = expand_to_context(find_bounding_box(selection), selection.shape)
    crop = make_source_crop(request.image, None, box)
    anomalies, periodic = get_procedures(request.config).segment_crop(request, crop, sensitivity)
    # Blur the mask before upsampling it, to avoid jagged boundaries.
    soft_mask = (
        blur_gaussian(anomalies.mask, 0.7) if crop.transform.scale.max() > 1 else anomalies.mask
    )
    anomaly_mask[box] = resize_image(soft_mask, score[box].shape) > 0.5
    box_score = resize_image(anomalies.score, score[box].shape) * selection[box]
    score[box] = box_score
    inlier_points = np.argwhere(crop.known & ~anomalies.mask)[:, ::-1].astype(np.float32)
    extent = crop.transform.apply(cv2.convexHull(inlier_points)[:, 0])
    return Segmentation(dilate_mask(anomaly_mask, grow) & selection, score, periodic, extent)
