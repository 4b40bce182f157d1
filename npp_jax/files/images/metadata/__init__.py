"""The metadata that is copied from input to output.

A preview in the metadata would show what was removed from the pixels. Every block except the ICC
profile is therefore parsed and rebuilt from an allow-list of descriptive fields.

Functions that take `dropped` add to that set a label for each kind of data that they omit. They
treat malformed input as data to omit, and do not raise.
"""

from npp_jax.files.images.metadata.fields import EXIF, ICC_PROFILE, IPTC, XMP
from npp_jax.files.images.metadata.image_metadata import Metadata

__all__ = ["EXIF", "ICC_PROFILE", "IPTC", "XMP", "Metadata"]
