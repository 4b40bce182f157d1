"""--task=classify: decide whether an image is periodic."""

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    format_summary,
    make_task_arguments,
)
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.records import serialize_json
from npp_jax.tasks.classify import classify


def run_task(context: CommandContext) -> CommandResult:
    """Classify one image. The report shows the lattice if the image is periodic."""
    result = classify(**make_task_arguments(context))
    record = {"periodic": result.periodic, "score": round(result.score, 4)}

    def draw_report() -> DecodedImage:
        lines = result.lattice_lines() if result.periodic else []
        overlay = reports.draw_lines(
            reports.make_preview(context.image), lines, context.image.pixels.shape
        )
        return reports.arrange_panels([(result.summary(), overlay)])

    return CommandResult(
        format_summary(context.mask, result.summary()),
        {"output": lambda: serialize_json(record), "report": draw_report},
    )
