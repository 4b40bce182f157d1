"""Usage: PYTHONPATH=.:tests python benchmarks/editor.py [PHOTO]

Times the editor through its page in Chromium, and prints a Markdown table. Each time runs from the
input event until the page has drawn the result. Memory is read from /proc, so it needs Linux.
"""

import argparse
import re
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from timing import render_floor

from tests.editor.browser.driver import WAIT_UNTIL_IDLE, EditorPage, launch_chromium
from tests.editor.browser.server_process import ServerProcess

_WINDOW_SIZE = {"width": 1920, "height": 1080}
# As fractions of the longer side: on 6000 x 4000 pixels, a 60-pixel brush moves 180 pixels.
_BRUSH_DIAMETER, _STROKE_LENGTH = 0.01, 0.03
_UNDO_COUNT = 10
# The promise is wrapped in an object, or Playwright would await it before the event is sent.
_START_TIMER = f"""type => ({{promise: (async () => {{
    const event = await new Promise(resolve => addEventListener(type, resolve, {{once: true}}));
    await ({WAIT_UNTIL_IDLE})();
    return (performance.now() - event.timeStamp) / 1000;
}})()}})"""


def time_action(editor: EditorPage, event_type: str, run_action: Callable[[], object]) -> float:
    """Return the seconds from the `event_type` event of `run_action` until the page is idle."""
    timer = editor.page.evaluate_handle(_START_TIMER, event_type)
    run_action()
    seconds = timer.evaluate("timer => timer.promise")
    editor.wait_until_idle()  # Fails if the action did.
    return seconds


def time_opening(editor: EditorPage, path: Path) -> float:
    file_input = editor.page.locator("#file-input")
    return time_action(editor, "change", partial(file_input.set_input_files, path))


def time_stroke(editor: EditorPage, rng: np.random.Generator) -> float:
    """Draw a stroke at a random position and angle, and time its fill."""
    size = np.int32(re.findall(r"\d+", editor.page.locator("#document-size").inner_text()))
    editor.set_brush_size(max(2, round(_BRUSH_DIAMETER * size.max())))
    center, angle = size * rng.uniform(0.05, 0.95, 2), rng.uniform(0, np.pi)
    extent = _STROKE_LENGTH * size.max() * np.array([np.cos(angle), np.sin(angle)])
    points = np.linspace(center - extent / 2, center + extent / 2, 6)
    return time_action(editor, "pointerup", partial(editor.start_drag, points))


def time_undo(editor: EditorPage) -> float:
    return time_action(editor, "click", editor.get_button("Undo").click)


def read_memory(process_id: int, field: str) -> float:
    """Return a field of the process's status, in GiB."""
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 2**20


def print_row(name: str, target: str, *values: float) -> None:
    print(f"| {name} | {target} | {' / '.join(f'{value:.2f}' for value in values)} |", flush=True)


def run_benchmark(editor: EditorPage, process_id: int, path: Path, edit_count: int) -> None:
    rng = np.random.default_rng(0)
    print("| Measurement | Target | Result |\n|---|---|---|")
    print_row("Open, right after launch (s)", "2", time_opening(editor, path))
    print_row("First stroke, which waits for compilation (s)", "", time_stroke(editor, rng))
    times = [time_stroke(editor, rng) for _ in range(edit_count - 1)]
    summary = statistics.median(times), np.percentile(times, 90), max(times)
    print_row("Later strokes: median / 90th percentile / worst (s)", "1.5", *summary)
    memory = [read_memory(process_id, field) for field in ("VmRSS", "VmHWM")]
    print_row(f"Server memory after {edit_count} edits: final / peak (GiB)", "2", *memory)
    times = [time_undo(editor) for _ in range(min(_UNDO_COUNT, edit_count))]
    print_row("Undo: median / worst (s)", "0.1", statistics.median(times), max(times))
    print_row("Open, in a warm server (s)", "2", time_opening(editor, path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="the default is a rendered floor")
    parser.add_argument("--size", nargs=2, type=int, default=(6000, 4000), help="of that floor")
    parser.add_argument("--edit_count", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.edit_count < 2:
        parser.error(f"--edit_count must be at least 2, not {arguments.edit_count}")
    with tempfile.TemporaryDirectory() as directory, launch_chromium() as browser:
        path = arguments.photo or Path(directory, "floor.jpg")
        if not arguments.photo:
            cv2.imwrite(str(path), render_floor(arguments.size, seed=0)[0])
        page = browser.new_page(viewport=_WINDOW_SIZE)
        server = ServerProcess(Path(directory), ["-m", "npp_jax.editor"])
        server.start()
        try:
            editor = EditorPage(page, server)
            run_benchmark(editor, server.process.pid, path, arguments.edit_count)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
