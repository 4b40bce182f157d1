"""Image input and output, checked against Pillow and tifffile (dependencies of scikit-image)."""

import errno
import io
import os
import struct
import zlib

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps

from npp_jax.errors import InputError
from npp_jax.files import reports
from npp_jax.files.destinations import check_destinations
from npp_jax.files.directories import index_images_by_stem
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.decoding import read_header, read_image, read_mask
from npp_jax.files.images.encoding import convert_to_srgb, encode_image, match_color_space
from npp_jax.runtime.atomic_write import write_atomically

TAG = ExifTags.Base
HOLE_MASK = np.zeros((40, 56), bool)
HOLE_MASK[7:22, 29:50] = True


def make_noise(channels=3, dtype=np.uint8):
    values = np.random.default_rng(0).random((*HOLE_MASK.shape, channels))
    return (values if dtype == np.float32 else values * np.iinfo(dtype).max).astype(dtype)


def make_constant_image(pixel, dtype=np.uint8):
    return np.full((*HOLE_MASK.shape, len(pixel)), pixel, dtype)


def make_exif(**tags):
    block = Image.Exif()
    block.update({TAG[name]: value for name, value in tags.items()})
    return block


def encode_and_open(image, file_format):
    """Encode an image. Return it as opened by Pillow, and the conversion notes as one string."""
    data, notes = encode_image(image, file_format)
    return Image.open(io.BytesIO(data)), "; ".join(notes)


def save_tiff(path, pixels, photometric):
    has_alpha = pixels.shape[2] > {"minisblack": 1, "rgb": 3, "separated": 4}[photometric]
    options = {"extrasamples": ["unassalpha"], "planarconfig": "contig"} if has_alpha else {}
    tifffile.imwrite(path, pixels.squeeze(), photometric=photometric, **options)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16"])
def test_read_mask_is_independent_of_image_mode(tmp_path, mode, suffix):
    Image.fromarray(HOLE_MASK * np.uint8(255)).convert(mode).save(tmp_path / f"m{suffix}")
    np.testing.assert_array_equal(read_mask(tmp_path / f"m{suffix}"), HOLE_MASK)


def test_cmyk_mask_is_thresholded_in_srgb(tmp_path):
    Image.fromarray(HOLE_MASK * np.uint8(255)).convert("CMYK").save(tmp_path / "m.tif")
    np.testing.assert_array_equal(read_mask(tmp_path / "m.tif"), HOLE_MASK)


def test_blurred_jpeg_mask_is_correct_away_from_its_boundary(tmp_path):
    blurred = cv2.GaussianBlur(HOLE_MASK * np.uint8(255), (0, 0), 1.5)
    Image.fromarray(blurred).save(tmp_path / "m.jpg", quality=40)
    mask = read_mask(tmp_path / "m.jpg")
    assert mask[blurred > 190].all()
    assert not mask[blurred == 0].any()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_exif_orientation_is_applied_exactly_once(tmp_path, orientation, suffix):
    path = tmp_path / f"rotated{suffix}"
    xmp = f'<x tiff:Orientation="{orientation}"/>'.encode()
    Image.fromarray(HOLE_MASK * np.uint8(255)).save(
        path, exif=make_exif(Orientation=orientation), xmp=xmp
    )
    expected = np.array(ImageOps.exif_transpose(Image.open(path))) > 127

    np.testing.assert_array_equal(read_mask(path), expected)
    assert read_header(path)[:2] == expected.shape[::-1]
    for file_format in (formats.PNG, formats.JPEG):
        output, _ = encode_and_open(read_image(path), file_format)
        np.testing.assert_array_equal(np.array(ImageOps.exif_transpose(output)) > 127, expected)
        assert output.info.get("xmp") in (None, b'<x tiff:Orientation="1"/>')


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".tif"])
def test_profile_resolution_and_credits_are_preserved(tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags, xmp = make_exif(Copyright="(c) Ada (2024)", Model="Box 9"), b"<x>five stars</x>"
    Image.fromarray(make_noise()).save(
        tmp_path / "in.jpg", icc_profile=profile, dpi=(300, 300), exif=tags, xmp=xmp
    )
    data, _ = encode_image(read_image(tmp_path / "in.jpg"), formats.OUTPUT_FORMATS[suffix])
    output = Image.open(io.BytesIO(data))
    assert output.info["icc_profile"] == profile
    assert output.getexif()[TAG.XResolution] == pytest.approx(300)
    assert (output.info.get("xmp") or output.info["XML:com.adobe.xmp"].encode()) == xmp
    if suffix != ".tif":
        assert output.getexif()[TAG.Copyright] == "(c) Ada (2024)"
        assert output.getexif()[TAG.Model] == "Box 9"


def test_tiff_stores_exif_credits_as_xmp(tmp_path):
    Image.fromarray(make_noise()).save(
        tmp_path / "in.jpg", exif=make_exif(Copyright="A & B (UK)", Model="X")
    )
    output, notes = encode_and_open(read_image(tmp_path / "in.jpg"), formats.TIFF)
    assert b">A &amp; B (UK)<" in output.info["xmp"]
    assert b"<tiff:Model>X<" in output.info["xmp"]
    assert "EXIF" in notes


def test_exif_thumbnail_is_dropped(tmp_path):
    thumbnail = pyvips.Image.new_from_array(make_noise()[:8, :8]).write_to_buffer(
        ".jpg", keep="none"
    )
    image = pyvips.Image.new_from_array(make_noise(), interpretation="srgb").copy()
    image.set_type(pyvips.GValue.blob_type, "jpeg-thumbnail-data", thumbnail)
    (tmp_path / "in.jpg").write_bytes(image.write_to_buffer(".jpg"))
    assert thumbnail in (tmp_path / "in.jpg").read_bytes()
    assert thumbnail not in encode_image(read_image(tmp_path / "in.jpg"), formats.JPEG)[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize(
    ("photometric", "channels"),
    [
        ("minisblack", 1),
        ("minisblack", 2),
        ("rgb", 3),
        ("rgb", 4),
        ("separated", 4),
        ("separated", 5),
    ],
)
def test_tiff_preserves_bit_depth_and_channels(tmp_path, photometric, channels, dtype):
    pixels = make_noise(channels, dtype)
    save_tiff(tmp_path / "in.tif", pixels, photometric)
    image = read_image(tmp_path / "in.tif")
    assert image.has_alpha == (channels in (2, 5) or (photometric, channels) == ("rgb", 4))
    data, notes = encode_image(image, formats.TIFF)
    with tifffile.TiffFile(io.BytesIO(data)) as output:
        assert output.pages[0].photometric.name.lower() == photometric
        np.testing.assert_array_equal(output.asarray(), pixels.squeeze(), strict=True)
    assert notes == []
    assert reports.make_preview(image).shape == (366, 512, 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_preserves_bit_depth_and_channels(tmp_path, channels, dtype):
    data, notes = encode_image(DecodedImage(make_noise(channels, dtype)), formats.PNG)
    write_atomically(tmp_path / "out.png", data)
    pixels = read_image(tmp_path / "out.png").pixels
    np.testing.assert_array_equal(pixels, make_noise(channels, dtype), strict=True)
    assert notes == []


@pytest.mark.parametrize(
    "file_format",
    [formats.PNG, formats.WEBP, formats.TIFF],
    ids=lambda file_format: file_format.name,
)
@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "RGB"), ("a.webp", "RGB"), ("a.png", "P"), ("a.png", "RGBA")]
)
def test_lossless_output_equals_the_decoded_input(tmp_path, name, mode, file_format):
    pixels = make_noise(4)
    pixels[HOLE_MASK, 3] = 0
    Image.fromarray(pixels if mode == "RGBA" else make_noise()).convert(mode).save(tmp_path / name)
    output, _ = encode_and_open(read_image(tmp_path / name), file_format)
    decoded = Image.open(tmp_path / name)
    np.testing.assert_array_equal(output.convert("RGBA"), decoded.convert("RGBA"))


@pytest.mark.parametrize(
    ("image", "file_format", "expected_color", "expected_note"),
    [
        (
            DecodedImage(make_constant_image([51400, 25700, 0], np.uint16)),
            formats.WEBP,
            (200, 100, 0),
            "16 bits",
        ),
        (
            DecodedImage(make_constant_image([51400], np.uint16)),
            formats.JPEG,
            (200, 200, 200),
            "16 bits",
        ),
        (
            DecodedImage(make_constant_image([0.2, 0.4, 1], np.float32)),
            formats.PNG,
            (51, 102, 255),
            "float 0 to 1",
        ),
        (
            DecodedImage(make_constant_image([0, 100, 500], np.float32)),
            formats.JPEG,
            (0, 51, 255),
            "float 0 to 500",
        ),
        (
            DecodedImage(make_constant_image([0, 0, 0, 51])),
            formats.JPEG,
            (204, 204, 204),
            "onto white",
        ),
        (
            DecodedImage(make_constant_image([0, 13107], np.uint16)),
            formats.JPEG,
            (204, 204, 204),
            "onto white",
        ),
        (DecodedImage(make_constant_image([90])), formats.WEBP, (90, 90, 90), "gray"),
        (
            DecodedImage(make_constant_image([0, 0, 0, 0]), cmyk=True),
            formats.PNG,
            (255, 255, 255),
            "CMYK",
        ),
        (
            DecodedImage(make_constant_image([9, 9, 9, 9, 0]), cmyk=True),
            formats.JPEG,
            (255, 255, 255),
            "onto white",
        ),
    ],
)
def test_unsupported_properties_are_converted_and_reported(
    image, file_format, expected_color, expected_note
):
    output, notes = encode_and_open(image, file_format)
    assert output.convert("RGB").getpixel((5, 5)) == pytest.approx(expected_color, abs=2)
    assert expected_note in notes


def test_color_space_conversion_round_trips_through_cmyk():
    image = DecodedImage(make_constant_image([150, 110, 80]))
    cmyk = match_color_space(image, DecodedImage(make_constant_image([0, 0, 0, 0]), cmyk=True))
    assert cmyk.cmyk and cmyk.pixels.shape[2] == 4
    assert convert_to_srgb(cmyk).pixels[5, 5] / 257 == pytest.approx([150, 110, 80], abs=6)


def test_cmyk_conversion_uses_a_press_profile_and_preserves_alpha():
    output, _ = encode_and_open(
        DecodedImage(make_constant_image([255, 0, 0, 0, 77]), cmyk=True), formats.PNG
    )
    red, green, blue, alpha = output.getpixel((5, 5))
    assert red < 40 and 140 < green < 190 and blue > 210  # Process cyan, not (0, 255, 255).
    assert alpha == 77


def test_lab_conversion_and_skipped_pages_are_reported(tmp_path):
    page = Image.fromarray(make_constant_image([200, 60, 40])).convert("LAB")
    page.save(tmp_path / "lab.tif", save_all=True, append_images=[page])
    notes = "; ".join(read_header(tmp_path / "lab.tif").notes)
    assert "Lab" in notes and "first of 2" in notes
    pixel = read_image(tmp_path / "lab.tif").pixels[5, 5] / 257
    assert pixel == pytest.approx([200, 60, 40], abs=8)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp"])
def test_truncated_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"truncated{suffix}"
    Image.fromarray(make_noise()).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=f"truncated{suffix}: .*cut off"):
        read_image(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.png", "not an image"), ("a.bmp", "BMP"), ("a.EXR", "OpenEXR"), ("a.nef", "camera raw")],
)
def test_unsupported_format_is_named_in_the_error(tmp_path, name, cause):
    (tmp_path / name).write_text("hello")
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_header(tmp_path / name)


def test_signed_samples_are_rejected(tmp_path):
    save_tiff(tmp_path / "a.tif", make_noise(1, np.int16), "minisblack")
    with pytest.raises(InputError, match="unsigned"):
        read_image(tmp_path / "a.tif")


def test_oversized_image_is_rejected_before_decoding(tmp_path):
    data = bytearray(encode_image(DecodedImage(make_noise()), formats.PNG)[0])
    data[16:24] = struct.pack(">II", 20_000, 10_001)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(InputError, match=r"20000 x 10001 .* 200 megapixels"):
        read_header(tmp_path / "huge.png")


@pytest.mark.parametrize("name", ["a b.png", "façade.png", "墙.png", "50%d.PNG", "a.png[Q=1]"])
def test_special_characters_in_paths_are_supported(tmp_path, name):
    path = tmp_path / "[new] 100%" / name
    write_atomically(path, encode_image(DecodedImage(make_noise()), formats.PNG)[0])
    np.testing.assert_array_equal(read_image(path).pixels, make_noise())


@pytest.mark.parametrize(
    ("failure", "expected_error"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_failed_write_preserves_the_file_and_leaves_no_partial_file(
    tmp_path, monkeypatch, failure, expected_error
):
    def raise_failure(_):
        raise failure

    (tmp_path / "out.png").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_failure)
    with pytest.raises(expected_error):
        write_atomically(tmp_path / "out.png", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_overwrite_preserves_permissions_and_symlinks(tmp_path):
    (tmp_path / "real.png").touch(0o600)
    (tmp_path / "link.png").symlink_to("real.png")
    write_atomically(tmp_path / "link.png", b"new")
    assert (tmp_path / "real.png").read_bytes() == b"new"
    assert (tmp_path / "real.png").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_output_linked_to_an_input_is_rejected(tmp_path, link):
    (tmp_path / "in.png").touch()
    link(tmp_path / "in.png", tmp_path / "out.png")
    with pytest.raises(InputError, match=r"overwrite the input .*in\.png"):
        check_destinations([tmp_path / "out.png"], [tmp_path / "in.png"])


def test_directory_listing_skips_other_files(tmp_path):
    for name in ("b.JPG", "a.png", "c.bmp", "b.NEF", "b.xmp", "._a.png", "Thumbs.db", "mask.png"):
        (tmp_path / name).touch()
    (tmp_path / "old.png").mkdir()
    paths_by_stem = index_images_by_stem(tmp_path, excluded=[tmp_path / "mask.png"])
    assert [path.name for path in paths_by_stem.values()] == ["a.png", "b.JPG", "c.bmp"]


def test_overlays_are_aligned_in_a_downsampled_preview():
    mask = np.zeros((1024, 2048), bool)
    mask[100:200, 100:200] = True
    preview = reports.make_preview(DecodedImage(np.zeros((*mask.shape, 1), np.uint8)))
    is_marked = reports.draw_mask(preview, mask).any(-1)
    assert is_marked[50:100, 50:100].all() and is_marked.sum() == 52 * 52
    line = np.array([[600.5, 0], [600.5, 1023]])
    assert reports.draw_lines(preview, [line], mask.shape)[256, :, 1].argmax() == 300
