"""Detection, and sweeps over its candidates."""

import json

import jax
import numpy as np
import pytest
import scenes
from PIL import Image
from tiny import HOLE, LATTICE, WALL, jit_unoptimized

from npp_jax import FAST, InputError, detect, override, sweep
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.geometry.surface import Surface
from npp_jax.imaging.input_image import validate_image
from npp_jax.main import main
from npp_jax.model.rendering import render_image
from npp_jax.model.training import _fit_stacked, fit
from npp_jax.periodicity.pseudo_masks import find_pseudo_masks, rasterize_boxes
from npp_jax.pipeline.crop import make_source_crop
from npp_jax.pipeline.training import make_training_data


@pytest.mark.parametrize(
    "lattice", [[[21.3, 1.7], [-4.2, 17.9]], [[13.5, 0], [0, 30.25]], [[36.6, 0], [18.3, 31.7]]]
)
def test_detect_finds_primitive_cell_with_subpixel_accuracy(lattice):
    detected = detect(
        scenes.add_sensor_noise(scenes.render_lattice(np.array(lattice)))
    ).displacements
    coefficients = np.rint(detected @ np.linalg.inv(lattice))
    assert abs(np.linalg.det(coefficients)) == pytest.approx(1)
    assert np.linalg.norm(detected - coefficients @ lattice, axis=1).max() < 0.05


def test_cli_writes_ranked_candidates_and_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(WALL).save("wall.png")
    command = ["--task=detect", "--image=wall.png", "--output=wall.json", "--report=report.png"]
    assert main([*command, "--true_displacements=20,0,4,16"]) == 0
    record = json.loads((tmp_path / "wall.json").read_text())
    assert record["periodic"] and record["geometry"] == "lattice"
    assert record["candidates"][0]["periodicity_error"] < 0.2
    assert abs(np.linalg.det(record["displacements"])) == pytest.approx(320, abs=2)
    report = np.array(Image.open("report.png").convert("RGB"))
    assert report.shape[1] > 2 * WALL.shape[1]
    # The overlay is the only difference from a report in which no cell borders are drawn.
    monkeypatch.setattr(Surface, "lattice_lines", lambda self: [])
    assert main([*command[:2], "--output=plain.json", "--report=plain.png"]) == 0
    assert (report != np.array(Image.open("plain.png").convert("RGB"))).mean() > 0.02


def test_chunked_sweep_matches_sequential_fits(monkeypatch):
    fit_stacked = jit_unoptimized(_fit_stacked.__wrapped__, static_argnames="config")
    monkeypatch.setattr("npp_jax.model.training._fit_stacked", fit_stacked)
    config = override(FAST, ["fit.steps=30", "fit.batch=128", "fit.widths=16"])
    fit_single = jit_unoptimized(fit, static_argnames="config")
    lattices, seeds = [LATTICE + 2, LATTICE, 2 * LATTICE], (0, 5, 6)
    result = sweep(WALL, lattices, ~HOLE, seeds=seeds, chunk=2, config=config)

    crop = make_source_crop(validate_image(WALL), ~HOLE)
    held_out = rasterize_boxes(find_pseudo_masks(crop.source), HOLE.shape)
    gain = crop.white_level / 255
    for row, column in np.ndindex(result.errors.shape):
        charts = (make_chart_from_displacements(lattices[row], HOLE.shape),)
        data = make_training_data(charts, crop.image, crop.source & ~held_out, held_out, config, 0)
        model = fit_single(data, jax.random.key(seeds[column]), config.fit)
        expected = gain * render_image(model, HOLE.shape)[0]
        error = np.sqrt(np.mean((expected - WALL / 255)[held_out] ** 2))
        assert result.errors[row, column] == pytest.approx(error, rel=1e-2)
        assert abs(result.models[row][column].render() - expected).mean() < 2e-4
    assert result.errors[0].min() > 3 * result.errors[1].max()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"displacements": [[8, 0], [16, 0]]}, "parallel"),
        ({"displacements": [[0.1, 0]]}, "pixels long"),
        ({"displacements": [[np.nan, 0]]}, "finite"),
        ({"displacements": "wide"}, "displacements are"),
        ({"displacements": LATTICE, "chunk": 0}, "positive chunk"),
    ],
)
def test_sweep_rejects_invalid_arguments(options, message):
    with pytest.raises(InputError, match=message):
        sweep(WALL, **options)
