"""Detection: find the periodic surfaces of an image, and rank its candidate periodicities."""

from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.geometry.surface import Surface
from npp_jax.periodicity.color_cell import fit_color_cell
from npp_jax.periodicity.features import extract_features
from npp_jax.periodicity.search import search_charts
from npp_jax.pipeline.crop import make_source_crop
from npp_jax.pipeline.pattern_search import make_candidate, search_pattern
from npp_jax.pipeline.request import TaskOptions, make_request

_DUPLICATE_TOLERANCE = 0.5  # Pixels by which the displacements of duplicates may differ.


class Detection(NamedTuple):
    """Surfaces and candidates, with their charts in input-image pixels."""

    surfaces: tuple[Surface, ...]  # Each on its smallest color repeat, largest first; may be empty.
    candidates: tuple[Surface, ...]  # Hypotheses for the whole image, best first.

    @property
    def periodic(self) -> bool:
        """Whether there is any surface."""
        return bool(self.surfaces)

    @property
    def displacements(self) -> np.ndarray:
        """The (N, 2) displacements of the largest surface. N is 0 if there is no surface."""
        return self.surfaces[0].displacements if self.surfaces else np.zeros((0, 2))

    def summary(self) -> str:
        """Describe each surface in one phrase."""
        return "; ".join(surface.summary() for surface in self.surfaces) or "no period found"

    def record(self) -> dict[str, Any]:
        """Return the JSON object that `--task=detect` writes."""
        surfaces = [surface.record() for surface in self.surfaces]
        largest = surfaces[0] if surfaces else {"geometry": "none", "displacements": []}
        is_multiplanar = len(surfaces) > 1 and largest["geometry"] != "circular"
        return {
            "periodic": self.periodic,
            "geometry": "planes" if is_multiplanar else largest["geometry"],
            "displacements": largest["displacements"],
            "surfaces": surfaces,
            "candidates": [candidate.record() for candidate in self.candidates],
        }


def _remove_duplicates(candidates: list[Surface]) -> tuple[Surface, ...]:
    """Keep the first of the candidates that have the same displacements."""
    unique: list[tuple[Surface, np.ndarray]] = []
    for candidate in candidates:
        basis = candidate.displacements
        if not any(
            other.shape == basis.shape and np.allclose(other, basis, atol=_DUPLICATE_TOLERANCE)
            for _, other in unique
        ):
            unique.append((candidate, basis))
    return tuple(candidate for candidate, _ in unique)


def detect(
    image: ArrayLike, mask: ArrayLike | None = None, **options: Unpack[TaskOptions]
) -> Detection:
    """Detect the periodicity of an image.

    Args:
        image: (H, W) or (H, W, C), as uint8, uint16, int16 or floats, or a Pillow image.
        mask: (H, W), true on the pixels to search. By default, the whole image.

    Raises:
        InputError: An argument is invalid, or `mask` selects too few pixels.

    >>> y, x = np.indices((96, 128))
    >>> dots = np.uint8(255) * ((x % 16 < 5) & (y % 12 < 5))
    >>> sorted(detect(dots).displacements.round().astype(int).tolist())
    [[0, 12], [16, 0]]
    """
    input_image, hints, config, seed, progress = make_request(image, options)
    crop = make_source_crop(input_image, mask)
    surfaces, ranking = search_pattern(crop, hints, config, seed, progress)
    if ranking:  # The user's displacements, or the ring search, already rank the candidates.
        candidates = tuple(make_candidate(crop, chart, error=error) for chart, error in ranking)
        return Detection(candidates[:1], candidates)
    hypotheses = search_charts(extract_features(crop.image, crop.source, crop.hole), config.search)
    if not any(hints):
        surfaces = [fit_color_cell(surface, crop.image, crop.source) for surface in surfaces]
    surfaces = sorted(surfaces, key=lambda surface: -surface.region.sum())
    return Detection(
        tuple(surface.apply_transform(crop.transform) for surface in surfaces),
        _remove_duplicates(
            [make_candidate(crop, each.chart, each.explained) for each in hypotheses]
        ),
    )
