"""The command, run in this process on small files."""

import io
import re
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from npp_jax import demo
from npp_jax.cli import runner
from npp_jax.cli.commands import complete as complete_command
from npp_jax.errors import InputError, MaskPolarityError
from npp_jax.files.images.decoding import read_image
from npp_jax.main import main

HOLE = np.zeros((96, 128), bool)
HOLE[36:60, 48:80] = True
BASE_FLAGS = ("--image=wall.png", "--mask=hole.png", "--output=out.png")
KNOWN_LATTICE_FLAGS = (*BASE_FLAGS, "--displacements=16,0,0,12")  # Skips the search.


def make_wall(shape=HOLE.shape):
    rows, columns = np.indices(shape)
    is_joint = (rows % 12 < 3) | (columns % 16 < 3)
    noise = np.random.default_rng(0).normal(0, 2, (*shape, 3))
    return (np.where(is_joint[..., None], [210, 200, 190], [150, 70, 50]) + noise).astype(np.uint8)


def make_occluded_wall(hole=HOLE, color=(0, 255, 0)):
    return np.where(hole[..., None], np.uint8(color), make_wall(hole.shape))


def save_image(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)


def load_image(path):
    return np.array(Image.open(path))


def assert_filled(pixels, hole=HOLE):
    expected = make_wall(hole.shape)
    np.testing.assert_array_equal(pixels[~hole], expected[~hole])
    assert np.abs(pixels[hole] - expected[hole].astype(float)).mean() < 12


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Change to a directory with an occluded wall and the occluder's mask."""
    monkeypatch.chdir(tmp_path)
    save_image("wall.png", make_occluded_wall())
    save_image("hole.png", HOLE)
    for directory in ("images", "masks"):
        (tmp_path / directory).mkdir()
    return tmp_path


@pytest.fixture
def run_command(capsys):
    """A function that runs a command, asserts success and empty stderr, and returns stdout."""

    def invoke(*arguments):
        status = main(arguments)
        captured = capsys.readouterr()
        assert (status, captured.err) == (0, "")
        return captured.out

    return invoke


@pytest.fixture
def run_expecting_error(capsys, working_directory):
    """A function that asserts a command fails in one line and changes no file. Returns the line."""

    def invoke(*arguments):
        before = read_all_files(working_directory)
        status = main(arguments)
        captured = capsys.readouterr()
        assert (status, captured.out, captured.err.count("\n")) == (1, "", 1)
        assert read_all_files(working_directory) == before
        return captured.err

    return invoke


def test_single_image_writes_output_layer_report_and_one_line(run_command):
    line = run_command(*BASE_FLAGS, "--layer=layer.png", "--report=new/report.png")
    assert line.startswith("wall.png -> out.png: 6.2% selected; ") and line.count("\n") == 1
    assert_filled(load_image("out.png"))

    np.testing.assert_array_equal(load_image("layer.png")[..., 3], HOLE * 255)
    stacked = Image.alpha_composite(Image.open("wall.png").convert("RGBA"), Image.open("layer.png"))
    np.testing.assert_array_equal(stacked.convert("RGB"), load_image("out.png"))

    mask_panel, lattice_panel, result_panel = np.array_split(
        load_image("new/report.png").astype(int), 3, axis=1
    )
    assert (mask_panel == [255, 40, 160]).all(-1).any()
    assert (lattice_panel[..., 2] - lattice_panel[..., 0] > 100).any()
    assert not (result_panel[..., 1] - result_panel[..., 0] > 100).any()


def test_output_depends_on_seed_but_not_on_masked_pixels(run_command):
    def run_to_bytes(*arguments):
        run_command(*BASE_FLAGS, *arguments)
        return load_image("out.png").tobytes()

    first = run_to_bytes()
    save_image("wall.png", make_occluded_wall(color=(255, 0, 255)))
    assert run_to_bytes() == first
    assert run_to_bytes("--seed=1") != first


def test_invert_mask_selects_black(run_command):
    save_image("hole.png", ~HOLE)
    run_command(*KNOWN_LATTICE_FLAGS, "--invert_mask")
    assert_filled(load_image("out.png"))


def test_unmasked_occluder_boundary_does_not_tint_fill_and_grow_mask_removes_it(run_command):
    eroded_mask = np.zeros_like(HOLE)
    eroded_mask[37:59, 49:79] = True
    save_image("hole.png", eroded_mask)
    run_command(*BASE_FLAGS)
    np.testing.assert_array_equal(
        load_image("out.png")[~eroded_mask], make_occluded_wall()[~eroded_mask]
    )
    assert (
        np.abs(load_image("out.png")[eroded_mask] - make_wall()[eroded_mask].astype(float)).mean()
        < 12
    )
    run_command(*KNOWN_LATTICE_FLAGS, "--grow_mask=2")
    assert load_image("out.png")[..., 0].min() > 60


def test_multiple_holes_including_border_and_corner_are_filled(run_command):
    holes = HOLE.copy()
    holes[:14, :14] = holes[84:, 60:80] = holes[20:30, 100:110] = True
    save_image("wall.png", make_occluded_wall(holes))
    save_image("hole.png", holes)
    run_command(*BASE_FLAGS)
    assert_filled(load_image("out.png"), holes)


@pytest.mark.parametrize(("radius", "coverage"), [(0, "6.2%"), (1, "7.2%")])
def test_transparent_pixels_are_the_hole_without_mask(run_command, radius, coverage):
    save_image("erased.png", np.dstack([make_occluded_wall(), ~HOLE * np.uint8(255)]))
    assert coverage in run_command(
        "--image=erased.png", "--output=out.png", f"--grow_mask={radius}"
    )
    assert (load_image("out.png")[..., 3] == 255).all()
    assert load_image("out.png")[..., 0].min() > 60


def test_transparent_pixels_are_ignored_with_mask(run_command):
    pixels = np.dstack([make_occluded_wall(), np.full(HOLE.shape, 255, np.uint8)])
    pixels[:, :40] = [0, 0, 255, 0]
    save_image("wall.png", pixels)
    run_command(*BASE_FLAGS)
    np.testing.assert_array_equal(load_image("out.png")[~HOLE], pixels[~HOLE])
    assert np.abs(load_image("out.png")[HOLE, :3] - make_wall()[HOLE].astype(float)).mean() < 12


def test_fill_uses_only_source_pixels(run_command):
    rows, columns = np.indices(HOLE.shape)
    source = columns >= 80
    dot_mask = (rows % 12 // 3 == 2) & (columns % 16 // 4 == 2)
    save_image("source.png", source)
    save_image(
        "wall.png",
        np.where((dot_mask & ~source)[..., None], np.uint8([0, 0, 255]), make_occluded_wall()),
    )
    run_command(*BASE_FLAGS)
    assert load_image("out.png")[HOLE & dot_mask, 2].mean() > 120
    run_command(*BASE_FLAGS, "--source=source.png")
    assert load_image("out.png")[HOLE & dot_mask, 2].mean() < 70


def test_corners_set_the_lattice(run_command):
    line = run_command(*BASE_FLAGS, "--corners=0,0 32,0 32,24 0,24")
    sides = re.search(r"lattice of (\S+) x (\S+) px", line).groups()
    # The corners span 2 x 2 unit cells. They are only an initial estimate, which is refined.
    assert sorted(map(float, sides)) == pytest.approx([24, 32], abs=0.5)
    assert_filled(load_image("out.png"))


def test_empty_mask_returns_input_with_notice(run_command):
    save_image("hole.png", np.zeros_like(HOLE))
    assert "nothing to fill" in run_command(*BASE_FLAGS, "--report=report.png", "--layer=layer.png")
    np.testing.assert_array_equal(load_image("out.png"), make_occluded_wall())


@pytest.mark.parametrize("known_count", [0, 3])
def test_full_or_nearly_full_mask_suggests_invert_mask(run_expecting_error, known_count):
    mask = np.full(HOLE.shape, 7, np.uint8)
    mask[0, :known_count] = 0
    save_image("hole.png", mask)
    assert "add --invert_mask" in run_expecting_error(*BASE_FLAGS)


@pytest.mark.parametrize(
    ("error_type", "arguments", "hint"),
    [
        (MaskPolarityError, BASE_FLAGS, " (add --invert_mask)"),
        (MaskPolarityError, (*BASE_FLAGS, "--invert_mask"), " (omit --invert_mask)"),
        (MaskPolarityError, ("--image=wall.png", "--output=out.png"), ""),
        (InputError, BASE_FLAGS, ""),
    ],
)
def test_invert_hint_depends_on_error_type_and_mask_flags(
    run_expecting_error, monkeypatch, error_type, arguments, hint
):
    def raise_error(**_):
        raise error_type("invert the mask")

    Image.open("wall.png").convert("RGBA").save("wall.png")
    monkeypatch.setattr(complete_command, "complete", raise_error)
    assert run_expecting_error(*arguments) == f"error: wall.png: invert the mask{hint}\n"


@pytest.mark.parametrize("amplitude", [0, 256], ids=["flat", "noise"])
def test_aperiodic_image_is_reported(run_command, amplitude):
    pixels = np.random.default_rng(0).uniform(
        128 - amplitude / 2, 128 + amplitude / 2, (*HOLE.shape, 3)
    )
    save_image("wall.png", pixels.astype(np.uint8))
    assert "no period" in run_command(*BASE_FLAGS, "--report=report.png")
    assert load_image("out.png")[HOLE].mean() == pytest.approx(128, abs=10)


def test_mask_applies_after_exif_orientation(run_command):
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image("IMG [1].JPG", np.rot90(make_occluded_wall()), exif=exif, quality=95)
    run_command(*KNOWN_LATTICE_FLAGS, "--image=IMG [1].JPG")
    upright = np.array(ImageOps.exif_transpose(Image.open("IMG [1].JPG")))
    output = np.array(ImageOps.exif_transpose(Image.open("out.png")))
    np.testing.assert_array_equal(output[~HOLE], upright[~HOLE])
    assert output[HOLE, 0].min() > 40


@pytest.mark.parametrize("shape", [(17, 33), (60, 4000)])
def test_extreme_sizes_change_only_the_hole(run_command, shape):
    hole = np.zeros(shape, bool)
    hole[6:10, 20:25] = True
    save_image("wall.png", make_occluded_wall(hole))
    save_image("hole.png", hole)
    run_command(*BASE_FLAGS, "--report=report.png")
    np.testing.assert_array_equal((load_image("out.png") != make_occluded_wall(hole)).any(-1), hole)


def test_too_small_image_error_states_minimum_size(run_expecting_error):
    save_image("wall.png", make_wall((9, 9)))
    save_image("hole.png", np.eye(9, dtype=bool))
    assert "16" in run_expecting_error(*BASE_FLAGS)


def test_result_line_reports_format_conversions(run_command):
    tifffile.imwrite("deep.tif", make_occluded_wall() * np.uint16(257))
    line = run_command(*KNOWN_LATTICE_FLAGS, "--image=deep.tif", "--output=out.jpg")
    assert "16 bits reduced to 8" in line and "lossy" in line


def test_directory_run_keeps_depth_and_writes_lossless_files(run_command, working_directory):
    Image.fromarray(make_occluded_wall()).convert("CMYK").save("images/cmyk.jpg")
    Image.fromarray(make_occluded_wall()).convert("LA").save("images/gray alpha.png")
    Image.fromarray(make_occluded_wall()).convert("P").save("images/palette.png")
    save_image("images/deep.png", make_occluded_wall()[..., 0] * np.uint16(257))
    save_image("images/墙 100%.webp", make_occluded_wall())
    tifffile.imwrite("images/float.tif", make_occluded_wall() / np.float32(100), photometric="rgb")
    inputs = sorted((working_directory / "images").iterdir())
    (working_directory / "hole.png").rename("images/hole.png")
    (working_directory / "images/notes.txt").touch()

    run_command(
        "--image=images", "--mask=images/hole.png", "--output=images/done", "--layer=layers"
    )
    outputs = sorted((working_directory / "images/done").iterdir())
    assert [path.suffix for path in outputs] == [".tif", ".png", ".tif", ".png", ".png", ".png"]
    for source, output in zip(inputs, outputs, strict=True):
        before, after = read_image(source).pixels, read_image(output).pixels
        assert output.stem == source.stem
        np.testing.assert_array_equal(after[~HOLE], before[~HOLE], strict=True)
        assert (after[HOLE] != before[HOLE]).any()
        layer = read_image(working_directory / "layers" / output.name)
        np.testing.assert_array_equal(layer.pixels[..., -1], HOLE * layer.opaque)


def test_directory_run_continues_past_errors_and_is_independent_of_core_count(
    capsys, working_directory, monkeypatch
):
    holes = {"a": HOLE, "c": np.roll(HOLE, 30, 1), "e": np.roll(HOLE, 20, 0)}
    for stem, hole in holes.items():
        save_image(f"images/{stem}.png", make_occluded_wall(hole))
        save_image(f"masks/{stem.upper()}.tif", hole)
    (working_directory / "images/cut.png").write_bytes(
        (working_directory / "wall.png").read_bytes()[:-99]
    )
    save_image("masks/cut.png", HOLE)
    save_image("images/maskless.png", make_wall())
    save_image("images/old.ppm", make_wall())

    snapshots = []
    for core_count in (3, 1):
        monkeypatch.setattr(runner, "_count_available_cores", lambda count=core_count: count)
        assert (
            main(["--image=images", "--mask=masks", "--output=images/out", "--report=reports"]) == 1
        )
        out, err = capsys.readouterr()
        assert [line.split()[0] for line in out.splitlines()] == [f"images/{s}.png" for s in holes]
        for expected in ("images/cut.png: ", "named maskless", "PPM", "3 of 6"):
            assert expected in err
        assert "unexpected" not in err
        snapshots.append(read_all_files(working_directory))
    assert snapshots[0] == snapshots[1]
    for stem, hole in holes.items():
        assert_filled(load_image(f"images/out/{stem}.png"), hole)
        assert (working_directory / f"reports/{stem}.png").exists()


def test_duplicate_stems_are_rejected_before_processing(run_expecting_error):
    for name in ("0.png", "a.jpg", "a.png"):
        save_image(f"images/{name}", make_wall())
    line = run_expecting_error(*BASE_FLAGS, "--image=images", "--output=out")
    assert "a.jpg" in line and "a.png" in line


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--image=missing.png", "missing.png: no such file"),
        ("--image=text.png", "text.png: "),
        ("--mask=text.png", "text.png: "),
        ("--mask=small.png", "128 x 96 pixels after orientation, but --mask=small.png is 30 x 20"),
        ("--source=small.png", "small.png is 30 x 20"),
        ("--output=wall.png", "overwrite.* wall.png"),
        ("--output=images/../hole.png", "overwrite.* hole.png"),
        ("--source=small.png --image=small.png --mask=small.png --layer=small.png", "overwrite"),
        ("--report=wall.png", "overwrite"),
        ("--layer=out.png", "out.png: .*outputs"),
        ("--output=wall.png/out.png", "wall.png/out.png: .*writ"),
        ("--output=out.jxl", "must end in one of .png"),
        ("--layer=layer.jpg", "must end in one of .png"),
        ("--output=.", "is an input directory"),
        ("--image=images", "a directory is required"),
        ("--image=images --output=images/", "is an input directory"),
        ("--image=images --mask=masks --output=masks", "is an input directory"),
        (
            "--image=images --mask=hole.png --source=images --output=out",
            "contains the input images",
        ),
        ("--image=images --output=out --report=out", "out/a.png: .*outputs"),
        ("--image=masks --output=out", "masks: .*no "),
        ("--image=strip.png --mask=strip.png --output=out.webp", "at most 16383"),
        ("--outptu=a.png", "Did you mean: output"),
        ("--task=fill", "--task=fill"),
        ("--task=classify --geometry=flat --output=out.json", "takes no --geometry"),
        ("--flagfile=missing.flags", "missing.flags"),
        ("--image=my wall.png", "'wall.png' belongs to no flag"),
    ],
)
def test_invalid_arguments_are_rejected_before_processing(
    run_expecting_error, working_directory, monkeypatch, arguments, expected
):
    monkeypatch.delattr(complete_command, "complete")
    (working_directory / "text.png").write_text("hello")
    save_image("small.png", HOLE[:20, :30])
    save_image("strip.png", np.zeros((16, 16384), bool))
    save_image("images/a.png", make_wall())
    line = run_expecting_error(*BASE_FLAGS, *arguments.split())
    assert re.search(expected, line) and "unexpected" not in line


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--output=out.png", "--image is missing"),
        ("--image=wall.png", "--output is missing"),
        ("--image=wall.png --output=out.png", "mark the hole with --mask"),
        ("--image=wall.png --output=out.png --invert_mask", "requires --mask"),
    ],
)
def test_error_names_the_missing_flag(run_expecting_error, arguments, expected):
    assert expected in run_expecting_error(*arguments.split())


def test_unexpected_error_prints_traceback_only_with_debug(
    run_expecting_error, monkeypatch, capsys
):
    monkeypatch.setattr(complete_command, "complete", lambda *_, **__: 1 / 0)
    assert "wall.png: unexpected ZeroDivisionError" in run_expecting_error(*BASE_FLAGS)
    main([*BASE_FLAGS, "--debug"])
    assert "Traceback" in capsys.readouterr().err


def test_progress_bar_is_drawn_and_erased_on_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    assert main(KNOWN_LATTICE_FLAGS) == 0
    assert "] wall.png: " in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")


def test_demo_removes_the_sign():
    def count_blue_pixels(path):
        pixels = load_image(path).astype(int)
        return np.count_nonzero(pixels[..., 2] - pixels[..., 0] > 60)

    assert demo.main(["demo"]) == 0
    assert (
        count_blue_pixels("demo/demo_before_after.png")
        == count_blue_pixels("demo/demo_wall.png")
        > 5000
    )
    assert count_blue_pixels("demo/demo_filled.png") == 0
