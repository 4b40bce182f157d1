"""The directory of stored documents, which several processes may share.

A change writes its new files first, and takes effect when it replaces the manifest. Changes hold
`Store.lock`, and so must any reader of more than one file.
"""

import contextlib
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from npp_jax.errors import InputError
from npp_jax.files.documents.manifest import (
    ID_PATTERN,
    Manifest,
    NewerFormatError,
    StorageError,
    parse_manifest,
)
from npp_jax.files.documents.step_files import read_step, serialize_step
from npp_jax.files.documents.steps import Step
from npp_jax.runtime.atomic_write import write_atomically

_MANIFEST_NAME, _ORIGINAL_NAME, _THUMBNAIL_NAME = "document.json", "original", "thumbnail.png"


class MissingDocumentError(StorageError):
    """There is no document with the requested ID."""

    def __init__(self) -> None:
        super().__init__("this photo is no longer stored; open it again")


class ConflictError(StorageError):
    """A change does not apply to the current state of its document."""

    def __init__(
        self, message: str = "this photo was changed in another window; try again"
    ) -> None:
        super().__init__(message)


class WriteError(StorageError):
    """A file of the store cannot be written."""


class Listing(NamedTuple):
    """The summary of a stored document."""

    id: str
    name: str
    modified: datetime
    size_bytes: int
    edit_count: int
    error: str | None  # Why its manifest cannot be read.


def make_id() -> str:
    """Return a random ID for a document or a step."""
    return secrets.token_hex(8)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def translate_read_errors() -> Iterator[None]:
    """Report a failure to read or replay stored work as a StorageError."""
    try:
        yield
    except (MemoryError, MissingDocumentError, NewerFormatError):
        raise
    except Exception as error:  # JSON, ZIP and NumPy share no exception type for invalid data.
        raise StorageError("the stored work on this photo is damaged and cannot be read") from error


@contextlib.contextmanager
def translate_write_errors() -> Iterator[None]:
    """Report a failure to write, such as a full disk, as a WriteError."""
    try:
        yield
    except (OSError, InputError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if isinstance(error, StorageError) or not isinstance(cause, OSError):
            raise
        message = f"this could not be saved ({cause.strerror}); earlier work is unchanged"
        raise WriteError(message) from error


class Store:
    """The stored documents under `directory`, which is created with mode 0700."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._documents, self._temporary = directory / "documents", directory / "temporary"
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if not any(directory.iterdir()):  # A directory with other uses keeps its mode.
            directory.chmod(0o700)
        for path in (self._documents, self._temporary):
            path.mkdir(0o700, exist_ok=True)
            path.chmod(0o700)
        self.lock = FileLock(directory / "lock", poll_interval=0.005)
        self.remove_abandoned_files()

    @contextlib.contextmanager
    def make_temporary_directory(self) -> Iterator[Path]:
        """Yield an empty directory, and delete it afterward unless `add_document` moved it."""
        path = self._temporary / make_id()
        # The lock ends with this process, which tells other processes that `path` is abandoned.
        with contextlib.ExitStack() as stack:
            with translate_write_errors(), self.lock:
                stack.callback(path.with_suffix(".lock").unlink, missing_ok=True)
                stack.enter_context(FileLock(path.with_suffix(".lock"), thread_local=False))
                path.mkdir(0o700)
                stack.callback(shutil.rmtree, path, ignore_errors=True)
            yield path

    def remove_abandoned_files(self) -> None:
        """Delete what killed processes left in the temporary directory."""
        with self.lock:
            for name in {path.stem for path in self._temporary.iterdir()}:
                if re.fullmatch(ID_PATTERN, name):
                    lock_path = self._temporary / f"{name}.lock"
                    with contextlib.suppress(OSError):  # It includes the lock's TimeoutError.
                        with FileLock(lock_path, blocking=False):
                            shutil.rmtree(self._temporary / name, ignore_errors=True)
                        lock_path.unlink()

    def add_document(self, path: Path, name: str) -> str:
        """Store the file `path`, which is alone in a temporary directory, and return its ID."""
        document_id = make_id()
        with translate_write_errors():
            path = path.replace(path.with_name(_ORIGINAL_NAME))
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            manifest = Manifest(name=name, original_digest=compute_file_digest(path))
            write_atomically(path.with_name(_MANIFEST_NAME), manifest.model_dump_json().encode())
            path.parent.replace(self._documents / document_id)
        return document_id

    def delete_document(self, document_id: str) -> None:
        """Delete every file of a document, whether or not it can be read."""
        with self.lock, translate_write_errors():
            directory = self._locate_document(document_id)
            shutil.rmtree(directory.replace(self._temporary / make_id()))
            self.remove_abandoned_files()

    def list_documents(self) -> list[Listing]:
        """Return the documents, most recently changed first."""
        with self.lock:
            paths = [path for path in self._documents.iterdir() if self.has_document(path.name)]
            listings = [self._summarize_document(path) for path in paths]
        return sorted(listings, key=lambda listing: listing.modified, reverse=True)

    def has_document(self, document_id: str) -> bool:
        is_valid = re.fullmatch(ID_PATTERN, document_id) is not None
        return is_valid and (self._documents / document_id).is_dir()

    def read_manifest(self, document_id: str) -> Manifest:
        with translate_read_errors():
            return parse_manifest(
                (self._locate_document(document_id) / _MANIFEST_NAME).read_bytes()
            )

    def locate_original(self, document_id: str) -> Path:
        return self._locate_document(document_id) / _ORIGINAL_NAME

    def read_step(self, document_id: str, step_id: str) -> Step:
        with translate_read_errors():
            return read_step(self._locate_document(document_id) / "steps" / f"{step_id}.npz")

    def commit_revision(
        self, document_id: str, manifest: Manifest, new_steps: Mapping[str, Step]
    ) -> None:
        """Store `new_steps`, by ID, and `manifest`, and delete the steps that it does not list.

        Raises:
            ConflictError: `manifest` does not follow the stored revision.
            WriteError: A file cannot be written. The stored revision is then unchanged.
        """
        with self.lock, translate_write_errors():
            directory, stored = self._locate_document(document_id), self.read_manifest(document_id)
            if manifest.revision != stored.revision + 1:
                raise ConflictError
            try:
                for step_id, step in new_steps.items():
                    write_atomically(directory / "steps" / f"{step_id}.npz", serialize_step(step))
                write_atomically(directory / _MANIFEST_NAME, manifest.model_dump_json().encode())
                stored = manifest
            finally:
                _remove_unlisted_files(directory, stored)

    def read_thumbnail(self, document_id: str) -> bytes | None:
        path = self._locate_document(document_id) / _THUMBNAIL_NAME
        return path.read_bytes() if path.is_file() else None

    def write_thumbnail(self, document_id: str, content: bytes) -> None:
        """Store a thumbnail if possible. A document is complete without one."""
        with self.lock, contextlib.suppress(InputError):
            write_atomically(self._locate_document(document_id) / _THUMBNAIL_NAME, content)

    def read_current_id(self) -> str | None:
        """Return the ID of the document that was opened last, if it still exists."""
        with contextlib.suppress(OSError, ValueError):
            if self.has_document(document_id := (self.directory / "current").read_text()):
                return document_id
        return None

    def write_current_id(self, document_id: str) -> None:
        """Record the open document if possible, so that a full disk still allows an export."""
        if document_id != self.read_current_id():
            with contextlib.suppress(InputError):
                write_atomically(self.directory / "current", document_id.encode())

    def _locate_document(self, document_id: str) -> Path:
        if not self.has_document(document_id):
            raise MissingDocumentError
        return self._documents / document_id

    def _summarize_document(self, directory: Path) -> Listing:
        size = sum(each.stat().st_size for each in directory.rglob("*") if each.is_file())
        dated_path = path if (path := directory / _MANIFEST_NAME).exists() else directory
        modified = datetime.fromtimestamp(dated_path.stat().st_mtime, UTC)
        try:
            manifest = self.read_manifest(directory.name)
        except StorageError as error:
            return Listing(directory.name, "Unreadable work", modified, size, 0, str(error))
        return Listing(directory.name, manifest.name, modified, size, manifest.edit_count, None)


def _remove_unlisted_files(directory: Path, manifest: Manifest) -> None:
    """Delete discarded steps, and the partial files of a killed process."""
    step_ids = {step_id for entry in manifest.entries for step_id in entry.steps}
    for path in (*directory.glob("steps/*"), *directory.glob(".*.part")):
        if path.stem not in step_ids:
            with contextlib.suppress(OSError):
                path.unlink()
