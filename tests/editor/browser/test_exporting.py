"""Exported images, layers and masks: their depth, profile, metadata and untouched pixels."""

import io

import numpy as np
import pytest
import pyvips
from PIL import ExifTags, Image

from .images import (
    BALL_MASK,
    LOOSE_BALL_BOX,
    OCCLUDED_COLORS,
    SCRATCH_BOX,
    SCRATCH_MASK,
    SCRATCHED_WALL,
    assert_matches_wall,
    assert_unchanged_outside,
    decode_image,
    find_changed_pixels,
    make_box_mask,
)


def fill_box(editor, box):
    editor.select_box(box)
    editor.click("Fill")


def test_16_bit_image_keeps_its_depth_profile_and_untouched_pixels(editor):
    noise = np.random.default_rng(0).normal(0, 500, OCCLUDED_COLORS.shape)
    pixels = np.uint16((65535 * OCCLUDED_COLORS + noise).clip(0, 65535))
    image = pyvips.Image.new_from_array(pixels, interpretation="rgb16")
    data = image.pngsave_buffer(profile="p3", bitdepth=16)
    profile = pyvips.Image.new_from_buffer(data, "").get("icc-profile-data")
    editor.open_file("deep.png", data)
    fill_box(editor, LOOSE_BALL_BOX)
    for suffix in (".png", ".tif"):
        exported = pyvips.Image.new_from_buffer(editor.export_file("Image", suffix).data, "")
        assert exported.get("icc-profile-data") == profile
        result = exported.numpy()
        assert_unchanged_outside(result, pixels, make_box_mask(LOOSE_BALL_BOX), margin=0)
        assert_matches_wall(result / 257, BALL_MASK)
        assert (result[BALL_MASK] % 257 != 0).mean() > 0.9  # The fill never had only 8 bits.


def test_jpeg_keeps_its_metadata_and_the_original_file(editor, tmp_path):
    path, exif = tmp_path / "wall.jpg", Image.Exif()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "A. Mason", 6
    Image.fromarray(np.rot90(SCRATCHED_WALL)).save(
        path, subsampling=0, quality=95, exif=exif, dpi=(300, 300)
    )
    original_data = path.read_bytes()
    editor.page.locator("#file-input").set_input_files(path)
    editor.wait_for_document(path.name)
    fill_box(editor, SCRATCH_BOX)

    upright = np.rot90(decode_image(original_data), -1)
    assert_unchanged_outside(editor.export_pixels(), upright, SCRATCH_MASK, 0)
    download = editor.export_file("Image", ".jpg")
    exported = Image.open(io.BytesIO(download.data))
    assert exported.format == "JPEG" and exported.info["dpi"] == pytest.approx((300, 300))
    assert exported.getexif()[ExifTags.Base.Artist] == "A. Mason"
    assert exported.getexif().get(ExifTags.Base.Orientation, 1) == 1
    assert_matches_wall(np.asarray(exported), SCRATCH_MASK)
    assert download.name != path.name and path.read_bytes() == original_data


def test_layer_and_mask_hold_the_changed_pixels(editor):
    editor.open_image(SCRATCHED_WALL)
    fill_box(editor, SCRATCH_BOX)
    filled, layer = editor.export_pixels(), editor.export_pixels("Layer")
    assert set(np.unique(layer[..., 3])) == {0, 255}
    is_opaque = layer[..., 3] == 255
    composite = np.where(is_opaque[..., None], layer[..., :3], SCRATCHED_WALL)
    np.testing.assert_array_equal(composite, filled)
    assert not is_opaque[~SCRATCH_MASK].any()

    mask = editor.export_mask()
    np.testing.assert_array_equal(mask, is_opaque)
    assert mask[find_changed_pixels(filled, SCRATCHED_WALL)].all()
