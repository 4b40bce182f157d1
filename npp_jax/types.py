"""Type aliases that several packages share.

Points are (x, y) in pixels, with pixel centers at integer coordinates. Shapes are (height, width).
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:  # Image files are read before JAX loads.
    import jax

type Array = jax.Array | np.ndarray
type Box = tuple[slice, slice]  # Rows, then columns.
type Displacements = ArrayLike | Sequence[ArrayLike]  # One lattice basis, or a ranked list.
type Progress = Callable[[str, float], None]  # Called with a stage name and the fraction done.
