"""Keyboard shortcuts and focus. Those for zoom, history and variants are tested with them."""

import re

import numpy as np

from .driver import expect
from .images import (
    SCRATCH_BOX,
    SCRATCH_MASK,
    SCRATCHED_WALL,
    assert_matches_wall,
)

TOOL_KEYS = {
    "e": "Eraser",
    "l": "Lasso",
    "m": "Rectangle",
    "w": "Click an object",
    "c": "Source brush",
    "h": "Pan",
    "b": "Brush",
}


def test_keys_choose_tools_sizes_and_dialogs(editor):
    editor.open_image(SCRATCHED_WALL)
    for key, name in TOOL_KEYS.items():
        editor.press(key)
        expect(editor.get_button(name)).to_have_attribute("aria-pressed", "true")

    slider = editor.page.get_by_role("slider", name="Brush size")
    sizes = [int(slider.input_value())]
    for key in "][":
        editor.press(key)
        sizes.append(int(slider.input_value()))
    assert sizes[0] < sizes[1] > sizes[2]

    for key, title in (("?", "Keyboard shortcuts"), ("Control+s", "Export")):
        editor.press(key)
        expect(editor.page.get_by_role("dialog", name=title)).to_be_visible()
        editor.press("Escape")
        expect(editor.page.get_by_role("dialog")).to_have_count(0)
    with editor.page.expect_file_chooser():
        editor.press("Control+o")


def test_keys_select_and_fill(editor):
    editor.open_image(SCRATCHED_WALL)
    editor.press("Control+a")
    assert editor.export_mask().all()
    editor.press("Control+d")
    editor.select_box(SCRATCH_BOX)
    editor.press("Shift+I")
    np.testing.assert_array_equal(editor.export_mask(), ~SCRATCH_MASK)
    editor.press("Shift+I")
    editor.press("Delete")
    assert_matches_wall(editor.export_pixels(), SCRATCH_MASK)


def test_escape_discards_the_stroke_in_progress(editor):
    editor.open_image(SCRATCHED_WALL)
    editor.move_mouse((100, 100))
    editor.page.mouse.down()
    editor.press("Escape")
    editor.page.mouse.up()
    editor.assert_displays(SCRATCHED_WALL)
    expect(editor.get_button("Undo")).to_be_disabled()


def test_controls_are_labeled_and_work_without_a_pointer(editor):
    editor.open_image(SCRATCHED_WALL)
    editor.select_box(SCRATCH_BOX)
    editor.press("Tab")
    expect(editor.page.get_by_role("tab", name="Retouch")).to_be_focused()
    for name in ("Surface", "Texture", "Retouch"):
        editor.press("ArrowRight")
        expect(editor.page.get_by_role("tabpanel", name=name)).to_be_visible()
        tree = editor.page.locator("body").aria_snapshot()
        assert not re.findall(r'- (button|checkbox|radio|slider|spinbutton|tab)\b(?! ")', tree)
    editor.press("Tab")
    expect(editor.get_button("Fill")).to_be_focused()
    editor.press("Enter")
    assert_matches_wall(editor.export_pixels(), SCRATCH_MASK)
