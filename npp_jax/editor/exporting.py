"""Exports of a document, as downloads."""

from typing import Literal, NamedTuple

from npp_jax.editor.document import Document
from npp_jax.editor.names import make_export_stem
from npp_jax.errors import InputError
from npp_jax.files.documents.exports import bundle_files, encode_export
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.provenance import compute_digest

type ExportKind = Literal["image", "layer", "mask", "tile"]


class Export(NamedTuple):
    """A file to download. Its name never equals that of the original."""

    name: str
    content: bytes
    notes: list[str]  # What the format converts or loses.


def export_document(document: Document, kind: ExportKind, suffix: str | None) -> Export:
    """Encode a document. The default `suffix` is lossless, and holds its depth and channels."""
    if suffix is None or (kind, suffix) == ("tile", ".zip"):
        suffix = ".png" if kind == "mask" else document.lossless_suffix
    allowed = formats.ALPHA_SUFFIXES if kind == "layer" else tuple(formats.OUTPUT_FORMATS)
    if suffix not in allowed:
        raise InputError(f"the {kind} can be exported as {', '.join(allowed)}")
    stem = f"{make_export_stem(document.name)}_{'edited' if kind == 'image' else kind}"
    with document.lock:
        image, maps = _copy_images(document, kind)
        digest = compute_digest(f"editor {document.id} {document.manifest.revision}".encode())
    content, notes = encode_export(image, suffix, digest)
    if kind != "tile":
        return Export(stem + suffix, content, notes)
    map_contents = {
        f"{stem}_{name}.png": encode_export(each, ".png", digest)[0] for name, each in maps.items()
    }
    return Export(f"{stem}.zip", bundle_files({stem + suffix: content, **map_contents}), notes)


def _copy_images(
    document: Document, kind: ExportKind
) -> tuple[DecodedImage, dict[str, DecodedImage]]:
    """Return the image to export and any material maps, which later steps do not affect."""
    image, masks = document.state
    if kind == "tile":
        if document.texture is None:
            raise InputError("there is no tile to export; make one first")
        return document.texture
    if kind == "layer":
        return image.extract_layer(masks["changed"], keep_alpha=True), {}
    if kind == "mask":
        return DecodedImage.from_mask(
            masks["selection" if masks["selection"].any() else "changed"]
        ), {}
    return image.replace_pixels(image.pixels.copy()), {}
