"""One module per codec library, each imported only when a file needs it.

A module has `open_image(path) -> ImageSource`, `encode_image(image, file_format) -> bytes` or both.
"""

import importlib
from types import ModuleType


def load_codec(name: str) -> ModuleType:
    """Import the codec module `name`, as given in the tables of `formats`."""
    return importlib.import_module(f"{__name__}.{name}")
