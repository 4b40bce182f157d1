"""The routes under /api. Functions that are not async run on FastAPI's thread pool."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote

from fastapi import (
    APIRouter,
    Body,
    Depends,
    HTTPException,
    Path,
    Request,
    Response,
)
from fastapi.concurrency import run_in_threadpool

from npp_jax.config import Config
from npp_jax.editor import access, schemas
from npp_jax.editor.exporting import ExportKind, export_document
from npp_jax.editor.idle import defer_memory_release
from npp_jax.editor.jobs import JobRunner
from npp_jax.editor.masks import evaluate_mask_request
from npp_jax.editor.operations.registry import make_work
from npp_jax.editor.workspace import Workspace, get_upload_path
from npp_jax.errors import InputError
from npp_jax.files.documents.history import History
from npp_jax.files.documents.manifest import Entry
from npp_jax.files.documents.steps import Step, make_mask_step
from npp_jax.files.documents.store import translate_write_errors
from npp_jax.files.images.formats import READABLE_SUFFIXES

_POLL_TIMEOUT_SECONDS = 0.25
_BINARY_TYPE = "application/octet-stream"


class Editor(NamedTuple):
    """The state of one server."""

    workspace: Workspace
    jobs: JobRunner
    config: Config


async def _get_editor(request: Request) -> Editor:
    editor: Editor = request.app.state.editor
    return editor


EditorState = Annotated[Editor, Depends(_get_editor)]
TileIndex = Annotated[int, Path(ge=0, le=2**20)]
router = APIRouter(prefix="/api")


@router.get("/state")
def get_state(editor: EditorState) -> dict[str, Any]:
    store = editor.workspace.store
    return {
        "documents": [listing._asdict() for listing in store.list_documents()],
        "current": store.read_current_id(),
        "upload_limit": access.UPLOAD_LIMIT,
        "accept": READABLE_SUFFIXES,
        "storage_directory": str(store.directory).encode(errors="replace").decode(),
    }


@router.post("/documents")
async def upload_photo(
    editor: EditorState,
    request: Request,
    name: str = "",
    reference: bool = False,
) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        # Waiting for the store's lock must not block the event loop.
        temporary = editor.workspace.store.make_temporary_directory()
        path = get_upload_path(await run_in_threadpool(stack.enter_context, temporary), name)
        with translate_write_errors(), path.open("xb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        document, notes = await run_in_threadpool(editor.workspace.add_photo, path, name, reference)
    return await run_in_threadpool(document.make_record, None, notes)


@router.post("/documents/sample")
def open_sample(editor: EditorState) -> dict[str, Any]:
    return editor.workspace.add_sample().make_record()


@router.get("/documents/{document_id}")
def open_document(editor: EditorState, document_id: str) -> dict[str, Any]:
    document = editor.workspace.load_document(document_id)
    if document.is_stored:
        editor.workspace.store.write_current_id(document_id)
    return document.make_record()


@router.delete("/documents/{document_id}")
def delete_document(editor: EditorState, document_id: str) -> dict[str, Any]:
    editor.jobs.cancel_jobs(document_id)
    editor.workspace.delete_document(document_id)
    return {}


@router.get("/documents/{document_id}/thumbnail")
def get_thumbnail(editor: EditorState, document_id: str) -> Response:
    if (content := editor.workspace.read_thumbnail(document_id)) is None:
        raise HTTPException(404, "this photo has no thumbnail")
    return Response(content, media_type="image/png")


@router.get("/documents/{document_id}/tiles/{layer}/{level}/{column}/{row}")
def get_tile(
    editor: EditorState,
    document_id: str,
    layer: Literal["image", "original", "selection", "source"],
    level: TileIndex,
    column: TileIndex,
    row: TileIndex,
) -> Response:
    document = editor.workspace.load_document(document_id)
    try:
        tile = document.render_tile(layer, level, column, row)
    except InputError as error:
        raise HTTPException(404, str(error)) from error
    if layer in ("selection", "source") and not tile.any():
        return Response(status_code=204)
    return Response(tile.tobytes(), media_type=_BINARY_TYPE)


@router.post("/documents/{document_id}/masks/{name}")
def edit_mask(
    editor: EditorState,
    document_id: str,
    name: Literal["selection", "source"],
    request: Annotated[schemas.MaskRequest, Body(discriminator="kind")],
) -> dict[str, Any]:
    def add_step(history: History) -> list[Step]:
        label, toggled = evaluate_mask_request(history.state.masks[name], name, request)
        step, entry = make_mask_step(name, toggled), Entry(operation=request.kind, label=label)
        return history.add_entry(entry, [step], replaces_last=False) if step.toggles else []

    return _change_document(editor, document_id, add_step)


@router.post("/documents/{document_id}/undo")
def undo_step(editor: EditorState, document_id: str) -> dict[str, Any]:
    return _change_document(editor, document_id, History.undo_step)


@router.post("/documents/{document_id}/redo")
def redo_step(editor: EditorState, document_id: str) -> dict[str, Any]:
    return _change_document(editor, document_id, History.redo_step)


@router.post("/documents/{document_id}/jobs")
def start_job(
    editor: EditorState,
    document_id: str,
    request: Annotated[schemas.JobRequest, Body(discriminator="operation")],
) -> dict[str, Any]:
    # Grouping another stored photo prepares it as a reference, so the current one stays open.
    is_current = document_id == editor.workspace.store.read_current_id()
    as_reference = request.operation == "group" and not is_current
    with editor.jobs.lock:
        document = editor.workspace.load_document(document_id, as_reference)
        work = make_work(editor.workspace, document, request, editor.config)
        return {"id": editor.jobs.start_job(document_id, work).id}


@router.get("/jobs/{job_id}")
def poll_job(editor: EditorState, job_id: str) -> dict[str, Any]:
    job = editor.jobs.get_job(job_id)
    job.ended.wait(_POLL_TIMEOUT_SECONDS)
    return job.make_record()


@router.delete("/jobs/{job_id}")
def cancel_job(editor: EditorState, job_id: str) -> dict[str, Any]:
    job = editor.jobs.get_job(job_id)
    job.cancel()
    return job.make_record()


@router.post("/documents/{document_id}/embedding")
def prepare_embedding(editor: EditorState, document_id: str) -> dict[str, Any]:
    document = editor.workspace.load_document(document_id)
    threading.Thread(target=document.prepare_embedding, args=(editor.config,), daemon=True).start()
    return {}


@router.get("/documents/{document_id}/export")
def export_file(
    editor: EditorState,
    document_id: str,
    kind: ExportKind = "image",
    suffix: str | None = None,
) -> Response:
    name, content, notes = export_document(
        editor.workspace.load_document(document_id), kind, suffix
    )
    defer_memory_release()
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "X-Export-Notes": quote("; ".join(notes)),
    }
    return Response(content, headers=headers, media_type=_BINARY_TYPE)


@router.get("/documents/{document_id}/previews/{name}")
def get_preview(editor: EditorState, document_id: str, name: str) -> Response:
    if (content := editor.workspace.load_document(document_id).previews.get(name)) is None:
        raise HTTPException(404, "that preview has not been made")
    return Response(content, media_type="image/png")


def _change_document(
    editor: Editor, document_id: str, change: Callable[[History], Sequence[Step]]
) -> dict[str, Any]:
    with editor.jobs.lock:
        editor.jobs.check_idle(document_id)
        document = editor.workspace.load_document(document_id)
        return document.make_record(editor.workspace.change_document(document, change))
