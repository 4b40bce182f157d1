"""--task=complete: fill the hole in an image."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from npp_jax.cli.commands.base import (
    CommandContext,
    CommandResult,
    OutputFactory,
    format_inversion_advice,
    format_mask_coverage,
    format_summary,
    make_task_arguments,
)
from npp_jax.errors import InputError
from npp_jax.files import reports
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.imaging.input_image import validate_image
from npp_jax.imaging.masks import dilate_mask
from npp_jax.pipeline.limits import validate_extension
from npp_jax.tasks.complete import Completion, complete

_MAX_PLAUSIBLE_HOLE_FRACTION = 0.9


def run_task(context: CommandContext) -> CommandResult:
    """Fill the pixels that --mask selects or, without it, the transparent or NaN pixels."""
    image, extend = context.image, context.options.task_arguments.get("extend")
    notices = _check_mask_polarity(context)
    if context.mask is None:
        erased_mask = validate_image(image.pixels, image.has_alpha).find_erased_pixels()
        if not image.has_alpha and extend is None and not erased_mask.any():
            raise InputError("the image has no alpha channel; mark the hole with --mask")
        if context.options.grow_mask:
            context = context._replace(mask=dilate_mask(erased_mask, context.options.grow_mask))
    completion = complete(
        **make_task_arguments(context),
        source=context.source_mask,
        checkpoints=context.options.checkpoint_directory,
    )
    filled = image.replace_pixels(completion.image)
    summary = (
        completion.summary() if completion.hole.any() else "nothing to fill, so it is unchanged"
    )
    model_bytes = None
    if "save_model" in context.options.output_paths:
        try:
            model_bytes = _encode_model(completion)
        except InputError as error:  # The fill is valid without a model.
            notices.append(f"--save_model was not written: {error}")
    output_factories: dict[str, OutputFactory] = {
        "report": lambda: _draw_report(_pad_image(image, extend), filled, completion),
        "save_model": lambda: model_bytes,
    }
    for number, pixels in enumerate((completion.image, *completion.variants), 1):
        suffix = f".{number}" if number > 1 else ""
        output_factories[f"output{suffix}"] = partial(image.replace_pixels, pixels)
        output_factories[f"layer{suffix}"] = partial(
            image.replace_pixels(pixels).extract_layer, completion.hole, keep_alpha=True
        )
    if completion.variants:
        summary += f"; {len(completion.variants) + 1} variants"
    summary = "; ".join([format_summary(completion.hole, summary), *notices])
    return CommandResult(summary, output_factories)


def _check_mask_polarity(context: CommandContext) -> list[str]:
    """Return a notice if --mask selects so much that it is probably inverted."""
    if context.mask is None or context.mask.mean() <= _MAX_PLAUSIBLE_HOLE_FRACTION:
        return []
    advice = format_inversion_advice(context.options)
    return [f"the hole is over {_MAX_PLAUSIBLE_HOLE_FRACTION:.0%}; if that is unintended, {advice}"]


def _pad_image(image: DecodedImage, extend: Sequence[int] | None) -> DecodedImage:
    """Add the margins of --extend to `image`, as zeros."""
    padding = validate_extension(extend, image.pixels.shape)
    return image.replace_pixels(np.pad(image.pixels, (*padding, (0, 0))))


def _encode_model(completion: Completion) -> bytes:
    from npp_jax.files.models import serialize_model  # Imported only for --save_model.

    return serialize_model(completion.model)


def _draw_report(image: DecodedImage, filled: DecodedImage, completion: Completion) -> DecodedImage:
    preview = reports.make_preview(image)
    lattice_overlay = reports.draw_lines(preview, completion.lattice_lines(), image.pixels.shape)
    return reports.arrange_panels(
        [
            (format_mask_coverage(completion.hole), reports.draw_mask(preview, completion.hole)),
            (completion.summary(), lattice_overlay),
            ("result", reports.make_preview(filled)),
        ]
    )
