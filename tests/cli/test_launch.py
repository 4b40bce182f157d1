"""The launcher, with real local workers."""

import csv
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from npp_jax.cli.shard import WorkItem, read_logs, run_shard
from npp_jax.main import main

SUBMIT_COMMAND = [sys.executable, str(Path(__file__).parents[2] / "launch/submit.py")]
MASK_TASK_FLAGS = ["--task=mask", "--protocol=dtd", "--output=out"]  # Does not import JAX.


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    Image.new("L", (900, 900)).save("images/0.png")


def read_results():
    with open("out/results.csv", newline="") as file:
        return list(csv.DictReader(file))


def list_descendant_pids(pid):
    listing = subprocess.run(["ps", "-A", "-o", "ppid=,pid="], capture_output=True, check=True)
    pairs = [tuple(map(int, line.split())) for line in listing.stdout.splitlines()]
    pids = [pid]
    for parent in pids:
        pids += [child for parent_pid, child in pairs if parent_pid == parent]
    return pids[1:]


def test_killed_worker_is_resubmitted_and_rerun_processes_only_missing_outputs():
    for index in range(1, 120):
        os.link("images/0.png", f"images/{index}.png")
    Path("images/=text.png").write_text("hello")
    command = [*SUBMIT_COMMAND, "--jobs=2", "--image=images", *MASK_TASK_FLAGS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
        controller_pid = int(launcher.stdout.readline().split()[-1])
        log = None
        while log is None or log.read_text().count("done") < 2:
            time.sleep(0.01)
            log = next(Path("out/.jobs").glob("*-1.jsonl"), None)
        os.kill(list_descendant_pids(controller_pid)[-1], signal.SIGKILL)
        remaining_stdout = launcher.stdout.read()
    assert "images in jobs" in remaining_stdout and "120 done, 1 failed" in remaining_stdout
    assert launcher.returncode == 1
    (failure,) = (row for row in read_results() if row["status"] == "failed")
    assert failure["image"] == "images/=text.png" and failure["result"].startswith(
        "images/=text.png: "
    )
    assert len({path.read_bytes() for path in Path("out").glob("*.png")}) == 1

    first_rows = read_results()
    mtimes = {path: path.stat().st_mtime_ns for path in Path("out").glob("*.png")}
    Path("out/7.png").unlink()
    subprocess.run(command, capture_output=True, check=False)
    assert [p.name for p, mtime in mtimes.items() if p.stat().st_mtime_ns != mtime] == ["7.png"]
    assert [row["result"] for row in read_results() if row["image"] != "images/7.png"] == [
        row["result"] for row in first_rows if row["image"] != "images/7.png"
    ]


def test_sweep_writes_one_subdirectory_per_flag_file():
    Path("list.txt").write_bytes(b"\xef\xbb\xbfimages/0.png\r\n\r\n")
    for size in (4, 25):
        Path(f"={size}.flags").write_text(f"--protocol=size{size}\n")
    command = [
        *SUBMIT_COMMAND,
        "--image=list.txt",
        *MASK_TASK_FLAGS,
        "--sweep",
        "=4.flags",
        "=25.flags",
    ]
    subprocess.run(command, check=True)
    fractions = [np.mean(Image.open(f"out/={size}/0.png")) / 255 for size in (4, 25)]
    assert fractions == pytest.approx([0.04, 0.25], abs=0.002)
    assert [row["variant"] for row in read_results()] == ["'=4.flags", "'=25.flags"]


def test_invalid_arguments_are_rejected_before_submission():
    process = subprocess.run(
        [*SUBMIT_COMMAND, "--image=missing", *MASK_TASK_FLAGS], capture_output=True, check=False
    )
    assert (process.returncode, process.stderr) == (
        1,
        b"error: missing: no such file or directory\n",
    )
    assert not Path("out").exists()


def test_missing_file_in_list_does_not_stop_other_images(capsys):
    Path("list.txt").write_text("elsewhere/missing.png\nimages/0.png\n")
    assert main(["--image=list.txt", *MASK_TASK_FLAGS]) == 1
    assert "missing.png" in capsys.readouterr().err and Path("out/0.png").exists()


def test_read_logs_skips_truncated_line_and_keeps_earlier_result():
    Path("log").write_text(
        '["", "a", "done", "result line", 1]\n["", "b", "do\n["", "a", "done", "", 2]\n'
    )
    assert read_logs([Path("log")]) == {WorkItem("", "a"): ("done", "result line", 2)}


def test_local_workers_take_the_visible_gpus_in_rotation(monkeypatch):
    assign_gpus = runpy.run_path(SUBMIT_COMMAND[1])["_assign_gpus"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5,7")
    assert assign_gpus(4, 1) == ["2", "5", "7", "2"]
    assert assign_gpus(2, 2) == ["2,5", "7,2"]
    assert assign_gpus(2, 0) == ["", ""]
    run_shard([], [], Path("log"), 1, "5")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "5"
