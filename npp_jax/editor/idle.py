"""Upkeep that is deferred until the page has fetched the result of an edit."""

import threading
from collections.abc import Callable, Hashable

from npp_jax.runtime.memory import release_memory

IDLE_DELAY_SECONDS = 1.0

_lock = threading.Lock()
_timers: dict[Hashable, threading.Timer] = {}


def defer_call(key: Hashable, function: Callable[[], None]) -> None:
    """Call `function` on a thread after a delay, instead of any pending call with that `key`."""

    def run_call() -> None:
        with _lock:
            if _timers.get(key) is threading.current_thread():
                del _timers[key]
        function()

    with _lock:
        if key in _timers:
            _timers[key].cancel()
        _timers[key] = timer = threading.Timer(IDLE_DELAY_SECONDS, run_call)
        timer.daemon = True
        timer.start()


def defer_memory_release() -> None:
    defer_call("memory", release_memory)
