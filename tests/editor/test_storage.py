"""Stored work: its format, and what damage, a full disk and a second server do to it."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from editor_client import NOISE, DocumentClient, connect_app, decode_png, read_json

import npp_jax
from npp_jax.files.documents.store import Store

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data/editor-v1"


def list_files(directory):
    return sorted(path for path in directory.glob("*/**/*") if path.is_file())


def test_version_1_opens_with_its_whole_history(tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "storage")
    with connect_app(tmp_path / "storage") as client:
        state = read_json(client.get("/api/state"))
        document = DocumentClient(client, state["current"])
        record = document.read_record()
        assert (record["name"], record["redo_label"]) == ("ramp.png", "Add to source")
        assert record["variant"] == {"index": 1, "count": 4}
        original = np.uint8(np.add.outer(3 * np.arange(16), 5 * np.arange(24)))
        expected = original.copy()
        expected[2:6, 4:10] = ~original[2:6, 4:10] // 2
        assert np.array_equal(document.export_pixels(), expected)

        assert document.send_change("redo")["source_box"] == [12, 0, 24, 16]
        assert document.send_change("redo")["source_box"] == [14, 1, 26, 17]
        expected = np.pad(expected, ((1, 0), (2, 0)), constant_values=255)
        assert np.array_equal(document.export_pixels(), expected)
        assert document.send_change("redo")["selection_box"] == [0, 0, 3, 3]
        assert document.send_change("redo")["undo_label"] == "Retexture"
        expected = np.dstack([expected] * 3)
        expected[:3, :3] = 200, 100, 50
        assert np.array_equal(document.export_pixels(), expected)
        assert document.send_change("redo")["redo_label"] is None
        assert np.array_equal(document.export_pixels(), expected[:, ::-1])

        for _ in range(5):
            document.send_change("undo")
        document.run_job("variant", index=3)
        assert np.array_equal(document.export_pixels()[2:6, 4:10], ~original[2:6, 4:10] // 4)
        document.send_change("undo")
        assert document.send_change("undo")["undo_label"] is None
        assert np.array_equal(document.export_pixels(), original)


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def update_manifest(directory, **fields):
    path = directory / "document.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


DAMAGES = {
    "newer": lambda path: update_manifest(path, version=2, entries="another layout"),
    "position": lambda path: update_manifest(path, position=9),
    "step_path": lambda path: update_manifest(
        path, position=0, entries=[{"operation": "", "label": "", "steps": ["../x"]}]
    ),
    "manifest": lambda path: (path / "document.json").write_text("{"),
    "no_manifest": lambda path: (path / "document.json").unlink(),
    "original": lambda path: flip_bit(path / "original"),
    "step": lambda path: flip_bit(max(path.glob("steps/*"), key=os.path.getsize)),
    "no_steps": lambda path: shutil.rmtree(path / "steps"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_unreadable_work_is_listed_refused_and_deletable(noise_document, storage_directory, damage):
    noise_document.fill_box(0, 0, 40, 40)
    DAMAGES[damage](storage_directory / "documents" / noise_document.id)
    with connect_app(storage_directory) as client:
        intact = DocumentClient.upload(client)
        assert len(read_json(client.get("/api/state"))["documents"]) == 2
        response = client.get(noise_document.url)
        assert response.status_code == 422
        assert ("newer version" if damage == "newer" else "damaged") in response.json()["error"]
        read_json(client.delete(noise_document.url))
        assert [path.name for path in storage_directory.glob("*/*")] == [intact.id]


@pytest.mark.parametrize("successful_write_count", [0, 1])
def test_a_full_disk_loses_nothing(
    client, noise_document, storage_directory, monkeypatch, successful_write_count
):
    noise_document.select_box(0, 0, 8, 8)
    snapshot, files = noise_document.take_snapshot(), list_files(storage_directory)
    successes = [None] * successful_write_count

    def sync_file(_):
        if not successes:
            raise OSError(errno.ENOSPC, "No space left on device")
        successes.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_file)
        error = noise_document.run_job("fill", "failed")["error"]
        assert "No space left" in error and str(storage_directory) not in error
        assert client.post(f"{noise_document.url}/undo").status_code == 507
        assert client.post("/api/documents/sample").status_code == 507
        assert noise_document.take_snapshot() == snapshot
        assert list_files(storage_directory) == files
    assert noise_document.run_job("fill")["document"]["revision"] == 2


def test_two_servers_share_one_history(noise_document, storage_directory, monkeypatch):
    with connect_app(storage_directory) as client:
        other = DocumentClient(client, noise_document.id)
        other.fill_box(0, 0, 8, 8)
        noise_document.fill_box(20, 20, 28, 28)
        assert np.count_nonzero(other.export_pixels("mask")) == 128
        assert other.take_snapshot() == noise_document.take_snapshot()

        def fill_during_undo(fill=npp_jax.complete, **arguments):
            other.send_change("undo")
            return fill(**arguments)

        monkeypatch.setattr(npp_jax, "complete", fill_during_undo)
        noise_document.select_box(40, 0, 48, 8)
        assert "another window" in noise_document.run_job("fill", "failed")["error"]
        assert noise_document.read_record()["redo_label"] == "Add to selection"
        read_json(client.delete(other.url))
    assert noise_document.client.post(f"{noise_document.url}/redo").status_code == 404
    assert not list_files(storage_directory)


def test_discarded_steps_and_references_leave_no_files(client, noise_document, storage_directory):
    noise_document.fill_box(0, 0, 8, 8)
    noise_document.send_change("undo")
    noise_document.send_change("undo")
    noise_document.select_box(0, 0, 4, 4)
    files = list_files(storage_directory)
    assert [path.suffix for path in files].count(".npz") == 1
    first, second = (DocumentClient.upload(client, reference=True) for _ in range(2))
    assert client.get(first.url).status_code == 404
    assert client.post(f"{second.url}/masks/selection", json={"kind": "all"}).status_code == 409
    assert second.read_record()["width"] == 64 and list_files(storage_directory) == files
    state = read_json(client.get("/api/state"))
    assert [each["id"] for each in state["documents"]] == [state["current"]] == [noise_document.id]
    read_json(client.delete(noise_document.url))
    assert client.get(second.url).status_code == 404 and not list_files(storage_directory)


def test_only_abandoned_temporary_files_are_removed(storage_directory):
    with Store(storage_directory).make_temporary_directory() as active:
        (abandoned := active.with_name("0" * 16)).mkdir()
        (abandoned / "upload").touch()
        Store(storage_directory)
        assert active.exists() and not abandoned.exists()
    assert not list(storage_directory.glob("temporary/*"))


def test_storage_is_private_and_a_shared_directory_keeps_its_mode(tmp_path):
    (tmp_path / "other").touch()
    tmp_path.chmod(0o755)
    Store(tmp_path), Store(tmp_path / "new")
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in (".", "documents", "new")]
    assert modes == [0o755, 0o700, 0o700]


def test_thumbnails_show_the_current_pixels(client, noise_document, storage_directory):
    other = DocumentClient.upload(client, np.tile(NOISE, (1, 8, 1)))
    noise_document.fill_box(0, 0, 64, 48)
    edited, wide = (
        decode_png(client.get(f"{d.url}/thumbnail").content) for d in (noise_document, other)
    )
    assert np.array_equal(edited[..., :3], ~NOISE) and wide.shape == (24, 256, 4)
    (storage_directory / "documents" / other.id / "thumbnail.png").unlink()
    assert client.get(f"{other.url}/thumbnail").status_code == 404
