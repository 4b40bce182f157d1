"""Each retouch operation, checked in the exported image against the scene's known colors."""

import numpy as np
import scenes

from npp_jax.imaging.filters import blur_gaussian

from .driver import expect
from .images import (
    BALL_CENTER,
    BALL_MASK,
    BOX_MASK,
    HEIGHT,
    LOOSE_BALL_BOX,
    OCCLUDED_WALL,
    SCRATCH_BOX,
    SCRATCH_MASK,
    SCRATCHED_WALL,
    WALL,
    WALL_COLORS,
    WIDTH,
    X,
    assert_matches_wall,
    assert_unchanged_outside,
    make_box_mask,
    make_disk_mask,
)


def cast_shadow(colors, umbra):
    occlusion = blur_gaussian(umbra, 2.0)[..., None]
    return colors * (1 - occlusion * (1 - np.array([0.25, 0.3, 0.4]))) ** (1 / 2.2)


def test_fill_replaces_only_the_selection(editor):
    editor.open_image(OCCLUDED_WALL)
    editor.select_box(LOOSE_BALL_BOX)
    selection = editor.export_mask()
    editor.click("Fill")
    filled = editor.export_pixels()
    assert_matches_wall(filled, BALL_MASK)
    assert_unchanged_outside(filled, OCCLUDED_WALL, selection, margin=0)
    editor.assert_displays(filled)


def test_stroke_is_filled_when_it_ends_only_with_auto_fill(editor):
    editor.open_image(OCCLUDED_WALL)
    editor.set_auto_fill(True)
    editor.set_brush_size(64)
    editor.drag([BALL_CENTER])
    filled = editor.export_pixels()
    assert_matches_wall(filled, BALL_MASK)
    assert_unchanged_outside(filled, OCCLUDED_WALL, make_disk_mask(BALL_CENTER, 32))

    editor.set_auto_fill(False)
    editor.drag([(222, 150)])
    np.testing.assert_array_equal(editor.export_pixels(), filled)


def test_stroke_drawn_during_a_job_is_filled_after_it(editor, server):
    editor.open_image(OCCLUDED_WALL)
    editor.set_auto_fill(True)
    editor.set_brush_size(70)
    with server.pause_fills():
        editor.start_drag([BALL_CENTER])
        expect(editor.get_button("Cancel")).to_be_visible()
        editor.start_drag([(222, 150)])
    editor.wait_until_idle()
    assert_matches_wall(editor.export_pixels(), BALL_MASK | BOX_MASK)


def test_long_fill_shows_progress_and_is_cancelled(editor, server):
    editor.open_image(SCRATCHED_WALL)
    editor.select_box(SCRATCH_BOX)
    with server.pause_fills():
        editor.get_button("Fill").click()
        expect(editor.page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
        editor.click("Cancel")
        expect(editor.page.get_by_role("progressbar")).to_be_hidden()
        np.testing.assert_array_equal(editor.export_pixels(), SCRATCHED_WALL)

    # The cancelled fill must not be applied late: after one undo, the image is the original.
    editor.click("Fill")
    assert_matches_wall(editor.export_pixels(), SCRATCH_MASK)
    editor.click("Undo")
    np.testing.assert_array_equal(editor.export_pixels(), SCRATCHED_WALL)


def test_object_is_removed_with_its_shadow(editor):
    umbra = make_disk_mask((122, 126), 24)
    colors = np.where(BALL_MASK[..., None], [0.0, 0.1, 1.0], cast_shadow(WALL_COLORS, umbra))
    image = scenes.add_sensor_noise(colors)
    editor.open_image(image)
    editor.set_auto_fill(False)
    editor.set_brush_size(48)
    editor.drag([BALL_CENTER])
    editor.click("Remove with shadow")
    result = editor.export_pixels()
    assert_matches_wall(result, BALL_MASK)
    assert_matches_wall(result, umbra & ~BALL_MASK)
    assert_unchanged_outside(result, image, BALL_MASK | umbra, margin=25)


def test_shadow_is_relit(editor):
    umbra, box = make_disk_mask((160, 120), 40), (95, 55, 225, 185)
    image = scenes.add_sensor_noise(cast_shadow(WALL_COLORS, umbra))
    editor.open_image(image)
    editor.select_box(box)
    editor.click("Remove a shadow")
    result = editor.export_pixels()
    assert_matches_wall(result, umbra)
    assert_unchanged_outside(result, image, make_box_mask(box))


def test_blur_is_restored(editor):
    is_blurred = X > 210
    colors = np.where(is_blurred[..., None], blur_gaussian(WALL_COLORS, 3.0), WALL_COLORS)
    image = scenes.add_sensor_noise(colors)
    editor.open_image(image)
    editor.select_box((210, -5, WIDTH + 5, HEIGHT + 5))
    editor.click("Restore blur")
    result = editor.export_pixels()
    initial_psnr = scenes.compute_psnr(image, WALL, is_blurred)
    assert scenes.compute_psnr(result, WALL, is_blurred) > initial_psnr + 5
    assert_unchanged_outside(result, image, is_blurred)


def test_canvas_is_extended_with_the_pattern(editor):
    cropped = WALL[10:, 30:-20]
    editor.open_image(cropped)
    editor.select_tab("Surface")
    for side, margin in {"Left": 30, "Top": 10, "Right": 20}.items():
        editor.page.get_by_label(side, exact=True).fill(str(margin))
    editor.click("Extend canvas")
    extended = editor.export_pixels()
    np.testing.assert_array_equal(extended[10:, 30:-20], cropped)
    assert_matches_wall(extended, ~make_box_mask((30, 10, WIDTH - 20, HEIGHT)))
    editor.press("1")
    editor.assert_displays(extended)
    editor.click("Undo")
    np.testing.assert_array_equal(editor.export_pixels(), cropped)


def test_slanted_wall_is_rectified(editor):
    image = scenes.add_sensor_noise(scenes.render_slanted((0.25, 0.1), (HEIGHT, WIDTH), period=28))
    editor.open_image(image)
    editor.select_tab("Surface")
    editor.click("Rectify")
    assert measure_shift_error(image) > 15
    assert measure_shift_error(editor.export_pixels()) < 6


def measure_shift_error(image):
    """Return the least mean error of a horizontal shift of the center, which is low if frontal."""
    height, width = image.shape[:2]
    center = image[height // 4 : -height // 4, width // 4 : -width // 4, :3].astype(int)
    return min(
        np.abs(center[:, step:] - center[:, :-step]).mean() for step in range(12, width // 4)
    )
