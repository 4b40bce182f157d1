"""Fixtures that every test shares."""

import os

import jax
import pytest

from npp_jax.runtime.environment import set_gpu_defaults

# Subprocesses share the GPU and the compilation cache, whose keys include XLA_FLAGS.
set_gpu_defaults()


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory, worker_id):
    """One private cache for the run, which its workers and the commands that they start share."""
    base = tmp_path_factory.getbasetemp()
    directory = base if worker_id == "master" else base.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(directory))
        patch.setenv("NPP_JAX_TRACES", str(directory / "npp_jax/traced"))
        compiled = os.environ.get("JAX_COMPILATION_CACHE_DIR", directory / "npp_jax/compiled")
        jax.config.update("jax_compilation_cache_dir", str(compiled))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        yield
