"""Retouch images of repeating patterns, and make textures from them.

The exports are listed in `__init__.pyi` and load on first use, so importing the package starts
neither JAX nor OpenCV.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
