"""--task=remove_shadow: relight cast shadows."""

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    make_retouch_result,
    make_task_arguments,
)
from npp_jax.tasks.remove_shadow import remove_shadow


def run_task(context: CommandContext) -> CommandResult:
    """Relight one image."""
    result = remove_shadow(**make_task_arguments(context))
    return make_retouch_result(context, result.image, result.mask, result.summary())
