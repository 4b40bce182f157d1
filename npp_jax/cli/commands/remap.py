"""--task=remap: restore the blurred part of a pattern."""

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    make_retouch_result,
    make_task_arguments,
)
from npp_jax.tasks.remap import remap


def run_task(context: CommandContext) -> CommandResult:
    """Deblur one image."""
    result = remap(**make_task_arguments(context))
    return make_retouch_result(context, result.image, result.blurred, result.summary())
