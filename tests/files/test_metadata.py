"""The metadata filter and writers, checked against Pillow and tifffile."""

import base64
import io
import random
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import ExifTags, Image, ImageCms, IptcImagePlugin, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational

from npp_jax.files.images import formats
from npp_jax.files.images.decoding import read_image
from npp_jax.files.images.encoding import encode_image
from npp_jax.files.images.metadata import EXIF, ICC_PROFILE, IPTC, XMP, Metadata

TAG, IFD = ExifTags.Base, ExifTags.IFD
PIXELS = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
OUTPUT_FORMATS = (formats.PNG, formats.JPEG, formats.TIFF, formats.WEBP)
XMP_HEADER, PHOTOSHOP_HEADER = b"http://ns.adobe.com/xap/1.0/\0", b"Photoshop 3.0\0"
AUTHOR = "Zoë 李 (UK) & Co"
LOCATION_COUNT = 25  # Of `plant_marker`.
COLOR_CHUNKS = {
    b"gAMA": struct.pack(">I", 100000),
    b"cHRM": struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000),
    b"cICP": bytes([12, 8, 0, 1]),
}
NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpGImg": "http://ns.adobe.com/xap/1.0/g/img/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "GImage": "http://ns.google.com/photos/1.0/image/",
    "GDepth": "http://ns.google.com/photos/1.0/depthmap/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "Container": "http://ns.google.com/photos/1.0/container/",
}


def encode_pixels(format_name, **options):
    Image.fromarray(PIXELS).save(buffer := io.BytesIO(), format_name, **options)
    return buffer.getvalue()


def make_exif(root_tags=(), exif_tags=(), byte_order=">"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({TAG.Model: "Box 9", TAG.Rating: 4, TAG.Artist: AUTHOR.encode(), **dict(root_tags)})
    exif[IFD.Exif] = {
        TAG.ExposureTime: IFDRational(1, 250),
        TAG.LensModel: "50 mm",
        TAG.DateTimeOriginal: "2024:05:06 07:08:09",
        TAG.ColorSpace: 1,
        **dict(exif_tags),
    }
    exif[IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 30.0, 2.5)}
    return exif.tobytes()


def make_xmp(elements="", attributes=""):
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {declarations}>'
        f'<rdf:Description xmp:Rating="5" GPano:ProjectionType="equirectangular" {attributes}>'
        f"{elements}<dc:subject><rdf:Bag><rdf:li>墙 &amp; mur</rdf:li></rdf:Bag></dc:subject>"
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def make_dataset(number, value):
    return struct.pack(">3BH", 0x1C, 2, number, len(value)) + value


def make_resource(resource_id, data, name=b""):
    name = bytes([len(name)]) + name + bytes(1 - len(name) % 2)
    header = struct.pack(">4sH", b"8BIM", resource_id) + name + struct.pack(">I", len(data))
    return header + data + bytes(len(data) % 2)


def make_iptc(resources=b"", datasets=b""):
    datasets = make_dataset(0, b"\0\4") + datasets + make_dataset(25, b"brick")
    return resources + make_resource(0x0404, datasets)


def make_blocks():
    return {EXIF: make_exif(), XMP: make_xmp(), IPTC: make_iptc()}


def insert_segments(content, *segments):
    parts = (struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data for marker, data in segments)
    return content[:2] + b"".join(parts) + content[2:]


def make_chunk(chunk_type, data):
    return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)


def make_png(*chunks, offset=33):
    content = encode_pixels("PNG")
    return content[:offset] + b"".join(make_chunk(*chunk) for chunk in chunks) + content[offset:]


def make_raw_profile(name, data):
    text = f"\n{name}\n{len(data):8}\n{data.hex('\n', -36)}\n"
    return b"zTXt", f"Raw profile type {name}\0\0".encode() + zlib.compress(text.encode())


def make_file(container, blocks):
    """Return an image file that stores `blocks` as `container` does."""
    if container == "jpeg":
        segments = [(0xE1, blocks[EXIF]), (0xE1, XMP_HEADER + blocks[XMP])]
        segments.append((0xED, PHOTOSHOP_HEADER + blocks[IPTC]))
        return insert_segments(encode_pixels("JPEG"), *segments)
    if container == "png":
        xmp_chunk = (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + blocks[XMP])
        iptc_chunk = make_raw_profile("8bim", blocks[IPTC])
        return make_png((b"eXIf", blocks[EXIF][6:]), xmp_chunk, iptc_chunk)
    if container == "raw_profiles":
        names = {EXIF: "exif", XMP: "xmp", IPTC: "iptc"}
        return make_png(*(make_raw_profile(names[name], blocks[name]) for name in names))
    exif = Image.Exif()
    exif.load(blocks[EXIF])
    exif.update({TAG.Artist: AUTHOR.encode(), 700: blocks[XMP], 34377: blocks[IPTC]})
    return encode_pixels("TIFF", exif=exif)


def plant_marker(location, marker):
    """Return valid blocks with the bytes `marker` stored at `location`."""
    text = base64.b64encode(marker).decode()
    exif, wrapped_text = make_exif(byte_order="<"), base64.encodebytes(marker).decode()
    # Link a second IFD, whose two tags give the offset and size of a thumbnail.
    pointer_offset = 16 + 12 * exif[14]
    thumbnail_ifd = struct.pack(
        "<HHHIIHHIII", 2, 0x201, 4, 1, len(exif) + 24, 0x202, 4, 1, len(marker), 0
    )
    linked_exif = (
        exif[:pointer_offset] + struct.pack("<I", len(exif) - 6) + exif[pointer_offset + 4 :]
    )
    thumbnails = f"<rdf:Alt><rdf:li xmpGImg:image='{text}'/></rdf:Alt>"
    candidates = [
        (EXIF, linked_exif + thumbnail_ifd + marker),
        (EXIF, exif + marker),
        (EXIF, make_exif(exif_tags={TAG.MakerNote: marker})),
        (EXIF, make_exif(exif_tags={TAG.UserComment: b"ASCII\0\0\0" + marker})),
        (EXIF, make_exif(exif_tags={TAG.UserComment: b"ASCII\0\0\0" + text.encode()})),
        (EXIF, make_exif(exif_tags={TAG.SceneType: marker})),
        (EXIF, make_exif(root_tags={0xC634: marker})),
        (EXIF, make_exif(root_tags={TAG.XPComment: marker})),
        (EXIF, make_exif(root_tags={TAG.ImageDescription: text})),
        (XMP, make_xmp(f"<xmp:Thumbnails>{thumbnails}</xmp:Thumbnails>")),
        (XMP, make_xmp(f"<dc:title>{thumbnails}</dc:title>")),
        (XMP, make_xmp(f"<dc:description>{wrapped_text}</dc:description>")),
        (XMP, make_xmp(f"<xmp:Unknown>{text[:100]}</xmp:Unknown>")),
        (XMP, make_xmp(f"<!--{text}--><?preview {text}?>{text}")),
        (XMP, make_xmp(attributes=f'GImage:Data="{text}"')),
        (XMP, make_xmp(attributes=f'GDepth:Data="{text}" xmlns:unused="{text}"')),
        (XMP, make_xmp(attributes=f'dc:source="data:image/jpeg;base64,{text}"')),
        (XMP, make_xmp() + text.encode()),
        (IPTC, make_iptc(resources=make_resource(0x040C, marker))),
        (IPTC, make_iptc(resources=make_resource(0x0422, marker))),
        (IPTC, make_iptc(resources=make_resource(0x040B, marker))),
        (IPTC, make_iptc(resources=make_resource(0x040A, b"\1" + marker, name=marker[:99]))),
        (IPTC, make_iptc(datasets=make_dataset(202, marker))),
        (IPTC, make_iptc(datasets=make_dataset(120, marker))),
        (IPTC, make_iptc() + marker),
    ]
    assert len(candidates) == LOCATION_COUNT
    return make_blocks() | dict([candidates[location]])


def contains_marker(content, marker):
    """Return whether the start of `marker` is in `content`: raw, as base64 or as hexadecimal."""
    content = content.replace(b"\n", b"")
    sample = marker[:24]
    encodings = (sample.replace(b"\n", b""), base64.b64encode(sample), sample.hex().encode())
    return any(encoding in content for encoding in encodings)


def assert_descriptive_fields(content):
    image = Image.open(io.BytesIO(content))
    exif = image.getexif()
    assert (exif[TAG.Model], exif[TAG.Rating]) == ("Box 9", 4)
    assert exif[TAG.Artist].encode("latin-1").decode() == AUTHOR
    assert exif.get_ifd(IFD.Exif)[TAG.ExposureTime] == IFDRational(1, 250)
    assert exif.get_ifd(IFD.Exif)[TAG.LensModel] == "50 mm"
    assert exif.get_ifd(IFD.Exif)[TAG.DateTimeOriginal] == "2024:05:06 07:08:09"
    assert exif.get_ifd(IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] == (51, 30, 2.5)
    description = ElementTree.fromstring(image.info["xmp"]).find(".//rdf:Description", NAMESPACES)
    assert description.get(f"{{{NAMESPACES['xmp']}}}Rating") == "5"
    assert description.get(f"{{{NAMESPACES['GPano']}}}ProjectionType") == "equirectangular"
    assert description.findtext("dc:subject/rdf:Bag/rdf:li", None, NAMESPACES) == "墙 & mur"
    if image.format == "PNG":
        assert b"brick".hex() in image.text["Raw profile type iptc"].replace("\n", "")
    elif image.format != "WEBP":
        assert IptcImagePlugin.getiptcinfo(image)[2, 25] == b"brick"


@pytest.fixture
def decode_content(tmp_path_factory):
    """Return a function that decodes file content."""

    def decode(content):
        path = tmp_path_factory.mktemp("input") / "image"
        path.write_bytes(content)
        return read_image(path)

    return decode


def filter_blocks(blocks, directory):
    """Filter `blocks` as fields of an image that libvips did not load."""
    image = pyvips.Image.new_from_array(PIXELS).copy()
    for name, block in blocks.items():
        image.set_type(pyvips.GValue.blob_type, name, block)
    return Metadata.from_vips(image, directory / "absent")


@pytest.mark.parametrize("container", ["jpeg", "png", "raw_profiles", "tiff"])
@pytest.mark.parametrize("location", range(LOCATION_COUNT))
def test_marker_is_dropped_and_descriptive_fields_are_kept(decode_content, container, location):
    marker = random.Random(location).randbytes(300)
    image = decode_content(make_file(container, plant_marker(location, marker)))
    assert not any(contains_marker(block, marker) for block in image.metadata.blocks.values())
    for file_format in OUTPUT_FORMATS:
        content, _ = encode_image(image, file_format)
        assert not contains_marker(content, marker)
        assert_descriptive_fields(content)


@pytest.mark.parametrize("location", range(LOCATION_COUNT))
def test_mutated_blocks_are_filtered_idempotently(tmp_path, location):
    generator = random.Random(location)
    marker = generator.randbytes(300)
    blocks = plant_marker(location, marker)
    assert any(contains_marker(block, marker) for block in blocks.values())
    for mutation_count in range(12):
        mutated = {name: bytearray(block) for name, block in blocks.items()}
        for block in mutated.values():
            for _ in range(mutation_count):
                block[generator.randrange(len(block))] = generator.randrange(256)
        filtered = filter_blocks({name: bytes(data) for name, data in mutated.items()}, tmp_path)
        assert not any(contains_marker(block, marker) for block in filtered.blocks.values())
        refiltered = filter_blocks(filtered.blocks, tmp_path)
        assert (refiltered.blocks, refiltered.notes) == (filtered.blocks, ())


def test_clean_file_has_no_notes(decode_content):
    image = decode_content(make_file("jpeg", make_blocks()))
    for file_format in OUTPUT_FORMATS:
        assert image.metadata.notes == ()
        assert decode_content(encode_image(image, file_format)[0]).metadata.notes == ()


@pytest.mark.parametrize(
    ("location", "label"),
    [(0, "previews"), (2, "maker note"), (9, "previews"), (15, "depth map"), (18, "previews")],
)
def test_notes_name_dropped_data(decode_content, location, label):
    image = decode_content(make_file("jpeg", plant_marker(location, bytes(range(256)))))
    assert label in "; ".join(encode_image(image, formats.PNG)[1])


def test_fields_that_describe_the_input_encoding_are_dropped(decode_content):
    attributes = 'tiff:Orientation="6" crs:Exposure2012="+1" hdrgm:GainMapMax="2"'
    xmp = make_xmp("<Container:Directory/>", attributes)
    image = decode_content(make_file("jpeg", make_blocks() | {XMP: xmp}))
    for name in (b"Orientation", b"Exposure2012", b"GainMapMax", b"Directory"):
        assert name not in encode_image(image, formats.JPEG)[0]
    assert image.metadata.notes == ("dropped Camera Raw settings, HDR gain map",)


def test_jpeg_comment_extended_xmp_and_appended_data_are_dropped(decode_content):
    marker = random.Random(0).randbytes(300)
    extension = b"http://ns.adobe.com/xmp/extension/\0" + bytes(40) + base64.b64encode(marker)
    segments = [(0xE1, extension), (0xFE, marker), (0xE5, marker)]
    image = decode_content(insert_segments(make_file("jpeg", make_blocks()), *segments) + marker)
    content, _ = encode_image(image, formats.JPEG)
    assert not contains_marker(content, marker)
    assert_descriptive_fields(content)
    assert image.metadata.notes == (
        "dropped appended images or video, extended XMP, JPEG comment, vendor JPEG segments",
    )


def test_iptc_after_a_multi_segment_resource_is_kept(decode_content):
    resources = make_iptc(make_resource(0x040C, b"\1" * 70000))
    segments = [(0xED, PHOTOSHOP_HEADER + part) for part in (resources[:60000], resources[60000:])]
    image = decode_content(insert_segments(encode_pixels("JPEG"), *segments))
    assert image.metadata.blocks[IPTC] == PHOTOSHOP_HEADER + make_iptc()


def test_ultra_hdr_keeps_xmp_without_gain_map(decode_content):
    radiance = np.linspace(0, 4, 64 * 64 * 3, dtype=np.float32).reshape(64, 64, 3)
    content = pyvips.Image.new_from_array(radiance, interpretation="scrgb").uhdrsave_buffer()
    image = decode_content(insert_segments(content, (0xE1, XMP_HEADER + make_xmp())))
    output, notes = encode_image(image, formats.JPEG)
    assert b'xmp:Rating="5"' in output
    assert b"hdrgm" not in output and b"MPF\0" not in output
    assert "gain map" in "; ".join(notes)


@pytest.mark.parametrize("offset", [33, -12])  # Before and after the pixel data.
def test_png_text_is_filtered(decode_content, offset):
    marker = random.Random(0).randbytes(300)
    content = make_png(
        (b"tEXt", b"Author\0Zo\xeb"),
        (b"zTXt", b"Comment\0\0" + zlib.compress(b"line 1\nline 2")),
        (b"iTXt", b"Title\0\1\0zh\0" + "标题\0".encode() + zlib.compress("墙".encode())),
        (b"tEXt", b"npp_jax\0record"),
        (b"tEXt", b"Thumbnail\0unlisted"),
        (b"tEXt", b"Description\0" + base64.encodebytes(marker)),
        make_raw_profile("app2", marker),
        offset=offset,
    )
    image = decode_content(content)
    text = Image.open(io.BytesIO(encode_image(image, formats.PNG)[0])).text
    assert text == {"Author": "Zoë", "Comment": "line 1\nline 2", "Title": "墙"}
    assert (text["Title"].lang, text["Title"].tkey) == ("zh", "标题")
    assert image.metadata.notes == ("dropped non-descriptive PNG text",)
    assert "dropped PNG text for JPEG" in encode_image(image, formats.JPEG)[1]


def test_png_xmp_is_one_uncompressed_itxt_chunk(decode_content):
    content, _ = encode_image(decode_content(make_file("jpeg", make_blocks())), formats.PNG)
    assert content.count(b"XML:com.adobe.xmp") == 1
    assert b"iTXtXML:com.adobe.xmp\0\0\0\0\0<?xpacket" in content
    Image.open(io.BytesIO(content)).verify()


def test_png_color_chunks_are_kept_until_the_color_space_changes(decode_content):
    image = decode_content(make_png(*COLOR_CHUNKS.items(), (b"eXIf", make_exif()[6:])))
    content, _ = encode_image(image, formats.PNG)
    for chunk in COLOR_CHUNKS.items():
        assert 0 < content.find(make_chunk(*chunk)) < content.find(b"IDAT")
    assert "dropped gAMA, cHRM, cICP for TIFF" in encode_image(image, formats.TIFF)[1]
    converted = image.metadata.drop_block(ICC_PROFILE)
    output, _ = converted.embed_in(encode_pixels("PNG"), "PNG")
    assert not any(chunk_type in output for chunk_type in COLOR_CHUNKS)
    exif = Image.Exif()
    exif.load(converted.blocks[EXIF])
    assert TAG.ColorSpace not in exif.get_ifd(IFD.Exif) and exif[TAG.Model] == "Box 9"


def test_later_apng_frames_are_reported(decode_content):
    content = encode_pixels("PNG", save_all=True, append_images=[Image.fromarray(~PIXELS)])
    assert decode_content(content).metadata.notes == ("dropped later APNG frames",)


@pytest.mark.parametrize(
    "chunk",
    [
        (b"zTXt", b"Comment\0\0not zlib"),
        (b"iTXt", b"Title\0\0\0\0\0\xff"),
        (b"tEXt", b"Raw profile type exif\0\nexif\n4\nnot hex"),
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<unclosed>"),
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<!DOCTYPE x>" + make_xmp()),
        (b"eXIf", b"II*\0\xff\xff\0\0"),
    ],
)
def test_malformed_png_metadata_is_dropped(decode_content, chunk):
    metadata = decode_content(make_png(chunk)).metadata
    assert not metadata.blocks and not metadata.text_entries
    assert "malformed" in metadata.notes[0]


@pytest.mark.parametrize("file_format", OUTPUT_FORMATS, ids=lambda value: value.name)
def test_malformed_icc_profile_is_dropped(decode_content, file_format):
    marker = random.Random(0).randbytes(300)
    content, notes = encode_image(
        decode_content(encode_pixels("JPEG", icc_profile=marker)), file_format
    )
    assert not Image.open(io.BytesIO(content)).info.get("icc_profile")
    assert "dropped malformed ICC profile" in notes


@pytest.mark.parametrize("options", [{}, {"bigtiff": True}, {"byteorder": ">"}])
def test_tiff_tags_are_read_without_the_array_shape(decode_content, options):
    tags = [(TAG.Artist, "s", 0, "Ada", True), (TAG.Rating, "H", 1, 4, True)]
    tifffile.imwrite(buffer := io.BytesIO(), PIXELS, extratags=tags, **options)
    content, notes = encode_image(decode_content(buffer.getvalue()), formats.TIFF)
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        values = {tag.code: tag.value for tag in file.pages[0].tags}
        np.testing.assert_array_equal(file.asarray(), PIXELS)
    assert (values[TAG.Artist], values[TAG.Rating], notes) == ("Ada", 4, [])
    assert TAG.ImageDescription not in values


@pytest.mark.parametrize("file_format", OUTPUT_FORMATS, ids=lambda value: value.name)
def test_utf_16_comments_are_kept(decode_content, file_format):
    exif = make_exif(
        {TAG.XPTitle: "墙 1\0".encode("utf-16-le")},
        {TAG.UserComment: b"UNICODE\0" + "墙 2".encode("utf-16-be")},
    )
    content, _ = encode_image(decode_content(encode_pixels("JPEG", exif=exif)), file_format)
    output = Image.open(io.BytesIO(content)).getexif()
    assert bytes(output[TAG.XPTitle]).decode("utf-16-le") == "墙 1\0"
    assert output.get_ifd(IFD.Exif)[TAG.UserComment][8:].decode("utf-16-le") == "墙 2"


def test_blocks_that_the_format_cannot_store_are_reported(decode_content):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    metadata = Metadata(make_blocks() | {ICC_PROFILE: profile})
    for name in ("BMP", "TGA", "OpenEXR"):
        expected_notes = [f"dropped EXIF, XMP, IPTC, ICC profile for {name}"]
        assert metadata.embed_in(b"data", name) == (b"data", expected_notes)
    image = decode_content(make_file("jpeg", make_blocks()))
    assert encode_image(image, formats.WEBP)[1] == ["dropped IPTC for WebP"]
    exif = make_exif(dict.fromkeys((TAG.ImageDescription, TAG.Copyright), "word " * 8000))
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", make_xmp(f"<dc:title>{'word ' * 14000}</dc:title>"))
    image = decode_content(encode_pixels("PNG", pnginfo=info, exif=exif))
    assert "dropped EXIF, XMP for JPEG" in encode_image(image, formats.JPEG)[1]


def test_heif_auxiliary_images_are_reported(tmp_path):
    boxes = [b"ftypheic", b"meta auxC urn:com:apple:photo:2020:aux:hdrgainmap", b"mdat thmb"]
    (tmp_path / "in.heic").write_bytes(b"".join((len(box) + 4).to_bytes(4) + box for box in boxes))
    metadata = Metadata.from_vips(pyvips.Image.new_from_array(PIXELS), tmp_path / "in.heic")
    assert metadata.notes == ("dropped HDR gain map",)
