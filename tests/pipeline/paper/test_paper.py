"""The paper preset, end to end, at a tiny size."""

import json
from pathlib import Path

import numpy as np
import pytest
import scenes
import tiny
from PIL import Image
from scenes import add_sensor_noise, compute_psnr, make_box_mask
from tiny import HOLE, LATTICE, WALL

import npp_jax
from npp_jax import PAPER, InputError, classify, complete, load_model, override, remap, segment
from npp_jax.evaluation.protocols import compute_periodicity_error
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.masks import dilate_mask
from npp_jax.main import main
from npp_jax.model import training
from npp_jax.pipeline.paper import proposal

RANKING = [LATTICE, 2 * LATTICE, 3 * LATTICE]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return [*tiny.SETTINGS, f"weights.folder={tiny.write_vgg(tmp_path_factory.mktemp('weights'))}"]


@pytest.fixture(scope="module")
def config(settings):
    return override(PAPER, settings)


@pytest.fixture(scope="module", autouse=True)
def unoptimized_jit():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("init_fit_state", "run_train_steps", "_fit_stacked"):
            function = getattr(training, name).__wrapped__
            patch.setattr(training, name, tiny.jit_unoptimized(function, static_argnames="config"))
        patch.setattr("npp_jax.pipeline.training.init_fit_state", training.init_fit_state)
        yield


def compute_psnr_gain(result, truth, mask):
    """Return the PSNR in dB above that of the mean color, which a wrong lattice about equals."""
    mean_color = np.broadcast_to(truth[mask].mean(0), truth.shape)
    return compute_psnr(result, truth, mask) - compute_psnr(mean_color, truth, mask)


def complete_erased(truth, hole, config, **options):
    return complete(truth * ~hole[..., None], hole, config=config, **options)


def test_propose_and_prepare_follow_the_preset(config):
    candidates = npp_jax.propose(tiny.WALL, tiny.HOLE, config)
    errors = [candidate.error for candidate in candidates]
    assert len(errors) >= 3 and errors == sorted(errors)
    vectors, displacements = candidates[0].periodicity_vectors, candidates[0].displacements
    assert (vectors * displacements[::-1]).sum(1) == pytest.approx([0, 0], abs=0.01)
    problem = npp_jax.prepare(tiny.WALL, candidates, tiny.HOLE, config)
    assert problem.encoder_name == "phases" and problem.config == config.fit
    assert len(problem.charts) == 3 and problem.patches is not None


def test_cli_completes_from_its_detected_displacements_and_saves_the_model(
    settings, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(WALL * ~HOLE[..., None]).save("wall.png")
    Image.fromarray(HOLE).save("hole.png")
    command = ["--preset=paper", "--image=wall.png", "--mask=hole.png"]
    command += [f"--set={setting}" for setting in settings]

    assert main([*command, "--task=detect", "--invert_mask", "--output=detected.json"]) == 0
    candidates = json.loads(Path("detected.json").read_text())["candidates"]
    errors = [candidate["error"] for candidate in candidates]
    assert len(errors) > 3 and errors == sorted(errors)
    assert compute_periodicity_error(candidates[0]["displacements"], LATTICE, HOLE.shape) < 0.1

    assert (
        main([*command, "--displacements=detected.json", "--output=a.png", "--save_model=a.npp"])
        == 0
    )
    result = np.array(Image.open("a.png"))
    np.testing.assert_array_equal(result[~HOLE], WALL[~HOLE])
    assert compute_psnr_gain(result, WALL, HOLE) > 7
    # The fill is the output of the network, with no correction.
    assert abs(255 * load_model("a.npp").render() - result)[HOLE].max() < 1


def test_large_hole_is_searched_again_after_the_first_fill(config, monkeypatch):
    known_masks = []

    def search_lattices(image, known, config):
        known_masks.append(known)
        return np.array(RANKING)

    monkeypatch.setattr(proposal, "search_ring_lattices", search_lattices)
    hole = make_box_mask(WALL.shape, 29, 38, 67, 90)
    assert compute_psnr_gain(complete_erased(WALL, hole, config).image, WALL, hole) > 4
    assert [known[hole].mean() for known in known_masks] == [0, 1]


def test_interrupted_fit_resumes_to_the_same_result(config, tmp_path, monkeypatch):
    def run_fit(seed=0, stop_at=None, **options):
        steps = []

        def record_progress(stage, _):
            if stage.startswith("fitting"):
                steps.append(stage)
                if len(steps) == stop_at:
                    raise KeyboardInterrupt(stage)

        options |= {"displacements": RANKING, "seed": seed, "progress": record_progress}
        return complete_erased(WALL, HOLE, config, **options), steps

    monkeypatch.setattr("npp_jax.pipeline.training.CHECKPOINT_SECONDS", 0)
    uninterrupted, steps = run_fit()
    with pytest.raises(KeyboardInterrupt):
        run_fit(stop_at=3, checkpoints=tmp_path)
    (path,) = tmp_path.iterdir()
    resumed, remaining_steps = run_fit(checkpoints=tmp_path)
    assert remaining_steps == steps[3:]
    np.testing.assert_array_equal(resumed.model.render(), uninterrupted.model.render())

    with pytest.raises(KeyboardInterrupt, match=steps[0]):  # Another seed does not resume.
        run_fit(seed=1, stop_at=1, checkpoints=tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="delete it"):
        run_fit(checkpoints=tmp_path)


def test_circular_pattern_is_filled(config):
    truth = add_sensor_noise(scenes.render_disc((100, 100), 7, shape=(200, 200)))
    hole = make_box_mask(truth.shape, 25, 110, 40, 40)
    result = complete_erased(truth, hole, override(config, ["search.geometry=circular"]))
    assert result.patterns[0].chart.folds == 7
    assert compute_psnr_gain(result.image, truth, hole) > 3


def test_each_plane_has_its_own_model(config):
    other = scenes.render_lattice(np.diag([13.0, 18.0]), HOLE.shape)[..., ::-1]
    truth = np.hstack([WALL, add_sensor_noise(other)])
    left, hole = (
        make_box_mask(truth.shape, 0, 0, 96, 128),
        make_box_mask(truth.shape, 36, 104, 24, 48),
    )
    result = complete_erased(truth, hole, config, planes=[left, ~left])
    assert len(result.model.surfaces) == 2
    assert min(compute_psnr_gain(result.image, truth, hole & side) for side in (left, ~left)) > 6


def test_paper_segmentation_relabels_what_the_network_predicts(config):
    # The mixture separates the object, but also the darker parts of the wall. SLIC merges some of
    # the object, which is only two superpixels in area, into its neighbors.
    image = np.where(HOLE[..., None], np.uint8([255, 0, 255]), WALL)
    result = segment(image, config=config, displacements=RANKING, sensitivity=0.2)
    assert result.mask[HOLE].mean() > 0.7 and result.mask[~dilate_mask(HOLE, 8)].mean() < 0.1


def test_paper_classification_scores_a_wall_above_noise(config):
    noise = add_sensor_noise(
        blur_gaussian(scenes.render_gravel((24, 32)).repeat(4, 0).repeat(4, 1), 1)
    )
    wall, aperiodic = (
        classify(image, config=config, displacements=RANKING) for image in (WALL, noise)
    )
    assert wall.periodic and wall.score > aperiodic.score + 0.2


def test_paper_remapping_sharpens_the_blurred_part(config):
    image = np.where(HOLE[..., None], blur_gaussian(WALL, 4).astype(np.uint8), WALL)
    result = remap(image, HOLE, config=config, displacements=RANKING).image
    assert compute_psnr(result, WALL, HOLE) > compute_psnr(image, WALL, HOLE) + 4
