"""The model file: round trips, invalid files, and files of version 1."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import compute_psnr
from tiny import HOLE, LATTICE, WALL

from npp_jax import InputError, complete, load_model, save_model
from npp_jax.files.archive import read_archive, serialize_archive
from npp_jax.main import main

# Each encoder, fitted to WALL outside HOLE. They represent users' files: never regenerate them.
PHASES_V1 = Path(__file__).parents[1] / "data/phases-v1.npp"
HARMONICS_V1 = PHASES_V1.with_name("harmonics-v1.npp")


@pytest.mark.parametrize("path", [PHASES_V1, HARMONICS_V1], ids=lambda path: path.stem)
def test_version_1_file_renders_its_image(path):
    assert compute_psnr(255 * load_model(path).render(), WALL, HOLE) > 28


@pytest.mark.parametrize("path", [PHASES_V1, HARMONICS_V1], ids=lambda path: path.stem)
def test_saved_file_has_the_version_1_keys(path, tmp_path):
    save_model(tmp_path / "copy.npp", load_model(path))
    np.testing.assert_equal(
        read_archive(tmp_path / "copy.npp", "model", 1), read_archive(path, "model", 1)
    )


@pytest.mark.parametrize("encoder", ["harmonics", "phases"])
def test_model_round_trips_exactly(encoder, tmp_path):
    if encoder == "phases":
        model = load_model(PHASES_V1)
    else:
        model = complete(WALL, HOLE, displacements=LATTICE).model
    save_model(tmp_path / "wall.npp", model)
    loaded = load_model(tmp_path / "wall.npp")
    np.testing.assert_array_equal(loaded.render(), model.render())
    assert compute_psnr(255 * loaded.render(), WALL, HOLE) > 28


def test_model_renders_at_any_size(tmp_path):
    output = tmp_path / "large.png"
    arguments = ["--task=render", f"--model={PHASES_V1}", "--size=384x96", f"--output={output}"]
    assert main(arguments) == 0
    # At three times the width, every third pixel center coincides with an original one.
    expected = 255 * load_model(PHASES_V1).render()
    assert abs(np.array(Image.open(output))[:, 1::3] - expected).max() < 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("later version", "version 2 model; upgrade"),
        ("checkpoint", "holds a checkpoint"),
        ("new field", "needs a later npp_jax"),
        ("wrong shape", "damaged"),
        ("truncated", "not a model file"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, fault, message):
    metadata, arrays = read_archive(PHASES_V1, "model", 1)
    metadata |= {"later version": {"version": 2}, "checkpoint": {"kind": "checkpoint"}}.get(
        fault, {}
    )
    arrays |= {
        "new field": {"0/charts/0/twist": np.ones(1)},
        "wrong shape": {"0/phases/frequencies": np.ones(5)},
    }.get(fault, {})
    data = serialize_archive("model", 1, metadata, arrays)
    (tmp_path / "bad.npp").write_bytes(data[:-9] if fault == "truncated" else data)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "bad.npp")
