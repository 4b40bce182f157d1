"""Pseudo masks: squares of known pixels that are held out to validate a periodicity."""

import cv2
import numpy as np

from npp_jax.types import Box

_MIN_SEPARATION = 0.3  # Between centers, as a fraction of the shorter side of the image.


def find_pseudo_masks(known: np.ndarray, count: int = 3) -> list[Box]:
    """Return up to `count` squares, centered farthest from the border and from unknown pixels.

    `known` is (H, W) bool. A center at distance L from those gets a half side of 5 L / (6 sqrt 2).

    >>> find_pseudo_masks(np.ones((67, 67), bool), 1)
    [(slice(13, 53, None), slice(13, 53, None))]
    """
    padded = np.pad(known, 1).view(np.uint8)
    distance = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    rows, columns = np.ogrid[: known.shape[0], : known.shape[1]]
    boxes = []
    for _ in range(count):
        y, x = divmod(int(distance.argmax()), known.shape[1])
        if radius := int(5 * distance[y, x] / (6 * np.sqrt(2))):
            boxes.append((slice(y - radius, y + radius), slice(x - radius, x + radius)))
        distance[np.hypot(rows - y, columns - x) < _MIN_SEPARATION * min(known.shape)] = 0
    return boxes


def rasterize_boxes(boxes: list[Box], shape: tuple[int, ...]) -> np.ndarray:
    """Return the bool mask of `shape` that is True inside any of `boxes`."""
    mask = np.zeros(shape, bool)
    for box in boxes:
        mask[box] = True
    return mask
