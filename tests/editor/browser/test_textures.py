"""Tiles with their previews and maps, and retexturing."""

import io
import zipfile
from pathlib import Path

import numpy as np
import scenes

from .driver import expect
from .images import (
    SHAPE,
    WALL,
    WALL_COLORS,
    X,
    assert_unchanged_outside,
    decode_image,
    encode_png,
    make_box_mask,
)

MAP_NAMES = ("height", "normal", "roughness", "occlusion")
TARGET_BOX = (60, 40, 260, 200)
TARGET_INTERIOR = np.s_[56:184, 96:224]
FLAT = scenes.add_sensor_noise(np.full((*SHAPE, 3), 0.5))


def measure_frequency(image):
    """Return the strongest frequency in a square image, as absolute (x, y) cycles per side."""
    gray = image.mean(axis=-1)
    spectrum = np.abs(np.fft.fft2(gray - gray.mean()))
    row, column = np.unravel_index(spectrum.argmax(), spectrum.shape)
    return np.abs(np.fft.fftfreq(len(gray), 1 / len(gray))[[column, row]])


def read_archive(download):
    with zipfile.ZipFile(io.BytesIO(download.data)) as archive:
        return {Path(name).stem: decode_image(archive.read(name)) for name in archive.namelist()}


def test_tile_is_previewed_lit_and_exported_with_its_maps(editor):
    editor.open_image(np.where(X[..., None] < 220, WALL, np.uint8([0, 255, 0])))
    editor.select_box((10, 10, 210, 230))
    editor.select_tab("Texture")
    editor.page.get_by_label("Tile width").fill("96")
    editor.page.get_by_label("Tile height").fill("80")
    editor.click("Make tile")

    preview, views = editor.page.get_by_test_id("tile-preview"), set()
    clip = preview.bounding_box() | {"width": 200, "height": 150}

    def assert_new_view():
        editor.wait_for_frame()
        pixels = decode_image(editor.page.screenshot(clip=clip))
        assert pixels.tobytes() not in views
        views.add(pixels.tobytes())
        return pixels

    assert assert_new_view().std(axis=(0, 1)).min() > 10
    for name in ("Normal", "Height", "Roughness", "Occlusion", "Lit"):
        editor.page.locator("#tile-views").get_by_text(name).click()
        assert_new_view()
    editor.page.get_by_label("Light x").fill("0.8")
    assert_new_view()
    preview.click(position={"x": 20, "y": 160})
    assert_new_view()

    files = read_archive(editor.download_file(editor.get_button("Download tile and maps")))
    tile_name = min(files, key=len)
    assert files.keys() == {tile_name, *(f"{tile_name}_{name}" for name in MAP_NAMES)}
    assert {pixels.shape[:2] for pixels in files.values()} == {(80, 96)}
    tile = files[tile_name].astype(int)
    np.testing.assert_allclose(tile.mean(axis=(0, 1)), WALL.mean(axis=(0, 1)), atol=8)
    for axis in (0, 1):
        differences = np.abs(np.roll(tile, 1, axis) - tile).mean(axis=(1 - axis, 2))
        assert differences[0] < 1.2 * differences[1:].max()  # The first one spans the seam.

    editor.page.keyboard.press("Escape")
    exported = read_archive(editor.export_file("Tile with maps"))
    np.testing.assert_array_equal(exported[tile_name], tile)


def test_retexture_from_another_image_follows_scale_and_rotation(editor):
    stripes = 0.5 + 0.3 * np.sin(2 * np.pi * X / 16)[..., None] * [1, 0.5, 0.2]
    reference = scenes.add_sensor_noise(0.8 * stripes + 0.2 * scenes.render_gravel(SHAPE))
    editor.open_image(FLAT)
    editor.select_box(TARGET_BOX)
    editor.select_tab("Texture")
    button = editor.get_button("Choose another photo")
    editor.choose_file(button, "stripes.png", encode_png(reference))
    expect(editor.page.locator("#reference-name")).to_have_text("stripes.png")
    editor.click("Retexture")
    first = editor.export_pixels()
    assert_unchanged_outside(first, FLAT, make_box_mask(TARGET_BOX))
    x_frequency, y_frequency = measure_frequency(first[TARGET_INTERIOR])
    assert x_frequency >= 4 and y_frequency == 0

    for label, value in {"Scale": "2", "Rotation": "90"}.items():
        editor.page.get_by_label(label, exact=True).fill(value)
        editor.wait_until_idle()
    second = editor.export_pixels()
    np.testing.assert_allclose(
        measure_frequency(second[TARGET_INTERIOR]), (0, x_frequency / 2), atol=1
    )
    editor.click("Undo")
    np.testing.assert_array_equal(editor.export_pixels(), FLAT)


def test_retexture_from_each_region_of_the_image(editor):
    red_wall, green_gravel = (
        WALL_COLORS * [1, 0.3, 0.3],
        scenes.render_gravel(SHAPE) * [0.3, 1, 0.3],
    )
    image = scenes.add_sensor_noise(np.where(X[..., None] < 160, red_wall, green_gravel))
    box = (130, 90, 190, 150)
    editor.open_image(image)
    editor.select_box(box)
    editor.select_tab("Texture")
    editor.page.get_by_label("Region count").fill("2")
    editor.click("Find regions")
    editor.click("Retexture")
    dominant_channels = set()
    for index in (1, 2):
        editor.page.get_by_role("radio", name=f"Region {index}").check()
        editor.wait_until_idle()
        result = editor.export_pixels()
        assert_unchanged_outside(result, image, make_box_mask(box))
        dominant_channels.add(result[make_box_mask(box)].mean(axis=0).argmax())
    assert dominant_channels == {0, 1}
