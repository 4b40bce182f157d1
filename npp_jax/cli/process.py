"""Process-wide setup and exit: streams, signals, garbage collection and JAX's settings."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from npp_jax.cli.terminal import print_error
from npp_jax.runtime.atomic_write import remove_partial_files
from npp_jax.runtime.environment import configure_jax


def run_main(main: Callable[[Sequence[str]], int]) -> NoReturn:
    """Set up the process, call `main` with its arguments, and exit with the returned status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # So that any file name prints in any locale.
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, _exit_on_signal)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    configure_jax()
    gc.set_threshold(100_000)  # Importing JAX allocates many objects and no garbage.
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        status = 1
    # All outputs are written, so skip JAX's teardown and any unfinished background compilation.
    remove_partial_files()
    os._exit(status)


def _exit_on_signal(signal_number: int, _frame: object) -> NoReturn:
    # JAX's import and callbacks can suppress a KeyboardInterrupt or turn it into a traceback, and
    # sys.exit would wait for the worker threads to finish their images.
    try:
        remove_partial_files()
        print_error("interrupted")
    finally:
        os._exit(128 + signal_number)
