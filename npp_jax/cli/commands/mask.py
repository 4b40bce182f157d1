"""--task=mask: generate a test mask by one of the paper's evaluation protocols."""

import os

from npp_jax.cli.commands.base import CommandContext, CommandResult, format_mask_coverage
from npp_jax.evaluation.protocols import make_protocol_mask
from npp_jax.files.images.decoded_image import DecodedImage


def run_task(context: CommandContext) -> CommandResult:
    """Generate the mask for one image."""
    # The seed includes the file name, so that images of equal size get different holes.
    seed = [context.options.seed, *os.fsencode(context.stem)]
    mask = make_protocol_mask(str(context.options.protocol), context.image.pixels.shape, seed)
    return CommandResult(
        format_mask_coverage(mask), {"output": lambda: DecodedImage.from_mask(mask)}
    )
