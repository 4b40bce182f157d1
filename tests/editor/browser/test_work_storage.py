"""Stored work: listing, deleting and recovery.

This module sorts last, so that no other test waits for the restarted server to warm up.
"""

import numpy as np
import pytest

from .driver import expect
from .images import (
    BOX,
    BOX_MASK,
    SCRATCH_BOX,
    SCRATCH_MASK,
    SCRATCHED_WALL,
    WALL,
    assert_masks_match,
    assert_matches_wall,
    encode_png,
)


@pytest.mark.usefixtures("cleared_storage")
def test_stored_work_is_listed_reopened_and_deleted(editor, server):
    editor.open_file("first.png", encode_png(WALL))
    first_paths = set(server.storage_directory.rglob("*"))
    editor.open_file("second.png", encode_png(SCRATCHED_WALL))
    second_paths = set(server.storage_directory.rglob("*")) - first_paths
    editor.get_button("Stored work").click()
    items = editor.page.locator("#stored-list").get_by_role("listitem")
    expect(editor.page.locator("#storage-summary")).to_contain_text(str(server.storage_directory))
    for answer, item_count in (("Keep", 2), ("Delete", 1)):
        items.filter(has_text="second.png").locator(".stored-delete").click()
        editor.get_button(answer).click()
        expect(items).to_have_count(item_count)
    assert second_paths and not any(path.exists() for path in second_paths)

    items.locator(".stored-open").click()
    editor.wait_for_document("first.png")
    np.testing.assert_array_equal(editor.export_pixels(), WALL)


def test_work_survives_a_server_killed_during_a_fill(editor, server):
    editor.open_image(SCRATCHED_WALL)
    editor.select_box(SCRATCH_BOX)
    editor.click("Fill")
    filled = editor.export_pixels()
    assert_matches_wall(filled, SCRATCH_MASK)
    editor.select_box(BOX)
    with server.pause_fills():
        editor.get_button("Fill").click()
        expect(editor.page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
        server.kill()
    try:
        expect(editor.page.get_by_role("alert")).to_be_visible()
    finally:
        server.start()

    # The new URL reconnects the open page, which finds that its job no longer exists.
    editor.page.goto(server.url)
    expect(editor.page.get_by_role("alert")).to_contain_text("restarted")
    editor.click("Dismiss")
    assert_masks_match(editor.export_mask(), BOX_MASK)
    errors = editor.console_errors
    errors[:] = [error for error in errors if "/api/jobs/" not in error]

    editor.load_page()
    editor.wait_for_document("wall.png")
    np.testing.assert_array_equal(editor.export_pixels(), filled)
    editor.click("Undo")
    editor.click("Undo")
    np.testing.assert_array_equal(editor.export_pixels(), SCRATCHED_WALL)
