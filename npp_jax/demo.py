"""Usage: python -m npp_jax.demo [DIRECTORY] [--overwrite]

Renders a wall with a sign in front of it, removes the sign, and writes the image, the mask, the
result and a before-and-after comparison to DIRECTORY (by default, demo).
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from npp_jax.cli.process import run_main
from npp_jax.cli.terminal import print_error
from npp_jax.errors import InputError
from npp_jax.files import reports
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.decoding import read_image
from npp_jax.files.images.encoding import encode_image
from npp_jax.files.provenance import compute_digest, write_result
from npp_jax.imaging.demo_scene import render_wall_with_sign
from npp_jax.main import main as run_command


def main(arguments: Sequence[str]) -> int:
    """Run the demo and return the exit status."""
    overwrite = "--overwrite" in arguments
    arguments = [argument for argument in arguments if argument != "--overwrite"]
    if len(arguments) > 1 or any(argument.startswith("-") for argument in arguments):
        print(__doc__, end="")
        return 0 if "--help" in arguments or "-h" in arguments else 1
    try:
        return _run_demo(Path(arguments[0] if arguments else "demo"), overwrite)
    except InputError as error:
        print_error(str(error))
        return 1


def _run_demo(directory: Path, overwrite: bool) -> int:
    # The prefix avoids overwriting the user's own wall.png or mask.png.
    image_path, mask_path, output_path, comparison_path = (
        directory / f"demo_{name}.png" for name in ("wall", "mask", "filled", "before_after")
    )
    image, mask = render_wall_with_sign()
    _write_png(DecodedImage(image), image_path, overwrite)
    _write_png(DecodedImage.from_mask(mask), mask_path, overwrite)

    arguments = [f"--image={image_path}", f"--mask={mask_path}", f"--output={output_path}"]
    arguments += ["--overwrite"] * overwrite
    print("python -m npp_jax.main", shlex.join(arguments), flush=True)
    if status := run_command(arguments):
        return status
    panels = [("before", image), ("after", read_image(output_path).pixels)]
    _write_png(reports.arrange_panels(panels), comparison_path, overwrite)
    print(f"Open {comparison_path} to compare.")
    return 0


def _write_png(image: DecodedImage, path: Path, overwrite: bool) -> None:
    write_result(path, encode_image(image, formats.PNG)[0], compute_digest(b"demo"), overwrite)


if __name__ == "__main__":
    run_main(main)
