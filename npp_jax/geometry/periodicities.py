"""Conversion of every way in which a library call can specify periodicities to charts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npp_jax.geometry.chart import Chart, transform_chart
from npp_jax.geometry.construction import make_chart_from_displacements, validate_displacements
from npp_jax.geometry.surface import Surface
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.types import Displacements

# One chart, surface or lattice basis, or a list that may mix them.
type Periodicities = Chart | Surface | Displacements | Sequence[Chart | Surface | Displacements]


def convert_to_charts(
    periodicities: Periodicities, shape: tuple[int, ...], transform: PixelTransform | None = None
) -> list[Chart]:
    """Return a chart for each of `periodicities`, in the pixels of a crop.

    Args:
        periodicities: In the pixels of the input image.
        shape: The shape of the crop.
        transform: From the pixels of the crop to those of the image. None if they are the same.

    Raises:
        InputError: A lattice basis is invalid.
    """
    is_list = isinstance(periodicities, Sequence) and not isinstance(periodicities, Chart)
    items: Any = periodicities
    if not (is_list and any(isinstance(item, Chart | Surface) for item in items)):
        items = [periodicities]
    scale = np.ones(2) if transform is None else transform.scale
    charts = []
    for item in items:
        if isinstance(item, Chart | Surface):
            chart = item.chart if isinstance(item, Surface) else item
            charts.append(
                chart if transform is None else transform_chart(chart, transform.invert())
            )
        else:
            bases = validate_displacements(item)
            charts += [make_chart_from_displacements(basis / scale, shape) for basis in bases]
    return charts
