"""Synthesis: make a texture of any size from an image, or from one region of it."""

from collections.abc import Sequence
from typing import Unpack

from numpy.typing import ArrayLike

from npp_jax.imaging.input_image import restore_input_shape
from npp_jax.pipeline.grouping import validate_groups
from npp_jax.pipeline.limits import validate_integer_pair
from npp_jax.pipeline.procedures import get_procedures
from npp_jax.pipeline.request import TaskOptions, make_request
from npp_jax.pipeline.texturing import Texture, validate_texture_options
from npp_jax.pipeline.value_range import suppress_outliers


def synthesize(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    size: Sequence[int] = (1024, 1024),
    wrap: str = "none",
    group: int | None = None,
    groups: int = 10,
    **options: Unpack[TaskOptions],
) -> Texture:
    """Synthesize a texture at the scale of `image`, seen square-on.

    Pixels outside `mask` are never copied, but their straight lines may determine the perspective.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16 or floats.
        mask: (H, W), true on the source pixels, which may form any region. By default, all.
        size: (width, height) of the result.
        wrap: The axes that wrap: "none", "x", "y" or "both".
        group: Use only the region that has this label in the result of the `group` task.
        groups: The maximum number of such regions.

    Raises:
        InputError: An argument is invalid, or the source region has too few pixels.

    >>> import numpy as np
    >>> gravel = np.random.default_rng(0).integers(0, 256, (60, 60, 3), np.uint8)
    >>> synthesize(gravel, size=(200, 100)).image.shape
    (100, 200, 3)
    """
    request = make_request(image, options)
    size = validate_integer_pair(size, "size")
    validate_texture_options(size, wrap)
    validate_groups(groups, group or 0)
    request = request._replace(image=suppress_outliers(request.image, mask))
    synthesizer = get_procedures(request.config).fit_synthesizer(
        request, mask, None if group is None else groups
    )
    texture = synthesizer(request, group or 0, size, wrap)
    return texture._replace(image=restore_input_shape(texture.image, image))
