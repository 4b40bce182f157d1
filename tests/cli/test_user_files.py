"""Existing outputs, masks beside images, and text files as Windows saves them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from npp_jax.cli.jobs import Job, list_image_paths, plan_jobs
from npp_jax.cli.options import parse_options
from npp_jax.cli.shard import WorkItem, read_logs, run_shard
from npp_jax.errors import InputError
from npp_jax.files.records import read_periodicities
from npp_jax.main import main

MASK_TASK = ["--task=mask", "--protocol=dtd"]  # Does not import JAX.


def save_image(path, level=0):
    Path(path).parent.mkdir(exist_ok=True)
    Image.new("L", (64, 48), level).save(path)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image("photos/a.png")


def test_only_an_empty_file_or_a_result_is_replaced(capsys):
    flags = [*MASK_TASK, "--image=photos/a.png", "--output=out.png"]
    Path("out.png").touch()
    assert main(flags) == 0 and main([*flags, "--seed=1"]) == 0
    save_image("out.png", 7)
    assert main(flags) == 1 and "--overwrite" in capsys.readouterr().err
    assert np.all(np.array(Image.open("out.png")) == 7)
    assert main([*flags, "--overwrite"]) == 0 and np.max(Image.open("out.png")) == 255


def test_unrelated_file_in_an_output_directory_fails_only_its_own_image():
    save_image("photos/b.png")
    save_image("out/a.png", 7)
    assert main([*MASK_TASK, "--image=photos", "--output=out"]) == 1
    assert np.max(Image.open("out/a.png")) == 7 and Path("out/b.png").exists()


def test_record_does_not_depend_on_paths():
    shutil.copytree("photos", "private")
    assert main([*MASK_TASK, "--image=photos/a.png", "--output=first.png"]) == 0
    assert main([*MASK_TASK, "--image=private/a.png", "--output=second.png", "--debug"]) == 0
    assert Path("first.png").read_bytes() == Path("second.png").read_bytes()


def test_shard_skips_only_results_of_the_same_inputs_and_settings():
    def run_once(*flags):
        (log_path := Path("log")).unlink(missing_ok=True)
        arguments = [*MASK_TASK, "--image=photos", "--output=out", *flags]
        run_shard(arguments, [item := WorkItem("", "photos/a.png")], log_path, 1, None)
        status, result, _ = read_logs([log_path])[item]
        return status if result else "skipped"

    assert [run_once(), run_once(), run_once("--seed=1")] == ["done", "skipped", "done"]
    save_image("photos/a.png", 9)
    assert [run_once("--seed=1"), run_once("--seed=1")] == ["done", "skipped"]
    save_image("out/a.png")
    assert [run_once(), run_once("--overwrite")] == ["failed", "done"]


def plan_masks(image_flag, mask_flag):
    options = parse_options([f"--image={image_flag}", f"--mask={mask_flag}", "--output=out/"])
    return {
        path.name: job.paired_paths["mask"].name if isinstance(job, Job) else str(job)
        for path, job in plan_jobs(options, list_image_paths(options)).items()
    }


@pytest.mark.parametrize("image_flag", ["photos", "photos/a.png"])
@pytest.mark.parametrize("mask_directory", ["photos", "masks"])
@pytest.mark.parametrize("name", ["a_mask.png", "A_Mask001.png"])
def test_mask_is_paired_by_its_suffix(image_flag, mask_directory, name):
    save_image(f"{mask_directory}/{name}")
    assert plan_masks(image_flag, mask_directory) == {"a.png": name}


def test_missing_or_ambiguous_mask_is_named():
    for name in ("b", "b_mask1", "b_mask2", "gas_mask", "gas_mask_mask"):
        save_image(f"photos/{name}.png")
    masks = plan_masks("photos", "photos")
    assert "no image named a_mask" in masks["a.png"]
    assert "both b_mask1.png and b_mask2.png" in masks["b.png"]
    assert masks["gas_mask.png"] == "gas_mask_mask.png"


def test_flag_file_and_list_may_have_a_bom_crlf_and_quotes():
    save_image("my photos/é.png")
    Path("my list.txt").write_text('"my photos/é.png" \r\n\r\nphotos/a.png', "utf-8-sig")
    Path("inner.flags").write_text('--image="my list.txt"\r\n  # A comment\r\n', "utf-8-sig")
    Path("outer.flags").write_text('--flagfile="inner.flags"\r\n"--output=out"\r\n', "utf-8-sig")
    assert main([*MASK_TASK, "--flagfile", "outer.flags"]) == 0
    assert {path.name for path in Path("out").iterdir()} == {"é.png", "a.png"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("flag", ["flagfile", "image"])
def test_other_encodings_are_refused_by_name(capsys, encoding, flag):
    Path("text.txt").write_text("é\r\n", encoding)
    assert main([*MASK_TASK, f"--{flag}=text.txt", "--output=out"]) == 1
    assert "text.txt: the file must be encoded as UTF-8" in capsys.readouterr().err


def test_flag_file_that_includes_itself_is_refused():
    Path("loop.flags").write_text("--flagfile=./loop.flags")
    with pytest.raises(InputError, match="includes itself"):
        parse_options(["--flagfile=loop.flags"])


@pytest.mark.parametrize(
    ("value", "expected"),
    [("NaN", "finite numbers"), ("null", "finite numbers"), ('"n/a"', "finite"), ("", "line 1")],
)
def test_bad_number_in_a_detection_file_is_named(value, expected):
    Path("a.json").write_text(f'{{"displacements": [[20, {value}]]}}', "utf-8-sig")
    with pytest.raises(InputError, match=rf"a\.json: .*{expected}"):
        read_periodicities(Path("a.json"))


def test_document_beside_its_export_is_skipped():
    Path("photos/a.psd").write_bytes(b"8BPS")
    assert main([*MASK_TASK, "--image=photos", "--output=out"]) == 0
