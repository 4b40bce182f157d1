"""Time every task through the command line and the library, and print a Markdown table.

The inputs are synthetic: a tiled floor in perspective, with a ball on it and a blurred far end.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np

SIZES = {"256": (256, 256), "512": (512, 512), "2000": (2000, 1500), "24MP": (6000, 4000)}
TASKS = [
    "complete",
    "remove",
    "remove_shadow",
    "segment",
    "remap",
    "classify",
    "detect",
    "rectify_plane",
    "tile",
    "group",
    "synthesize",
    "edit",
]
_IMAGE_COUNT = 3  # Images in a directory run.


def render_floor(size: tuple[int, int], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a BGR image of `size` (width, height), and the mask of the ball: 1/8 of its area."""
    rng, (width, height) = np.random.default_rng(seed), size
    x = np.linspace(-1, 1, width, dtype=np.float32)[None] * width / height
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    depth = (1 + 0.25 * y) / float(rng.uniform(4.5, 6))
    u, v = (x + 0.1 * y) / depth, (y - 0.1 * x) / depth
    tile_gains = rng.uniform(0.88, 1.08, (64, 64)).astype(np.float32)
    shading = tile_gains[np.floor(v).astype(int), np.floor(u).astype(int)] * (1 + 0.1 * x)
    color_index = np.where(
        (u % 1 < 0.1) | (v % 1 < 0.1), 0, 1 + (abs(u % 1 - 0.55) + abs(v % 1 - 0.55) < 0.3)
    )
    ball_mask = np.hypot(x - 0.2, y - 0.2) < 0.4 * np.sqrt(width / height)
    colors = np.float32([[60, 60, 70], [170, 190, 200], [140, 90, 40], [30, 40, 200]])
    image = colors[np.where(ball_mask, 3, color_index)] * shading[..., None]
    image[: height // 4] = cv2.blur(image[: height // 4], (height // 70,) * 2)
    image += 3 * rng.standard_normal(image.shape, np.float32)
    return image.clip(0, 255).astype(np.uint8), ball_mask * np.uint8(255)


def write_inputs(directory: Path, sizes: list[str]) -> None:
    for size in sizes:
        (directory / size).mkdir()
        for seed in range(_IMAGE_COUNT):
            image, ball_mask = render_floor(SIZES[size], seed)
            cv2.imwrite(str(directory / size / f"{seed}.jpg"), image)
        cv2.imwrite(str(directory / f"{size}.png"), ball_mask)


def time_command(
    task: str, directory: Path, size: str, image_name: str, cache_name: str
) -> tuple[float, float]:
    """Return the seconds and peak GiB of one command. An empty `image_name` runs the directory."""
    flags = [
        f"--task={task}",
        f"--image={directory / size / image_name}",
        f"--output={directory / 'out'}/",
    ]
    flags += [f"--mask={directory / size}.png"] * (task in ("complete", "remove_shadow", "edit"))
    flags += [f"--paint={directory / size / '1.jpg'}"] * (task == "edit")
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "npp_jax.main", *flags],
        env=os.environ
        | {"HF_HOME": _get_hub_cache(), "XDG_CACHE_HOME": str(directory / cache_name)},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{task} failed at {size}")
    return time.perf_counter() - start_time, usage.ru_maxrss / 2 ** (
        30 if sys.platform == "darwin" else 20
    )


def _get_hub_cache() -> str:
    """Return the Hugging Face cache directory, which cold runs keep so as not to download."""
    from huggingface_hub.constants import HF_HOME

    return HF_HOME


def time_library(task: str, directory: Path, sizes: list[str]) -> list[float]:
    """Return the seconds of one call at each size, after a warm-up call."""
    os.environ |= {"HF_HOME": _get_hub_cache(), "XDG_CACHE_HOME": str(directory / task)}
    import npp_jax
    from npp_jax.runtime.environment import configure_jax

    configure_jax()
    durations = []
    for size in [sizes[0], *sizes]:
        image, reference = (cv2.imread(str(directory / size / f"{seed}.jpg")) for seed in (0, 1))
        ball_mask = cv2.imread(f"{directory / size}.png", cv2.IMREAD_GRAYSCALE)
        paints = [npp_jax.Paint(ball_mask, reference)]
        arguments = {"complete": [ball_mask], "remove_shadow": [ball_mask], "edit": [paints]}.get(
            task, []
        )
        start_time = time.perf_counter()
        getattr(npp_jax, task)(image, *arguments)
        durations.append(time.perf_counter() - start_time)
    return durations[1:]


def run_in_subprocess(function, *arguments):
    """Call `function` in a new process, because a child's peak memory includes its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--cold", nargs="*", default=["512"], choices=SIZES, help="sizes (512)")
    options = parser.parse_args()
    print(
        "| Task | Size | Cold | Warm | In a directory | Library | Peak GiB |\n" + "|---" * 7 + "|"
    )
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        run_in_subprocess(write_inputs, directory, options.sizes)
        for task in options.tasks:
            # The first cold run fills the cache that the warm runs use.
            cold_results = {
                size: time_command(
                    task, directory, size, "0.jpg", f"{task}{size}" if index else task
                )
                for index, size in enumerate(name for name in options.sizes if name in options.cold)
            }
            library_times = run_in_subprocess(time_library, task, directory, options.sizes)
            for size, library_time in zip(options.sizes, library_times, strict=True):
                warm_time, peak_memory = time_command(task, directory, size, "0.jpg", task)
                time_per_image = time_command(task, directory, size, "", task)[0] / _IMAGE_COUNT
                cold_text = f"{cold_results[size][0]:.1f}" if size in cold_results else ""
                peak_memory = max(peak_memory, cold_results.get(size, (0, 0))[1])
                print(
                    f"| {task} | {size} | {cold_text} | {warm_time:.1f} | {time_per_image:.1f} "
                    f"| {library_time:.2f} | {peak_memory:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
