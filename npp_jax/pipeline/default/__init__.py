"""The default implementation of `Procedures`.

The exports are listed in `__init__.pyi` and load on first use, so a task imports only its own.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
