"""Each task's handling of file formats, metadata and reports, through the command line."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import scenes
import tifffile
from PIL import Image, ImageCms
from scenes import add_sensor_noise, make_box_mask

from npp_jax import estimate_material
from npp_jax.files.images.decoding import read_image
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.main import main

LATTICE_FLAG = "--displacements=20,0,0,16"
SHAPE = (128, 160)
OCCLUDER_MASK = make_box_mask(SHAPE, 40, 30, 36, 40)
X = scenes.make_coordinates(SHAPE)[0]
PATTERN = scenes.render_lattice(np.diag([20, 16]), SHAPE)
IMAGE = add_sensor_noise(
    np.select(
        [OCCLUDER_MASK[..., None], X[..., None] > 115],
        [[0.1, 0.2, 0.9], blur_gaussian(PATTERN, 2.5)],
        PATTERN,
    )
)
TASK_FLAGS = {
    "remove": [LATTICE_FLAG],
    "remap": [LATTICE_FLAG],
    "segment": [LATTICE_FLAG],
    "tile": [LATTICE_FLAG],
    "synthesize": [LATTICE_FLAG, "--size=90x70"],
    "edit": ["--paint=gravel.png", "--mask=occluder.png", "--geometry=none"],
    "classify": [],
    "detect": [],
}
RETOUCHING_TASKS = ("remove", "remap", "edit")
IMAGE_OUTPUT_TASKS = (*RETOUCHING_TASKS, "tile", "synthesize")
PANEL_SIDE = 512  # A report enlarges the longer side of a small image to this.
MASK_TINT = np.array([255, 40, 160])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    Image.fromarray(IMAGE).save("image.png")
    Image.fromarray(OCCLUDER_MASK).save("occluder.png")
    Image.fromarray(add_sensor_noise(scenes.render_gravel((64, 64))[..., 0])).save("gravel.png")


def run_task(task, image_path, *flags):
    """Run `task` with its `TASK_FLAGS`, and return its parsed JSON or its (H, W, C) pixels."""
    output = Path("out.json" if task in ("classify", "detect") else "out.png")
    arguments = [f"--task={task}", f"--image={image_path}", f"--output={output}"]
    assert main([*arguments, *TASK_FLAGS[task], *flags]) == 0
    if output.suffix == ".json":
        return json.loads(output.read_text()) | {"provenance": None}  # It depends on input bytes.
    return read_image(output).pixels


def enlarge_to_panel(image):
    scale = PANEL_SIDE / max(image.shape[:2])
    size = [round(side * scale) for side in image.shape[1::-1]]
    return cv2.resize(np.uint8(image), size, interpolation=cv2.INTER_NEAREST_EXACT)


def compare_with_report(panel):
    """Return where `panel` differs from its best match in report.png, as a bool mask."""
    report = np.array(Image.open("report.png"))
    x, y = cv2.minMaxLoc(cv2.matchTemplate(report, panel, cv2.TM_SQDIFF))[2]
    match = report[y : y + panel.shape[0], x : x + panel.shape[1]]
    return cv2.absdiff(match, panel).max(-1) > 2


def assert_report_shows(image, tinted_mask=None):
    if tinted_mask is None:
        assert not compare_with_report(enlarge_to_panel(image)).any()
    else:
        assert tinted_mask.mean() > 0.05
        tinted = np.where(tinted_mask[..., None], 0.6 * image + 0.4 * MASK_TINT, image)
        # The tolerance allows for the outline of the mask.
        assert compare_with_report(enlarge_to_panel(tinted)).mean() < 0.02


@pytest.mark.parametrize("task", TASK_FLAGS)
def test_exif_rotation_and_unicode_name_do_not_change_result(task):
    metadata = Image.Exif()
    metadata[0x0112] = 6
    Image.fromarray(np.rot90(IMAGE)).save("mur é 墙 100% [1].PNG", exif=metadata)
    expected = run_task(task, "image.png")
    np.testing.assert_equal(run_task(task, "mur é 墙 100% [1].PNG"), expected)


@pytest.mark.parametrize("task", RETOUCHING_TASKS)
def test_retouch_report_shows_input_changed_pixels_and_output(task):
    output = run_task(task, "image.png", "--report=report.png", "--layer=layer.png")
    assert_report_shows(IMAGE)
    assert_report_shows(IMAGE, tinted_mask=np.array(Image.open("layer.png"))[..., 3] > 0)
    assert_report_shows(output)


def test_segment_report_shows_input_score_and_mask():
    mask = run_task("segment", "image.png", "--report=report.png", "--score=score.png")
    score = read_image(Path("score.png")).pixels / 257
    assert_report_shows(IMAGE)
    assert_report_shows(score.round().repeat(3, -1))
    assert_report_shows(IMAGE, tinted_mask=mask[..., 0] > 0)


def test_tile_report_shows_input_tile_and_repetition():
    tile = run_task("tile", "image.png", "--report=report.png")
    assert_report_shows(IMAGE)
    assert_report_shows(tile)
    repeated = np.tile(enlarge_to_panel(tile), (3, 3, 1))  # A panel is at most 1024 pixels wide.
    panel = cv2.resize(repeated, None, fx=2 / 3, fy=2 / 3, interpolation=cv2.INTER_AREA)
    assert not compare_with_report(panel).any()


def test_synthesize_report_shows_excluded_pixels_and_texture():
    Image.fromarray(~OCCLUDER_MASK).save("source.png")
    texture = run_task("synthesize", "image.png", "--report=report.png", "--mask=source.png")
    assert_report_shows(IMAGE, tinted_mask=OCCLUDER_MASK)
    assert_report_shows(texture)


@pytest.mark.parametrize(("task", "flags"), [("classify", []), ("detect", [LATTICE_FLAG])])
def test_report_draws_the_lattice_over_the_input(task, flags):
    image = add_sensor_noise(PATTERN)
    Image.fromarray(image).save("pattern.png")
    assert run_task(task, "pattern.png", "--report=report.png", *flags)["periodic"]
    line_mask = compare_with_report(enlarge_to_panel(image))
    # One grid line spans the image for each 20 x 16 pixel period, magnified by 3.2.
    for axis, period in ((0, 64), (1, 51.2)):
        positions = np.flatnonzero(line_mask.mean(axis) > 0.7)
        gaps = np.diff(positions)
        assert np.median(gaps[gaps > 1]) == pytest.approx(period, abs=4)


@pytest.mark.parametrize("task", TASK_FLAGS)
def test_color_of_transparent_pixels_does_not_affect_result(task):
    transparent_mask, results = make_box_mask(SHAPE, 100, 0, 28, 50), []
    for transparent_color in ([255, 0, 255, 0], [0, 0, 0, 0]):
        pixels = np.dstack([IMAGE, np.full(SHAPE, 255, np.uint8)])
        pixels[transparent_mask] = transparent_color
        Image.fromarray(pixels).save("transparent.png")
        results.append(run_task(task, "transparent.png"))
        if task in RETOUCHING_TASKS:
            np.testing.assert_array_equal(results[-1][transparent_mask], pixels[transparent_mask])
            results[-1] = results[-1][~transparent_mask]
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("task", IMAGE_OUTPUT_TASKS)
def test_directory_run_keeps_depth_channels_and_profile_and_skips_corrupt_file(task, capsys):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(IMAGE).save("images/tagged.jpg", icc_profile=profile, dpi=(300, 300))
    Image.fromarray(IMAGE).convert("CMYK").save("images/cmyk.tif")
    Image.fromarray(IMAGE[..., 0] * np.uint16(257)).save("images/deep.png")
    tifffile.imwrite("images/float.tif", IMAGE / np.float32(100), photometric="rgb")
    inputs = sorted(Path("images").iterdir())
    Path("images/cut.png").write_bytes(Path("image.png").read_bytes()[:-999])

    assert main([f"--task={task}", "--image=images", "--output=out", *TASK_FLAGS[task]]) == 1
    assert "1 of 5" in capsys.readouterr().err
    for source, output in zip(inputs, sorted(Path("out").iterdir()), strict=True):
        before, after = read_image(source).pixels, read_image(output).pixels
        assert (after.dtype, after.shape[2]) == (before.dtype, before.shape[2])
        assert after.mean() == pytest.approx(before.mean(), rel=0.15)
    metadata = Image.open("out/tagged.png").info
    assert metadata["icc_profile"] == profile and round(metadata["dpi"][0]) == 300


def test_detected_mask_is_usable_as_input_mask():
    mask = run_task("segment", "image.png", "--score=score.png", "--grow_mask=3")[..., 0]
    assert set(np.unique(mask)) == {0, 255} and mask[OCCLUDER_MASK].all()
    assert read_image(Path("score.png")).pixels.dtype == np.uint16
    removed = run_task("remove", "image.png", "--save_mask=used.png")
    assert (
        main(["--image=image.png", "--mask=used.png", "--output=completed.png", LATTICE_FLAG]) == 0
    )
    np.testing.assert_array_equal(Image.open("completed.png"), removed)


def test_material_maps_are_saved_next_to_the_tile():
    Image.fromarray(IMAGE[..., 1] * np.uint16(257)).save("height.png")
    tile = run_task("tile", "image.png", "--height=height.png", "--cells=3x2", "--size=120x64")
    height = read_image(Path("out_height.png")).pixels
    assert tile.shape == (64, 120, 3) and height.dtype == np.uint16
    assert np.corrcoef(height.ravel(), tile[..., 1].ravel())[0, 1] > 0.98


def test_estimated_maps_have_16_bits_and_no_color_profile(capsys):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(IMAGE).save("tagged.png", icc_profile=profile)
    Image.fromarray(IMAGE[..., 0]).save("gloss.png")
    flags = ["--material_maps", "--roughness=gloss.png", "--convention=directx", "--cells=3x2"]
    tile = run_task("tile", "tagged.png", *flags, "--report=report.png")
    assert "estimated normal (directx), height, occlusion" in capsys.readouterr().out
    assert "icc_profile" in Image.open("out.png").info
    assert read_image(Path("out_roughness.png")).pixels.dtype == np.uint8
    material = estimate_material(tile, cells=(3, 2), convention="directx")
    for name in ("height", "normal", "occlusion"):
        pixels = read_image(Path(f"out_{name}.png")).pixels
        np.testing.assert_array_equal(pixels.squeeze(), getattr(material, name), strict=True)
        assert "icc_profile" not in Image.open(f"out_{name}.png").info
    assert Image.open("report.png").width > 5 * PANEL_SIDE


def test_texture_color_survives_rgb_to_cmyk_round_trip():
    Image.new("RGB", (64, 64), (170, 110, 80)).save("clay.png")
    Image.new("CMYK", SHAPE[::-1]).save("print.tif")
    command = ["--task=edit", "--mask=occluder.png", "--geometry=none", "--nokeep_shading"]
    assert main([*command, "--image=print.tif", "--paint=clay.png", "--output=painted.tif"]) == 0
    round_trip = run_task(
        "edit", "image.png", "--paint=painted.tif@occluder.png", "--nokeep_shading"
    )
    assert round_trip[OCCLUDER_MASK].mean(0) == pytest.approx([170, 110, 80], abs=8)


def test_jpeg_layout_regions_are_selected_by_color(capsys):
    layout = np.where((X < 80)[..., None], np.uint8([237, 28, 36]), np.uint8([0, 0, 255]))
    Image.fromarray(layout).save("layout.jpg")
    command = ["--task=edit", "--image=layout.jpg", "--output=out.png", "--geometry=none"]
    assert main([*command, "--paint=red=gravel.png", "--paint=#0000ff=image.png@occluder.png"]) == 0
    painted = np.array(Image.open("out.png")).astype(int)
    assert np.ptp(painted[X < 78], axis=-1).max() == 0
    assert painted[X > 82].mean(0) == pytest.approx([25, 51, 230], abs=4)
    assert main([*command, "--paint=green=gravel.png"]) == 1
    assert "no region #00ff00" in capsys.readouterr().err
