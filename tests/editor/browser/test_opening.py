"""Opening images, and files that cannot be opened."""

import base64
import io
import re

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from .driver import expect
from .images import BOX, BOX_MASK, HEIGHT, WALL, WIDTH, assert_masks_match, encode_png

MAKE_TRANSFER = """([name, bytes]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.fromBase64(bytes)], name, {type: "image/png"}));
    return transfer;
}"""
PASTE = """clipboardData => document.body.dispatchEvent(
    new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}))"""


def make_data_transfer(page, name, pixels):
    encoded = base64.b64encode(encode_png(pixels)).decode()
    return page.evaluate_handle(MAKE_TRANSFER, [name, encoded])


@pytest.mark.usefixtures("cleared_storage")
def test_start_screen_gives_instructions_and_opens_the_sample(editor):
    expect(editor.page.get_by_text("Drop or paste a photo")).to_be_visible()
    expect(editor.page.locator("#upload-limit")).to_contain_text(re.compile(r"\d+ [MG]i?B"))
    editor.get_button("Try the sample").click()
    editor.wait_until_idle()
    sample = editor.export_pixels()
    assert sample.std() > 10
    editor.press("1")
    np.testing.assert_array_equal(
        editor.capture_box((100, 100, 400, 400)), sample[100:400, 100:400]
    )


def test_dialog_opens_an_image_that_exports_unchanged(editor):
    editor.open_image(WALL)
    expect(editor.page.locator("#document-size")).to_have_text(re.compile(rf"{WIDTH}\D+{HEIGHT}"))
    np.testing.assert_array_equal(editor.export_pixels(), WALL)


def test_drop_and_paste_open_images(editor):
    transfer = make_data_transfer(editor.page, "dropped.png", WALL)
    for event in ("dragenter", "dragover", "drop"):
        editor.page.dispatch_event("body", event, {"dataTransfer": transfer})
    editor.wait_for_document("dropped.png")
    np.testing.assert_array_equal(editor.export_pixels(), WALL)

    editor.page.evaluate(PASTE, make_data_transfer(editor.page, "pasted.png", WALL[::-1]))
    editor.wait_for_document("pasted.png")
    np.testing.assert_array_equal(editor.export_pixels(), WALL[::-1])


def test_format_that_browsers_cannot_decode_is_displayed(editor):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(WALL)).save(buffer, quality=80)
    editor.open_file("wall.heic", buffer.getvalue())
    exported = editor.export_pixels()
    assert np.abs(exported - WALL.astype(int)).mean() < 10
    editor.assert_displays(exported)


def test_markup_in_a_file_name_stays_text(editor):
    name = "<b id=injected>\"é&amp;壁'.png"
    editor.open_file(name, encode_png(WALL))
    expect(editor.page.locator("#document-name")).to_have_text(name)
    editor.get_button("Stored work").click()
    expect(editor.page.locator("#stored-list")).to_contain_text(name)
    editor.get_button(f"Delete {name}").click()
    expect(editor.page.locator("#delete-message")).to_contain_text(name)
    expect(editor.page.locator("#injected")).to_have_count(0)
    editor.click("Keep")
    editor.click("Back to the photo")
    editor.click("Export")
    download = editor.download_file(editor.get_button("Download"))
    assert "壁" in download.name and download.name.endswith(".png")


def test_unreadable_file_is_reported_and_the_open_work_is_kept(editor):
    editor.open_image(WALL)
    editor.select_box(BOX)
    editor.choose_file(editor.get_button("Open"), "notes.png", b"This is not an image.")
    expect(editor.page.get_by_role("alert")).to_contain_text("notes.png")
    editor.get_button("Dismiss").click()
    assert_masks_match(editor.export_mask(), BOX_MASK)
    assert "status of 4" in editor.console_errors.pop()
