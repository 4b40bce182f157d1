"""The manifest of a stored document: its name, and the order of its steps."""

import json
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from npp_jax.errors import InputError

FORMAT_VERSION = 1
ID_PATTERN = r"^[0-9a-f]{16}$"  # Of documents and steps. Only these become file names.


class StorageError(InputError):
    """Stored work cannot be read or written. The message names no path."""


class NewerFormatError(StorageError):
    """A document has a format version above `FORMAT_VERSION`."""


class Entry(BaseModel, frozen=True):
    """One item of the history."""

    operation: str
    label: str
    changes_pixels: bool = False
    corners: list[tuple[float, float]] | None = None  # Of a fill, for its variants.
    # Alternative steps from the same state. `variant` is the index of the one that applies.
    steps: tuple[Annotated[str, Field(pattern=ID_PATTERN)], ...] = ()
    variant: int = Field(default=0, ge=0)

    @property
    def step_id(self) -> str:
        return self.steps[self.variant]


class Manifest(BaseModel, frozen=True):
    """The contents of document.json."""

    version: int = Field(default=FORMAT_VERSION, ge=1)
    name: str
    original_digest: str  # SHA-256, in hexadecimal.
    revision: int = 0
    position: int = Field(default=0, ge=0)  # The count of applied entries. The rest can be redone.
    entries: tuple[Entry, ...] = ()

    @model_validator(mode="after")
    def _validate_indices(self) -> Self:
        if self.position > len(self.entries) or any(
            e.variant >= len(e.steps) for e in self.entries
        ):
            raise ValueError("position or variant is out of range")
        return self

    @property
    def last_entry(self) -> Entry | None:
        """The entry that an undo reverts."""
        return self.entries[self.position - 1] if self.position else None

    @property
    def next_entry(self) -> Entry | None:
        """The entry that a redo applies."""
        return self.entries[self.position] if self.position < len(self.entries) else None

    @property
    def edit_count(self) -> int:
        """The number of applied entries that change pixels."""
        return sum(entry.changes_pixels for entry in self.entries[: self.position])

    def make_revision(self, position: int, entries: tuple[Entry, ...]) -> Self:
        """Return the next revision, with another history."""
        update = {"revision": self.revision + 1, "position": position, "entries": entries}
        return self.model_copy(update=update)


def parse_manifest(content: bytes) -> Manifest:
    """Parse document.json. Raises NewerFormatError, or another exception if it is damaged."""
    record = json.loads(content)
    if record["version"] > FORMAT_VERSION:
        raise NewerFormatError(
            f"this work was stored by a newer version of npp_jax (format {record['version']}, "
            f"not {FORMAT_VERSION}); upgrade to open it"
        )
    return Manifest.model_validate(record)
