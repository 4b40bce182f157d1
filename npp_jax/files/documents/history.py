"""A stored document in memory: its current state, and changes that are saved before they apply."""

from collections.abc import Sequence

import numpy as np

from npp_jax.files.documents.manifest import Entry, Manifest, StorageError
from npp_jax.files.documents.steps import State, Step, apply_step, revert_step
from npp_jax.files.documents.store import (
    ConflictError,
    Store,
    compute_file_digest,
    make_id,
    translate_read_errors,
)
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.decoding import read_image


class History:
    """The state of a document at one revision. It is not thread-safe.

    Each method that changes it returns the steps that it reverted or applied. A step that is not
    reshaping changes the arrays of `state` in place.
    """

    def __init__(
        self, store: Store, document_id: str, original: DecodedImage | None = None
    ) -> None:
        """Load a document. `original` saves decoding its file again."""
        self._store, self._id = store, document_id
        with store.lock, translate_read_errors():
            self.manifest = store.read_manifest(document_id)
            if original is None:
                path = store.locate_original(document_id)
                if compute_file_digest(path) != self.manifest.original_digest:
                    raise StorageError("the original does not match original_digest")
                original = read_image(path)
            self.original = original
            self.state = self._replay_steps(self.manifest.position)

    def is_current(self) -> bool:
        """Return whether this is the stored revision. Raises StorageError if there is none."""
        return self._store.read_manifest(self._id).revision == self.manifest.revision

    def read_last_step(self) -> Step:
        """Return the step that an undo reverts. Raises ConflictError if there is none."""
        return self._read_step(self.manifest.last_entry, "undo")

    def make_previous_state(self) -> State:
        """Return the state before the last step, which may share unchanged arrays with `state`."""
        with self._store.lock:
            step = self.read_last_step()
            if step.is_reshaping:
                return self._replay_steps(self.manifest.position - 1)
        return revert_step(self.state, step, copy=True)

    def undo_step(self) -> list[Step]:
        manifest = self.manifest.make_revision(self.manifest.position - 1, self.manifest.entries)
        with self._store.lock:
            return self._commit_revision(manifest, self.read_last_step(), None, {})

    def redo_step(self) -> list[Step]:
        manifest = self.manifest.make_revision(self.manifest.position + 1, self.manifest.entries)
        with self._store.lock:
            step = self._read_step(self.manifest.next_entry, "redo")
            return self._commit_revision(manifest, None, step, {})

    def add_entry(self, entry: Entry, steps: Sequence[Step], replaces_last: bool) -> list[Step]:
        """Append `steps` to those of `entry`, apply its variant, and discard the redo history."""
        new_steps = {make_id(): step for step in steps}
        entry = entry.model_copy(update={"steps": (*entry.steps, *new_steps)})
        entries = (*self.manifest.entries[: self.manifest.position - replaces_last], entry)
        manifest = self.manifest.make_revision(len(entries), entries)
        with self._store.lock:
            reverted = self.read_last_step() if replaces_last else None
            applied = new_steps.get(entry.step_id) or self._read_step(entry, "apply")
            return self._commit_revision(manifest, reverted, applied, new_steps)

    def _commit_revision(
        self,
        manifest: Manifest,
        reverted: Step | None,
        applied: Step | None,
        new_steps: dict[str, Step],
    ) -> list[Step]:
        state = self.state
        if reverted and reverted.is_reshaping:
            state = self._replay_steps(self.manifest.position - 1)
        self._store.commit_revision(self._id, manifest, new_steps)
        if reverted and not reverted.is_reshaping:
            revert_step(state, reverted)
        # If this fails, `is_current` stays false, so the document is loaded again.
        self.state = apply_step(state, applied) if applied else state
        self.manifest = manifest
        return [step for step in (reverted, applied) if step]

    def _read_step(self, entry: Entry | None, action: str) -> Step:
        if entry is None:
            raise ConflictError(f"there is nothing to {action}")
        if not self.is_current():
            raise ConflictError
        return self._store.read_step(self._id, entry.step_id)

    def _replay_steps(self, position: int) -> State:
        pixels = np.array(self.original.pixels, order="C")
        state = State.from_image(self.original.replace_pixels(pixels))
        with translate_read_errors():
            for entry in self.manifest.entries[:position]:
                state = apply_step(state, self._store.read_step(self._id, entry.step_id))
        return state
