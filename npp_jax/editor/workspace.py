"""The photos in memory: one stored document, and one reference to retexture from."""

import contextlib
import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import pyvips

from npp_jax.editor.document import Changes, Document
from npp_jax.editor.idle import defer_call, defer_memory_release
from npp_jax.editor.names import clean_name
from npp_jax.errors import InputError
from npp_jax.files.documents.history import History
from npp_jax.files.documents.manifest import StorageError
from npp_jax.files.documents.steps import Step
from npp_jax.files.documents.store import (
    Store,
    compute_file_digest,
    make_id,
    translate_read_errors,
    translate_write_errors,
)
from npp_jax.files.images import formats
from npp_jax.files.images.decoding import read_header, read_image
from npp_jax.files.images.display import encode_preview
from npp_jax.imaging.demo_scene import render_wall_with_sign
from npp_jax.imaging.input_image import validate_image


def get_upload_path(directory: Path, name: str) -> Path:
    """Return where to write an upload. Only a suffix that selects a refusal comes from `name`."""
    suffix = PurePosixPath(name).suffix.lower()
    is_refused = suffix in formats.UNSUPPORTED_FORMATS or suffix in formats.SOURCE_DOCUMENTS
    return directory / f"upload{suffix if is_refused else ''}"


class Workspace:
    """Loads documents from `store` on demand. A reference is never stored."""

    def __init__(self, store: Store) -> None:
        pyvips.cache_set_max(0)  # The operation cache would keep closed images in memory.
        self.store = store
        self._lock = threading.RLock()  # Acquired before any document's lock, and the store's.
        self._document: Document | None = None
        self._reference: Document | None = None

    def add_photo(self, path: Path, name: str, is_reference: bool = False) -> tuple[Document, str]:
        """Open the file at a `get_upload_path`, and return it with any notes on its decoding."""
        name = clean_name(name)
        with self._lock:  # One decoding at a time bounds the memory.
            try:
                header, image = read_header(path), read_image(path)
                validate_image(image.pixels, image.has_alpha)
            except InputError as error:
                raise InputError(f"{name}: {str(error).removeprefix(f'{path}: ')}") from error
            if is_reference:
                document = Document(make_id(), name, header.lossless_suffix, image)
                self._reference = document
            else:
                document_id = self.store.add_document(path, name)
                self._document = self._reference = None
                history = History(self.store, document_id, image)
                self._document = document = Document(
                    document_id, name, header.lossless_suffix, history
                )
                self.store.write_current_id(document_id)
                self._write_thumbnail(document)
        defer_memory_release()
        return document, "; ".join(header.notes)

    def add_sample(self) -> Document:
        """Open the demo's wall as a new document."""
        with self.store.make_temporary_directory() as directory:
            path = get_upload_path(directory, "")
            with translate_write_errors():
                path.write_bytes(encode_preview(render_wall_with_sign()[0]))
            return self.add_photo(path, "sample.png")[0]

    def open_local_file(self, source_path: Path) -> None:
        """Make a copy of a file current, or resume the work on the same name and content."""
        name = clean_name(source_path.name)
        try:
            digest = compute_file_digest(source_path)
        except OSError as error:
            raise InputError(f"{source_path}: {error.strerror}") from error
        for listing in self.store.list_documents():
            with contextlib.suppress(StorageError):
                manifest = self.store.read_manifest(listing.id)
                if (manifest.name, manifest.original_digest) == (name, digest):
                    self.store.write_current_id(self.load_document(listing.id).id)
                    return
        with self.store.make_temporary_directory() as directory:
            with translate_write_errors():
                path = shutil.copyfile(source_path, get_upload_path(directory, name))
            self.add_photo(path, name)

    def load_document(self, document_id: str, as_reference: bool = False) -> Document:
        """Return a document at its stored revision, which another server may have changed.

        One that is not in memory replaces the open document, or the reference if `as_reference`.
        """
        with self._lock:
            if document := self._find_loaded_document(document_id):
                return document
            name = self.store.read_manifest(document_id).name
            if not as_reference:
                self._document = None  # Frees its pixels before others are decoded.
            history = History(self.store, document_id)
            with translate_read_errors():
                suffix = read_header(self.store.locate_original(document_id)).lossless_suffix
            document = Document(document_id, name, suffix, history)
            if as_reference:
                self._reference = document
            else:
                self._document = document
            # A server that was killed just after an edit leaves an outdated thumbnail.
            defer_call(document_id, lambda: self._write_thumbnail(document))
            defer_memory_release()
            return document

    def delete_document(self, document_id: str) -> None:
        """Delete a reference, or a stored document with the reference that was opened for it."""
        with self._lock:
            reference = self._reference
            if reference and reference.id == document_id:
                self._reference = None
                if not reference.is_stored:
                    return
            if self._document and self._document.id == document_id:
                self._document = self._reference = None
            self.store.delete_document(document_id)
        defer_memory_release()

    def change_document(
        self, document: Document, change: Callable[[History], Sequence[Step]]
    ) -> Changes:
        """Call `document.change_history`, and keep the stored thumbnail current."""
        changes = document.change_history(change)
        if changes["image"]:
            defer_call(document.id, lambda: self._write_thumbnail(document))
        return changes

    def read_thumbnail(self, document_id: str) -> bytes | None:
        """Return a PNG thumbnail if there is one, without loading the document."""
        with self._lock:
            document = self._find_loaded_document(document_id)
        return document.encode_thumbnail() if document else self.store.read_thumbnail(document_id)

    def _write_thumbnail(self, document: Document) -> None:
        self.store.write_thumbnail(document.id, document.encode_thumbnail())

    def _find_loaded_document(self, document_id: str) -> Document | None:
        for document in (self._document, self._reference):
            if document and document.id == document_id:
                with document.lock:
                    if not document.is_stored or document.history.is_current():
                        return document
        return None
