"""Output to standard error: error messages and, on a terminal, a progress bar."""

import sys

_ERASE_LINE = "\r\x1b[K"
_DISABLE_WRAP, _ENABLE_WRAP = "\x1b[?7l", "\x1b[?7h"
_BAR_WIDTH = 20


def print_error(message: str) -> None:
    """Print `message` as one line, replacing any progress bar."""
    _set_status_line("")
    print("error:", " ".join(message.splitlines()), file=sys.stderr, flush=True)


class ProgressBar:
    """The progress of image `number` of `total`. A `with` block draws it and then erases it."""

    def __init__(self, name: str, number: int, total: int) -> None:
        self._label = name if total == 1 else f"{number}/{total} {name}"
        self._state = ("waiting", 0.0)

    def update(self, stage: str, fraction: float) -> None:
        """Record progress without drawing. Any thread may call this."""
        self._state = (stage, fraction)

    def draw(self) -> None:
        """Draw the latest recorded progress."""
        stage, fraction = self._state
        line = f"[{'#' * round(fraction * _BAR_WIDTH):{_BAR_WIDTH}}] {self._label}: {stage}"
        _set_status_line(_DISABLE_WRAP + line + _ENABLE_WRAP)  # A wrapped line cannot be erased.

    def __enter__(self) -> None:
        self.draw()

    def __exit__(self, *_: object) -> None:
        _set_status_line("")


def _set_status_line(text: str) -> None:
    if sys.stderr.isatty():
        print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)
