"""The scripts in examples/, at a small size."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def run_example(tmp_path):
    def run_script(name, **options):
        script = runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
        result = script["run_example"](output_path=tmp_path / "output.png", **options)
        assert np.array(Image.open(tmp_path / "output.png")).std() > 10
        return result

    return run_script


def test_npp_net_example_fills_the_hole(run_example):
    assert run_example("npp_net.py", size=64, step_count=150) < 0.06  # The mean color scores 0.18.


def test_sweep_example_ranks_a_perspective_chart_above_the_flat_lattice(run_example):
    errors = run_example("sweep_candidates.py", size=128, step_count=40)
    assert errors["chart 0"] < errors["flat lattice"] / 2


def test_custom_network_example_fills_the_hole(run_example):
    assert run_example("custom_network.py", size=96, step_count=40) < 0.03
