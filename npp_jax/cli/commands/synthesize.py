"""--task=synthesize: generate a texture of any size from an image."""

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    format_summary,
    make_task_arguments,
)
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.tasks.synthesize import synthesize


def run_task(context: CommandContext) -> CommandResult:
    """Synthesize one texture. The report tints the pixels outside the source region."""
    result = synthesize(**make_task_arguments(context))
    texture = context.image.replace_canvas(result.image)

    def draw_report() -> DecodedImage:
        overlay = reports.draw_mask(reports.make_preview(context.image), ~result.region)
        panels = [
            ("learned from the untinted part", overlay),
            (result.summary(), reports.make_preview(texture)),
        ]
        if result.reconstruction is not None:
            reconstruction = context.image.replace_pixels(result.reconstruction)
            panels.append(("reconstruction", reports.make_preview(reconstruction)))
        return reports.arrange_panels(panels)

    return CommandResult(
        format_summary(result.region, result.summary()),
        {"output": lambda: texture, "report": draw_report},
    )
