"""The filtered metadata of an image, read from any input format and written to any output."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pyvips

from npp_jax.files.images.metadata import exif, heif, iptc, jpeg, png, tiff, webp, xmp
from npp_jax.files.images.metadata.fields import EXIF, GAIN_MAP, ICC_PROFILE, IPTC, XMP, FileContent

_BLOCK_LABELS = {ICC_PROFILE: "ICC profile", EXIF: "EXIF", XMP: "XMP", IPTC: "IPTC"}
_DROPPED_VIPS_FIELDS = {"gainmap-data": GAIN_MAP, "gif-comment": "GIF comment"}
_TIFF_XMP_TAG, _TIFF_IPTC_TAG, _TIFF_PHOTOSHOP_TAG, _TIFF_ICC_TAG = 700, 33723, 34377, 34675
_DEFAULT_RESOLUTION = (72 / 25.4, 72 / 25.4)  # 72 DPI.


@dataclass(frozen=True)
class Metadata:
    """The metadata of an image whose EXIF orientation has been applied."""

    blocks: dict[str, bytes] = field(default_factory=dict)  # Keyed by libvips field name.
    resolution: tuple[float, float] = _DEFAULT_RESOLUTION  # (x, y) in pixels per mm.
    notes: tuple[str, ...] = ()  # For the user: the parts of the file that were dropped.
    text_entries: tuple[png.TextEntry, ...] = ()
    color_chunks: dict[str, bytes] = field(default_factory=dict)  # Keyed by PNG chunk type.

    @classmethod
    def from_vips(cls, image: pyvips.Image, path: Path) -> Self:
        """Extract the metadata of the file `path`, whose `image` has been through `autorot`."""
        dropped = {label for name, label in _DROPPED_VIPS_FIELDS.items() if image.get_typeof(name)}
        sources = {
            name: [data] if (data := _get_blob(image, name)) else [] for name in (EXIF, XMP, IPTC)
        }
        png_metadata = png.PngMetadata({}, [], {})
        with _map_file(path) as content:
            if content[:2] == jpeg.SIGNATURE:
                sources |= jpeg.read_blocks(content, dropped)
            elif content[:8] == png.SIGNATURE:
                png_metadata = png.read_metadata(content, dropped)
                sources |= png_metadata.blocks
            elif content[:4] in tiff.CLASSIC_SIGNATURES + tiff.BIGTIFF_SIGNATURES:
                sources[EXIF] = [exif.serialize_exif(exif.read_allowed_fields(content, dropped))]
                sources[IPTC].append(tiff.read_tag(content, _TIFF_PHOTOSHOP_TAG))
            elif content[4:8] == heif.SIGNATURE:
                dropped |= heif.find_auxiliary_images(content)
        exif_blocks = [exif.filter_exif(block, dropped) for block in sources[EXIF] if block]
        blocks = {
            ICC_PROFILE: _validate_profile(_get_blob(image, ICC_PROFILE), dropped),
            EXIF: next(filter(None, exif_blocks), b""),
            XMP: xmp.filter_xmp(sources[XMP], dropped),
            IPTC: iptc.filter_iptc(sources[IPTC], dropped),
        }
        resolution = (image.xres, image.yres)
        return cls(
            {name: block for name, block in blocks.items() if block},
            # libvips reports 1 if the file specifies no resolution, which would print at 25 DPI.
            _DEFAULT_RESOLUTION if resolution == (1, 1) else resolution,
            notes=(f"dropped {', '.join(sorted(dropped, key=str.lower))}",) if dropped else (),
            text_entries=tuple(png_metadata.text_entries),
            color_chunks=png_metadata.color_chunks,
        )

    def attach_to(self, image: pyvips.Image) -> pyvips.Image:
        """Return a copy of `image` with the metadata that libvips writes. See also `embed_in`."""
        image = image.copy()
        for name, block in self.blocks.items():
            # libvips would drop EXIF tags that libexif lacks, such as Rating, and it does not
            # convert IPTC between its JPEG and TIFF forms.
            if name not in (EXIF, IPTC):
                image.set_type(pyvips.GValue.blob_type, name, block)
        image.set_type(pyvips.GValue.gstr_type, "resolution-unit", "in")
        return image.copy(xres=self.resolution[0], yres=self.resolution[1])

    def embed_in(self, content: bytes, format_name: str) -> tuple[bytes, list[str]]:
        """Add to an encoded file what libvips does not write. Also return a note on each loss."""
        blocks = {name: block for name, block in self.blocks.items() if name != ICC_PROFILE}
        if EXIF in blocks:
            blocks[EXIF] = exif.add_layout_fields(blocks[EXIF], self.resolution)
        if IPTC in blocks:
            blocks[IPTC] = blocks[IPTC].removeprefix(iptc.HEADER)
        if format_name == "PNG":
            return self._embed_in_png(content, blocks), []
        stored_blocks: set[str] = set()
        if format_name == "JPEG":
            content, stored_blocks = jpeg.write_blocks(content, blocks)
            stored_blocks.add(ICC_PROFILE)
        elif format_name == "WebP":
            content = webp.set_exif(content, blocks[EXIF]) if EXIF in blocks else content
            stored_blocks = {ICC_PROFILE, EXIF, XMP}
        elif format_name == "TIFF" and content.startswith(b"II*\0"):
            content, stored_blocks = self._embed_in_tiff(content), set(self.blocks)
        elif format_name == "TIFF":
            stored_blocks = {ICC_PROFILE, XMP}
        losses = [_BLOCK_LABELS[name] for name in self.blocks if name not in stored_blocks]
        if self.text_entries:
            losses.append("PNG text")
        # An ICC profile or an sRGB chunk overrides gAMA and cHRM, and untagged files are sRGB.
        is_overridden = ICC_PROFILE in self.blocks or "sRGB" in self.color_chunks
        redundant_chunks = ("sRGB", "gAMA", "cHRM") if is_overridden else ()
        losses += [name for name in self.color_chunks if name not in redundant_chunks]
        return content, [f"dropped {', '.join(losses)} for {format_name}"] if losses else []

    def drop_block(self, name: str) -> Self:
        """Return a copy without the block `name`.

        Dropping `ICC_PROFILE` also drops the PNG chunks and EXIF tags that state the color space.
        """
        blocks = self.blocks | {name: b""}
        if name == ICC_PROFILE and EXIF in blocks:
            blocks[EXIF] = exif.filter_exif(blocks[EXIF], set(), exif.COLOR_SPACE_TAGS)
        return replace(
            self,
            blocks={key: block for key, block in blocks.items() if block},
            color_chunks={} if name == ICC_PROFILE else self.color_chunks,
        )

    def _embed_in_png(self, content: bytes, blocks: dict[str, bytes]) -> bytes:
        entries, chunks = list(self.text_entries), dict(self.color_chunks)
        if EXIF in blocks:
            chunks["eXIf"] = blocks[EXIF]
        if XMP in blocks:
            entries.append(png.TextEntry(png.XMP_KEYWORD, blocks[XMP].decode()))
        if IPTC in blocks:
            entries.append(png.make_raw_profile("iptc", blocks[IPTC]))
        if ICC_PROFILE in self.blocks:  # A file must not have both iCCP and sRGB.
            chunks.pop("sRGB", None)
        return png.write_metadata(content, entries, chunks) if entries or chunks else content

    def _embed_in_tiff(self, content: bytes) -> bytes:
        resources = self.blocks.get(IPTC, b"").removeprefix(iptc.HEADER)
        fields = {
            _TIFF_XMP_TAG: tiff.Field(tiff.BYTE, self.blocks.get(XMP, b"")),
            _TIFF_IPTC_TAG: tiff.Field(tiff.UNDEFINED, iptc.extract_datasets(resources)),
            _TIFF_PHOTOSHOP_TAG: tiff.Field(tiff.BYTE, resources),
            _TIFF_ICC_TAG: tiff.Field(tiff.UNDEFINED, self.blocks.get(ICC_PROFILE, b"")),
        }
        directory = exif.parse_exif(self.blocks.get(EXIF, b""))
        for tag, value in fields.items():
            if value.data and not tiff.read_tag(content, tag):
                directory[tag] = value
        return tiff.add_fields(content, directory) if directory else content


def _get_blob(image: pyvips.Image, name: str) -> bytes:
    return bytes(image.get(name)) if image.get_typeof(name) == pyvips.GValue.blob_type else b""


def _validate_profile(block: bytes, dropped: set[str]) -> bytes:
    """Return the ICC profile in `block` without trailing data, or b"" if it has no ICC header."""
    if block[36:40] == b"acsp":
        return block[: int.from_bytes(block[:4])]
    if block:
        dropped.add("malformed ICC profile")
    return b""


@contextmanager
def _map_file(path: Path) -> Iterator[FileContent]:
    """Memory-map the file, so that only its metadata is read. A pipe or device yields b""."""
    if not path.is_file() or path.stat().st_size == 0:
        yield b""
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content
