"""Undo, redo, before/after and reloading."""

import numpy as np
import pytest

from .driver import expect
from .images import (
    BOX,
    BOX_MASK,
    SCRATCH_BOX,
    SCRATCH_MASK,
    SCRATCHED_WALL,
    assert_masks_match,
    assert_matches_wall,
)


@pytest.fixture
def filled(editor):
    """Fill the scratch in the editor, and return the resulting pixels."""
    editor.open_image(SCRATCHED_WALL)
    expect(editor.get_button("Undo")).to_be_disabled()
    editor.select_box(SCRATCH_BOX)
    editor.click("Fill")
    pixels = editor.export_pixels()
    assert_matches_wall(pixels, SCRATCH_MASK)
    return pixels


def test_undo_and_redo_restore_pixels_and_selection(editor, filled):
    editor.click("Undo")
    np.testing.assert_array_equal(editor.export_pixels(), SCRATCHED_WALL)
    np.testing.assert_array_equal(editor.export_mask(), SCRATCH_MASK)
    editor.press("Control+z")
    editor.assert_displays(SCRATCHED_WALL)
    expect(editor.get_button("Undo")).to_be_disabled()

    editor.press("Control+Shift+z")
    editor.press("Control+y")
    editor.assert_displays(filled)
    editor.click("Undo")
    editor.click("Redo")
    np.testing.assert_array_equal(editor.export_pixels(), filled)

    editor.click("Undo")
    editor.select_box(BOX)
    expect(editor.get_button("Redo")).to_be_disabled()


def test_before_and_after_changes_only_the_display(editor, filled):
    editor.click("Before/after")
    editor.assert_displays(SCRATCHED_WALL)
    np.testing.assert_array_equal(editor.export_pixels(), filled)
    editor.click("Before/after")
    editor.assert_displays(filled)

    editor.page.keyboard.down("\\")
    editor.assert_displays(SCRATCHED_WALL)
    editor.page.keyboard.up("\\")
    editor.assert_displays(filled)


def test_reload_keeps_the_image_selection_and_history(editor, filled):
    editor.select_box(BOX)
    assert "token" not in editor.page.url
    editor.page.reload()
    editor.wait_for_document("wall.png")
    np.testing.assert_array_equal(editor.export_pixels(), filled)
    assert_masks_match(editor.export_mask(), BOX_MASK)
    editor.click("Undo")
    editor.click("Undo")
    np.testing.assert_array_equal(editor.export_pixels(), SCRATCHED_WALL)
