"""The published methods: the periodicity proposal, and an implementation of `Procedures`.

The exports are listed in `__init__.pyi` and load on first use, because scikit-learn and the
generator are slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
