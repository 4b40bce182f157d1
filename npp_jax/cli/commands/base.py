"""The interface of a per-image command, and helpers for implementing it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from npp_jax.cli.options import Options
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.imaging.masks import format_coverage
from npp_jax.types import Progress

# Bytes are written unchanged. None removes any earlier result, and the summary says why.
type OutputFactory = Callable[[], DecodedImage | bytes | None]


class CommandContext(NamedTuple):
    """The options and decoded inputs for one image. Masks are (H, W) bool."""

    options: Options
    progress: Progress
    image: DecodedImage
    stem: str  # The image's file name without its suffix.
    mask: np.ndarray | None  # After --invert_mask and --grow_mask.
    source_mask: np.ndarray | None
    plane_masks: list[np.ndarray]
    displacements: dict[str, Any]  # By flag: lattice bases, best first.
    auxiliary_images: dict[str, DecodedImage]  # By flag: material maps, or the layout.
    select_mask: np.ndarray | None = None


class CommandResult(NamedTuple):
    """The result for one image."""

    summary: str  # For the result line.
    # By output flag. A factory is called only if its flag is set.
    output_factories: Mapping[str, OutputFactory]


type Command = Callable[[CommandContext], CommandResult]


def make_task_arguments(context: CommandContext) -> dict[str, Any]:
    """Return the keyword arguments for the library's task function."""
    options = context.options
    return {
        "image": context.image.pixels,
        "mask": context.mask,
        "has_alpha": context.image.has_alpha,
        "corners": options.corners,
        "displacements": context.displacements.get("displacements"),
        "planes": context.plane_masks,
        "config": options.config,
        "seed": options.seed,
        "progress": context.progress,
        **({"grow": options.grow_mask} if options.task.grows_detected_mask else {}),
        **options.task_arguments,
    }


def make_retouch_result(
    context: CommandContext, pixels: np.ndarray, changed_mask: np.ndarray, summary: str
) -> CommandResult:
    """Return the result of a task whose (H, W, C) `pixels` differ only within `changed_mask`."""
    retouched = context.image.replace_pixels(pixels)

    def draw_report() -> DecodedImage:
        preview = reports.make_preview(context.image)
        overlay = reports.draw_mask(preview, changed_mask)
        return reports.arrange_panels(
            [("input", preview), (summary, overlay), ("result", reports.make_preview(retouched))]
        )

    return CommandResult(
        format_summary(context.mask, summary),
        {
            "output": lambda: retouched,
            "layer": lambda: retouched.extract_layer(changed_mask),
            "save_mask": lambda: DecodedImage.from_mask(changed_mask),
            "report": draw_report,
        },
    )


def format_inversion_advice(options: Options) -> str:
    """Return the change to the command that inverts --mask."""
    return f"{'omit' if options.invert_mask else 'add'} --invert_mask"


def format_summary(mask: np.ndarray | None, summary: str) -> str:
    """Prefix `summary` with the coverage of `mask`, if there is one."""
    return summary if mask is None else f"{format_mask_coverage(mask)}; {summary}"


def format_mask_coverage(mask: np.ndarray) -> str:
    """Describe the selected fraction of `mask`."""
    return f"{format_coverage(mask)} selected"
