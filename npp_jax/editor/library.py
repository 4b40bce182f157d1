"""Deferred loading of the library's tasks, so that showing a photo does not wait for JAX."""

import gc
import threading

import numpy as np

import npp_jax
from npp_jax.imaging.demo_scene import render_wall_with_sign
from npp_jax.runtime.memory import release_memory

_import_lock = threading.Lock()  # Concurrent imports of JAX can deadlock.
_imported_names: set[str] = set()


def import_tasks(*names: str) -> None:
    """Import the lazy attributes `names` of `npp_jax`. Call it before using them on a thread."""
    if not _imported_names.issuperset(names):
        with _import_lock:
            for name in names:
                getattr(npp_jax, name)
            _imported_names.update(names)


def precompile_fill() -> None:
    """Compile what a fill needs, by filling a large and a thin hole in the sample image."""
    gc.set_threshold(100_000)  # Importing JAX allocates many objects and no garbage.
    import_tasks("complete")
    image, mask = render_wall_with_sign()
    npp_jax.complete(image, mask)
    npp_jax.complete(image, np.eye(*mask.shape, dtype=bool))
    release_memory()
    gc.freeze()  # So that later collections skip JAX's objects, and take milliseconds.
