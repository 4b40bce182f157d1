"""An open photo: its state, its display tiles, and the results that are kept only in memory."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import npp_jax
from npp_jax.config import Config
from npp_jax.editor.library import import_tasks
from npp_jax.editor.schemas import VARIANT_COUNT
from npp_jax.errors import InputError
from npp_jax.files.documents.exports import list_suffixes
from npp_jax.files.documents.history import History
from npp_jax.files.documents.manifest import Manifest
from npp_jax.files.documents.steps import State, Step
from npp_jax.files.documents.store import ConflictError
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.display import ImageDisplay, MaskDisplay, estimate_value_range
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.types import Box

if TYPE_CHECKING:
    from npp_jax.pipeline.selection.embedding import ImageEmbedding

type Changes = dict[str, list[int] | None]  # By layer: left, top, right and bottom.

OPERATIONS_WITH_VARIANTS = ("fill", "extend")
_EDITABLE_LAYERS = ("image", "selection", "source")


class Texture(NamedTuple):
    """A tile and its material maps, by name."""

    image: DecodedImage
    maps: dict[str, DecodedImage]


class Document:
    """A stored photo with its `history`, or a reference photo, which has none and never changes.

    `lock` guards every attribute. A job reads `state` without it, since nothing else may change a
    document until its job has ended or is cancelled.
    """

    def __init__(
        self, document_id: str, name: str, lossless_suffix: str, content: History | DecodedImage
    ) -> None:
        self.id, self.name, self.lossless_suffix = document_id, name, lossless_suffix
        self.lock = threading.RLock()
        self._history = content if isinstance(content, History) else None
        self.state = content.state if isinstance(content, History) else State.from_image(content)
        self._original = content.original if isinstance(content, History) else content
        self._value_range = estimate_value_range(self._original)
        self._displays: dict[str, ImageDisplay | MaskDisplay] = {
            "original": ImageDisplay(self._original, self._value_range)
        }
        self._reset_displays()
        self.texture: Texture | None = None
        self.group_labels: np.ndarray | None = None
        self.previews: dict[str, bytes] = {}  # PNG files, by name.
        self.embedding_lock = threading.Lock()  # Held while embedding.
        self._embedding: ImageEmbedding | None = None
        self._pixel_version = 0

    @property
    def is_stored(self) -> bool:
        return self._history is not None

    @property
    def history(self) -> History:
        if self._history is None:
            raise ConflictError("a reference photo cannot be changed")
        return self._history

    @property
    def manifest(self) -> Manifest:
        if self._history is None:
            return Manifest(name=self.name, original_digest="")
        return self._history.manifest

    def render_tile(self, layer: str, level: int, column: int, row: int) -> np.ndarray:
        with self.lock:
            return self._displays[layer].render_tile(level, column, row)

    def encode_thumbnail(self) -> bytes:
        with self.lock:
            return self._image_display.encode_thumbnail()

    def change_history(self, change: Callable[[History], Sequence[Step]]) -> Changes:
        """Call `change`, which returns the steps that it applied or reverted, and update caches."""
        with self.lock:
            steps, old_shape = change(self.history), self.state.image.pixels.shape[:2]
            self.state = self.history.state
            if any(step.changes_pixels for step in steps):
                self._embedding = None
                self._pixel_version += 1
            if any(step.is_reshaping for step in steps):
                self._reset_displays()
                height, width = self.state.image.pixels.shape[:2]
                if (height, width) != old_shape or any(step.canvas is not None for step in steps):
                    self.group_labels = None
                    self.previews.pop("groups", None)
                return {layer: [0, 0, width, height] for layer in _EDITABLE_LAYERS}
            changes: Changes = {}
            for layer in _EDITABLE_LAYERS:
                boxes = [box for step in steps if (box := _get_changed_box(step, layer))]
                for box in boxes:
                    self._displays[layer].pyramid.invalidate_box(box)
                changes[layer] = _merge_boxes(boxes)
            return changes

    def embed_image(self, config: Config) -> "ImageEmbedding":
        """Return the embedding of the current pixels. The caller holds `embedding_lock`."""
        with self.lock:
            embedding, version, image = self._embedding, self._pixel_version, self.state.image
        if embedding is None:
            import_tasks("embed_image")
            embedding = npp_jax.embed_image(image.pixels, has_alpha=image.has_alpha, config=config)
            with self.lock:
                if version == self._pixel_version:  # An edit may overlap a background embedding.
                    self._embedding = embedding
        return embedding

    def prepare_embedding(self, config: Config) -> None:
        """Embed the image ahead of a click, which reports any error."""
        with contextlib.suppress(InputError, MemoryError), self.embedding_lock:
            self.embed_image(config)

    def make_record(self, changes: Changes | None = None, message: str = "") -> dict[str, Any]:
        """Return the JSON object that describes this document to the page."""
        with self.lock:
            manifest, (image, masks) = self.manifest, self.state
            last, shape = manifest.last_entry, image.pixels.shape
            variant = None
            if last and last.operation in OPERATIONS_WITH_VARIANTS:
                variant = {"index": last.variant, "count": VARIANT_COUNT}
            return {
                "id": self.id,
                "name": self.name,
                "width": shape[1],
                "height": shape[0],
                "original_width": self._original.pixels.shape[1],
                "original_height": self._original.pixels.shape[0],
                "revision": manifest.revision,
                "changes": dict.fromkeys(_EDITABLE_LAYERS) | (changes or {}),
                "selection_box": _merge_boxes([find_bounding_box(masks["selection"])]),
                "source_box": _merge_boxes([find_bounding_box(masks["source"])]),
                "undo_label": last and last.label,
                "redo_label": manifest.next_entry and manifest.next_entry.label,
                "is_edited": manifest.edit_count > 0,
                "variant": variant,
                "formats": {
                    "image": list_suffixes(shape, self.lossless_suffix),
                    "layer": list_suffixes(shape, self.lossless_suffix, needs_alpha=True),
                },
                "message": message,
            }

    def _reset_displays(self) -> None:
        self._image_display = ImageDisplay(self.state.image, self._value_range)
        self._displays["image"] = self._image_display
        for name in ("selection", "source"):
            self._displays[name] = MaskDisplay(self.state.masks[name])


def _get_changed_box(step: Step, layer: str) -> Box | None:
    region = (step.patch and step.patch.region) if layer == "image" else step.toggles.get(layer)
    return region.box if region else None


def _merge_boxes(boxes: Sequence[Box]) -> list[int] | None:
    """Return the left, top, right and bottom of the nonempty `boxes`, or None if there are none."""
    bounds = np.array([[x.start, y.start, x.stop, y.stop] for y, x in boxes if y.start < y.stop])
    return [*bounds[:, :2].min(0).tolist(), *bounds[:, 2:].max(0).tolist()] if len(bounds) else None
