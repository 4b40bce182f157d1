"""Masks, jobs, undo and redo, with stand-ins for the library's tasks."""

import threading
from types import SimpleNamespace

import numpy as np
from editor_client import NOISE, DocumentClient, connect_app, fill_by_inversion, read_json

import npp_jax


def test_mask_requests(noise_document):
    document = noise_document
    record = document.select_box(10, 8, 30, 20)
    assert record["selection_box"] == record["changes"]["selection"] == [10, 8, 30, 20]
    assert np.count_nonzero(document.read_tile("selection")) == 20 * 12
    assert document.select_box(20, 0, 99, 99, "subtract")["selection_box"] == [10, 8, 20, 20]
    for body, expected in [
        ({"kind": "grow", "radius": 3}, [7, 5, 23, 23]),
        ({"kind": "grow", "radius": -5}, [12, 10, 18, 18]),
        (
            {"kind": "stroke", "points": [[40, 30]], "radius": 4, "mode": "replace"},
            [36, 26, 44, 34],
        ),
        ({"kind": "all"}, [0, 0, 64, 48]),
        ({"kind": "grow", "radius": -5}, [0, 0, 64, 48]),
        ({"kind": "invert"}, None),
    ]:
        assert document.send_change("masks/selection", **body)["selection_box"] == expected
    assert document.read_tile("selection").size == 0


def test_a_request_that_changes_nothing_keeps_the_redo_history(noise_document):
    noise_document.select_box(1, 1, 9, 9)
    before = noise_document.send_change("undo")
    noise_document.select_box(-90, 5, -50, 9)
    noise_document.select_box(5, 90, 9, 99)
    noise_document.send_change("masks/selection", kind="grow", radius=4)
    after = noise_document.send_change("masks/selection", kind="clear")
    assert (after["revision"], after["redo_label"]) == (before["revision"], "Add to selection")


def test_undo_redo_and_reloading_reproduce_every_state(noise_document, storage_directory):
    document, corners = noise_document, [[4, 4], [40, 6], [42, 36], [4, 40]]
    snapshots = [document.take_snapshot()]
    for run_step in (
        lambda: document.select_box(5, 5, 20, 20),
        lambda: document.run_job("fill"),
        lambda: document.select_box(30, 5, 50, 30, mask="source"),
        lambda: document.select_box(10, 10, 40, 40),
        lambda: document.run_job("extend", margins=[3, 0, 5, 7]),
        lambda: document.run_job("rectify", corners=corners),
        lambda: document.send_change("masks/selection", kind="stroke", points=[[9, 9]], radius=5),
        lambda: document.run_job("fill"),
    ):
        run_step()
        snapshots.append(document.take_snapshot())
        assert snapshots[-1] != snapshots[-2]
    assert np.array_equal(document.read_tile("original")[:, :3], NOISE.reshape(-1, 3))
    for action, expected_snapshots in (("undo", snapshots[-2::-1]), ("redo", snapshots[1:])):
        for expected in expected_snapshots:
            document.send_change(action)
            assert document.take_snapshot() == expected
        assert document.client.post(f"{document.url}/{action}").status_code == 409
        with connect_app(storage_directory) as client:
            assert DocumentClient(client, document.id).take_snapshot() == expected


def test_tiles_of_every_level_follow_an_edit(client, noise_document, storage_directory):
    document = DocumentClient.upload(client, np.tile(NOISE, (11, 17, 1))[:-1, :-1])
    addresses = [(0, 2, 1), (1, 0, 0), (1, 1, 0), (2, 0, 0)]
    before = [document.read_tile("image", *address) for address in addresses]
    assert [len(tile) for tile in before] == [63 * 15, 512 * 264, 32 * 264, 272 * 132]
    assert document.fill_box(1000, 500, 1050, 520)["changes"]["image"] == [1000, 500, 1050, 520]
    with connect_app(storage_directory) as other_client:
        for address, old_tile in zip(addresses, before, strict=True):
            tile = document.read_tile("image", *address)
            expected = DocumentClient(other_client, document.id).read_tile("image", *address)
            assert np.array_equal(tile, expected) and not np.array_equal(tile, old_tile)


def test_variants_replace_the_last_fill_and_are_computed_once(noise_document, monkeypatch):
    document = noise_document
    assert "variants" in document.run_job("variant", "failed", index=1)["error"]
    document.fill_box(0, 0, 8, 8)
    for index in (2, 0, 3):
        record = document.run_job("variant", index=index)["document"]
        assert record["variant"] == {"index": index, "count": 4}
        assert np.array_equal(document.export_pixels()[:8, :8], ~NOISE[:8, :8] // (index + 1))
        monkeypatch.setattr(npp_jax, "complete", None)
    assert document.send_change("undo")["selection_box"] == [0, 0, 8, 8]
    assert np.array_equal(document.export_pixels(), NOISE)


def test_an_extension_has_variants_and_leaves_the_selected_pixels(noise_document):
    noise_document.select_box(0, 0, 8, 8)
    noise_document.run_job("extend", margins=[6, 0, 0, 0])
    assert noise_document.run_job("variant", index=2)["document"]["width"] == 70
    pixels = noise_document.export_pixels()
    assert np.array_equal(pixels[:, 6:], NOISE) and (pixels[:, :6] == 85).all()


def test_a_cancelled_job_changes_nothing_and_blocks_nothing(client, noise_document, monkeypatch):
    has_started, may_finish, threads = threading.Event(), threading.Event(), []

    def fill_slowly(progress, **arguments):
        threads.append(threading.current_thread())
        progress("searching", 0.5)
        has_started.set()
        may_finish.wait(30)
        return fill_by_inversion(**arguments)

    monkeypatch.setattr(npp_jax, "complete", fill_slowly)
    noise_document.select_box(0, 0, 8, 8)
    job_url = noise_document.start_job("fill")
    assert has_started.wait(30)
    expected = {"status": "running", "stage": "searching", "fraction": 0.5}
    assert read_json(client.get(job_url)) == expected
    for path, body in (("undo", {}), ("jobs", {"operation": "fill"})):
        assert client.post(f"{noise_document.url}/{path}", json=body).status_code == 409
    assert read_json(client.delete(job_url))["status"] == "cancelled"
    revision = noise_document.select_box(8, 8, 16, 16)["revision"]
    may_finish.set()
    threads[0].join()
    assert noise_document.read_record()["revision"] == revision
    assert np.array_equal(noise_document.export_pixels(), NOISE)


def test_failures_are_reported_in_plain_words(client, monkeypatch):
    document = DocumentClient.upload(client)
    assert "Nothing is selected" in document.run_job("fill", "failed")["error"]
    document.send_change("masks/selection", kind="all")
    assert "change the selection" in document.run_job("fill", "failed")["error"]
    monkeypatch.setattr(npp_jax, "complete", lambda **_: {}["internal detail"])
    error = document.run_job("fill", "failed")["error"]
    assert "unexpected KeyError" in error and "internal detail" not in error
    assert document.read_record()["selection_box"] == [0, 0, 64, 48]


def test_clicks_share_an_embedding_until_the_pixels_change(noise_document, monkeypatch):
    document, embeddings = noise_document, []

    def embed_image(image, **_):
        embeddings.append(image.copy())
        return embeddings[-1]

    def select_pixels(embedding, select_points, exclude_points, **_):
        mask = np.zeros(embedding.shape[:2], bool)
        for points, value in ((select_points, True), (exclude_points, False)):
            assert (points % 1 == 0).all()
            mask[tuple(points.astype(int).T[::-1])] = value
        return SimpleNamespace(mask=mask, summary=lambda: "selected")

    monkeypatch.setattr(npp_jax, "embed_image", embed_image)
    monkeypatch.setattr(npp_jax, "select_object", select_pixels)
    first, second = [5.5, 6.5], [20.5, 30.5]
    document.select_box(40, 40, 42, 42)
    document.send_change("embedding")
    record = document.run_job("select_object", points=[first], extends=True)["document"]
    assert record["selection_box"] == [5, 6, 42, 42]
    record = document.run_job(
        "select_object", points=[first, second], exclude_points=[first], extends=True
    )["document"]
    assert record["selection_box"] == [20, 30, 42, 42]
    assert document.send_change("undo")["selection_box"] == [40, 40, 42, 42]
    assert len(embeddings) == 1
    document.run_job("fill")
    document.run_job("select_object", points=[first])
    assert len(embeddings) == 2 and np.array_equal(embeddings[1], document.export_pixels())
