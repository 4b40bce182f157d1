"""The repair of JAX's persistent compilation cache."""

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

import npp_jax.runtime.compilation  # noqa: F401 (It installs the repair.)

VALUES = np.arange(3, dtype=np.float32)


@pytest.fixture
def cache_directory(tmp_path):
    previous_directory = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    reset_cache()
    yield tmp_path
    jax.config.update("jax_compilation_cache_dir", previous_directory)
    reset_cache()


def run_new_function():
    """Return the result of a function that no in-memory cache has."""
    return jax.jit(lambda values: 2 * values)(VALUES)


def flip_bit(content, index):
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"", lambda data: data[:-9], lambda data: flip_bit(data, len(data) // 2)],
    ids=["empty", "truncated", "flipped"],
)
def test_corrupt_entry_is_rebuilt_once(cache_directory, corrupt):
    run_new_function()
    (path,) = cache_directory.glob("*-cache")
    corrupt_content = corrupt(path.read_bytes())
    path.write_bytes(corrupt_content)
    np.testing.assert_array_equal(run_new_function(), 2 * VALUES)
    assert path.read_bytes() != corrupt_content
    modification_time = path.stat().st_mtime_ns
    run_new_function()
    assert path.stat().st_mtime_ns == modification_time
