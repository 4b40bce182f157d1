"""The choice of a crop's pattern: from user hints, the ring search, or surface detection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import Config
from npp_jax.errors import InputError
from npp_jax.geometry.chart import Chart, transform_chart
from npp_jax.geometry.construction import (
    make_chart_from_corners,
    make_chart_from_displacements,
    validate_displacements,
)
from npp_jax.geometry.surface import Surface
from npp_jax.imaging.input_image import InputImage
from npp_jax.periodicity.features import downsample_features, extract_features
from npp_jax.periodicity.search import rank_charts
from npp_jax.periodicity.surfaces import detect_surfaces, fit_surface_from_cell
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.types import Displacements, Progress


class PatternHints(NamedTuple):
    """The pattern as the user specifies it, in input-image pixels. At most one field is set."""

    cell: Chart | None  # From the corners of one unit cell.
    periodicities: list[np.ndarray]  # Lattice bases, best first.
    planes: list[np.ndarray]  # One (H, W) mask for each surface.


class SearchResult(NamedTuple):
    """The patterns of a crop, in its pixels."""

    surfaces: list[Surface]
    # Charts of the whole crop, best first, each with its pseudo-mask error if that was measured.
    ranking: Sequence[tuple[Chart, float | None]] = ()


def validate_hints(
    image: InputImage,
    corners: ArrayLike | None,
    displacements: Displacements | None,
    planes: Sequence[ArrayLike] | None,
) -> PatternHints:
    """Check and convert the arguments that replace the search, which `complete` documents.

    Raises:
        InputError: An argument is invalid, or more than one is given.
    """
    hints = PatternHints(
        None if corners is None else make_chart_from_corners(corners, image.pixels.shape),
        [] if displacements is None else validate_displacements(displacements),
        [] if planes is None else [image.validate_mask(plane, "plane mask") for plane in planes],
    )
    if sum(map(bool, hints)) > 1:
        raise InputError(
            "corners, displacements and planes each replace the search; give only one of them"
        )
    return hints


def compute_explained_variance(chart: Chart, crop: WorkingCrop) -> float:
    """Return the fraction of held-out variance that `chart` explains over the whole crop."""
    features = downsample_features(extract_features(crop.image, crop.source, crop.hole))
    return max(rank_charts([chart], features)[0].explained, 0)


def make_candidate(
    crop: WorkingCrop, chart: Chart, explained: float | None = None, error: float | None = None
) -> Surface:
    """Return a `chart` of the whole `crop` as a surface in input-image pixels.

    If `explained` is None, it is measured.
    """
    explained = compute_explained_variance(chart, crop) if explained is None else max(explained, 0)
    return Surface(chart, explained, np.ones_like(crop.hole), error).apply_transform(crop.transform)


def uses_ring_search(config: Config) -> bool:
    """Return whether `config` selects the ring search, which finds flat lattices only."""
    return config.proposal.method == "rings" and config.search.geometry in ("auto", "flat")


def search_pattern(
    crop: WorkingCrop, hints: PatternHints, config: Config, seed: int, progress: Progress
) -> SearchResult:
    """Return the surfaces of `crop`. `hints` take precedence over the method in `config`."""
    progress("finding the pattern", 0)
    ranking: Sequence[tuple[Chart, float | None]]
    if hints.cell is not None:
        cell = transform_chart(hints.cell, crop.transform.invert())
        return SearchResult([fit_surface_from_cell(cell, crop.image, crop.source, crop.hole)])
    if hints.periodicities:
        ranking = [
            (make_chart_from_displacements(basis / crop.transform.scale, crop.hole.shape), None)
            for basis in hints.periodicities
        ]
    elif uses_ring_search(config) and not hints.planes:
        from npp_jax.pipeline.paper.proposal import propose_ring_charts

        ranking = propose_ring_charts(crop.image, crop.source, config, seed, progress)
    else:
        planes = [crop.downsample_mask(plane) for plane in hints.planes]
        return SearchResult(
            detect_surfaces(crop.image, crop.source, crop.hole, config.search, planes=planes)
        )
    chart = ranking[0][0]
    return SearchResult(
        [Surface(chart, compute_explained_variance(chart, crop), np.ones_like(crop.hole))], ranking
    )
