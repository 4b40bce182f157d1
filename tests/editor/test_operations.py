"""The operations, with the real library."""

import io
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import scenes
import tiny
from editor_client import DocumentClient, connect_app, decode_png

import npp_jax
from npp_jax.pipeline import grouping

WALL = scenes.add_sensor_noise(scenes.render_lattice(tiny.LATTICE, (160, 200)))
BOUNDS = 80, 60, 116, 92
HOLE = scenes.make_box_mask(WALL.shape, 60, 80, 32, 36)
OCCLUDED = np.where(HOLE[..., None], np.uint8([250, 0, 250]), WALL)
CELL_CORNERS = [[40, 32], [60, 32], [64, 48], [44, 48]]


def test_fill_and_its_variants_equal_the_library(client):
    document = DocumentClient.upload(client, OCCLUDED)
    document.select_box(0, 0, 200, 120, mask="source")
    document.select_box(*BOUNDS)
    document.run_job("fill", corners=CELL_CORNERS)
    source = scenes.make_box_mask(WALL.shape, 0, 0, 120, 200)
    expected = npp_jax.complete(
        OCCLUDED, HOLE, source=source, corners=np.subtract(CELL_CORNERS, 0.5), variant_count=4
    )
    assert np.array_equal(document.export_pixels(), expected.image)
    document.run_job("variant", index=3)
    assert np.array_equal(document.export_pixels(), expected.variants[2])


def test_suggest_then_remove(client):
    document = DocumentClient.upload(client, OCCLUDED)
    assert np.allclose(document.run_job("suggest")["document"]["selection_box"], BOUNDS, atol=5)
    assert document.run_job("remove")["document"]["selection_box"] is None
    assert np.abs(document.export_pixels() - WALL.astype(int))[HOLE].mean() < 8


@pytest.mark.parametrize(
    ("operation", "task"), [("remove_shadow", "remove_shadow"), ("restore_blur", "remap")]
)
def test_relighting_and_deblurring_equal_the_library(client, operation, task):
    mask = scenes.make_box_mask(WALL.shape, 40, 60, 72, 76)
    blurred = np.uint8(np.mean([np.roll(WALL, k, (0, 1)) for k in range(-2, 3)], 0))
    is_shadow = operation == "remove_shadow"
    image = np.where(
        (HOLE if is_shadow else mask)[..., None], WALL // 2 if is_shadow else blurred, WALL
    )
    document = DocumentClient.upload(client, image)
    document.select_box(60, 40, 136, 112)
    assert document.run_job(operation)["document"]["is_edited"]
    assert np.array_equal(document.export_pixels(), getattr(npp_jax, task)(image, mask).image)


def test_the_lattice_is_that_of_the_surface_at_the_selection(client):
    image = scenes.add_sensor_noise(scenes.render_lattice(tiny.LATTICE, (160, 1000)))
    document = DocumentClient.upload(client, image)
    document.select_box(900, 70, 920, 90)
    result = document.run_job("lattice")["result"]
    corners, points = np.array(result["corners"]), np.concatenate(result["lines"])
    assert np.abs(corners.mean(0) - [910, 80]).max() < 25
    counts = (corners[1:] - corners[0]) @ np.linalg.inv(tiny.LATTICE)
    assert np.allclose(counts, counts.round(), atol=0.05) and counts.round().any(1).all()
    assert 300 < points[:, 0].min() < 950 < points[:, 0].max() <= 1000
    assert document.run_job("lattice", corners=CELL_CORNERS)["result"]["corners"] == CELL_CORNERS


def test_a_photo_with_no_pattern_still_has_a_cell_to_drag(client):
    document = DocumentClient.upload(client, np.full((80, 120), 90, np.uint8))
    result = document.run_job("lattice")["result"]
    assert result["lines"] == [] and result["corners"] == [[50, 30], [70, 30], [70, 50], [50, 50]]
    assert document.run_job("rectify")["document"]["undo_label"] is None


@pytest.mark.parametrize(
    ("operation", "expected"),
    [("remove_shadow", "lasso"), ("lattice", "corners"), ("rectify", "show the lattice")],
)
def test_an_empty_result_names_the_control_to_use_next(client, operation, expected):
    document = DocumentClient.upload(client, np.full((80, 120), 90, np.uint8))
    assert expected in document.run_job(operation)["document"]["message"]


@pytest.mark.parametrize("confidence", [0.0, 1.0])
def test_the_fill_message_suggests_variants_only_at_low_confidence(client, monkeypatch, confidence):
    completion = npp_jax.Completion(WALL, HOLE, ())
    completion.confidence = confidence
    monkeypatch.setattr(npp_jax, "complete", lambda **_: completion)
    document = DocumentClient.upload(client, OCCLUDED)
    document.select_box(*BOUNDS)
    message = document.run_job("fill")["document"]["message"]
    assert message.startswith("Filled from the surroundings")
    assert ("variants" in message) == (confidence == 0)


def test_a_tile_has_previews_and_exports_with_its_maps(client):
    document = DocumentClient.upload(client, WALL, name="a/wall.png")
    result = document.run_job("tile", corners=CELL_CORNERS, size=[80, 64])["result"]
    assert (result["width"], result["height"]) == (80, 64)
    archive = zipfile.ZipFile(io.BytesIO(document.export_file("tile").content))
    for name in ("tile", "normal", "height", "roughness", "occlusion"):
        assert decode_png(client.get(f"{document.url}/previews/{name}").content).shape[1] == 512
        member = "wall_tile.png" if name == "tile" else f"wall_tile_{name}.png"
        assert decode_png(archive.read(member)).shape[:2] == (64, 80)


def paint_mean_color(image, paints, **_):
    """Stand in for `edit` on a gray image."""
    ((region, reference, mask, *_),) = paints
    pixels = np.where(region[..., None], np.uint8(reference[mask].mean(0)), image)
    return SimpleNamespace(image=pixels, painted=region, surfaces=())


def test_retexture_from_the_same_photo(client):
    document = DocumentClient.upload(client, OCCLUDED)
    document.select_box(*BOUNDS)
    document.run_job("retexture", reference=document.id, corners=CELL_CORNERS, rotation=90)
    pixels = document.export_pixels()
    assert (
        np.abs(pixels[HOLE].mean(0) / pixels[HOLE].mean() - WALL.mean((0, 1)) / WALL.mean()).max()
        < 0.3
    )
    assert np.array_equal(pixels[~HOLE], OCCLUDED[~HOLE])


@pytest.mark.parametrize("is_stored", [False, True])
def test_retexture_from_a_group_of_another_photo(tmp_path, monkeypatch, is_stored):
    monkeypatch.setattr(grouping, "_PATCH_COUNT", 48)
    monkeypatch.setattr(npp_jax, "edit", paint_mean_color)
    config = npp_jax.override(npp_jax.FAST, [f"weights.folder={tiny.write_dino(tmp_path)}"])
    colors = np.where(np.arange(128)[:, None] < 64, [0.9, 0.1, 0.1], [0.1, 0.1, 0.9])
    gray = WALL[..., 0]
    with connect_app(tmp_path / "storage", config) as client:
        document = DocumentClient.upload(client, gray)
        image = scenes.add_sensor_noise(np.tile(colors, (96, 1, 1)))
        reference = DocumentClient.upload(client, image, reference=not is_stored)
        document.read_record()
        result = reference.run_job("group", count=2)["result"]
        assert len(result["colors"]) == len(result["centers"]) == result["count"] == 2
        assert client.get(f"{reference.url}/previews/groups").status_code == 200
        document.select_box(*BOUNDS)
        for group, (x, y) in enumerate(result["centers"]):
            document.run_job("retexture", reference=reference.id, group=group, replaces=True)
            pixels = document.export_pixels()
            assert pixels[HOLE].mean(0).argmax() == image[int(y), int(x)].argmax()
            assert (pixels[~HOLE] == gray[~HOLE, None]).all()
        assert not document.send_change("undo")["is_edited"]
        assert np.array_equal(document.export_pixels(), gray)
