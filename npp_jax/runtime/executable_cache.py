"""Integrity checks for JAX's persistent cache of executables.

JAX writes an entry in place and without a checksum, and never replaces one that exists. It has no
public hook for either, so two of its private functions are replaced. The format stays compatible.
"""

import contextlib
import functools
from pathlib import Path
from typing import Any

import jax


def install_cache_repair() -> None:
    """Make JAX checksum each new entry, and delete an unreadable one so that it is rebuilt."""
    # If JAX's internals change, the cache works as before, without the repair.
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src import compilation_cache

        cache_module: Any = compilation_cache
        read_entry = cache_module.get_executable_and_time

        def read_or_delete_entry(cache_key: str, *arguments: Any, **options: Any) -> Any:
            try:
                return read_entry(cache_key, *arguments, **options)
            except Exception:  # JAX catches every type, warns, and compiles.
                with contextlib.suppress(OSError):
                    directory = jax.config.values["jax_compilation_cache_dir"]
                    Path(directory, f"{cache_key}-cache").unlink()
                raise

        cache_module.get_executable_and_time = read_or_delete_entry
        if zstd := cache_module.zstd:  # `decompress` verifies the checksum of a frame that has one.
            cache_module.compress_executable = functools.partial(
                zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}
            )
