"""The object that --select_mask, --select_points and --exclude_points select."""

from typing import Any

import numpy as np

from npp_jax.cli.commands.base import CommandContext
from npp_jax.tasks.select_object import select_object


def make_selection_arguments(context: CommandContext) -> dict[str, Any]:
    """Return the three flags as keyword arguments of `select_object` and `segment`."""
    return {
        "select_mask": context.select_mask,
        "select_points": context.options.select_points,
        "exclude_points": context.options.exclude_points,
    }


def compute_selected_mask(context: CommandContext) -> np.ndarray | None:
    """Return the (H, W) mask of the selected objects, or None if no selection flag is set."""
    if not context.options.has_selection:
        return None
    return select_object(
        context.image.pixels,
        has_alpha=context.image.has_alpha,
        config=context.options.config,
        progress=lambda stage, _: context.progress(stage, 0),
        **make_selection_arguments(context),
    ).mask
