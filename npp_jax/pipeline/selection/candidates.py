"""Prompts, and the low-resolution masks that SAM proposes for them.

A mask is a square grid of logits over a window. A cell is one sample of that grid.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid, sample_linear
from npp_jax.pipeline.selection.windows import Window
from npp_jax.pretrained.sam_decoder import PointLabel

CONFIDENT_LOGIT = 4.0  # Beyond this magnitude, neither cleanup nor color changes a label.
MAX_HOLE_FRACTION = 0.03  # Of an object's area. A smaller hole is filled.


class PromptPoint(NamedTuple):
    """A click or a box corner, in the image's pixels."""

    x: float
    y: float
    label: PointLabel


type Prompt = tuple[PromptPoint, ...]


def make_box_prompt(corners: np.ndarray) -> Prompt:
    """Return the prompt for a (2, 2) box: its top left and bottom right (x, y)."""
    (left, top), (right, bottom) = corners.tolist()
    return (
        PromptPoint(left, top, PointLabel.BOX_TOP_LEFT),
        PromptPoint(right, bottom, PointLabel.BOX_BOTTOM_RIGHT),
    )


class Candidate(NamedTuple):
    """One proposed mask."""

    window: Window
    logits: np.ndarray  # (N, N) float32, positive on the object.
    predicted_iou: float  # SAM's own estimate of the mask's accuracy.

    @property
    def mask(self) -> np.ndarray:
        """The (N, N) cells of the object."""
        return self.logits > 0

    @property
    def transform(self) -> PixelTransform:
        """The map from cells to the image's pixels."""
        return self.window.get_transform(len(self.logits))

    @property
    def stability(self) -> float:
        """The IoU of the masks at thresholds of -1 and 1 (Kirillov et al., 2023)."""
        return np.count_nonzero(self.logits > 1) / (np.count_nonzero(self.logits > -1) or 1)

    @property
    def quality(self) -> float:
        """From 0 to 1: high for a mask that is both accurate and decisive."""
        return self.predicted_iou * self.stability

    def find_corners(self) -> np.ndarray:
        """Return the (2, 2) corners of the object's bounding box, in the image's pixels."""
        rows, columns = find_bounding_box(self.mask)
        edges = np.array([[columns.start, rows.start], [columns.stop, rows.stop]]) - 0.5
        return self.transform.apply(edges)

    def _sample_logits(self, point: PromptPoint, radius: int) -> np.ndarray:
        """Return the logits within `radius` cells of `point`, or -1 if it is off the window."""
        if not self.window.contains_point(point.x, point.y):
            return np.full((1, 1), -1.0)
        cell = self.transform.invert().apply(np.array(point[:2]))
        return sample_linear(self.logits, cell + make_pixel_grid((2 * radius + 1,) * 2) - radius)

    def contains_point(self, point: PromptPoint) -> bool:
        """Return whether `point` is on the object."""
        return bool(self._sample_logits(point, 0)[0, 0] > 0)

    def is_on_boundary(self, point: PromptPoint, radius: int) -> bool:
        """Return whether the object's boundary passes within `radius` cells of `point`."""
        logits = self._sample_logits(point, radius)
        return bool(logits.min() <= 0 < logits.max())

    def count_violations(self, prompt: Prompt) -> int:
        """Return the number of clicks in `prompt` that are on the wrong side of the boundary."""
        return sum(
            self.contains_point(point) != (point.label == PointLabel.FOREGROUND)
            for point in prompt
            if point.label in (PointLabel.FOREGROUND, PointLabel.BACKGROUND)
        )

    def is_truncated(self, whole: Window) -> bool:
        """Return whether the object reaches a side of its window that is not a side of `whole`."""
        mask = self.mask
        sides = (mask[:, 0], mask[0], mask[:, -1], mask[-1])
        return any(
            side.any() and edge != limit
            for side, edge, limit in zip(sides, self.window, whole, strict=True)
        )

    def resample_like(self, target: Self) -> Self:
        """Return this mask on the cells of `target`."""
        if self.window == target.window:
            return self
        cells = self.transform.invert().apply(
            target.transform.apply(make_pixel_grid(target.logits.shape))
        )
        logits = sample_linear(self.logits, cells, outside=-2 * CONFIDENT_LOGIT)
        return self._replace(window=target.window, logits=logits)

    def remove_uncertain_components(self) -> Self:
        """Fill each hole and drop each island that has no confident cell, unless none has one."""
        logits = self.logits.copy()
        for sign in (1, -1):
            signed = sign * logits
            count, components = cv2.connectedComponents((signed > 0).view(np.uint8), connectivity=4)
            labels = np.asarray(components, np.int32)
            is_confident = signed >= min(CONFIDENT_LOGIT, signed.max() / 2)
            is_uncertain = np.bincount(labels[is_confident], minlength=count) == 0
            is_uncertain[0] = False
            logits[is_uncertain[labels]] = -sign * CONFIDENT_LOGIT
        return self._replace(logits=logits)


def compute_mask_iou(first: np.ndarray, second: np.ndarray) -> float:
    """Return the intersection over union of two masks of one shape."""
    return np.count_nonzero(first & second) / (np.count_nonzero(first | second) or 1)


def compute_coverage(mask: np.ndarray, target: np.ndarray) -> float:
    """Return the fraction of the mask `target` that is in `mask`."""
    return np.count_nonzero(mask & target) / (np.count_nonzero(target) or 1)
