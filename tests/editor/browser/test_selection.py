"""Each selection tool and command, checked in the exported mask."""

import numpy as np
import pytest

from .driver import expect
from .images import (
    BALL_CENTER,
    BALL_MASK,
    BOX,
    BOX_MASK,
    OCCLUDED_WALL,
    SHAPE,
    X,
    Y,
    assert_masks_match,
    make_box_mask,
    make_disk_mask,
    make_stroke_mask,
)


@pytest.fixture(autouse=True)
def open_wall(editor):
    editor.open_image(OCCLUDED_WALL)
    editor.set_auto_fill(False)


def test_brush_adds_and_eraser_subtracts(editor):
    editor.set_brush_size(30)
    editor.drag([(60, 60), (200, 60)])
    painted = make_stroke_mask((60, 60), (200, 60), 15)
    assert_masks_match(editor.export_mask(), painted)

    editor.click("Eraser")
    editor.drag([(130, 30), (130, 90)])
    assert_masks_match(editor.export_mask(), painted & ~make_stroke_mask((130, 30), (130, 90), 15))
    np.testing.assert_array_equal(editor.export_pixels(), OCCLUDED_WALL)


def test_lasso_selects_its_polygon(editor):
    editor.click("Lasso")
    editor.drag([(40, 40), (180, 40), (40, 180)])
    assert_masks_match(editor.export_mask(), (X > 40) & (Y > 40) & (X + Y < 220))


def test_rectangle_selects_and_alt_subtracts(editor):
    editor.select_box((40, 50, 200, 150))
    editor.page.keyboard.down("Alt")
    editor.drag([(230, 180), (160, 110)])
    editor.page.keyboard.up("Alt")
    expected = make_box_mask((40, 50, 200, 150)) & ~make_box_mask((160, 110, 230, 180))
    np.testing.assert_array_equal(editor.export_mask(), expected)


def test_selection_is_grown_shrunk_and_inverted(editor):
    editor.set_brush_size(60)
    editor.drag([BALL_CENTER])
    editor.page.get_by_label("Amount (px)").fill("10")
    editor.click("Grow")
    assert_masks_match(editor.export_mask(), make_disk_mask(BALL_CENTER, 40))

    editor.page.get_by_label("Amount (px)").fill("25")
    editor.click("Shrink")
    shrunk = editor.export_mask()
    assert_masks_match(shrunk, make_disk_mask(BALL_CENTER, 15))

    editor.click("Invert")
    np.testing.assert_array_equal(editor.export_mask(), ~shrunk)


def test_selection_is_drawn_until_it_is_cleared(editor):
    editor.select_box(BOX)
    is_tinted = (editor.capture_image(SHAPE) != OCCLUDED_WALL).any(axis=-1)
    assert_masks_match(is_tinted, BOX_MASK, tolerance=3)
    editor.click("Select all")
    assert editor.export_mask().all()
    editor.click("Deselect")
    editor.assert_displays(OCCLUDED_WALL)
    expect(editor.get_button("Fill")).to_be_disabled()


def test_clicks_select_objects(editor):
    editor.click("Click an object")
    editor.drag([BALL_CENTER])
    assert_masks_match(editor.export_mask(), BALL_MASK, tolerance=4)
    editor.drag([(220, 150)])
    assert_masks_match(editor.export_mask(), BALL_MASK | BOX_MASK, tolerance=4)


def test_loose_selection_snaps_to_its_object(editor):
    editor.select_box((66, 76, 134, 144))
    editor.click("Snap to objects")
    assert_masks_match(editor.export_mask(), BALL_MASK, tolerance=4)


def test_suggestion_selects_the_occluders(editor):
    editor.click("Suggest")
    assert_masks_match(editor.export_mask(), BALL_MASK | BOX_MASK, tolerance=10)
