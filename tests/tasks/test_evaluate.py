"""The paper's metrics and protocols, in the library and through the command."""

import csv
import io
import json

import numpy as np
import pytest
import tiny
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from tiny import HOLE, WALL

from npp_jax import InputError, evaluate
from npp_jax.evaluation.protocols import compute_periodicity_error, make_protocol_mask
from npp_jax.files.records import serialize_csv
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.main import main

DAMAGED = np.where(HOLE[..., None], np.roll(WALL, 2, 1), WALL)


def compute_reference_ssim(a, b):
    padding = ((3, 3), (3, 3), (0, 0))
    a, b = (sliding_window_view(np.pad(p, padding, "symmetric"), (7, 7), (0, 1)) for p in (a, b))
    mean_a, mean_b = a.mean((3, 4)), b.mean((3, 4))
    covariance = ((a * b).mean((3, 4)) - mean_a * mean_b) * 49 / 48
    variance_sum = a.var((3, 4), ddof=1) + b.var((3, 4), ddof=1)
    luminance = (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
    return luminance * (2 * covariance + 9e-4) / (variance_sum + 9e-4)


@pytest.mark.parametrize(
    "truth", [WALL, WALL * np.uint16(257), WALL / 255], ids=["8", "16", "float"]
)
def test_metrics_match_their_formulas_for_each_dtype(truth):
    scores = evaluate([(DAMAGED, truth, HOLE)], metrics=["psnr", "ssim", "rmse"]).overall
    expected = {}
    for name, region in (("hole", HOLE), ("whole", np.ones_like(HOLE))):
        rmse = np.sqrt(np.mean((DAMAGED[region] - WALL[region].astype(float)) ** 2))
        expected |= {f"{name}_rmse": rmse, f"{name}_psnr": 20 * np.log10(255 / rmse)}
        expected[f"{name}_ssim"] = compute_reference_ssim(DAMAGED / 255, WALL / 255)[region].mean()
    assert scores == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("case", "metric", "message"),
    [
        ((WALL, WALL[1:]), "psnr", "shape"),
        ((WALL * np.nan, WALL), "psnr", "NaN"),
        ((WALL, WALL), "mse", "no metric 'mse'"),
    ],
)
def test_evaluate_rejects_invalid_arguments(case, metric, message):
    with pytest.raises(InputError, match=message):
        evaluate([case], metrics=[metric])


def test_cli_masks_and_scores_directory_to_csv_and_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corner = np.s_[28:60, 48:80]
    for directory, images in {"truth": (WALL, WALL), "result": (DAMAGED, WALL)}.items():
        (tmp_path / directory).mkdir()
        for name, image in zip(("=1+1", "same"), images, strict=True):
            Image.fromarray(image[corner]).save(f"{directory}/{name}.png")
    assert main(["--task=mask", "--protocol=dtd", "--image=truth", "--output=mask"]) == 0
    hole = np.array(Image.open("mask/same.png")) > 0
    np.testing.assert_array_equal(hole, make_protocol_mask("dtd", (32, 32)))

    command = ["--task=evaluate", "--image=result", "--truth=truth", "--mask=mask"]
    command += ["--metrics=rmse,lpips", f"--weights={tiny.write_vgg(tmp_path)}"]
    assert main([*command, "--output=s.csv"]) == main([*command, "--output=s.json"]) == 0
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    record = json.loads((tmp_path / "s.json").read_text())
    damaged, identical = record["pictures"]
    assert [row["name"] for row in rows] == ["'=1+1", "same", "/overall"]
    error = (DAMAGED[corner] - WALL[corner].astype(float))[hole]
    assert damaged["hole_rmse"] == pytest.approx(np.sqrt(np.mean(error**2)), rel=1e-4)
    assert damaged["hole_lpips"] > 1e-3 and identical["hole_lpips"] == pytest.approx(0, abs=1e-9)
    assert float(rows[2]["hole_rmse"]) == record["overall"]["hole_rmse"] == damaged["hole_rmse"] / 2

    (tmp_path / "truth/same.png").unlink()
    assert main([*command, "--output=partial.csv"]) == 1
    assert not (tmp_path / "partial.csv").exists()


@pytest.mark.parametrize("name", ["=A1", "+1", "-1", "@SUM(A1)", "\t=A1", "\r=A1", " =A1"])
def test_csv_escapes_formulas_but_not_numbers(name):
    table = serialize_csv([{"name": name, "plain": 'a, "b"', "score": -2.5}]).decode()
    assert list(csv.reader(io.StringIO(table, newline="")))[1] == [f"'{name}", 'a, "b"', "-2.5"]


@pytest.mark.parametrize(
    ("protocol", "box"),
    [
        ("dtd", np.s_[180:600, 270:900]),
        ("facade", np.s_[250:350, 300:600]),
        ("size4", np.s_[240:360, 360:540]),
        ("size64", np.s_[60:540, 90:810]),
    ],
)
def test_fixed_protocols_produce_expected_boxes(protocol, box):
    mask = make_protocol_mask(protocol, (600, 900))
    assert mask[box].all() and mask.sum() == mask[box].size


def test_nrtdb_masks_span_published_ranges():
    boxes = [
        find_bounding_box(make_protocol_mask("nrtdb", (1500, 1600), seed)) for seed in range(60)
    ]
    starts = np.array([[span.start for span in box] for box in boxes]) - [750, 800]
    sides = np.array([[span.stop - span.start for span in box] for box in boxes])
    assert -250 <= starts.min() < -200 and 200 < starts.max() <= 250
    assert 100 <= sides.min() < 150 and 450 < sides.max() <= 500
    assert all(make_protocol_mask("nrtdb", (40, 60), seed).any() for seed in range(20))


def test_periodicity_error_is_one_way_chamfer_distance():
    def enumerate_points(lattice):
        points = (np.array(list(np.ndindex(41, 41))) - 20) @ lattice
        return points[((points >= 0) & (points < [70, 50])).all(1)]

    predicted, target = np.array([[11, 1], [-3, 9]]), np.array([[10, 0], [4, 8]])
    nearest = np.linalg.norm(
        enumerate_points(predicted)[:, None] - enumerate_points(target), axis=-1
    ).min(1)
    assert compute_periodicity_error(predicted, target, (50, 70)) == pytest.approx(nearest.mean())
    assert compute_periodicity_error(2 * target, target, (50, 70)) == pytest.approx(0, abs=1e-9)
    assert compute_periodicity_error(target, 2 * target, (50, 70)) > 3
