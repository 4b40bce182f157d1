"""The objects inside a loose region.

SAM was trained on tight boxes. Given a loose one, it often returns the background, so the search
also tries smaller boxes, and keeps the mask that is well formed, inside the region and fills it.
If none is, the region may be a brush stroke on the object.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.masks import compute_interior_distance, dilate_mask, find_bounding_box
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.pipeline.selection.candidates import (
    Candidate,
    Prompt,
    PromptPoint,
    compute_coverage,
    compute_mask_iou,
    make_box_prompt,
)
from npp_jax.pipeline.selection.embedding import ImageEmbedding
from npp_jax.pipeline.selection.windows import Window, choose_window
from npp_jax.pretrained.sam_decoder import PointLabel

# The boxes to try, as (left, top, right, bottom) fractions of the region's bounding box.
_TRIAL_BOXES = (
    (0.0, 0.0, 1.0, 1.0),
    (0.12, 0.12, 0.88, 0.88),
    (0.22, 0.22, 0.78, 0.78),
    (0.05, 0.05, 0.72, 0.72),
    (0.28, 0.05, 0.95, 0.72),
    (0.05, 0.28, 0.72, 0.95),
    (0.28, 0.28, 0.95, 0.95),
)
_SUFFICIENT_SCORE = 0.7  # The search ends at a mask with this score.
_EXTENT_EXPONENT = 0.3  # The preference for a whole object over a well-formed part of it.
# A mask with this fraction of the best one's score and cells wins if it adds legs or handles.
_TIE_RATIO = 0.97
_STROKE_CLICK_COUNT = 5
# A region that is less than this many times as long as wide is seldom painted on its object.
_MIN_STROKE_ELONGATION, _PAINTED_BLOB_PRIOR = 3, 0.5
_FINALIST_COUNT, _DUPLICATE_IOU = 4, 0.5
# A side of a region that is this wide is searched for a further object, which needs this score.
_MIN_REMAINDER_FRACTION, _MIN_FURTHER_SCORE, _MAX_OBJECT_COUNT = 0.4, 0.6, 4
_MIN_RELATIVE_AREA = 0.002  # Of the largest region. A smaller one is a stray mark.


class Region(NamedTuple):
    """One connected part of a loose selection."""

    outline: np.ndarray  # (N, 2): the (x, y) vertices of its outer boundary.

    @property
    def corners(self) -> np.ndarray:
        """The (2, 2) top left and bottom right of its bounding box."""
        return np.array([self.outline.min(0), self.outline.max(0)], float)


def split_regions(mask: np.ndarray) -> list[Region]:
    """Return the regions of an (H, W) `mask`. A drawn loop stands for all that it encloses."""
    rows, columns = box = find_bounding_box(mask)
    if rows.start == rows.stop:
        return []
    contours, _ = cv2.findContours(
        np.ascontiguousarray(mask[box]).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    regions = [Region(contour[:, 0] + [columns.start, rows.start]) for contour in contours]
    areas = [np.prod(np.ptp(region.corners, axis=0) + 1) for region in regions]
    min_area = _MIN_RELATIVE_AREA * max(areas)
    return [region for region, area in zip(regions, areas, strict=True) if area >= min_area]


def _rasterize_region(region: Region, candidate: Candidate) -> np.ndarray:
    """Return 1 on the cells of `region`, 1/2 on the rest of its convex hull, and 0 elsewhere."""
    outline = np.rint(candidate.transform.invert().apply(region.outline)).astype(np.int32)
    weights = np.zeros(candidate.logits.shape, np.float32)
    cv2.fillConvexPoly(weights, cv2.convexHull(outline), (0.5,))
    return cv2.fillPoly(weights, [outline], (1.0,))


def _score_enclosed(candidate: Candidate, weights: np.ndarray) -> float:
    """Return, from 0 to 1, how likely the region of cell `weights` was drawn around `candidate`."""
    mask, hull = candidate.mask, weights > 0
    if not mask.any():
        return 0.0
    # The background covers the region's outline, and an object does not.
    outline = cv2.morphologyEx(hull.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
    clearance = 1 - compute_coverage(mask, outline)
    extent = np.count_nonzero(hull[find_bounding_box(mask & hull)]) / (hull.sum() or 1)
    return candidate.quality * float(weights[mask].mean()) * clearance * extent**_EXTENT_EXPONENT


def _score_painted(candidate: Candidate, weights: np.ndarray) -> float:
    """Return, from 0 to 1, how likely the region of cell `weights` was drawn on `candidate`."""
    coverage = compute_coverage(candidate.mask, weights == 1)
    extent = compute_coverage(weights > 0, candidate.mask)
    width = 2 * compute_interior_distance(weights == 1).max()
    is_stroke = np.count_nonzero(weights == 1) >= _MIN_STROKE_ELONGATION * width**2
    prior = 1 if is_stroke else _PAINTED_BLOB_PRIOR
    return prior * candidate.quality * coverage**2 * extent**_EXTENT_EXPONENT


def _make_stroke_prompt(weights: np.ndarray, transform: PixelTransform) -> Prompt:
    """Return clicks spread along the medial axis of the region of cell `weights`."""
    depth = compute_interior_distance(weights == 1)
    cells = np.argwhere(depth >= 0.7 * depth.max())[:, ::-1]
    chosen = [cells[len(cells) // 2]]
    while len(chosen) < _STROKE_CLICK_COUNT:  # Farthest point sampling.
        chosen.append(cells[np.linalg.norm(cells[:, None] - chosen, axis=-1).min(1).argmax()])
    points = transform.apply(np.array(chosen)).tolist()
    return tuple(PromptPoint(x, y, PointLabel.FOREGROUND) for x, y in points)


def _select_distinct_candidates(scored: list[tuple[float, Candidate]]) -> list[Candidate]:
    """Return the best few masks, by non-maximum suppression."""
    distinct: list[Candidate] = []
    for _, candidate in sorted(scored, key=lambda pair: -pair[0]):
        if all(compute_mask_iou(candidate.mask, other.mask) < _DUPLICATE_IOU for other in distinct):
            distinct.append(candidate)
    return distinct[:_FINALIST_COUNT]


def _find_tight_corners(candidate: Candidate) -> np.ndarray:
    """Return the box of a noisy mask, with the specks next to it but not the distant ones."""
    components = cv2.connectedComponents(dilate_mask(candidate.mask, 1).view(np.uint8))[1]
    labels = np.asarray(components, np.int32)
    is_attached = np.isin(labels, labels[candidate.remove_uncertain_components().mask])
    return candidate._replace(logits=np.where(is_attached, candidate.logits, -1)).find_corners()


def _search_region(
    embedding: ImageEmbedding, window: Window, region: Region
) -> tuple[float, Candidate]:
    """Return the best score and mask of one object in `region`."""
    corners = region.corners
    initial = embedding.predict_masks(window, make_box_prompt(corners))[0]
    weights = _rasterize_region(region, initial)
    scored: list[tuple[float, Candidate]] = []

    def score_prompt(
        prompt: Prompt, compute_score: Callable[[Candidate, np.ndarray], float] = _score_enclosed
    ) -> tuple[float, Candidate]:
        """Add the masks of `prompt`. Return the best score so far, and the largest tied mask."""
        for candidate in embedding.predict_masks(window, prompt):
            scored.append((compute_score(candidate, weights), candidate))
        best_score, best = max(scored, key=lambda pair: pair[0])
        tied = [
            candidate
            for score, candidate in scored
            if score >= _TIE_RATIO * best_score
            and compute_coverage(candidate.mask, best.mask) >= _TIE_RATIO
        ]
        largest = max([best, *tied], key=lambda each: np.count_nonzero(each.mask))
        return best_score, largest.remove_uncertain_components()

    for fractions in _TRIAL_BOXES:
        box = corners[0] + np.reshape(fractions, (2, 2)) * np.ptp(corners, axis=0)
        score, best = score_prompt(make_box_prompt(box))
        if score >= _SUFFICIENT_SCORE:
            return score, best
    score_prompt(_make_stroke_prompt(weights, initial.transform), _score_painted)
    # In its own tight box, an object's quality rises to nearly 1, and the background's does not.
    for candidate in _select_distinct_candidates(scored):
        box = _find_tight_corners(candidate).clip(*corners)
        score, best = score_prompt(make_box_prompt(box))
        if score >= _SUFFICIENT_SCORE:
            return score, best
    return score_prompt(make_box_prompt(best.find_corners().clip(*corners)))


def _find_remainder(region: Region, candidate: Candidate, min_size: np.ndarray) -> Region | None:
    """Return the widest part of `region` beside `candidate`, if it has `min_size` as (x, y)."""
    corners, object_corners = region.corners, candidate.find_corners()
    margins = (object_corners - corners) * [[1], [-1]] / min_size
    side, axis = np.unravel_index(margins.argmax(), margins.shape)
    if margins[side, axis] < 1:
        return None
    corners[1 - side, axis] = object_corners[side, axis]
    return Region(region.outline.clip(*corners))


def find_region_objects(embedding: ImageEmbedding, region: Region) -> list[Candidate]:
    """Return the mask of the object in `region`, and of any others that lie beside it there."""
    window = choose_window(region.corners, embedding.whole)
    min_size = _MIN_REMAINDER_FRACTION * (np.ptp(region.corners, axis=0) + 1)
    objects: list[Candidate] = []
    remainder: Region | None = region
    while remainder is not None and len(objects) < _MAX_OBJECT_COUNT:
        score, candidate = _search_region(embedding, window, remainder)
        if candidate.is_truncated(embedding.whole):  # A short stroke on a large object.
            score, candidate = _search_region(embedding, embedding.whole, remainder)
        if not score or (objects and score < _MIN_FURTHER_SCORE):
            break
        objects.append(candidate)
        remainder = _find_remainder(remainder, candidate, min_size)
    return objects
