"""Resumption of checkpoints from release 0.1.0, whose pattern search returned other charts.

A checkpoint's name hashes the charts, the training pixels, the fit settings and the seed. The file
stores the charts, so hashing them with this run's data verifies all the rest. The search settings
are neither stored nor hashed, so the stored lattice must also agree with the one they now give.
"""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from npp_jax.config import Config
from npp_jax.files.checkpoints import compute_checkpoint_name, list_legacy_checkpoints
from npp_jax.geometry.chart import Chart, map_to_pattern, map_to_pixels
from npp_jax.imaging.masks import sample_mask_points
from npp_jax.pipeline.crop import WorkingCrop
from npp_jax.pipeline.pattern_search import PatternHints, SearchResult
from npp_jax.pipeline.training import make_training_data

_LOGGER = logging.getLogger(__name__)
_PERIODIC_TOLERANCE = 0.15  # In periods.
_APERIODIC_TOLERANCE = 0.01  # Along an aperiodic axis, on which the frame spans less than 1.


def adopt_legacy_charts(
    search: SearchResult,
    crop: WorkingCrop,
    hints: PatternHints,
    config: Config,
    seed: int,
    directory: Path,
    is_second_pass: bool = False,
) -> SearchResult:
    """Return `search` with the charts of the 0.1.0 checkpoints in `directory` that match this run.

    If there are such files but a surface has no checkpoint, a warning is logged. The region that
    0.1.0 trained on is not stored, so it must be the whole crop or that of a surface of `search`.

    Args:
        is_second_pass: Whether to prefer the least advanced checkpoint. The two passes over a large
            hole train on the same pixels, so both of their files match.
    """
    if not config.fill.mlp or not (checkpoints := list_legacy_checkpoints(directory)):
        return search
    checkpoints.sort(key=lambda each: -each.step_count)
    if is_second_pass:
        checkpoints.reverse()
    ranked_charts = [chart for chart, _ in search.ranking]

    def compute_path(charts: tuple[Chart, ...], region: np.ndarray) -> Path:
        source, hole = crop.source & region, crop.hole & region
        data = make_training_data(charts, crop.image, source, hole, config, seed)
        return directory / compute_checkpoint_name(data, config, seed)

    def find_stored_charts(chart: Chart, region: np.ndarray) -> tuple[Chart, ...] | None:
        if hints.periodicities:  # They are exact, so only the name can match.
            return None
        points = sample_mask_points(crop.source & region, 64)
        # A search may return a multiple or a fraction of the same cell. Corners fix the cell.
        combine = any if hints.cell is None else all
        for path, _, charts in checkpoints:
            is_same_lattice = charts and any(
                combine(_has_periods_of(*pair, points) for pair in ((a, charts[0]), (charts[0], a)))
                for a in ranked_charts or [chart]
            )
            if is_same_lattice and compute_path(charts, region) == path:
                return charts
        return None

    surfaces, ranking, is_restarted = [], search.ranking, not search.surfaces
    for surface in search.surfaces:
        is_trainable = bool((crop.source & surface.region).any())
        if (
            is_trainable
            and compute_path((surface.chart, *ranked_charts[1:]), surface.region).exists()
        ):
            surfaces.append(surface)
            continue
        for region in [surface.region] * is_trainable + [np.ones_like(surface.region)]:
            if charts := find_stored_charts(surface.chart, region):
                surfaces.append(dataclasses.replace(surface, chart=charts[0], region=region))
                ranking = [(chart, None) for chart in charts]
                if region.all():
                    return SearchResult(surfaces[-1:], ranking)
                break
        else:
            surfaces.append(surface)
            is_restarted = True
    if is_restarted:
        _LOGGER.warning(
            "warning: %s: no checkpoint of release 0.1.0 could be verified for this fit, so it is "
            "not resumed; the files are kept: if one is from this command, finish it with 0.1.0",
            directory,
        )
    return SearchResult(surfaces, ranking)


def _has_periods_of(chart: Chart, other: Chart, points: np.ndarray) -> bool:
    """Return whether each period of `other` is one of `chart`, at most of the (N, 2) `points`."""
    uv = map_to_pattern(other, points)
    steps = np.eye(2)[np.asarray(other.repeats)][:, None]
    shifts = map_to_pattern(chart, map_to_pixels(other, uv + steps)) - map_to_pattern(chart, points)
    errors = np.where(
        chart.repeats,
        np.abs(shifts - shifts.round()) / _PERIODIC_TOLERANCE,
        np.abs(shifts) / _APERIODIC_TOLERANCE,
    )
    # A period much shorter than those of `chart` would round to zero.
    is_period = (errors < 1).all(-1) & shifts.round().any(-1)
    return bool((is_period.mean(-1) > 0.5).all())
