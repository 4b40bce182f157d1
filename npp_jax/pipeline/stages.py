"""The public stages that precede `fit`: surface detection and training data preparation."""

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import FAST, Config
from npp_jax.errors import InputError
from npp_jax.geometry.periodicities import Periodicities, convert_to_charts
from npp_jax.geometry.surface import Surface
from npp_jax.imaging.input_image import validate_image
from npp_jax.model.training import TrainingData
from npp_jax.periodicity.surfaces import detect_surfaces
from npp_jax.pipeline.crop import make_source_crop
from npp_jax.pipeline.pattern_search import (
    PatternHints,
    make_candidate,
    search_pattern,
    uses_ring_search,
)
from npp_jax.pipeline.progress import ignore_progress
from npp_jax.pipeline.training import make_training_data


def _normalize_inputs(
    image: ArrayLike, mask: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return float32 colors with white at 1, the known mask and the target mask.

    The target is the hole or, if that is empty, every known pixel.
    """
    input_image = validate_image(image)
    hole = (
        input_image.find_erased_pixels()
        if mask is None
        else input_image.validate_mask(mask, "mask")
    )
    known = input_image.find_valid_pixels() & ~hole
    if not known.any():
        raise InputError("the mask leaves 0 known pixels; at least 1 is required")
    colors = np.where(known[..., None], input_image.color / input_image.white_level, 0)
    return colors.astype(np.float32), known, hole if hole.any() else known


def propose(
    image: ArrayLike, mask: ArrayLike | None = None, config: Config = FAST, seed: int = 0
) -> list[Surface]:
    """Detect the periodic surfaces that overlap a hole or, without one, those of the whole image.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16 or floats.
        mask: (H, W), true in the hole. By default, the transparent pixels are the hole.
        config: With the ring search of `PAPER`, the result is instead one candidate per ring, each
            for the whole image, by increasing `error`.
        seed: Seeds the ranking of those candidates.

    Raises:
        InputError: An array is invalid, or no pixel is known.
    """
    colors, known, target = _normalize_inputs(image, mask)
    if not uses_ring_search(config):
        return detect_surfaces(colors, known, target, config.search)
    crop = make_source_crop(validate_image(image), known)
    ranking = search_pattern(
        crop, PatternHints(None, [], []), config, seed, ignore_progress
    ).ranking
    return [make_candidate(crop, chart, error=error) for chart, error in ranking]


def prepare(
    image: ArrayLike,
    chart: Periodicities,
    mask: ArrayLike | None = None,
    config: Config = FAST,
    seed: int = 0,
) -> TrainingData:
    """Sample the pixels outside `mask` as the training data that `fit` takes.

    `chart` is a chart, a surface or a lattice basis in the pixels of `image`, or a ranked list, of
    which the first `fit.periodicities` are encoded. `config` selects the encoder and the patch
    loss, and is the default of `fit`. The other arguments and the errors are those of `propose`.
    """
    colors, known, target = _normalize_inputs(image, mask)
    charts = tuple(convert_to_charts(chart, known.shape))
    data = make_training_data(charts, colors, known, target, config, seed)
    return data._replace(config=config.fit, image_size=np.int32(known.shape[::-1]))
