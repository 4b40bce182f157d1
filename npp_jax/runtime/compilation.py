"""`jax.jit` with a persistent cache of traces, in the directory that `NPP_JAX_TRACES` names.

JAX's compilation cache is keyed by the traced program, so even a hit needs a trace, and on a small
image tracing takes longer than the computation. A cache file holds a SHA-256 checksum and then the
bytes of `jax.export`. The directory must be private, because those programs are executed.
"""

import contextlib
import functools
import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import jax
import numpy as np

from npp_jax.errors import InputError
from npp_jax.runtime.atomic_write import write_atomically
from npp_jax.runtime.executable_cache import install_cache_repair

_TRACE_OPTIONS = ("jax_enable_x64", "jax_default_matmul_precision", "jax_default_prng_impl")
_CHECKSUM_SIZE = hashlib.sha256().digest_size

# While this is true, a `cached_jit` function only compiles, and returns zeros.
compile_only = ContextVar("compile_only", default=False)

install_cache_repair()  # Here, because every task imports this module before it compiles.


@functools.cache
def _compute_code_fingerprint() -> str:
    """Return a string that identifies this package's source, the backend and the libraries."""
    from importlib.metadata import version

    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return repr((digest, jax.default_backend(), [*map(version, ("jax", "flax", "optax", "numpy"))]))


def _register_named_tuples() -> None:
    """Let `jax.export` serialize each NamedTuple of this package and optax imported so far."""
    for cls in tuple.__subclasses__():
        if cls.__module__.startswith(("npp_jax.", "optax.")):
            with contextlib.suppress(ValueError):  # It is already registered.
                jax.export.register_namedtuple_serialization(
                    cls, serialized_name=f"{cls.__module__}.{cls.__qualname__}"
                )


def _read_trace(path: Path) -> jax.export.Exported | None:
    """Return the trace in `path`, or None if it is missing, corrupt or uses an unknown type."""
    with contextlib.suppress(OSError, ValueError):
        content = path.read_bytes()
        checksum, serialized = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        if checksum == hashlib.sha256(serialized).digest():  # `deserialize` validates nothing.
            return jax.export.deserialize(bytearray(serialized))
    return None


def _load_or_trace(function: Callable, arguments: tuple, path: Path) -> Callable:
    """Return `function` as the trace in `path`, which is written first on a cache miss."""
    _register_named_tuples()
    if (exported := _read_trace(path)) is None:
        # The trace takes flat arguments, so only the output types need to be serializable.
        leaves, treedef = jax.tree.flatten(arguments)
        flat_function = jax.jit(lambda *leaves: function(*jax.tree.unflatten(treedef, leaves)))
        exported = jax.export.export(flat_function)(*leaves)
        serialized = exported.serialize()
        with contextlib.suppress(InputError):  # A failed write only costs another trace.
            write_atomically(path, hashlib.sha256(serialized).digest() + serialized)
    return lambda *arguments: exported.call(*jax.tree.leaves(arguments))


def cached_jit[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return `function` compiled like `jax.jit`, with its traces cached on disk.

    The result must be called from the host, never under a JAX transformation. Keyword arguments
    are static. The output may consist of built-in containers, NamedTuples of this package or optax,
    and types registered with `jax.export.register_pytree_node_serialization`.
    """
    executables: dict[Any, jax.stages.Compiled] = {}
    locks: defaultdict[Any, threading.Lock] = defaultdict(threading.Lock)

    def compile_function(arguments: tuple, static: dict, signature: Any) -> jax.stages.Compiled:
        bound: Callable = functools.partial(function, **static)
        if directory := os.environ.get("NPP_JAX_TRACES"):
            options = [jax.config.values[name] for name in _TRACE_OPTIONS]
            function_name = function.__module__, function.__name__
            cache_key = repr((function_name, signature, options, _compute_code_fingerprint()))
            path = Path(directory, hashlib.sha256(cache_key.encode()).hexdigest())
            bound = _load_or_trace(bound, arguments, path)
        return jax.jit(bound).lower(*arguments).compile()

    @functools.wraps(function)
    def call_compiled(*arguments: P.args, **static: P.kwargs) -> R:
        leaves, treedef = jax.tree.flatten(arguments)
        signature = treedef, tuple(map(jax.typeof, leaves)), tuple(static.items())
        with locks[signature]:  # Threads that need the same program wait for one compilation.
            if signature not in executables:
                executables[signature] = compile_function(arguments, static, signature)
            executable = executables[signature]
        if compile_only.get():
            return jax.tree.map(lambda info: np.zeros(info.shape, info.dtype), executable.out_info)
        return executable(*arguments)

    return call_compiled
