"""Binarization, dilation and distance maps. Masks are boolean (H, W), and True where selected."""

import cv2
import numpy as np

from npp_jax.errors import InputError
from npp_jax.types import Box


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return a copy of `mask` dilated by a disk. Raises InputError if `radius` is negative.

    >>> dilate_mask(np.array([[False, False, True, False, False]]), 1).tolist()
    [[False, True, True, True, False]]
    """
    if radius < 0:
        raise InputError(f"the dilation radius of a mask must be at least 0 pixels, not {radius}")
    dilated = np.array(mask, bool, order="C")
    if radius > 0 and dilated.any():
        # Distances take four bytes per pixel, so compute them only near the selected pixels.
        crop = dilated[find_bounding_box(dilated, radius)]
        distance = cv2.distanceTransform((~crop).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        crop |= distance <= radius + 1e-3
    return dilated


def compute_distance_map(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's approximate distance to `mask`, or 1e6 if `mask` is empty."""
    return np.minimum(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5), 1e6)


def compute_interior_distance(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest pixel outside `mask` or outside the image."""
    return compute_distance_map(~np.pad(mask, 1))[1:-1, 1:-1]


def find_bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """Return the bounding box of `mask`, expanded by `margin` pixels and clipped to the image."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return (
        slice(max(y - margin, 0), min(y + height + margin, mask.shape[0])),
        slice(max(x - margin, 0), min(x + width + margin, mask.shape[1])),
    )


def fill_polygon(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask of `shape` that is true within the polygon of (N, 2) (x, y) `corners`."""
    vertices = np.rint(corners).astype(np.int32)
    return cv2.fillPoly(np.zeros(shape[:2], np.uint8), [vertices], (1,)) > 0


def find_boundary_points(mask: np.ndarray) -> np.ndarray:
    """Return the (N, 2) (x, y) of the pixels on the outer contours of a nonempty `mask`."""
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return np.concatenate(contours)[:, 0].astype(float)


def sample_mask_points(mask: np.ndarray, count: int) -> np.ndarray:
    """Return the (count, 2) (x, y) of evenly spread pixels of a nonempty `mask`."""
    stride = max(int(np.sqrt(np.count_nonzero(mask) / count) / 4), 1)
    points = np.argwhere(mask[::stride, ::stride]) * stride
    points = points if len(points) else np.argwhere(mask)
    # Golden-ratio quantiles, because evenly spaced ones would alias with the rows.
    indices = (np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * len(points)).astype(int)
    return points[indices, ::-1].astype(float)


def compute_proximity_weight(hole: np.ndarray) -> np.ndarray:
    """Return (H, W) weights that decay from 1 to 0.08 with the distance from `hole`.

    Checkpoint names hash samples drawn with these weights, so even rounding must not change.
    """
    if not hole.any():
        return np.ones(hole.shape, np.float32)
    decay_length = 0.1 * np.sqrt(hole.size)
    return (0.08 + 0.92 * np.exp(-compute_distance_map(hole) / decay_length)).astype(np.float32)


def label_components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (H, W) label of each 8-connected component, and the area of each label.

    Label 0 is the background.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return np.asarray(labels, np.int32), np.asarray(stats[:, cv2.CC_STAT_AREA], int)


def select_touching_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Return the connected components of `mask` that overlap `seeds`.

    >>> select_touching_components(np.array([[1, 1, 0, 1]], bool), np.eye(1, 4, dtype=bool))
    array([[ True,  True, False, False]])
    """
    labels, areas = label_components(mask)
    return (np.bincount(labels[seeds & mask], minlength=len(areas)) > 0)[labels]


def format_coverage(mask: np.ndarray) -> str:
    """Format the selected fraction of `mask`, without rounding a small selection to zero.

    >>> format_coverage(np.arange(8) < 1), format_coverage(np.arange(10_000) < 1)
    ('12.5%', 'under 0.1%')
    """
    fraction = np.count_nonzero(mask) / mask.size
    return "under 0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"
