"""Checkpoint names, and the resumption of checkpoints that release 0.1.0 wrote."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny

from npp_jax import FAST, PAPER, Chart, InputError, complete, override
from npp_jax.files import checkpoints
from npp_jax.files.archive import read_archive, serialize_archive
from npp_jax.model.patches import PatchData, draw_patches
from npp_jax.model.sampling import PaddedImage, PixelSamples
from npp_jax.model.training import TrainingData
from npp_jax.pretrained.vgg import Vgg

# Release 0.1.0 wrote these at step 20 of 40 of `run_fit`. Never regenerate them.
VERSION_1_DIRECTORY = Path(__file__).parents[1] / "data/checkpoints-v1"
HARMONICS = override(FAST, ["fit.steps=40", "fit.widths=8", "fit.harmonics=5"])
PHASES = override(
    PAPER,
    [
        *("fit.steps=40", "fit.widths=8", "fit.skip=1", "fit.second_widths=8"),
        *("fit.frequencies=1", "fit.batch=256", "patch.size=16", "patch.neighbours=1"),
    ],
)


def run_fit(config, directory):
    """Return the rendered model, and the step counts that the fit reported."""
    y, x = np.indices(tiny.HOLE.shape)
    image = np.uint8(np.dstack([x % 20 * 12, y % 16 * 15, ((x % 20 < 5) & (y % 16 < 5)) * 200]))
    stages = []
    result = complete(
        image,
        tiny.HOLE,
        displacements=[[20, 0], [0, 16]],
        config=config,
        checkpoints=directory,
        progress=lambda stage, _: stages.append(stage),
    )
    steps = [int(stage.split()[2]) for stage in stages if stage.startswith("fitting, step")]
    return result.model.render(), steps


def make_exact_data(pixel_type):
    """Return training data of distinct integer arrays, which hash equally on every CPU."""
    arrays = (np.arange(size, dtype="<i4") for size in range(1, 100))

    def make_record(record_type):
        return record_type(*(next(arrays) for _ in range(len(record_type._fields))))

    charts, pixels = (make_record(Chart), make_record(Chart)), make_record(pixel_type)
    vgg = Vgg([[(next(arrays), next(arrays))]], [next(arrays)])
    patches = PatchData(make_record(PaddedImage), vgg, PAPER.patch)
    return TrainingData(None, charts, pixels, patches if pixel_type is PaddedImage else None)


@pytest.mark.parametrize(
    ("config", "pixel_type", "expected"),
    [
        (HARMONICS, PixelSamples, "f2825f21a1c3b12349de41be"),
        (PHASES, PaddedImage, "dbd0bb4a85e576ccf096860d"),
    ],
    ids=["harmonics", "phases"],
)
def test_name_equals_that_of_release_0_1_0(config, pixel_type, expected):
    name = checkpoints.compute_checkpoint_name(make_exact_data(pixel_type), config, 7)
    assert name == f"{expected}.checkpoint"


@pytest.mark.parametrize("stage", ["fit", "patch"])
def test_every_setting_changes_the_name(stage):
    data, names = make_exact_data(PixelSamples), set()
    fields = dataclasses.fields(getattr(FAST, stage))
    for field in fields:
        settings = dataclasses.replace(getattr(FAST, stage))
        object.__setattr__(settings, field.name, "changed")  # Skips validation.
        config = dataclasses.replace(FAST, **{stage: settings})
        names.add(checkpoints.compute_checkpoint_name(data, config, 0))
    assert len(names - {checkpoints.compute_checkpoint_name(data, FAST, 0)}) == len(fields)


@pytest.mark.parametrize(
    ("encoder", "config"),
    [("harmonics", HARMONICS), ("phases", PHASES)],
    ids=["harmonics", "phases"],
)
def test_version_1_checkpoint_resumes_to_the_uninterrupted_result(
    encoder, config, tmp_path, monkeypatch
):
    def draw_uncomposited_patches(
        *args,
    ):  # As in release 0.1.0, which wrote the fixture.
        batch = draw_patches(*args)
        return batch._replace(own_known=np.zeros(batch.own_known.shape, bool))

    monkeypatch.setattr("npp_jax.model.objective.draw_patches", draw_uncomposited_patches)
    config = override(config, [f"weights.folder={tiny.write_vgg(tmp_path)}"])
    expected, steps = run_fit(config, tmp_path / "run")
    assert steps == [10, 20, 30, 40]
    # A name hashes floats whose last bit may depend on the CPU, so reuse the name from this run.
    (path,), (fixture,) = (tmp_path / "run").iterdir(), (VERSION_1_DIRECTORY / encoder).iterdir()
    shutil.copyfile(fixture, path)
    resumed, steps = run_fit(config, tmp_path / "run")
    assert steps == [30, 40]
    # The first 20 steps of the phases fixture also ordered their lattice shifts differently.
    np.testing.assert_allclose(resumed, expected, atol=4e-4 if config.patch.weight else 2e-4)


def test_checkpoint_of_another_method_revision_is_reported_and_kept(tmp_path, monkeypatch):
    run_fit(HARMONICS, tmp_path)
    (path,), (fixture,) = tmp_path.iterdir(), (VERSION_1_DIRECTORY / "harmonics").iterdir()
    monkeypatch.setattr(checkpoints, "METHOD_REVISION", 2)
    for content in (path.read_bytes(), fixture.read_bytes()):  # The fixture states no revision.
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"from revision 1 .* revision 2 cannot resume"):
            run_fit(HARMONICS, tmp_path)
        assert path.read_bytes() == content

    path.unlink()
    run_fit(HARMONICS, tmp_path)
    assert run_fit(HARMONICS, tmp_path)[1] == []  # A revision 2 file resumes, at its last step.


def test_checkpoint_with_other_shapes_is_rejected(tmp_path):
    run_fit(HARMONICS, tmp_path)
    (path,) = tmp_path.iterdir()
    metadata, arrays = read_archive(path, "checkpoint", 1)
    path.write_bytes(serialize_archive("checkpoint", 1, metadata, arrays | {"8": np.ones(9)}))
    with pytest.raises(InputError, match="does not belong to this fit"):
        run_fit(HARMONICS, tmp_path)
