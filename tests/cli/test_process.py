"""Behavior that requires a subprocess: startup, signals and the compilation cache."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import threadpoolctl
from PIL import Image

import npp_jax
from npp_jax.main import main
from npp_jax.runtime.environment import (
    limit_blas_threads,
    make_private_cache_directory,
    set_gpu_defaults,
)

COMMAND = [sys.executable, "-m", "npp_jax.main"]
FILE_FLAGS = ["--image=images/0.png", "--mask=hole.png", "--output=out.png"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(npp_jax.__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    rows, columns = np.indices((64, 64))
    (tmp_path / "images").mkdir()
    gray = (rows % 8 * 9 + columns % 8 * 20).astype(np.uint8)
    Image.fromarray(gray).convert("RGB").save("images/0.png")
    Image.fromarray(np.hypot(rows - 32, columns - 32) < 8).save("hole.png")
    return tmp_path


def run_process(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, check=False)


def run_tracing_imports(*arguments):
    process = run_process(sys.executable, "-X", "importtime", *arguments)
    return process, set(re.findall(r"\| +(\w+)", process.stderr))


@pytest.mark.parametrize(
    ("arguments", "status", "message", "forbidden_modules"),
    [
        (["--help"], 0, "--invert_mask", {"jax", "cv2", "pyvips"}),
        (["--imgae=a.png"], 1, "Did you mean: image", {"jax", "cv2", "pyvips"}),
        ([*FILE_FLAGS, "--output=hole.png"], 1, "overwrite", {"jax"}),
    ],
)
def test_help_and_usage_errors_skip_heavy_imports(arguments, status, message, forbidden_modules):
    process, imported = run_tracing_imports(*COMMAND[1:], *arguments)
    assert process.returncode == status and message in process.stdout + process.stderr
    assert "absl" in imported and not imported & forbidden_modules


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--help"], 0),
        (["--image=墙.png", "--output=out.png"], 1),
        (["--task=mask", "--protocol=dtd", "--image=images", "--output=out"], 0),
    ],
)
def test_console_script_entry_point_matches_module_execution(
    working_directory, monkeypatch, arguments, status
):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    script = "import sys; from npp_jax.main import run_cli; sys.exit(run_cli())"
    actual = run_process(sys.executable, "-c", script, *arguments)
    assert (working_directory / "cache/npp_jax").is_dir()  # The process setup has run.
    expected = run_process(*COMMAND, *arguments)
    assert actual.returncode == expected.returncode == status
    assert (actual.stdout, actual.stderr) == (expected.stdout, expected.stderr)


def test_package_import_loads_no_dependencies_and_creates_no_cache(working_directory):
    _, imported = run_tracing_imports("-c", "import npp_jax")
    assert "npp_jax" in imported and not imported & {"jax", "cv2", "pyvips", "absl"}
    assert not (working_directory / "cache").exists()


def test_cache_is_written_reused_and_tolerates_truncated_traces(working_directory, monkeypatch):
    monkeypatch.delenv("NPP_JAX_TRACES")
    model = Path(__file__).parents[1] / "data/phases-v1.npp"  # The fastest task to compile.

    def render_model():
        process = run_process(*COMMAND, "--task=render", f"--model={model}", "--output=out.png")
        assert (process.returncode, process.stderr) == (0, "")
        return (working_directory / "out.png").read_bytes()

    def read_trace_mtimes():
        return {path: path.stat().st_mtime_ns for path in Path("cache/npp_jax/traced").iterdir()}

    expected = render_model()
    assert any((working_directory / "cache/npp_jax/compiled").iterdir())
    mtimes = read_trace_mtimes()
    assert mtimes
    assert render_model() == expected and read_trace_mtimes() == mtimes
    for path in mtimes:
        os.truncate(path, path.stat().st_size // 2)
    assert render_model() == expected


def test_interrupt_leaves_only_complete_files(working_directory, monkeypatch):
    # This run fills the compilation cache for the subprocess, and writes the expected output.
    assert main(FILE_FLAGS) == 0
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", jax.config.jax_compilation_cache_dir)
    for index in range(1, 200):
        os.link("images/0.png", f"images/{index}.png")
    arguments = [*COMMAND, *FILE_FLAGS, "--image=images", "--output=out"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b"error: interrupted\n"
    assert process.returncode == 130
    contents = {path.read_bytes() for path in (working_directory / "out").iterdir()}
    assert contents == {(working_directory / "out.png").read_bytes()}


@pytest.mark.parametrize(
    ("user_flags", "expected_flags"),
    [
        ("", "--xla_gpu_deterministic_ops=true"),
        ("--xla_dump_to=dump", "--xla_dump_to=dump --xla_gpu_deterministic_ops=true"),
        ("--xla_gpu_deterministic_ops=false", "--xla_gpu_deterministic_ops=false"),
        ("flags.txt", "flags.txt"),
    ],
)
def test_gpu_defaults_preserve_user_settings(monkeypatch, user_flags, expected_flags):
    monkeypatch.setenv("XLA_FLAGS", user_flags)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    set_gpu_defaults()
    assert os.environ["XLA_FLAGS"] == expected_flags
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "true"


@pytest.mark.parametrize(
    "statement",
    [
        "from npp_jax.cli.process import run_main; run_main(print_settings)",
        "from npp_jax.cli.shard import run_shard; run_shard([], [], Path('log'), 1, None);"
        "print_settings([])",
    ],
    ids=["command", "worker"],
)
def test_entry_points_set_gpu_defaults_that_xla_accepts(monkeypatch, statement):
    names = ["XLA_FLAGS", "XLA_PYTHON_CLIENT_PREALLOCATE"]
    for name in names:
        monkeypatch.delenv(name)
    script = f"""
import os
from pathlib import Path
def print_settings(arguments):
    import jax
    print(jax.numpy.arange(3).sum(), *map(os.getenv, {names}))  # XLA aborts on an unknown flag.
    return 0
{statement}"""
    process = run_process(sys.executable, "-c", script)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout == "3 --xla_gpu_deterministic_ops=true false\n"


def test_default_fill_does_not_import_dm_pix(monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", jax.config.jax_compilation_cache_dir)
    process, imported = run_tracing_imports(*COMMAND[1:], *FILE_FLAGS)
    assert process.returncode == 0 and "jax" in imported and not imported & {"dm_pix", "chex"}


def test_unwritable_home_only_disables_the_cache(working_directory, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv(
        "HOME", str(working_directory / "hole.png")
    )  # A file, so mkdir fails even for root.
    assert make_private_cache_directory() is None
    Image.new("L", (64, 64)).save("empty.png")  # Imports JAX but compiles nothing.
    process = run_process(*COMMAND, *FILE_FLAGS, "--mask=empty.png")
    assert (process.returncode, process.stderr) == (0, "")
    assert (working_directory / "out.png").exists()


def test_cache_directory_is_private_or_unused(working_directory, monkeypatch):
    (working_directory / "cache/npp_jax").mkdir(0o777, parents=True)
    assert make_private_cache_directory().stat().st_mode & 0o777 == 0o700
    monkeypatch.setattr(os, "getuid", lambda: -1)
    assert make_private_cache_directory() is None


def test_closed_output_pipe_prints_no_traceback():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "npp_jax.main", "--help"]
    with open(write_end, "wb") as output:
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize(("setting", "expected"), [(None, 1), ("2", 2)])
def test_blas_gets_one_thread_unless_the_user_sets_a_count(monkeypatch, setting, expected):
    monkeypatch.setattr(os, "environ", {"OPENBLAS_NUM_THREADS": setting} if setting else {})
    with threadpoolctl.threadpool_limits(2, "blas"):
        limit_blas_threads()
        pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    assert max(pool["num_threads"] for pool in pools) == expected
    assert os.environ["OPENBLAS_NUM_THREADS"] == str(expected)
