"""--task=render: render a saved model as an 8-bit image."""

from pathlib import Path

import numpy as np

from npp_jax.cli.jobs import check_format_size, resolve_single_output
from npp_jax.cli.options import Options
from npp_jax.cli.request_digest import compute_request_digest
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.encoding import encode_image
from npp_jax.files.models import load_model
from npp_jax.files.provenance import write_result


def run_task(options: Options) -> str:
    """Write the image, at --size or the model's own size, and return the result line."""
    model_path = Path(str(options.model_path))
    output_path = resolve_single_output(options, [model_path])
    model = load_model(model_path)
    width, height = options.task_arguments.get("size", model.size)
    check_format_size(output_path, width, height)
    pixels = np.rint(255 * model.render((width, height)).clip(0, 1)).astype(np.uint8)
    content, notes = encode_image(
        DecodedImage(pixels, cmyk=pixels.shape[2] == 4),
        formats.OUTPUT_FORMATS[output_path.suffix.lower()],
    )
    request_digest = compute_request_digest(options, {"model": model_path})
    write_result(output_path, content, request_digest, options.overwrite)
    return f"{model_path} -> {output_path}: {'; '.join([f'{width} x {height} pixels', *notes])}"
