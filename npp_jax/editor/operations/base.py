"""The interface of an operation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from npp_jax.config import Config
from npp_jax.editor.document import Document
from npp_jax.errors import InputError
from npp_jax.files.documents.manifest import Entry
from npp_jax.files.documents.steps import State, Step
from npp_jax.types import Progress


class Context(NamedTuple):
    """What an operation may read. It must change none of it."""

    document: Document
    config: Config
    progress: Progress
    load_reference: Callable[[str], Document]

    def make_task_arguments(self, state: State) -> dict[str, Any]:
        """Return the keyword arguments that the library's tasks share."""
        return {
            "image": state.image.pixels,
            "has_alpha": state.image.has_alpha,
            "config": self.config,
            "progress": self.progress,
        }

    def make_base_state(self, replaces_last: bool) -> State:
        """Return the state to which the new step applies."""
        with self.document.lock:
            document = self.document
            return document.history.make_previous_state() if replaces_last else document.state

    def is_last_operation(self, operation: str) -> bool:
        entry = self.document.manifest.last_entry
        return entry is not None and entry.operation == operation


class Outcome(NamedTuple):
    """The result of an operation, which takes effect only if its job is not cancelled."""

    message: str
    entry: Entry | None = None  # To add to the history, with `steps`.
    steps: Sequence[Step] = ()
    replaces_last: bool = False
    result: dict[str, Any] | None = None  # For the page.
    keep_result: Callable[[], None] | None = None  # Sets attributes of the document.


def get_mask(state: State, name: str = "selection") -> np.ndarray | None:
    """Return a mask, or None if it is empty."""
    return state.masks[name] if state.masks[name].any() else None


def require_selection(state: State, purpose: str) -> np.ndarray:
    """Return the selection. Raises InputError, citing `purpose`, if it is empty."""
    if (selection := get_mask(state)) is None:
        raise InputError(f"nothing is selected; first select {purpose}")
    return selection
