"""The values of --task, with the flags and outputs of each."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from npp_jax.config import Config
from npp_jax.files.images import formats

# Inputs that are tiled with the image. --material_maps estimates those that are not given.
MATERIAL_MAP_FLAGS = ("normal", "roughness", "height", "occlusion")
AUXILIARY_IMAGE_FLAGS = (*MATERIAL_MAP_FLAGS, "layout")  # Decoded as images, not as masks.
HINT_FLAGS = ("corners", "displacements", "planes")  # Each replaces the pattern search.

_SELECTION_FLAGS = ("select_points", "select_mask", "exclude_points")
_MASK_FLAGS = ("mask", "grow_mask")
_SEARCH_FLAGS = (*_MASK_FLAGS, "geometry", *HINT_FLAGS)


class OutputSpec(NamedTuple):
    """The file type of one output flag."""

    suffixes: tuple[str, ...]  # The allowed suffixes. The first is used in an output directory.
    # Whether it keeps the input's depth and channels, which then select the suffix in a directory.
    matches_input: bool = False


class TaskSpec(NamedTuple):
    """The command-line interface of one task.

    Attributes:
        summary: The description in --help.
        module: The module that defines `run_task`.
        outputs: The file type of each output flag.
        required_flags: The required flags other than --output.
        optional_flags: The optional flags, except those that every task accepts.
        is_per_image: If true, `run_task` is a `base.Command`. Otherwise it takes only the options,
            writes one file for all inputs, and returns the result line.
        derives_mask: Whether the task derives a mask from the image, so that --grow_mask has an
            effect without --mask.
        grows_detected_mask: Whether --grow_mask dilates the detected mask instead of --mask.
        uses_geometry: For a task that lists --geometry, whether it reads it under a given config.
        precompiled_stages: Which of "search" and "fit" to compile in the background at startup.
    """

    summary: str
    module: str
    outputs: dict[str, OutputSpec]
    required_flags: tuple[str, ...] = ("image",)
    optional_flags: tuple[str, ...] = ()
    is_per_image: bool = True
    derives_mask: bool = False
    grows_detected_mask: bool = False
    uses_geometry: Callable[[Config], bool] = lambda config: True
    precompiled_stages: tuple[str, ...] = ()

    @property
    def accepted_flags(self) -> set[str]:
        """All the task-specific flags that this task accepts."""
        return {*self.required_flags, *self.optional_flags, *self.outputs}

    def load_command(self) -> Callable[..., Any]:
        """Import `module`, which may import JAX, and return its `run_task`."""
        return importlib.import_module(self.module).run_task


_IMAGE = OutputSpec(tuple(formats.OUTPUT_FORMATS), matches_input=True)
_LAYER = OutputSpec(formats.ALPHA_SUFFIXES, matches_input=True)
_REPORT = OutputSpec(tuple(formats.OUTPUT_FORMATS))
_JSON = OutputSpec((".json",))
_PNG = OutputSpec((".png",))

TASKS = {
    "complete": TaskSpec(
        "fill the hole that --mask marks",
        "npp_jax.cli.commands.complete",
        {"output": _IMAGE, "layer": _LAYER, "report": _REPORT, "save_model": OutputSpec((".npp",))},
        optional_flags=(*_SEARCH_FLAGS, "source", "checkpoints", "extend", "wrap", "variant_count"),
        derives_mask=True,
        precompiled_stages=("search", "fit"),
    ),
    "remove": TaskSpec(
        "remove an object, selected or detected, with its shadow",
        "npp_jax.cli.commands.remove",
        {"output": _IMAGE, "layer": _LAYER, "report": _REPORT, "save_mask": _PNG},
        optional_flags=(*_SEARCH_FLAGS, *_SELECTION_FLAGS, "sensitivity"),
        derives_mask=True,
        grows_detected_mask=True,
        precompiled_stages=("search", "fit"),
    ),
    "remove_shadow": TaskSpec(
        "relight cast shadows, within --mask if there is one",
        "npp_jax.cli.commands.remove_shadow",
        {"output": _IMAGE, "layer": _LAYER, "report": _REPORT, "save_mask": _PNG},
        optional_flags=_SEARCH_FLAGS,
        precompiled_stages=("search",),
    ),
    "segment": TaskSpec(
        "write a mask of what interrupts the pattern",
        "npp_jax.cli.commands.segment",
        {"output": _PNG, "report": _REPORT, "score": _PNG},
        optional_flags=(*_SEARCH_FLAGS, *_SELECTION_FLAGS, "sensitivity"),
        derives_mask=True,
        grows_detected_mask=True,
        precompiled_stages=("search",),
    ),
    "remap": TaskSpec(
        "restore the blurred part from the sharp repeats",
        "npp_jax.cli.commands.remap",
        {"output": _IMAGE, "layer": _LAYER, "report": _REPORT, "save_mask": _PNG},
        optional_flags=(*_SEARCH_FLAGS, "panorama"),
        precompiled_stages=("search", "fit"),
    ),
    "rectify_plane": TaskSpec(
        "show a flat surface square-on",
        "npp_jax.cli.commands.rectify_plane",
        {"output": _IMAGE, "report": _REPORT, "save_mask": _PNG},
        optional_flags=(*_MASK_FLAGS, "corners"),
    ),
    "tile": TaskSpec(
        "make a texture that wraps without a seam",
        "npp_jax.cli.commands.tile",
        {"output": _IMAGE, "report": _REPORT},
        optional_flags=(
            *_SEARCH_FLAGS,
            *MATERIAL_MAP_FLAGS,
            "cells",
            "size",
            "wrap",
            "even_light",
            "convention",
            "material_maps",
        ),
        precompiled_stages=("search",),
    ),
    "group": TaskSpec(
        "split an image into regions of one texture each",
        "npp_jax.cli.commands.group",
        {"output": _PNG, "report": _REPORT},
        optional_flags=(*_MASK_FLAGS, "groups"),
    ),
    "synthesize": TaskSpec(
        "make a texture of any --size from an image or a part of it",
        "npp_jax.cli.commands.synthesize",
        {"output": _IMAGE, "report": _REPORT},
        optional_flags=(*_SEARCH_FLAGS, "size", "wrap", "group", "groups"),
        uses_geometry=lambda config: not config.tasks.published,  # The generator runs no search.
        precompiled_stages=("search",),
    ),
    "edit": TaskSpec(
        "--paint regions of a layout or an image with textures",
        "npp_jax.cli.commands.edit",
        {"output": _IMAGE, "layer": _LAYER, "report": _REPORT},
        required_flags=("image", "paint"),
        optional_flags=(*_MASK_FLAGS, "geometry", "layout", "groups", "keep_shading"),
        uses_geometry=lambda config: not config.tasks.published,  # It calls `synthesize`.
        precompiled_stages=("search",),
    ),
    "classify": TaskSpec(
        "write whether the image is periodic as JSON",
        "npp_jax.cli.commands.classify",
        {"output": _JSON, "report": _REPORT},
        optional_flags=_SEARCH_FLAGS,
        # The default classifier runs a fixed sequence of searches.
        uses_geometry=lambda config: config.tasks.published,
    ),
    "detect": TaskSpec(
        "write the pattern's periodicities as JSON",
        "npp_jax.cli.commands.detect",
        {"output": _JSON, "report": _REPORT},
        optional_flags=(*_SEARCH_FLAGS, "true_displacements"),
        precompiled_stages=("search",),
    ),
    "render": TaskSpec(
        "render a saved --model",
        "npp_jax.cli.commands.render",
        {"output": _IMAGE},
        required_flags=("model",),
        optional_flags=("size",),
        is_per_image=False,
    ),
    "mask": TaskSpec(
        "make a test mask by a --protocol",
        "npp_jax.cli.commands.mask",
        {"output": _PNG},
        required_flags=("image", "protocol"),
    ),
    "evaluate": TaskSpec(
        "score results against their --truth",
        "npp_jax.cli.commands.evaluate",
        {"output": OutputSpec((".csv", ".json"))},
        required_flags=("image", "truth"),
        optional_flags=(*_MASK_FLAGS, "metrics"),
        is_per_image=False,
    ),
}
