"""Synthesis by quilting patches of the rectified input."""

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.pipeline import default, texturing
from npp_jax.pipeline.progress import scale_progress
from npp_jax.pipeline.request import Request, select_valid_pixels

_GROUPING_FRACTION = 0.3  # Of the progress range.


def _quilt_region(
    request: Request, region: np.ndarray, size: tuple[int, int], wrap: str
) -> texturing.Texture:
    source = texturing.extract_texture_source(request, region)
    request.progress("laying out", 0.4)
    shape, cell = size[::-1] / source.pitch, source.exemplar.cell
    # An axis that wraps must span a whole number of cells.
    shape = np.where(
        texturing.WRAP_AXES[wrap], np.maximum(np.rint(shape / cell), 1) * cell, np.ceil(shape)
    )
    layout = texturing.make_texture_layout(source, shape, wrap, even_light=True, seed=request.seed)
    image = texturing.render_colors(source, layout, size, matches_colors=True)
    return texturing.Texture(image, region, source.description)


def fit_synthesizer(
    request: Request, mask: ArrayLike | None, group_count: int | None
) -> texturing.Synthesizer:
    """Implement `Procedures.fit_synthesizer`. Only the grouping is computed in advance."""
    if group_count is None:
        selection = select_valid_pixels(request.image, mask)
        return lambda request, _, size, wrap: _quilt_region(request, selection, size, wrap)
    grouping = default.group_textures(
        request._replace(progress=scale_progress(request.progress, 0, _GROUPING_FRACTION)),
        mask,
        group_count,
    )
    return lambda request, group, size, wrap: _quilt_region(
        request._replace(
            progress=scale_progress(request.progress, _GROUPING_FRACTION, 1 - _GROUPING_FRACTION)
        ),
        grouping.select_group(group),
        size,
        wrap,
    )
