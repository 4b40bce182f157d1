"""Each codec and sample encoding, on files that an independent writer makes."""

import io
import struct
import subprocess
import sys

import numpy as np
import OpenEXR
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps

from npp_jax.errors import InputError
from npp_jax.files import reports
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.decoding import read_header, read_image, read_mask
from npp_jax.files.images.encoding import (
    convert_for_format,
    convert_to_srgb,
    encode_image,
    match_color_space,
)
from npp_jax.files.images.metadata import ICC_PROFILE, Metadata
from npp_jax.main import main

SHAPE = (40, 56)
HOLE_MASK = np.zeros(SHAPE, bool)
HOLE_MASK[7:22, 29:50] = True
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
COLOR_COUNTS = {"minisblack": 1, "rgb": 3, "separated": 4}


def make_noise(channel_count=3, dtype=np.uint8):
    generator = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return generator.random((*SHAPE, channel_count)).astype(dtype)
    limits = np.iinfo(dtype)
    return generator.integers(limits.min, limits.max, (*SHAPE, channel_count), dtype)


def save_tiff(path, samples, photometric="rgb", **options):
    options.setdefault("planarconfig", "contig" if samples.ndim == 3 else None)
    tifffile.imwrite(path, samples, photometric=photometric, **options)
    return path


def save_exr(path, samples, names="RGB", **header):
    channels = {name: samples[..., index].copy() for index, name in enumerate(names)}
    OpenEXR.File(header, channels).write(str(path))


def save_heif(path, pixels, **options):
    mode = "RGBA"[: pixels.shape[2]] + ";16" * (pixels.dtype == np.uint16)
    image = pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
    image.save(path, quality=-1, chroma=444, **options)


def save_psd(path, samples, color_mode=3, resources=None):
    """Write an uncompressed document with no layers. `resources` maps IDs to even-length data."""
    height, width, channel_count = samples.shape
    header = (b"8BPS", 1, channel_count, height, width, 8 * samples.itemsize, color_mode)
    blocks = b"".join(
        struct.pack(">4sH2xI", b"8BIM", key, len(data)) + data
        for key, data in (resources or {}).items()
    )
    planes = np.moveaxis(samples, 2, 0).astype(samples.dtype.newbyteorder(">")).tobytes()
    path.write_bytes(
        struct.pack(">4sH6xHIIHH4xI", *header, len(blocks)) + blocks + bytes(6) + planes
    )


def save_with_pillow(path, pixels):
    Image.fromarray(pixels).save(path)


SAVERS = {
    ".bmp": save_with_pillow,
    ".tga": save_with_pillow,
    ".dds": save_with_pillow,
    ".tif": save_tiff,
    ".psd": save_psd,
    ".heic": save_heif,
    ".exr": lambda path, pixels: save_exr(path, np.float32(pixels / 255)),
}


def encode_jpeg(**options):
    stream = io.BytesIO()
    Image.fromarray(make_noise()).save(stream, "JPEG", **options)
    return stream.getvalue()


@pytest.mark.parametrize("suffix", SAVERS)
def test_format_is_identified_by_content(tmp_path, suffix):
    SAVERS[suffix](tmp_path / f"a{suffix}", make_noise())
    image = read_image((tmp_path / f"a{suffix}").rename(tmp_path / "façade [1].jpg"))
    tolerance = 2 if suffix == ".heic" else 1e-4
    np.testing.assert_allclose(image.pixels * (255 / image.opaque), make_noise(), atol=tolerance)


@pytest.mark.parametrize("suffix", SAVERS)
def test_mask_is_read_in_each_format(tmp_path, suffix):
    SAVERS[suffix](tmp_path / f"a{suffix}", np.dstack([HOLE_MASK * np.uint8(255)] * 3))
    np.testing.assert_array_equal(read_mask(tmp_path / f"a{suffix}"), HOLE_MASK)


@pytest.mark.parametrize("suffix", SAVERS)
def test_pixel_limit_precedes_decoding_and_truncation_is_rejected(
    tmp_path, monkeypatch, capfd, suffix
):
    SAVERS[suffix](path := tmp_path / f"a{suffix}", make_noise())
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=f"a{suffix}: .*cut off"):
        read_image(path)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr(formats, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="56 x 40 pixels is over the limit"):
        read_image(path)


def test_float_cmyk_mask_is_thresholded_in_srgb(tmp_path):
    save_tiff(tmp_path / "a.tif", np.dstack([np.float32(~HOLE_MASK)] * 4), "separated")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.tif"), HOLE_MASK)


def test_codec_libraries_are_not_imported_for_png(tmp_path):
    save_with_pillow(tmp_path / "a.png", make_noise())
    script = (
        "import pathlib, sys; from npp_jax.files.images import decoding, encoding, formats;"
        "encoding.encode_image(decoding.read_image(pathlib.Path(sys.argv[1])), formats.PNG);"
        "assert not {'OpenEXR', 'imagecodecs', 'pillow_heif', 'psd_tools'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.png"], check=True)


@pytest.mark.parametrize("suffix", [".bmp", ".tga"])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_bmp_and_tga_output_is_lossless(tmp_path, suffix, channel_count):
    pixels, path = make_noise(channel_count), tmp_path / f"a{suffix}"
    image = DecodedImage(pixels, metadata=Metadata({ICC_PROFILE: SRGB_PROFILE}))
    content, notes = encode_image(image, formats.OUTPUT_FORMATS[suffix])
    path.write_bytes(content)
    expected = Image.fromarray(pixels.squeeze()).convert("RGBA")
    for output in (Image.open(path), Image.fromarray(read_image(path).pixels.squeeze())):
        np.testing.assert_array_equal(output.convert("RGBA"), expected)
    assert "ICC profile" in notes[0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".heic", ".tif"])
def test_orientation_is_applied_once(tmp_path, suffix, orientation):
    stored, path = Image.fromarray(make_noise()), tmp_path / f"a{suffix}"
    stored.getexif().update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Model: "Box"})
    if suffix == ".tif":
        save_tiff(path, make_noise(), extratags=[(274, "H", 1, orientation)])
    else:
        save_heif(path, make_noise(), exif=stored.getexif().tobytes())
    expected = ImageOps.exif_transpose(stored)
    output = Image.open(io.BytesIO(encode_image(read_image(path), formats.PNG)[0]))
    assert read_header(path)[:2] == expected.size
    np.testing.assert_allclose(np.int16(ImageOps.exif_transpose(output)), expected, atol=2)
    assert suffix == ".tif" or output.getexif()[ExifTags.Base.Model] == "Box"


def test_10_bit_heif_keeps_its_depth_alpha_and_profile(tmp_path):
    pixels = make_noise(4, np.uint16)[:33, :37]
    save_heif(tmp_path / "a.heic", pixels, icc_profile=SRGB_PROFILE)
    image = read_image(tmp_path / "a.heic")
    np.testing.assert_allclose(np.int32(image.pixels), pixels, atol=200)
    assert image.metadata.blocks[ICC_PROFILE] == SRGB_PROFILE


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [
        (1, 13, (200, 100, 50), (200, 100, 50)),
        (12, 13, (200, 100, 50), (215, 93, 31)),  # Display P3.
        (9, 16, (108,) * 3, (124,) * 3),  # PQ: 41 cd/m2.
        (9, 18, (191,) * 3, (255,) * 3),  # HLG: reference white.
    ],
)
def test_heif_nclx_colors_are_preserved(tmp_path, primaries, transfer, stored, expected):
    nclx = {"color_primaries": primaries, "transfer_characteristics": transfer}
    save_heif(tmp_path / "a.heic", np.full((*SHAPE, 3), stored, np.uint8), **nclx)
    color = convert_to_srgb(read_image(tmp_path / "a.heic")).pixels[5, 5]
    assert color.tolist() == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_psd_keeps_its_depth_profile_and_saved_selection(tmp_path, dtype):
    samples = make_noise(4, dtype)
    save_psd(tmp_path / "a.psd", samples, resources={1039: SRGB_PROFILE, 1053: (7).to_bytes(4)})
    image = read_image(tmp_path / "a.psd")
    np.testing.assert_array_equal(image.pixels, samples[..., :3], strict=True)
    np.testing.assert_array_equal(image.storage.extra_channels, samples[..., 3:])
    assert image.metadata.blocks[ICC_PROFILE] == SRGB_PROFILE
    assert read_header(tmp_path / "a.psd").lossless_suffix == ".tif"


@pytest.mark.parametrize(
    ("color_mode", "stored", "expected"),
    [(3, (204, 224, 255, 51), (0, 100, 255, 51)), (4, (255, 0, 55, 255), (0, 255, 200, 0))],
)
def test_psd_white_matte_and_inverted_ink_are_undone(tmp_path, color_mode, stored, expected):
    save_psd(tmp_path / "a.psd", np.full((*SHAPE, 4), stored, np.uint8), color_mode)
    assert tuple(read_image(tmp_path / "a.psd").pixels[5, 5]) == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("names", ["Y", "RGB", "RGBA"])
def test_exr_directory_run_is_bit_exact(tmp_path, dtype, names):
    samples = make_noise(len(names), dtype)
    samples[0, 0] = (900, -2, 0.5, 0)[: len(names)]  # With alpha, an emissive pixel.
    (tmp_path / "in").mkdir()
    save_exr(tmp_path / "in" / "a.exr", samples, names, owner="Ada")
    save_with_pillow(tmp_path / "mask.bmp", np.zeros(SHAPE, bool))
    flags = {"image": "in", "mask": "mask.bmp", "output": "out"}
    assert not main([f"--{flag}={tmp_path / name}" for flag, name in flags.items()])
    output = OpenEXR.File(str(tmp_path / "out" / "a.exr"), separate_channels=True)
    result = np.dstack([output.channels()[name].pixels for name in names])
    np.testing.assert_array_equal(result, samples, strict=True)
    assert output.header()["owner"] == "Ada"


def test_exr_alpha_is_premultiplied_in_the_file(tmp_path):
    image = DecodedImage(np.full((*SHAPE, 4), (255, 51, 0, 51), np.uint8))
    (path := tmp_path / "a.exr").write_bytes(encode_image(image, formats.EXR)[0])
    stored = OpenEXR.File(str(path)).channels()["RGBA"].pixels
    assert stored[5, 5] == pytest.approx([0.2, 0.04, 0, 0.2])
    assert read_image(path).pixels[5, 5] == pytest.approx([1, 0.2, 0, 0.2])


def test_tiled_exr_with_decreasing_line_order_is_read(tmp_path):
    tiles, samples = OpenEXR.TileDescription(), make_noise(3, np.float32)
    tiles.xSize = tiles.ySize = 16
    header = {"type": OpenEXR.tiledimage, "tiles": tiles, "lineOrder": OpenEXR.DECREASING_Y}
    save_exr(tmp_path / "a.exr", samples, **header)
    np.testing.assert_array_equal(read_image(tmp_path / "a.exr").pixels, samples)


def test_exr_main_layer_is_read_and_other_channels_are_reported(tmp_path):
    names = [f"View.{layer}.{letter}" for layer in ("AO", "Combined") for letter in "RGB"]
    save_exr(tmp_path / "a.exr", samples := make_noise(6, np.float32), names)
    np.testing.assert_array_equal(read_image(tmp_path / "a.exr").pixels, samples[..., 3:])
    assert "View.AO.R" in read_header(tmp_path / "a.exr").notes[0]


@pytest.mark.parametrize("compression", ["zstd", "lzma", "lzw", "packbits"])
@pytest.mark.parametrize("options", [{}, {"tile": (16, 32)}, {"bigtiff": True, "byteorder": ">"}])
def test_planar_tiff_is_read_in_each_compression(tmp_path, compression, options):
    pixels = make_noise(3, np.uint16)
    planes = np.moveaxis(pixels, 2, 0)
    save_tiff(
        tmp_path / "a.tif", planes, planarconfig="separate", compression=compression, **options
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels, pixels, strict=True)


def test_tiff_with_a_strip_and_a_tag_over_50_mb_is_read(tmp_path):
    pixels = np.full((3000, 3000, 3), 7, np.uint16)
    layers = (37724, 7, 55_000_000, bytes(55_000_000))
    save_tiff(tmp_path / "a.tif", pixels, compression="zlib", rowsperstrip=3000, extratags=[layers])
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels, pixels)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("P", "tiff_lzw"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("CMYK", "jpeg")],
)
def test_tiff_from_libtiff_matches_pillow(tmp_path, mode, compression):
    Image.fromarray(make_noise()).convert(mode).save(tmp_path / "a.tif", compression=compression)
    expected = Image.open(tmp_path / "a.tif").convert({"1": "L", "CMYK": "CMYK"}.get(mode, "RGB"))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels.squeeze(), expected)


def test_inverted_4_bit_tiff_is_expanded(tmp_path):
    samples = make_noise(1)[..., 0] >> 4
    save_tiff(tmp_path / "a.tif", samples, "miniswhite", bitspersample=4)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels[..., 0], 255 - 17 * samples)


def test_unsupported_tiff_compression_is_named(tmp_path):
    with tifffile.TiffFile(save_tiff(tmp_path / "a.tif", make_noise()), mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(32809)
    with pytest.raises(InputError, match="unsupported feature: compression THUNDERSCAN"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
@pytest.mark.parametrize("photometric", COLOR_COUNTS)
@pytest.mark.parametrize("sample_types", [(), (0,), (0, 0), (1,), (2, 0), (1, 0, 0)], ids=str)
def test_tiff_samples_round_trip(tmp_path, dtype, photometric, sample_types):
    color_count, has_alpha = COLOR_COUNTS[photometric], any(sample_types)
    samples = make_noise(color_count + len(sample_types), dtype).squeeze()
    image = read_image(
        save_tiff(tmp_path / "a.tif", samples, photometric, extrasamples=sample_types)
    )
    assert (image.has_alpha, image.color.shape[2]) == (has_alpha, color_count)
    assert image.pixels.dtype == (np.uint16 if dtype == np.int16 else dtype)
    content, notes = encode_image(image.replace_pixels(image.pixels.copy()), formats.TIFF)
    with tifffile.TiffFile(io.BytesIO(content)) as output:
        np.testing.assert_array_equal(output.asarray(), samples, strict=True)
        assert output.pages.first.extrasamples == sample_types
        assert output.pages.first.photometric.name.lower() == photometric
    assert notes == []
    has_extra_channels = 0 in sample_types
    for file_format in formats.OUTPUT_FORMATS.values():
        notes = encode_image(image.replace_pixels(image.pixels[:20]), file_format)[1]
        assert any("extra channel" in note for note in notes) == has_extra_channels


def test_alpha_after_an_extra_channel_is_transparency(tmp_path):
    samples = make_noise(5)
    image = read_image(save_tiff(tmp_path / "a.tif", samples, extrasamples=(0, 2)))
    np.testing.assert_array_equal(image.pixels, samples[..., [0, 1, 2, 4]])
    assert encode_image(image, formats.PNG)[1] == ["1 extra channel dropped for PNG"]


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257), (np.float32, 1 / 255)]
)
@pytest.mark.parametrize("photometric", COLOR_COUNTS)
def test_premultiplied_tiff_has_straight_colors(tmp_path, photometric, dtype, scale):
    color_count = COLOR_COUNTS[photometric]
    samples = np.full((*SHAPE, color_count + 1), np.array([40] * color_count + [51]) * scale, dtype)
    image = read_image(save_tiff(tmp_path / "a.tif", samples, photometric, extrasamples=[1]))
    np.testing.assert_allclose(image.color, 200 * scale, rtol=1e-6)
    image.color[HOLE_MASK] = 100 * scale
    output = tifffile.imread(io.BytesIO(encode_image(image, formats.TIFF)[0]))
    np.testing.assert_allclose(output[..., 0], np.where(HOLE_MASK, 20, 40) * scale, rtol=1e-6)


def test_signed_samples_keep_their_order(tmp_path):
    samples = np.int16(np.where(HOLE_MASK, 1, -1))
    image = read_image(save_tiff(tmp_path / "a.tif", samples, "minisblack"))
    np.testing.assert_array_equal(image.pixels[..., 0], np.int32(samples) + 32768)
    assert "offset by 32768" in encode_image(image, formats.PNG)[1][0]


@pytest.mark.parametrize(
    ("photometric", "stored"),
    [
        ("cielab", np.uint8([136, 2, 215])),
        ("cielab", np.uint16([136 * 257, 2 * 256, 215 * 256])),
        ("icclab", np.uint8([136, 130, 87])),
    ],
)
def test_lab_has_a_d50_white_point(tmp_path, photometric, stored):
    save_tiff(tmp_path / "a.tif", np.tile(stored, (*SHAPE, 1)), photometric)
    color = read_image(tmp_path / "a.tif").pixels[5, 5] / 257
    assert color == pytest.approx([90, 128, 198], abs=2)


@pytest.mark.parametrize("maximum", [1, 255])
@pytest.mark.parametrize(
    ("region", "value"),
    [
        (np.s_[:1, :1], 5000),
        (np.s_[:1, :1], 700),
        (np.s_[:9], np.nan),
        (np.s_[:9], np.inf),
        (np.s_[:25], -9999),
        (np.s_[:9], -3.4e38),
    ],
)
def test_float_outliers_do_not_change_integer_output(maximum, region, value):
    expected = make_noise()
    pixels = np.float32(expected / 255 * maximum)
    pixels[region] = value
    output = convert_for_format(DecodedImage(pixels), formats.JPEG)[0].pixels
    np.testing.assert_allclose(np.int16(output[25:]), expected[25:], atol=1)
    preview, expected_preview = (
        reports.make_preview(DecodedImage(each)) for each in (pixels, expected)
    )
    np.testing.assert_allclose(np.int16(preview[240:]), expected_preview[240:], atol=1)


def test_float_range_survives_color_space_conversion():
    pixels = 4 * make_noise(3, np.float32)
    image = DecodedImage(pixels, metadata=Metadata({ICC_PROFILE: SRGB_PROFILE}))
    np.testing.assert_allclose(
        match_color_space(image, DecodedImage(pixels)).pixels, pixels, atol=0.05
    )


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str
)
def test_jpeg_with_an_early_end_marker_is_rejected(tmp_path, options):
    content = encode_jpeg(**options)
    markers = (content.rindex(b"\xff\xda"), content.rfind(b"\xff\xd1") % len(content) - 1)
    for length in (len(content) * 3 // 4, len(content) - 12, *markers):
        if length < len(content) - 2:
            (tmp_path / "a.jpg").write_bytes(content[:length] + b"\xff\xd9")
            with pytest.raises(InputError, match="cut off"):
                read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str
)
def test_jpeg_with_harmless_warnings_is_read(tmp_path, options):
    content = encode_jpeg(**options)
    thumbnail = b"\xff\xe1" + (len(content) + 8).to_bytes(2) + b"Exif\0\0" + content
    for variant in (
        content[:-2] + b"extraneous bytes" + content[-2:],
        content[:20] + b"\0\1\2" + content[20:],
        content[:11] + b"\x09" + content[12:],  # An unknown JFIF version.
        content[:20] + thumbnail + content[20:],
        content + content[:700],
    ):
        (tmp_path / "a.png").write_bytes(variant)
        pixels = read_image(tmp_path / "a.png").pixels
        np.testing.assert_array_equal(pixels, Image.open(io.BytesIO(content)))


def test_ultra_hdr_jpeg_is_not_mistaken_for_a_truncated_one(tmp_path):
    radiance = pyvips.Image.new_from_array(4 * make_noise(3, np.float32), interpretation="scrgb")
    (tmp_path / "a.jpg").write_bytes(radiance.uhdrsave_buffer())
    assert read_image(tmp_path / "a.jpg").pixels.shape[:2] == SHAPE
