"""What is displayed and exported, for each kind of file."""

import io
from urllib.parse import unquote

import numpy as np
import pytest
import pyvips
import tifffile
from editor_client import NOISE, DocumentClient, decode_png, encode_png, read_json
from PIL import Image, ImageCms

from npp_jax.files.images.decoding import read_image
from npp_jax.files.provenance import check_replaceable

RANDOM = np.random.default_rng(1).random((48, 64, 5), np.float32)
RANDOM_16 = np.uint16(RANDOM * 65535)
P3_PROFILE = (
    pyvips.Image.new_from_array(NOISE, interpretation="srgb")
    .icc_transform("p3", input_profile="srgb")
    .get("icc-profile-data")
)


def encode_tiff(samples, photometric, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, samples, photometric=photometric, **options)
    return buffer.getvalue()


def encode_rotated_jpeg():
    buffer, exif = io.BytesIO(), Image.Exif()
    exif.update({0x0112: 6, 0x013B: "An artist"})
    Image.fromarray(NOISE).save(buffer, "JPEG", exif=exif, icc_profile=P3_PROFILE)
    return buffer.getvalue()


FILES = {
    "jpeg": (encode_rotated_jpeg(), ".png"),
    "gray_16": (encode_png(RANDOM_16[..., 0]), ".png"),
    "gray_alpha": (encode_png(NOISE[..., :2]), ".png"),
    "invalid_profile": (encode_png(NOISE, icc_profile=P3_PROFILE[:200]), ".png"),
    "gray_with_rgb_profile": (
        encode_tiff(NOISE[..., 0], "minisblack", iccprofile=P3_PROFILE),
        ".tif",
    ),
    "signed": (encode_tiff(RANDOM_16[..., 0].view(np.int16), "minisblack"), ".tif"),
    "float": (encode_tiff(np.where(RANDOM > 0.99, np.nan, 4 * RANDOM)[..., :3], "rgb"), ".tif"),
    "cmyk_alpha": (encode_tiff(RANDOM_16, "separated", extrasamples=[2]), ".tif"),
    "extra_channel": (encode_tiff(RANDOM_16[..., :4], "rgb", extrasamples=[0]), ".tif"),
    "premultiplied": (encode_tiff(RANDOM[..., :4], "rgb", extrasamples=[1]), ".tif"),
}


@pytest.mark.parametrize("kind", FILES)
def test_an_export_differs_only_in_the_filled_pixels(client, noise_document, tmp_path, kind):
    content, suffix = FILES[kind]
    document = DocumentClient.upload(client, content, name="wrong.gif")
    assert document.fill_box(4, 6, 20, 30)["formats"]["image"][0] == suffix
    assert len(document.read_tile()) == 48 * 64
    paths = tmp_path / "input", tmp_path / f"output{suffix}"
    paths[0].write_bytes(content)
    paths[1].write_bytes(document.export_file().content)
    check_replaceable(paths[1], overwrite=False)  # It raises unless the provenance is valid.
    original, exported = map(read_image, paths)
    assert (exported.cmyk, exported.storage.dtype) == (original.cmyk, original.storage.dtype)
    if kind in ("jpeg", "gray_with_rgb_profile"):
        assert exported.metadata.blocks["icc-profile-data"] == P3_PROFILE
    before, after = (
        map(tifffile.imread, paths) if suffix == ".tif" else (original.pixels, exported.pixels)
    )
    assert before[6:30, 4:20].tobytes() != after[6:30, 4:20].tobytes()
    after[6:30, 4:20] = before[6:30, 4:20]
    assert before.tobytes() == after.tobytes()
    assert (b"An artist" in paths[1].read_bytes()) == (kind == "jpeg")


def test_tiles_are_srgb_with_straight_alpha(client):
    def display_file(content):
        return DocumentClient.upload(client, content).read_tile().reshape(48, 64, 4).astype(int)

    srgb_profile = ImageCms.createProfile("sRGB")
    expected = ImageCms.profileToProfile(
        Image.fromarray(NOISE), io.BytesIO(P3_PROFILE), srgb_profile
    )
    tile = display_file(encode_png(np.dstack([NOISE, NOISE[..., 0]]), icc_profile=P3_PROFILE))
    assert np.abs(tile[..., :3] - expected).mean() < 1 < np.abs(tile[..., :3] - NOISE).mean()
    assert np.array_equal(tile[..., 3], NOISE[..., 0])
    for samples in (RANDOM_16[..., 0], RANDOM[..., 0]):
        tile = display_file(encode_tiff(samples, "minisblack"))
        assert np.abs(tile[..., :3] - 255 * RANDOM[..., :1]).max() < 0.6
    linear_file = DocumentClient.upload(client).export_file(suffix=".exr").content
    assert np.abs(display_file(linear_file)[..., :3] - NOISE).max() <= 1
    cyan = np.full((48, 64, 4), [255, 0, 0, 0], np.uint8)
    red, _, blue, alpha = display_file(encode_tiff(cyan, "separated"))[0, 0]
    assert red < 60 and blue > 200 and alpha == 255


def test_the_layer_and_the_mask_cover_all_steps(noise_document):
    noise_document.fill_box(0, 0, 8, 8)
    noise_document.fill_box(4, 4, 20, 10)
    image, layer, mask = map(noise_document.export_pixels, ("image", "layer", "mask"))
    assert np.count_nonzero(mask) == 64 + 96 - 16 and np.array_equal(layer[..., 3], mask)
    assert np.array_equal(np.where(layer[..., 3:], layer[..., :3], NOISE), image)
    noise_document.select_box(30, 30, 32, 32)
    assert np.count_nonzero(noise_document.export_pixels("mask")) == 4


def test_export_formats(client, noise_document):
    for kind, suffixes in noise_document.read_record()["formats"].items():
        for suffix in suffixes:
            notes = unquote(
                noise_document.export_file(kind, suffix=suffix).headers["X-Export-Notes"]
            )
            assert ("lossy" in notes) == (suffix == ".jpg")
    for query in ("kind=layer&suffix=.jpg", "suffix=/x.png", "kind=tile"):
        assert client.get(f"{noise_document.url}/export?{query}").status_code == 400


def test_a_name_is_only_text(client, storage_directory):
    document = DocumentClient.upload(client, name='../../<b>"壁"\r\n%.png')
    assert read_json(client.get("/api/state"))["documents"][0]["name"] == '../../<b>"壁"%.png'
    response = document.export_file()
    assert unquote(response.headers["Content-Disposition"]).endswith("''_b__壁_%_edited.png")
    assert np.array_equal(decode_png(response.content), NOISE)
    assert not list(storage_directory.parent.rglob("*壁*"))
