"""Resumption of a checkpoint whose chart came from the pattern search of release 0.1.0."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import make_box_mask

from npp_jax import FAST, complete, override
from npp_jax.files.checkpoints import compute_checkpoint_name, list_legacy_checkpoints
from npp_jax.pipeline.crop import make_working_crop
from npp_jax.pipeline.training import make_training_data

# Release 0.1.0 wrote this at step 20 of 40 of `run_fit`. Never regenerate it.
FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data/checkpoints-v1/searched"
CONFIG = override(FAST, ["fit.steps=40", "fit.widths=8", "fit.harmonics=5"])
Y, X = np.indices((120, 160))
IMAGE = np.uint8(np.dstack([X % 20 * 12, Y % 16 * 15, ((X % 20 < 5) & (Y % 16 < 5)) * 200]))
HOLE = make_box_mask(IMAGE.shape, 40, 60, 30, 40)


@pytest.fixture
def checkpoint_path(tmp_path):
    """A copy of the fixture, under its name on this CPU: the hashed floats may round otherwise."""
    (fixture,) = list_legacy_checkpoints(FIXTURE_DIRECTORY)
    crop = make_working_crop(IMAGE, ~HOLE, ~HOLE, np.s_[0:120, 0:160], HOLE)
    data = make_training_data(fixture.charts, crop.image, crop.source, crop.hole, CONFIG, 0)
    return shutil.copyfile(fixture.path, tmp_path / compute_checkpoint_name(data, CONFIG, 0))


def run_fit(directory, **arguments):
    """Return the step counts that the fit reported."""
    stages = []
    complete(
        **{"image": IMAGE, "mask": HOLE, "config": CONFIG, **arguments},
        checkpoints=directory,
        progress=lambda stage, _: stages.append(stage),
    )
    return [int(stage.split()[2]) for stage in stages if stage.startswith("fitting, step")]


def test_same_call_resumes_also_after_the_file_is_rewritten(checkpoint_path, caplog):
    directory = checkpoint_path.parent
    (directory / "damaged.checkpoint").write_bytes(checkpoint_path.read_bytes()[:-9])
    assert run_fit(directory) == [30, 40]
    assert run_fit(directory) == []
    assert len(list(directory.iterdir())) == 2
    assert "0.1.0" not in caplog.text


@pytest.mark.parametrize(
    "arguments",
    [
        {"image": IMAGE ^ np.uint8(Y == 30)[..., None]},
        {"mask": np.roll(HOLE, 1, 0)},
        {"seed": 1},
        {"config": override(CONFIG, ["fit.weight_decay=0.123"])},
        {"displacements": [[20, 0], [0, 16]]},
        {"corners": [[20, 16], [60, 16], [60, 48], [20, 48]]},
        {"config": override(CONFIG, ["search.geometry=circular"])},
    ],
    ids=["image", "mask", "seed", "setting", "basis", "corners", "geometry"],
)
def test_other_call_warns_and_keeps_the_file(checkpoint_path, arguments, caplog):
    content = checkpoint_path.read_bytes()
    assert run_fit(checkpoint_path.parent, **arguments)[:4] == [10, 20, 30, 40]
    assert "no checkpoint of release 0.1.0 could be verified" in caplog.text
    assert checkpoint_path.read_bytes() == content

    caplog.clear()
    assert run_fit(checkpoint_path.parent, **arguments) == []
    assert "0.1.0" not in caplog.text
