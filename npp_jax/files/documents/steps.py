"""The state of an edited image, and the reversible steps that change it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.metadata import ICC_PROFILE
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.types import Box

MASK_NAMES = ("selection", "source", "changed")


class State(NamedTuple):
    """An image and its (H, W) boolean masks, by the names in `MASK_NAMES`."""

    image: DecodedImage
    masks: dict[str, np.ndarray]

    @classmethod
    def from_image(cls, image: DecodedImage) -> Self:
        """Return a state that refers to the pixels of `image`, and has empty masks."""
        return cls(image, {name: np.zeros(image.pixels.shape[:2], bool) for name in MASK_NAMES})


class Region(NamedTuple):
    """A set of pixels: a box, and the boolean mask within it."""

    box: Box
    mask: np.ndarray

    @classmethod
    def from_mask(cls, mask: np.ndarray, top: int = 0, left: int = 0) -> Self:
        """Crop `mask`, whose first pixel is at (`left`, `top`), to a copy of its bounding box."""
        rows, columns = find_bounding_box(mask) if mask.size else np.s_[0:0, 0:0]
        box = np.s_[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]
        return cls(box, mask[rows, columns].copy())


class Patch(NamedTuple):
    """The (N, C) values of the N pixels of `region`, in row-major order."""

    region: Region
    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class Step:
    """A change to a `State`. Its fields apply in this order."""

    canvas: np.ndarray | None = None  # (H, W, C) pixels that replace the image and empty its masks.
    margins: tuple[int, ...] | None = None  # Zeros added at the left, top, right and bottom.
    expands_gray: bool = False  # Whether gray becomes RGB.
    patch: Patch | None = None
    toggles: dict[str, Region] = field(default_factory=dict)  # By mask: the pixels to invert.

    @property
    def is_reshaping(self) -> bool:
        """Whether the step replaces the arrays, so that `revert_step` cannot undo it."""
        return self.canvas is not None or self.margins is not None or self.expands_gray

    @property
    def changes_pixels(self) -> bool:
        return self.is_reshaping or self.patch is not None


def make_mask_step(name: str, toggled: Region) -> Step:
    """Return the step that inverts the `toggled` pixels of the mask `name`."""
    return Step(toggles={name: toggled} if toggled.mask.size else {})


def make_retouch_step(
    state: State, pixels: np.ndarray, changed: np.ndarray, margins: tuple[int, ...] | None = None
) -> Step:
    """Return the step that copies the `changed` pixels from `pixels`, and clears the selection."""
    step = Step(margins=margins, expands_gray=pixels.shape[2] > state.image.pixels.shape[2])
    image, masks = _reshape_state(state, step)
    box, mask = region = Region.from_mask(changed)
    toggles = {
        "selection": Region.from_mask(masks["selection"]),
        "changed": Region(box, mask & ~masks["changed"][box]),
    }
    return replace(
        step,
        patch=Patch(region, _gather_pixels(image.pixels, region), _gather_pixels(pixels, region)),
        toggles={name: toggled for name, toggled in toggles.items() if toggled.mask.size},
    )


def make_canvas_step(pixels: np.ndarray) -> Step:
    """Return the step that replaces the image by (H, W, C) `pixels`, which all count as changed."""
    return Step(pixels, toggles={"changed": Region.from_mask(np.ones(pixels.shape[:2], bool))})


def apply_step(state: State, step: Step) -> State:
    """Return the state after `step`. Unless it is reshaping, that is `state`, changed in place."""
    state = _reshape_state(state, step)
    if step.patch:
        _scatter_pixels(state.image.pixels, step.patch.region, step.patch.after)
    _toggle_masks(state, step)
    return state


def revert_step(state: State, step: Step, copy: bool = False) -> State:
    """Undo a step that is not reshaping: in place or, with `copy`, in copies of what it changed."""
    if copy:
        image, masks = state
        state = State(
            image.replace_pixels(image.pixels.copy()) if step.patch else image,
            masks | {name: masks[name].copy() for name in step.toggles},
        )
    if step.patch:
        _scatter_pixels(state.image.pixels, step.patch.region, step.patch.before)
    _toggle_masks(state, step)
    return state


def _reshape_state(state: State, step: Step) -> State:
    image, masks = state
    if step.canvas is not None:
        image, masks = State.from_image(image.replace_canvas(np.array(step.canvas, order="C")))
    if step.margins is not None:
        left, top, right, bottom = step.margins
        padding = (top, bottom), (left, right)
        image = image.replace_pixels(np.pad(image.pixels, (*padding, (0, 0))))
        masks = {name: np.pad(mask, padding) for name, mask in masks.items()}
    if step.expands_gray:
        pixels = image.pixels.take([0, 0, 0, 1][: 3 + image.has_alpha], 2)
        # A gray profile is invalid for RGB.
        image = replace(image, pixels=pixels, metadata=image.metadata.drop_block(ICC_PROFILE))
    return State(image, masks)


def _toggle_masks(state: State, step: Step) -> None:
    for name, (box, toggled) in step.toggles.items():
        state.masks[name][box] ^= toggled


def _view_as_records(pixels: np.ndarray) -> np.ndarray:
    """View each pixel as one element, which makes boolean indexing several times faster."""
    return pixels.view(f"V{pixels.shape[-1] * pixels.itemsize}")[..., 0]


def _gather_pixels(pixels: np.ndarray, region: Region) -> np.ndarray:
    records = _view_as_records(np.ascontiguousarray(pixels[region.box]))[region.mask]
    return records.view(pixels.dtype).reshape(-1, pixels.shape[2])


def _scatter_pixels(pixels: np.ndarray, region: Region, values: np.ndarray) -> None:
    values = np.ascontiguousarray(values.astype(pixels.dtype, casting="equiv", copy=False))
    _view_as_records(pixels)[region.box][region.mask] = _view_as_records(values)
