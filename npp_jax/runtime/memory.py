"""Returning freed memory to the operating system, for processes that run for a long time."""

import ctypes
import gc
import sys


def release_memory() -> None:
    """Collect reference cycles, which can hold images, and trim the heaps of glibc."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
