"""Detection of the auxiliary images in a HEIF or AVIF file, none of which is copied."""

from npp_jax.files.images.metadata.fields import GAIN_MAP, PREVIEWS, FileContent

SIGNATURE = b"ftyp"  # At offset 4, as the type of the first box.

# Maps an item type, reference type or auxiliary image URN to its label.
_DROPPED_LABELS = {
    b"thmb": PREVIEWS,
    b"tmap": GAIN_MAP,
    b":aux:hdrgainmap": GAIN_MAP,
    b"urn:mpeg:hevc:2015:auxid:2": "depth map",
    b":auxiliary:depth": "depth map",
}


def find_auxiliary_images(content: FileContent) -> set[str]:
    """Return a label for each kind of auxiliary image that the `meta` box declares."""
    start = int.from_bytes(content[:4])
    if content[start + 4 : start + 8] != b"meta":
        return set()
    box = content[start : start + int.from_bytes(content[start : start + 4])]
    return {label for identifier, label in _DROPPED_LABELS.items() if identifier in box}
