"""Usage: python benchmarks/synthesis_scaling.py IMAGE [--sides 1024 2048 4096 8192]

Prints the CPU time and the peak memory of `synthesize` at each output size, as a Markdown table.
"""

import argparse
import resource
import time
from collections.abc import Sequence
from pathlib import Path

from npp_jax.cli.process import run_main
from npp_jax.files.images.decoding import read_image


def main(arguments: Sequence[str]) -> int:
    from npp_jax.tasks.synthesize import (
        synthesize,  # Imports JAX, so it follows `run_main`'s setup.
    )

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--sides", type=int, nargs="+", default=[1024, 2048, 4096, 8192])
    options = parser.parse_args(arguments)
    pixels = read_image(options.image).pixels
    synthesize(pixels, size=(64, 64))  # Compiles the pattern search.
    print("| Side | CPU seconds | Per megapixel | Peak memory (GB) |\n|---|---|---|---|")
    for side in sorted(options.sides):  # Ascending, because the peak is that of the process.
        start_time = time.process_time()
        synthesize(pixels, size=(side, side))
        seconds = time.process_time() - start_time
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # KiB on Linux.
        print(f"| {side} | {seconds:.1f} | {seconds * 1e6 / side**2:.2f} | {gigabytes:.1f} |")
    return 0


if __name__ == "__main__":
    run_main(main)
