"""The arguments that most tasks share, and their validation."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import FAST, Config
from npp_jax.imaging.input_image import InputImage, validate_image
from npp_jax.pipeline.pattern_search import PatternHints, validate_hints
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.types import Displacements, Progress


class TaskOptions(TypedDict, total=False):
    """The shared keyword arguments. `complete` documents them."""

    has_alpha: bool | None
    corners: ArrayLike | None
    displacements: Displacements | None
    planes: Sequence[ArrayLike] | None
    config: Config
    seed: int
    progress: Progress | None


class Request(NamedTuple):
    """An input image and its `TaskOptions`, validated and with the defaults applied."""

    image: InputImage
    hints: PatternHints
    config: Config
    seed: int
    progress: Progress


def make_request(image: ArrayLike, options: TaskOptions) -> Request:
    """Validate the arguments of a task.

    Raises:
        TypeError: `options` has a key that `TaskOptions` lacks.
        InputError: The image or a pattern hint is invalid.
    """
    if unknown := options.keys() - TaskOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    input_image = validate_image(image, options.get("has_alpha"))
    return Request(
        input_image,
        validate_hints(
            input_image, options.get("corners"), options.get("displacements"), options.get("planes")
        ),
        options.get("config", FAST),
        options.get("seed", 0),
        options.get("progress") or ignore_progress,
    )


def select_valid_pixels(image: InputImage, mask: ArrayLike | None) -> np.ndarray:
    """Return the (H, W) mask of opaque, finite pixels, restricted to `mask` if there is one."""
    return image.find_valid_pixels() & (mask is None or image.validate_mask(mask, "mask"))
