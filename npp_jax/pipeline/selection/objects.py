"""The assignment of clicks to objects.

Clicks are applied in order, so a list that grows by one click repeats its earlier prompts, which
the embedding has cached.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.masks import dilate_mask
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.pipeline.selection.candidates import (
    CONFIDENT_LOGIT,
    MAX_HOLE_FRACTION,
    Candidate,
    Prompt,
    PromptPoint,
    compute_coverage,
    compute_mask_iou,
    make_box_prompt,
)
from npp_jax.pipeline.selection.embedding import ImageEmbedding
from npp_jax.pipeline.selection.regions import Region, find_region_objects
from npp_jax.pipeline.selection.windows import Window, choose_window
from npp_jax.pretrained.sam_decoder import PointLabel

_MIN_STABILITY = 0.8  # Of a mask that is preferred to a smaller one of higher quality.
# Such a mask is the surface behind the object if it is this large and its IoU is this low.
_BACKGROUND_AREA_FRACTION, _BACKGROUND_IOU = 0.1, 0.3
_MIN_COVERAGE = 0.7  # Of the mask that a merged or refined one replaces.
_MIN_MERGE_IOU = 0.4  # Of a merged object with the union of its two parts.
# The factor on a mask's score for each click that it disobeys.
_VIOLATION_WEIGHT, _BOUNDARY_VIOLATION_WEIGHT = 0.01, 0.6
_CLICK_RADIUS = 2  # In cells: the precision of a click, and the disk that it always decides.


class SelectedObject(NamedTuple):
    """One object, and the box and clicks that belong to it."""

    candidate: Candidate
    prompt: Prompt


def _choose_whole_object(candidates: Sequence[Candidate], prompt: Prompt) -> Candidate:
    """Choose among the nested masks of `prompt`: the largest that has a definite boundary."""
    candidates = [each for each in candidates if not each.count_violations(prompt)] or candidates
    best = max(candidates, key=lambda each: each.quality)
    definite = [
        each
        for each in candidates
        if each.stability >= _MIN_STABILITY
        and (each.predicted_iou >= _BACKGROUND_IOU or each.mask.mean() < _BACKGROUND_AREA_FRACTION)
    ]
    return max([best, *definite], key=lambda each: np.count_nonzero(each.mask))


def _select_on_window(
    embedding: ImageEmbedding, window: Window, click: PromptPoint
) -> SelectedObject:
    alternatives = embedding.predict_masks(window, (click,))[1:]
    return SelectedObject(_choose_whole_object(alternatives, (click,)), (click,))


def _refine_on_crop(embedding: ImageEmbedding, selected: SelectedObject) -> SelectedObject:
    """Select a small object of the whole image again, on a crop. Return any other as it is."""
    coarse, prompt = selected
    if coarse.window != embedding.whole:
        return selected
    cleaned, points = coarse.remove_uncertain_components(), np.array([each[:2] for each in prompt])
    if cleaned.mask.any():
        points = np.vstack([points, cleaned.find_corners()])
    crop = choose_window(np.array([points.min(0), points.max(0)]), embedding.whole)
    if crop == embedding.whole:
        return selected
    candidates = embedding.predict_masks(crop, prompt)
    expected = cleaned.resample_like(candidates[0]).mask
    candidates = [
        each
        for each in candidates
        if not each.is_truncated(embedding.whole)
        and compute_coverage(each.mask, expected) >= _MIN_COVERAGE
    ]
    if not candidates:
        return selected
    return SelectedObject(_choose_whole_object(candidates, prompt), prompt)


def _merge_objects(
    embedding: ImageEmbedding, existing: SelectedObject, clicked: SelectedObject
) -> SelectedObject | None:
    """Return one object for two that touch, if SAM sees them as parts of one."""
    second = clicked.candidate
    first = existing.candidate.resample_like(second)
    prompt, union = existing.prompt + clicked.prompt, first.mask | second.mask
    is_touching = (dilate_mask(first.mask, _CLICK_RADIUS) & second.mask).any()
    if not is_touching or second.window not in (existing.candidate.window, embedding.whole):
        return None
    candidates = [
        each
        for each in embedding.predict_masks(second.window, prompt)
        if not each.count_violations(prompt)
        and not each.is_truncated(embedding.whole)
        and each.stability >= _MIN_STABILITY
        and compute_coverage(each.mask, union) >= _MIN_COVERAGE
        and compute_mask_iou(each.mask, union) >= _MIN_MERGE_IOU
    ]
    if not candidates:
        return None
    best = _choose_whole_object(candidates, prompt)
    # A further click never deselects anything.
    logits = np.maximum.reduce([best.logits, first.logits, second.logits])
    return SelectedObject(best._replace(logits=logits), prompt)


def _revise_mask(embedding: ImageEmbedding, previous: Candidate, prompt: Prompt) -> Candidate:
    """Return the mask that is closest to `previous` and obeys `prompt`, whose last click is new."""
    # A click on the boundary is a small correction, so it must not force a different object.
    is_correction = previous.is_on_boundary(prompt[-1], _CLICK_RADIUS)
    weight = _BOUNDARY_VIOLATION_WEIGHT if is_correction else _VIOLATION_WEIGHT

    def compute_score(candidate: Candidate) -> float:
        similarity = compute_mask_iou(candidate.mask, previous.mask)
        return weight ** candidate.count_violations(prompt) * candidate.stability * similarity

    best = max(embedding.predict_masks(previous.window, prompt), key=compute_score)
    return best if compute_score(best) >= weight * compute_score(previous) else previous


def _add_click(
    embedding: ImageEmbedding, objects: list[SelectedObject], click: PromptPoint
) -> None:
    """Add `click` to the object that it is on or that it extends, or append a new object."""
    for index, (candidate, prompt) in enumerate(objects):
        if candidate.contains_point(click):
            objects[index] = SelectedObject(candidate, (*prompt, click))
            return
    for index, (candidate, prompt) in enumerate(objects):
        # Alone, a click just beyond a boundary would select the whole surface behind the object.
        if candidate.is_on_boundary(click, _CLICK_RADIUS):
            revised = _revise_mask(embedding, candidate, (*prompt, click))
            logits = np.maximum(revised.logits, candidate.logits)
            objects[index] = SelectedObject(revised._replace(logits=logits), (*prompt, click))
            return
    # An earlier object's crop is already embedded, so it is preferred if the new object fits.
    crops = [
        window
        for (window, *_), _ in objects
        if window != embedding.whole and window.contains_point(click.x, click.y)
    ]
    for window in (*crops[:1], embedding.whole):
        clicked = _select_on_window(embedding, window, click)
        if not clicked.candidate.is_truncated(embedding.whole):
            break
    for index, existing in enumerate(objects):
        if merged := _merge_objects(embedding, existing, clicked):
            objects[index] = _refine_on_crop(embedding, merged)
            return
    objects.append(_refine_on_crop(embedding, clicked))


def _subtract_part(
    embedding: ImageEmbedding, candidate: Candidate, click: PromptPoint, prompt: Prompt
) -> Candidate:
    """Remove from `candidate` the best mask under `click` that has no selected point."""
    parts = [
        part
        for part in embedding.predict_masks(
            candidate.window, (click._replace(label=PointLabel.FOREGROUND),)
        )[1:]
        if not any(
            part.contains_point(point) for point in prompt if point.label == PointLabel.FOREGROUND
        )
    ]
    if not parts:
        return candidate
    part = max(parts, key=lambda each: each.quality)
    return candidate._replace(logits=np.minimum(candidate.logits, -part.logits - 1))


def _apply_exclusions(
    embedding: ImageEmbedding, selected: SelectedObject, exclusions: Prompt
) -> SelectedObject:
    """Prompt again with each of `exclusions` that is on the object."""
    candidate, prompt = selected
    for click in exclusions:
        if not candidate.contains_point(click):
            continue
        prompt, previous = (*prompt, click), candidate
        best = _revise_mask(embedding, previous, prompt)
        # An exclusion never selects anything.
        candidate = best._replace(logits=np.minimum(best.logits, previous.logits))
        if candidate.contains_point(click) and not previous.is_on_boundary(click, _CLICK_RADIUS):
            candidate = _subtract_part(embedding, previous, click, prompt)
    return SelectedObject(candidate, prompt)


def _fill_small_holes(selected: SelectedObject) -> Candidate:
    """Fill the holes, such as a label or a highlight, that are small and have no exclusion."""
    candidate = selected.candidate.remove_uncertain_components()
    is_background = np.pad(~candidate.mask, 1, constant_values=True)
    components = cv2.connectedComponents(is_background.view(np.uint8), connectivity=4)[1]
    labels = np.asarray(components, np.int32)
    areas = np.bincount(labels.ravel())
    is_filled = areas < MAX_HOLE_FRACTION * areas[0]  # Label 0 is the object.
    is_filled[labels[0, 0]] = False
    for point in selected.prompt:
        if point.label == PointLabel.BACKGROUND:
            x, y = np.rint(candidate.transform.invert().apply(np.array(point[:2]))).astype(int)
            is_filled[labels[y : y + 3, x : x + 3]] = False
    cell_labels = labels[1:-1, 1:-1]
    filled_cells = is_filled[cell_labels]
    logits = np.where(filled_cells, CONFIDENT_LOGIT, candidate.logits)
    return candidate._replace(logits=logits)


def _enforce_clicks(selected: SelectedObject) -> Candidate:
    """Relabel a small disk around each click that is still on the wrong side of the boundary."""
    candidate = _fill_small_holes(selected)
    for point in selected.prompt:
        if candidate.count_violations((point,)):
            center = candidate.transform.invert().apply(np.array(point[:2]))
            distance = np.linalg.norm(make_pixel_grid(candidate.logits.shape) - center, axis=-1)
            logit = 2 * CONFIDENT_LOGIT * (1 if point.label == PointLabel.FOREGROUND else -1)
            logits = np.where(distance <= _CLICK_RADIUS, logit, candidate.logits)
            candidate = candidate._replace(logits=logits)
    return candidate


def find_objects(
    embedding: ImageEmbedding, regions: Sequence[Region], clicks: Prompt, exclusions: Prompt
) -> list[Candidate]:
    """Return the masks of the objects in `regions` and under `clicks`, less `exclusions`."""
    objects = [
        SelectedObject(candidate, make_box_prompt(candidate.find_corners()))
        for region in regions
        for candidate in find_region_objects(embedding, region)
    ]
    for click in clicks:
        _add_click(embedding, objects, click)
    return [_enforce_clicks(_apply_exclusions(embedding, each, exclusions)) for each in objects]
