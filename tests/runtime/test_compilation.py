"""The trace cache. A new `cached_jit` wrapper has no executables, like a new process."""

import contextvars

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal

from npp_jax.geometry.chart import Chart
from npp_jax.model.encoders.harmonic import HarmonicEncoder
from npp_jax.model.network import SnakeMLP
from npp_jax.model.rendering import PatternModel
from npp_jax.runtime.compilation import cached_jit, compile_only

VALUES = np.arange(3, dtype=np.float32)


@pytest.fixture(autouse=True)
def trace_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NPP_JAX_TRACES", str(tmp_path / "traces"))
    return tmp_path / "traces"


@pytest.fixture
def traced_factors():
    return []


@pytest.fixture
def multiply(traced_factors):
    def multiply_values(values, *, factor):
        traced_factors.append(factor)
        return values * factor

    return multiply_values


def test_trace_is_reused_for_equal_shapes_and_static_arguments(multiply, traced_factors):
    for values, factor in [(VALUES, 2), (VALUES + 1, 2), (VALUES, 3), (VALUES[:2], 2)]:
        assert_array_equal(cached_jit(multiply)(values, factor=factor), values * factor)
    assert traced_factors == [2, 3, 2]


def test_cache_hit_restores_the_output_tree(traced_factors):
    def make_outputs(x):
        traced_factors.append(1)
        network = SnakeMLP((4, 5), 3, 1, (6,), "sine")
        model = PatternModel(Chart(*[x] * 5), HarmonicEncoder(x, x, x), {"a": x}, x, 2 * x, network)
        return model, [None, optax.adamw(0.1).init(x)]

    expected = make_outputs(VALUES)
    cached_jit(make_outputs)(VALUES)
    actual = cached_jit(make_outputs)(VALUES)
    assert len(traced_factors) == 2
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    jax.tree.map(assert_array_equal, actual, expected)


@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"", lambda data: data[:-9], lambda data: data[:200] + b"\xff" * 8 + data[208:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_corrupt_file_is_a_miss_and_is_replaced(corrupt, multiply, traced_factors, trace_directory):
    cached_jit(multiply)(VALUES, factor=2)
    (path,) = trace_directory.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    for _ in range(2):
        assert_array_equal(cached_jit(multiply)(VALUES, factor=2), 2 * VALUES)
        assert traced_factors == [2, 2]


def test_unwritable_directory_does_not_fail_the_call(multiply, trace_directory):
    trace_directory.touch()
    assert_array_equal(cached_jit(multiply)(VALUES, factor=2), 2 * VALUES)


def test_compile_only_returns_zeros_and_keeps_the_executable(multiply, traced_factors, monkeypatch):
    monkeypatch.delenv("NPP_JAX_TRACES")
    compiled, context = cached_jit(multiply), contextvars.copy_context()
    context.run(compile_only.set, True)
    assert_array_equal(context.run(compiled, VALUES, factor=2), np.zeros(3))
    assert_array_equal(compiled(VALUES, factor=2), 2 * VALUES)
    assert traced_factors == [2]
