"""Classification: decide whether an image is a repeating pattern."""

from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.geometry.chart import Chart
from npp_jax.geometry.grid_lines import trace_grid_lines
from npp_jax.imaging.filters import blur_masked
from npp_jax.imaging.masks import find_bounding_box
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.periodicity.significance import MIN_CONTRAST
from npp_jax.pipeline.crop import make_source_crop
from npp_jax.pipeline.procedures import get_procedures
from npp_jax.pipeline.request import TaskOptions, make_request


class Classification(NamedTuple):
    """A periodicity score and the decision that follows from it."""

    periodic: bool
    score: float  # In [0, 1]; periodic above 0.5.
    chart: Chart | None  # The best chart in input-image pixels, if the procedure returns one.

    def lattice_lines(self) -> list[np.ndarray]:
        """Return the cell borders of `chart` as (N, 2) polylines."""
        if self.chart is None:
            return []
        # Trace them on a 160 x 160 grid that covers the chart's frame.
        center, half_extent = np.asarray(self.chart.frame)
        return trace_grid_lines(
            self.chart,
            np.ones((160, 160), bool),
            PixelTransform(half_extent / 80, center - half_extent + 0.5),
        )

    def summary(self) -> str:
        """Describe the result in one phrase."""
        return f"{'periodic' if self.periodic else 'not periodic'}, score {self.score:.2f}"


def classify(
    image: ArrayLike, mask: ArrayLike | None = None, **options: Unpack[TaskOptions]
) -> Classification:
    """Decide whether an image is a repeating pattern.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image.
        mask: (H, W), true on the pixels to classify. By default, the whole image.

    Raises:
        InputError: An argument is invalid, or `mask` selects too few pixels.

    >>> y, x = np.indices((96, 128))
    >>> classify(np.uint8(255) * ((x % 16 < 5) & (y % 12 < 5))).periodic, classify(x / 128).periodic
    (True, False)
    """
    request = make_request(image, options)
    box = None if mask is None else find_bounding_box(request.image.validate_mask(mask, "mask"))
    crop = make_source_crop(request.image, mask, box)
    high_pass = crop.image - blur_masked(crop.image, crop.known, 0.02 * max(crop.known.shape))
    # Floats and signed integers have no fixed range, so their contrast is relative to their peak.
    is_unsigned = request.image.pixels.dtype.kind == "u"
    gain = crop.white_level / request.image.white_level if is_unsigned else 1
    if high_pass[crop.known].std() * gain < MIN_CONTRAST:
        return Classification(False, 0.0, None)
    score, chart = get_procedures(request.config).classify_crop(request, crop)
    return Classification(score > 0.5, score, chart)
