"""The public interface: its documented examples, its exports and its lazy imports."""

import doctest
import subprocess
import sys
from pathlib import Path

import pytest

import npp_jax


def test_library_documentation_examples_pass():
    path = Path(__file__).parents[1] / "docs/library.md"
    failure_count, example_count = doctest.testfile(str(path), module_relative=False)
    assert example_count > 10 and not failure_count


@pytest.mark.parametrize("name", npp_jax.__all__)
def test_public_name_resolves(name):
    assert getattr(npp_jax, name) is not None


def test_default_procedures_do_not_import_published_dependencies():
    script = """
import sys
from npp_jax import FAST, classify, edit, group, remap, segment, synthesize
from npp_jax.pipeline.procedures import get_procedures

procedures = get_procedures(FAST)
for name in set(procedures.__all__) - {"group_textures"}:  # Clustering needs scikit-learn.
    getattr(procedures, name)
print(*sys.modules)
"""
    root = Path(__file__).parents[1]
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    assert "npp_jax.pipeline.default.synthesis" in modules
    assert not {"sklearn", "npp_jax.texture.generator"} & set(modules)
