"""Zooming and panning, checked in screenshots, and input from a pen and from touch."""

import numpy as np
import pytest

from .driver import WINDOW_SIZE, EditorPage, expect
from .images import WALL, assert_masks_match, make_stroke_mask

# Spans several tiles and levels. Any resampling or shift of noise changes its pixels.
NOISE = np.random.default_rng(0).integers(0, 256, (1100, 1300, 3), np.uint8)


def assert_displays_noise(editor, box):
    left, top, right, bottom = box
    np.testing.assert_array_equal(editor.capture_box(box), NOISE[top:bottom, left:right])


def dispatch_touches(editor, *frames):
    """Touch at the first frame's window points, move through the other frames, and release."""
    session = editor.page.context.new_cdp_session(editor.page)
    types = ["touchStart", *["touchMove"] * (len(frames) - 1), "touchEnd"]
    for event_type, frame in zip(types, [*frames, []], strict=True):
        points = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(frame)]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    editor.wait_until_idle()


def test_100_percent_shows_true_pixels_across_tiles(editor, browser, server):
    editor.open_image(NOISE)
    expect(editor.page.get_by_test_id("zoom")).to_have_text("100%")
    assert_displays_noise(editor, (400, 400, 640, 640))

    with browser.new_page(viewport=WINDOW_SIZE, device_scale_factor=2) as page:
        hidpi_editor = EditorPage(page, server)
        hidpi_editor.press("1")
        # Screenshots are clipped at whole CSS pixels.
        left, top = np.int32(2 * hidpi_editor.get_view().origin) % 2 + 400
        assert_displays_noise(hidpi_editor, (left, top, left + 240, top + 240))


def test_each_way_of_panning_moves_the_image_and_selects_nothing(editor):
    editor.open_image(NOISE)
    origin = editor.get_view().origin
    editor.page.keyboard.down("Space")
    editor.drag([(700, 600), (550, 500)])
    editor.page.keyboard.up("Space")
    editor.drag([(850, 700), (700, 600)], button="middle")
    editor.click("Pan")
    editor.drag([(1000, 800), (850, 700)])
    np.testing.assert_array_equal(editor.get_view().origin, origin - (450, 300))
    assert_displays_noise(editor, (950, 950, 1300, 1060))
    expect(editor.get_button("Undo")).to_be_disabled()


def test_zoom_keeps_the_point_under_the_pointer(editor):
    editor.open_image(NOISE)
    anchor = editor.get_view().map_to_window((500, 450))
    editor.move_mouse((500, 450))
    editor.page.mouse.wheel(0, -200)
    expect(editor.page.get_by_test_id("zoom")).not_to_have_text("100%")
    assert editor.get_view().zoom > 1
    np.testing.assert_allclose(editor.get_view().map_to_window((500, 450)), anchor, atol=1)

    editor.click("100%")
    editor.click("Zoom in")
    editor.press("+")
    enlarged = NOISE[480:540, 560:620].repeat(2, axis=0).repeat(2, axis=1)
    np.testing.assert_array_equal(editor.capture_box((560, 480, 620, 540)), enlarged)
    editor.click("Zoom out")
    editor.press("-")
    assert editor.get_view().zoom == pytest.approx(1)


def test_fit_shows_the_whole_image_without_aliasing(editor):
    quadrants = np.uint8([[[200, 0, 0], [0, 200, 0]], [[0, 0, 200], [100, 100, 100]]])
    editor.open_image(quadrants.repeat(550, axis=0).repeat(650, axis=1) + NOISE // 5)
    editor.press("0")
    screenshot = editor.capture_image(NOISE.shape)
    stage_height = editor.page.get_by_test_id("stage").bounding_box()["height"]
    assert 0.85 * stage_height < len(screenshot) <= stage_height
    for row, rows in enumerate((slice(5, 50), slice(-50, -5))):
        for column, columns in enumerate((slice(5, 50), slice(-50, -5))):
            corner = screenshot[rows, columns]
            np.testing.assert_allclose(
                corner.mean(axis=(0, 1)), quadrants[row, column] + 25, atol=2
            )
            assert corner.std(axis=(0, 1)).max() < 0.85 * (NOISE // 5).std()


def test_pen_and_finger_paint_at_the_fitted_zoom(editor):
    editor.open_image(WALL)
    editor.click("Fit")
    editor.set_auto_fill(False)
    editor.set_brush_size(20)
    pen_stroke, finger_stroke = [(50, 60), (250, 60)], [(80, 120), (80, 200)]
    start, end = editor.get_view().map_to_window(pen_stroke).tolist()
    session = editor.page.context.new_cdp_session(editor.page)
    pen = {"pointerType": "pen", "button": "left", "force": 0.5}
    for event_type, (x, y) in (
        ("mousePressed", start),
        ("mouseMoved", end),
        ("mouseReleased", end),
    ):
        session.send("Input.dispatchMouseEvent", {"type": event_type, "x": x, "y": y} | pen)
    dispatch_touches(editor, *editor.get_view().map_to_window(finger_stroke)[:, None].tolist())
    expected = make_stroke_mask(*pen_stroke, 10) | make_stroke_mask(*finger_stroke, 10)
    assert_masks_match(editor.export_mask(), expected)


def test_two_fingers_zoom_and_pan_without_painting(editor):
    editor.open_image(WALL)
    points = [(110, 120), (210, 120)]
    start = editor.get_view().map_to_window(points)
    end = start + np.array([(-30, 40), (70, 40)])
    dispatch_touches(editor, start.tolist(), ((start + end) / 2).tolist(), end.tolist())
    np.testing.assert_allclose(editor.get_view().map_to_window(points), end, atol=2)
    expect(editor.get_button("Undo")).to_be_disabled()
