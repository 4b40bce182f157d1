"""The operations that change the selection."""

from typing import TYPE_CHECKING, Any

import numpy as np

import npp_jax
from npp_jax.editor import schemas
from npp_jax.editor.operations.base import Context, Outcome, require_selection
from npp_jax.files.documents.manifest import Entry
from npp_jax.files.documents.mask_edits import Mode, combine_region
from npp_jax.files.documents.steps import Region, State, Step, make_mask_step

if TYPE_CHECKING:
    from npp_jax.tasks.select_object import Selection


def select_object(context: Context, request: schemas.SelectObject) -> Outcome:
    replaces_last = request.extends and context.is_last_operation("select_object")
    state = context.make_base_state(replaces_last)
    result = _run_selection(
        context,
        select_points=schemas.convert_to_library(request.points),
        exclude_points=schemas.convert_to_library(request.exclude_points),
    )
    # Even an empty step is recorded, since the next click may replace it.
    entry = Entry(operation=request.operation, label="Select object")
    return Outcome(result.summary(), entry, [_make_step(state, result.mask, "add")], replaces_last)


def refine_selection(context: Context, request: schemas.PlainOperation) -> Outcome:
    state = context.document.state
    result = _run_selection(
        context, select_mask=require_selection(state, "loosely around an object")
    )
    if not result.mask.any():
        return Outcome("no object found, so the selection is unchanged")
    entry = Entry(operation=request.operation, label="Refine selection")
    return Outcome(result.summary(), entry, [_make_step(state, result.mask, "replace")])


def suggest_selection(context: Context, request: schemas.PlainOperation) -> Outcome:
    state = context.document.state
    result = npp_jax.segment(**context.make_task_arguments(state))
    if not result.mask.any():
        return Outcome("nothing interrupts the pattern" if result.periodic else result.summary())
    entry = Entry(operation=request.operation, label="Suggest selection")
    return Outcome(result.summary(), entry, [_make_step(state, result.mask, "replace")])


def _run_selection(context: Context, **prompts: Any) -> "Selection":
    context.progress("analyzing the photo", 0)
    with context.document.embedding_lock:
        context.progress("analyzing the photo", 0)  # The job may be cancelled while it waits.
        embedding = context.document.embed_image(context.config)
        return npp_jax.select_object(embedding, progress=context.progress, **prompts)


def _make_step(state: State, mask: np.ndarray, mode: Mode) -> Step:
    toggled = combine_region(state.masks["selection"], Region.from_mask(mask), mode)
    return make_mask_step("selection", toggled)
