"""The operations by name, and their conversion to the work of a job."""

from collections.abc import Callable
from functools import partial
from typing import Any

from npp_jax.config import Config
from npp_jax.editor.document import Document
from npp_jax.editor.jobs import Work
from npp_jax.editor.library import import_tasks
from npp_jax.editor.operations import analysis, retouching, selecting
from npp_jax.editor.operations.base import Context, Outcome
from npp_jax.editor.schemas import JobRequest
from npp_jax.editor.workspace import Workspace
from npp_jax.types import Progress

# Each operation's function, and the names in `npp_jax` that it uses.
_OPERATIONS: dict[str, tuple[Callable[[Context, Any], Outcome], tuple[str, ...]]] = {
    "select_object": (selecting.select_object, ("select_object",)),
    "refine_selection": (selecting.refine_selection, ("select_object",)),
    "suggest": (selecting.suggest_selection, ("segment",)),
    "fill": (retouching.fill_selection, ("complete",)),
    "variant": (retouching.choose_variant, ("complete",)),
    "extend": (retouching.extend_canvas, ("complete",)),
    "remove": (retouching.remove_objects, ("remove",)),
    "remove_shadow": (retouching.remove_shadow, ("remove_shadow",)),
    "restore_blur": (retouching.restore_blur, ("remap",)),
    "rectify": (retouching.rectify_plane, ("rectify_plane",)),
    "retexture": (retouching.retexture_selection, ("edit", "Paint")),
    "lattice": (analysis.find_lattice, ("detect",)),
    "tile": (analysis.make_tile, ("tile", "estimate_material")),
    "group": (analysis.find_groups, ("group",)),
}


def make_work(
    workspace: Workspace, document: Document, request: JobRequest, config: Config
) -> Work:
    """Return the work that runs `request` on `document`, and commits its outcome."""
    operation, task_names = _OPERATIONS[request.operation]

    def run_operation(progress: Progress) -> Callable[[], dict[str, Any]]:
        import_tasks(*task_names)
        load_reference = partial(workspace.load_document, as_reference=True)
        outcome = operation(Context(document, config, progress, load_reference), request)
        return partial(_commit_outcome, workspace, document, outcome)

    return run_operation


def _commit_outcome(workspace: Workspace, document: Document, outcome: Outcome) -> dict[str, Any]:
    changes = None
    with document.lock:
        if (entry := outcome.entry) is not None:
            changes = workspace.change_document(
                document,
                lambda history: history.add_entry(entry, outcome.steps, outcome.replaces_last),
            )
        if outcome.keep_result:
            outcome.keep_result()
        message = outcome.message[:1].upper() + outcome.message[1:]
        return {"document": document.make_record(changes, message), "result": outcome.result}
