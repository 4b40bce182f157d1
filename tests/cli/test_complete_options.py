"""--extend, --wrap and --variant_count, through the command line."""

from pathlib import Path

import numpy as np
import pytest
import scenes
from PIL import Image

from npp_jax.main import main

IMAGE = scenes.add_sensor_noise(scenes.render_lattice(np.diag([20, 16]), (128, 160)))
FLAGS = ["--displacements=20,0,0,16", "--extend=20,0,0,16"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    Image.fromarray(IMAGE).save("images/a.png")


def test_directory_run_writes_every_output_of_every_variant(capsys):
    outputs = ["--output=out", "--layer=layers", "--report=reports", "--save_model=models"]
    assert main(["--image=images", *outputs, *FLAGS, "--variant_count=2", "--wrap=x"]) == 0
    assert "2 variants" in capsys.readouterr().out
    for name in ("a.png", "a_2.png"):
        filled, layer = (np.array(Image.open(Path(path, name))) for path in ("out", "layers"))
        assert filled.shape == (144, 180, 3)
        np.testing.assert_array_equal(filled[:128, 20:], IMAGE)
        assert not layer[:128, 20:].any()
        np.testing.assert_array_equal(layer[128:, :, :3], filled[128:])
    assert Path("reports/a.png").exists()
    assert Path("models/a.npp").exists()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--extend=1,2,3"], "four pixel counts"),
        (["--extend=0,0,321,0"], "at most 320"),
        (["--variant_count=9"], "variant_count"),
        (["--task=remove", "--extend=1,1,1,1"], "takes no --extend"),
        ([*FLAGS, "--variant_count=2", "--layer=out_2.png"], "two outputs"),
        ([*FLAGS, "--variant_count=2", "--output=b.png", "--mask=b_2.png"], "overwrite the input"),
    ],
)
def test_invalid_command_writes_nothing(flags, expected, capsys):
    Image.fromarray(IMAGE).save("b_2.png")
    assert main(["--image=images/a.png", "--output=out.png", *flags]) == 1
    assert expected in capsys.readouterr().err
    assert [path.name for path in Path().glob("*.png")] == ["b_2.png"]
