"""The default hole and the notices of --task=complete."""

import json

import numpy as np
import pytest
from PIL import Image

from npp_jax.cli.shard import WorkItem, run_shard
from npp_jax.files.archive import serialize_archive
from npp_jax.files.provenance import write_result
from npp_jax.main import main

IMAGE = np.random.default_rng(0).integers(100, 110, (64, 64), np.uint8)
COMMAND = ["--image=a.tif", "--output=out.tif", "--set=search.geometry=none"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("a.tif")


def write_mask(row_count):
    Image.fromarray(np.indices(IMAGE.shape)[0] < row_count).save("mask.png")
    return "--mask=mask.png"


def test_nan_is_the_hole():
    image = np.float32(IMAGE)
    image[20:30, 20:30] = np.nan
    Image.fromarray(image).save("a.tif")
    assert main(COMMAND) == 0
    np.testing.assert_allclose(Image.open("out.tif"), IMAGE, atol=10)


@pytest.mark.parametrize(("row_count", "expected"), [(8, False), (58, True)])
def test_hole_over_90_percent_names_invert_mask(row_count, expected, capsys):
    assert main([*COMMAND, write_mask(row_count)]) == 0
    assert ("--invert_mask" in capsys.readouterr().out) == expected


def test_fill_is_written_if_there_is_no_model(tmp_path, capsys):
    assert main([*COMMAND, write_mask(8), "--save_model=a.npp"]) == 0
    assert "--save_model was not written" in capsys.readouterr().out
    assert (tmp_path / "out.tif").exists()
    assert not (tmp_path / "a.npp").exists()


def test_earlier_model_is_removed_if_there_is_no_model(tmp_path):
    write_result(tmp_path / "a.npp", serialize_archive("model", 1, {}, {}), "0" * 32, False)
    assert main([*COMMAND, write_mask(8), "--save_model=a.npp"]) == 0
    assert not (tmp_path / "a.npp").exists()


def test_launcher_skips_an_image_that_had_no_model(tmp_path):
    def run_worker(*flags):
        arguments = [*COMMAND, "--output=out", "--save_model=models", write_mask(8), *flags]
        run_shard(arguments, [WorkItem("", "a.tif")], tmp_path / "log", 1, None)
        return json.loads((tmp_path / "log").read_text().splitlines()[-1])[3]

    assert "--save_model was not written" in run_worker()
    assert run_worker() == ""
    assert "--save_model was not written" in run_worker("--seed=1")
