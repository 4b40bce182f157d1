"""Grouping: split an image into regions of one texture each."""

from typing import Unpack

from numpy.typing import ArrayLike

from npp_jax.pipeline.grouping import Grouping, validate_groups
from npp_jax.pipeline.procedures import get_procedures
from npp_jax.pipeline.request import TaskOptions, make_request


def group(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    groups: int = 10,
    **options: Unpack[TaskOptions],
) -> Grouping:
    """Split an image into regions of one texture each. The result is independent of `seed`.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image.
        mask: (H, W), true on the pixels to split. The others have no effect on the result.
        groups: The maximum number of regions, from 1 to 64.

    Raises:
        InputError: An argument is invalid, or `mask` selects too few pixels.
    """
    request = make_request(image, options)
    validate_groups(groups)
    return get_procedures(request.config).group_textures(request, mask, groups)
