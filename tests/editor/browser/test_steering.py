"""Variants, the lattice and its corners, and the source mask."""

import numpy as np
import scenes

from .driver import expect
from .images import (
    BALL_MASK,
    LOOSE_BALL_BOX,
    OCCLUDED_WALL,
    PERIOD_X,
    PERIOD_Y,
    SHAPE,
    WALL,
    X,
    assert_unchanged_outside,
    find_changed_pixels,
    make_box_mask,
)

GRAVEL = scenes.add_sensor_noise(scenes.render_gravel(SHAPE))


def show_lattice(editor):
    editor.select_tab("Surface")
    editor.page.get_by_label("Show lattice").check()
    editor.wait_until_idle()


def locate_corners(editor):
    boxes = [corner.bounding_box() for corner in editor.page.locator(".corner").all()]
    centers = [(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes]
    return editor.get_view().map_to_image(centers)


def move_corners(editor, targets):
    for index, target in enumerate(targets):
        editor.drag([locate_corners(editor)[index], target])


def test_variants_differ_only_in_the_hole_and_can_be_revisited(editor):
    editor.open_image(GRAVEL)
    editor.select_box(LOOSE_BALL_BOX)
    editor.click("Fill")
    first = editor.export_pixels()
    editor.click("Next variant")
    expect(editor.page.locator("#variant-label")).to_contain_text("2")
    second = editor.export_pixels()
    assert find_changed_pixels(second, first)[BALL_MASK].mean() > 0.5
    assert_unchanged_outside(second, GRAVEL, make_box_mask(LOOSE_BALL_BOX))
    editor.assert_displays(second)

    editor.press(",")
    np.testing.assert_array_equal(editor.export_pixels(), first)
    editor.click("Undo")
    np.testing.assert_array_equal(editor.export_pixels(), GRAVEL)


def test_lattice_is_drawn_with_corners_on_one_cell(editor):
    editor.open_image(WALL)
    show_lattice(editor)
    assert 0.02 < find_changed_pixels(editor.capture_image(SHAPE), WALL).mean() < 0.9
    edges = np.diff(locate_corners(editor), axis=0) / (PERIOD_X, PERIOD_Y)
    np.testing.assert_allclose(edges, edges.round(), atol=0.1)
    assert abs(np.linalg.det(edges[:2])) > 0.8
    np.testing.assert_array_equal(editor.export_pixels(), WALL)

    editor.page.get_by_label("Show lattice").uncheck()
    editor.wait_until_idle()
    editor.assert_displays(WALL)


def test_dragged_corners_define_the_rectified_region(editor):
    editor.open_image(OCCLUDED_WALL)
    show_lattice(editor)
    targets = [(60, 70), (156, 70), (156, 150), (60, 150)]
    move_corners(editor, targets)
    np.testing.assert_allclose(locate_corners(editor), targets, atol=1)
    editor.click("Rectify")
    rectified = editor.export_pixels()
    assert rectified.shape == (80, 96, 3)
    assert np.abs(rectified - OCCLUDED_WALL[70:150, 60:156].astype(int)).mean() < 10


def test_fill_copies_only_from_the_painted_source(editor):
    # The hole is in the red part, and the source in the green part.
    image = np.uint8(GRAVEL * np.where(X[..., None] < 200, [1, 0.3, 0.3], [0.3, 1, 0.3]))
    editor.open_image(image)
    editor.click("Source brush")
    editor.set_brush_size(90)
    editor.drag([(265, 40), (265, 200)])
    np.testing.assert_array_equal(editor.export_pixels(), image)
    editor.select_box(LOOSE_BALL_BOX)
    editor.click("Fill")
    filled = editor.export_pixels()
    red_std, green_std, _ = filled[BALL_MASK].std(axis=0)
    assert green_std > 1.5 * red_std

    assert find_changed_pixels(editor.capture_image(SHAPE), filled)[120, 265]
    editor.click("Clear source")
    editor.assert_displays(filled)
