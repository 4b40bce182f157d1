"""Selection: the mask of the objects under clicks or inside a loose mask, by SAM 2.1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import FAST, Config
from npp_jax.errors import InputError
from npp_jax.files.weights import load_sam
from npp_jax.imaging.input_image import validate_image
from npp_jax.imaging.masks import find_bounding_box, format_coverage
from npp_jax.pipeline.crop import offset_box
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.pipeline.selection.candidates import Prompt, PromptPoint
from npp_jax.pipeline.selection.embedding import ImageEmbedding
from npp_jax.pipeline.selection.objects import find_objects
from npp_jax.pipeline.selection.regions import split_regions
from npp_jax.pretrained.sam_decoder import PointLabel
from npp_jax.types import Progress


class Selection(NamedTuple):
    """The selected objects of an image: first those of `select_mask`, then the clicked ones."""

    mask: np.ndarray  # (H, W) bool: true on any of the N objects.
    boxes: np.ndarray  # (N, 4) int: left, top, right and bottom, of which the last two exclude.
    confidences: np.ndarray  # (N,) from 0 to 1: SAM's estimate of each mask's IoU.

    def summary(self) -> str:
        """Describe the result in one phrase."""
        count = len(self.boxes)
        return f"{count} object{'s' * (count != 1)}, {format_coverage(self.mask)} of the picture"


def embed_image(
    image: ArrayLike, *, has_alpha: bool | None = None, config: Config = FAST
) -> ImageEmbedding:
    """Run SAM's encoder ahead of time, for any number of `select_object` calls.

    The result refers to `image` without copying it, so embed an image again after changing it.
    See `select_object` for the arguments and errors.
    """
    embedding = ImageEmbedding(validate_image(image, has_alpha), load_sam(config.weights.folder))
    embedding.embed_window(embedding.whole)
    embedding.precompile_programs()
    return embedding


def _validate_points(
    points: ArrayLike | None, name: str, label: PointLabel, shape: tuple[int, ...]
) -> Prompt:
    """Return `points` as clicks. Raises InputError, citing `name`, unless they are in `shape`."""
    try:
        array = np.asarray(() if points is None else points, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be (x, y) pairs of numbers: {error}") from error
    if array.size and (array.ndim not in (1, 2) or array.shape[-1] != 2):
        raise InputError(f"{name} must have shape (2,) or (N, 2), not {array.shape}")
    height, width = shape[:2]
    clicks = []
    for x, y in array.reshape(-1, 2).tolist():
        if not (-0.5 <= x < width and -0.5 <= y < height):
            raise InputError(f"{name} has ({x:g}, {y:g}), outside the {width}x{height} image")
        clicks.append(PromptPoint(min(x, width - 1), min(y, height - 1), label))
    return tuple(clicks)


def select_object(
    image: ArrayLike | ImageEmbedding,
    select_mask: ArrayLike | None = None,
    *,
    select_points: ArrayLike | None = None,
    exclude_points: ArrayLike | None = None,
    has_alpha: bool | None = None,
    config: Config = FAST,
    progress: Progress | None = None,
) -> Selection:
    """Select whole objects, with or without a pattern behind them. SAM downloads on first use.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image. Or the
            result of `embed_image`, which gives the same selection sooner and already has its
            `has_alpha` and `config`.
        select_mask: (H, W): a loose box, lasso or brush stroke for each object, not touching.
        select_points: (N, 2) clicks as (x, y), on one object or several.
        exclude_points: (N, 2) clicks on parts to deselect.
        has_alpha: Whether the last channel is alpha. Transparent pixels are never selected.
        config: Only `weights.folder` is read.
        progress: Called with a stage name and the fraction done.

    Raises:
        InputError: An argument is invalid, both `select_mask` and `select_points` are None, or the
            weights cannot be loaded.
    """
    if select_mask is None and select_points is None:
        raise InputError("select_points or select_mask is required to select an object")
    pixels = image.image if isinstance(image, ImageEmbedding) else validate_image(image, has_alpha)
    shape = pixels.pixels.shape[:2]
    clicks = _validate_points(select_points, "select_points", PointLabel.FOREGROUND, shape)
    exclusions = _validate_points(exclude_points, "exclude_points", PointLabel.BACKGROUND, shape)
    regions = (
        []
        if select_mask is None
        else split_regions(pixels.validate_mask(select_mask, "select_mask"))
    )
    (progress or ignore_progress)("selecting", 0)
    if not isinstance(image, ImageEmbedding):
        image = ImageEmbedding(pixels, load_sam(config.weights.folder))
    mask, boxes, confidences = np.zeros(shape, bool), [], []
    for candidate in find_objects(image, regions, clicks, exclusions):
        packed = image.render_mask(candidate)
        object_mask = packed.unpack_bits()
        if image.valid is not None:
            object_mask &= image.valid[packed.box]
        if object_mask.any():
            mask[packed.box] |= object_mask
            rows, columns = offset_box(find_bounding_box(object_mask), packed.box)
            boxes.append((columns.start, rows.start, columns.stop, rows.stop))
            confidences.append(candidate.predicted_iou)
    (progress or ignore_progress)("selecting", 1)
    return Selection(mask, np.array(boxes, int).reshape(-1, 4), np.array(confidences))
