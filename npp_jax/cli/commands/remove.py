"""--task=remove: remove selected objects, or the anomalies of a pattern, with their shadows."""

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    make_retouch_result,
    make_task_arguments,
)
from npp_jax.cli.commands.selection import make_selection_arguments
from npp_jax.tasks.remove import remove


def run_task(context: CommandContext) -> CommandResult:
    """Remove the objects from one image."""
    result = remove(**make_task_arguments(context), **make_selection_arguments(context))
    return make_retouch_result(context, result.image, result.mask, result.summary())
