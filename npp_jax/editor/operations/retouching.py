"""The operations that change pixels."""

import numpy as np

import npp_jax
from npp_jax.editor import schemas
from npp_jax.editor.document import OPERATIONS_WITH_VARIANTS, Document
from npp_jax.editor.operations.base import Context, Outcome, get_mask, require_selection
from npp_jax.errors import InputError
from npp_jax.files.documents.manifest import Entry
from npp_jax.files.documents.steps import State, make_canvas_step, make_retouch_step
from npp_jax.files.images.encoding import match_color_space

_SURFACE_NOTES = {"perspective": " in perspective", "bent": " along a bend"}


def fill_selection(context: Context, request: schemas.SurfaceOperation) -> Outcome:
    state = context.document.state
    require_selection(state, "what to fill")
    corners = schemas.convert_corners(request.corners)
    result = _run_completion(context, state, corners, None)
    entry = _make_entry("fill", "Fill", corners)
    step = make_retouch_step(state, result.image, result.hole)
    return Outcome(_describe_completion(result), entry, [step])


def extend_canvas(context: Context, request: schemas.Extend) -> Outcome:
    if not any(request.margins):
        raise InputError("all four margins are 0, so there is nothing to add")
    state = context.document.state
    result = _run_completion(context, state, None, request.margins)
    step = make_retouch_step(state, result.image, result.hole, request.margins)
    return Outcome(_describe_completion(result), _make_entry("extend", "Extend canvas"), [step])


def choose_variant(context: Context, request: schemas.Variant) -> Outcome:
    entry = context.document.manifest.last_entry
    if entry is None or entry.operation not in OPERATIONS_WITH_VARIANTS:
        raise InputError("only a fill or an extension that is the last step has variants")
    message, steps = f"variant {request.index + 1} of {schemas.VARIANT_COUNT}", []
    if request.index == entry.variant:
        return Outcome(message)
    if request.index >= len(entry.steps):
        with context.document.lock:
            margins = context.document.history.read_last_step().margins
        state = context.make_base_state(replaces_last=True)
        corners = None if entry.corners is None else np.array(entry.corners)
        result = _run_completion(context, state, corners, margins, schemas.VARIANT_COUNT)
        steps = [make_retouch_step(state, each, result.hole, margins) for each in result.variants]
    entry = entry.model_copy(update={"variant": request.index})
    return Outcome(message, entry, steps, replaces_last=True)


def remove_objects(context: Context, request: schemas.PlainOperation) -> Outcome:
    state = context.document.state
    selection = require_selection(state, "what to remove")
    result = npp_jax.remove(**context.make_task_arguments(state), object_mask=selection)
    entry = _make_entry(request.operation, "Remove with shadow")
    return _make_outcome(state, result.image, result.mask, result.summary(), entry)


def remove_shadow(context: Context, request: schemas.PlainOperation) -> Outcome:
    state = context.document.state
    result = npp_jax.remove_shadow(**context.make_task_arguments(state), mask=get_mask(state))
    entry, message = _make_entry(request.operation, "Remove shadow"), result.summary()
    if not result.mask.any() and get_mask(state) is None:
        message += "; draw a lasso loosely around the shadow, and try again"
    return _make_outcome(state, result.image, result.mask, message, entry)


def restore_blur(context: Context, request: schemas.SurfaceOperation) -> Outcome:
    state, corners = context.document.state, schemas.convert_corners(request.corners)
    result = npp_jax.remap(
        **context.make_task_arguments(state), mask=get_mask(state), corners=corners
    )
    entry = _make_entry(request.operation, "Restore blur")
    return _make_outcome(state, result.image, result.blurred, result.summary(), entry)


def rectify_plane(context: Context, request: schemas.SurfaceOperation) -> Outcome:
    state, corners = context.document.state, schemas.convert_corners(request.corners)
    result = npp_jax.rectify_plane(
        **context.make_task_arguments(state), mask=get_mask(state), corners=corners
    )
    if result.method == "none":
        return Outcome(
            "no plane found, so it is unchanged; show the lattice, and drag its corners onto a"
            " rectangle"
        )
    entry = _make_entry(request.operation, "Rectify")
    return Outcome(result.summary(), entry, [make_canvas_step(result.image)])


def retexture_selection(context: Context, request: schemas.Retexture) -> Outcome:
    replaces_last = request.replaces and context.is_last_operation("retexture")
    state, document = context.make_base_state(replaces_last), context.document
    selection = require_selection(state, "what to retexture")
    is_own_reference = request.reference == document.id
    reference = document if is_own_reference else context.load_reference(request.reference)
    source_mask = None if request.group is None else _select_group(reference, request.group)
    if is_own_reference and source_mask is None:
        source_mask = state.masks["source"] if state.masks["source"].any() else ~selection
    texture = match_color_space((state if is_own_reference else reference.state).image, state.image)
    paint = npp_jax.Paint(
        selection,
        texture.pixels,
        source_mask,
        has_alpha=texture.has_alpha,
        texture_scale=request.scale,
        texture_rotation=request.rotation,
    )
    corners = schemas.convert_corners(request.corners)
    result = npp_jax.edit(**context.make_task_arguments(state), paints=[paint], corners=corners)
    message = "retextured" + "".join(_SURFACE_NOTES.get(kind, "") for kind in result.surfaces)
    entry = _make_entry(request.operation, "Retexture")
    outcome = _make_outcome(state, result.image, result.painted, message, entry)
    return outcome._replace(replaces_last=replaces_last)


def _run_completion(
    context: Context,
    state: State,
    corners: np.ndarray | None,
    margins: tuple[int, ...] | None,
    variant_count: int = 1,
) -> "npp_jax.Completion":
    """Fill the selection or, if there are `margins`, only those."""
    selection = state.masks["selection"]
    return npp_jax.complete(
        **context.make_task_arguments(state),
        # With no mask, transparent pixels would be filled too.
        mask=selection if margins is None else np.zeros(selection.shape, bool),
        source=get_mask(state, "source"),
        extend=margins,
        corners=corners,
        variant_count=variant_count,
    )


def _describe_completion(result: "npp_jax.Completion") -> str:
    """Return the status message of a fill, which omits the measurements in `result.summary()`."""
    from npp_jax.tasks.complete import LOW_CONFIDENCE_THRESHOLD  # It imports JAX.

    message = "filled along the pattern" if result.periodic else "filled from the surroundings"
    if result.confidence < LOW_CONFIDENCE_THRESHOLD:
        message += "; it may show flaws, so compare the variants or use the source brush"
    return message


def _select_group(reference: Document, group: int) -> np.ndarray:
    labels = reference.group_labels
    if labels is None or not (mask := labels == group).any():
        raise InputError("that region no longer exists; find the regions of the photo again")
    return mask


def _make_entry(operation: str, label: str, corners: np.ndarray | None = None) -> Entry:
    points = None if corners is None else corners.tolist()
    return Entry(operation=operation, label=label, changes_pixels=True, corners=points)


def _make_outcome(
    state: State, pixels: np.ndarray, changed: np.ndarray, message: str, entry: Entry
) -> Outcome:
    """Return a retouch. If nothing changed there is no step, so the selection stays."""
    if not changed.any():
        return Outcome(message)
    return Outcome(message, entry, [make_retouch_step(state, pixels, changed)])
