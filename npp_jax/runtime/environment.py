"""JAX's environment variables, which the entry points set before they import it."""

import contextlib
import os
import warnings
from pathlib import Path

import threadpoolctl

_DETERMINISM_FLAG = "xla_gpu_deterministic_ops"


def configure_jax() -> None:
    """Set JAX's environment variables, except those that the user set. Call before importing it."""
    enable_compilation_cache()
    set_gpu_defaults()
    limit_blas_threads()


def limit_blas_threads() -> None:
    """Give OpenBLAS one thread: its idle threads spin on the cores that XLA and workers need."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        threadpoolctl.threadpool_limits(1, "blas")  # NumPy may have loaded its copy already.


def set_gpu_defaults() -> None:
    """Make XLA allocate GPU memory on demand and use deterministic GPU operations."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    xla_flags = os.environ.get("XLA_FLAGS", "").strip()
    is_file_path = xla_flags and not xla_flags.startswith("-")  # XLA reads its flags from the file.
    if not is_file_path and _DETERMINISM_FLAG not in xla_flags:
        os.environ["XLA_FLAGS"] = f"{xla_flags} --{_DETERMINISM_FLAG}=true".lstrip()


def enable_compilation_cache() -> None:
    """Enable the persistent caches of compiled and traced programs. Call before importing JAX."""
    # Environment variables need no import of JAX, and the user's own values take precedence.
    if directory := make_private_cache_directory():
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory / "compiled"))
        os.environ.setdefault("NPP_JAX_TRACES", str(directory / "traced"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # An entry that cannot be read or written only causes a recompilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def make_private_cache_directory() -> Path | None:
    """Create the cache directory with mode 0700, because it stores executable code.

    Returns:
        The directory, or None if it cannot be created or belongs to another user.
    """
    with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: there is no home directory.
        cache_home = Path(os.environ.get("XDG_CACHE_HOME", ""))
        directory = (cache_home if cache_home.is_absolute() else Path.home() / ".cache") / "npp_jax"
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if os.name != "posix" or directory.stat().st_uid == os.getuid():
            directory.chmod(0o700)
            return directory
    return None
