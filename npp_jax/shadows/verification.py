"""Tests that tell a cast shadow from a dark material, where no user has pointed at it.

Images are as in `likelihood`, with `detection.GRID_SHAPE`.
"""

from typing import NamedTuple

import numpy as np

from npp_jax.imaging.filters import blur_masked
from npp_jax.imaging.masks import compute_distance_map, label_components
from npp_jax.shadows.detection import Umbra
from npp_jax.shadows.likelihood import ShadowInput

_MIN_RADIUS = 3.5  # Of the largest disk in a shadow. A joint or a recess is thinner.
_MIN_CLOSURE = 0.75
_MAX_DETAIL_RATIO = 1.6
_MAX_UNEVENNESS, _MAX_RELATIVE_UNEVENNESS = 0.095, 0.5  # The latter is of the depth.
_CERTAIN_UNEVENNESS = 0.22  # Of the depth.
_MIN_DEPTH = 0.3  # A fainter patch is as likely a stain, or the grain of wood.


class _Cues(NamedTuple):
    closure: float  # The fraction of the outline across which the brightness steps.
    detail_ratio: float  # Between the relative contrasts of the texture on the two sides, >= 1.
    unevenness: float  # The coarse variation of the relit neighborhood.


def select_cast_shadows(
    scene: ShadowInput, umbra: Umbra, min_area: float = 0, has_caster: bool = False
) -> np.ndarray:
    """Return the components of `umbra` that have an edge all around, and one texture across it.

    Relighting must also leave an even surface, less strictly if an object is known to cast them.
    """
    labels, areas = label_components(umbra.mask)
    is_shadow = np.zeros(len(areas), bool)
    depth = float(umbra.attenuation.mean())
    max_unevenness = _MAX_RELATIVE_UNEVENNESS * depth if has_caster else _MAX_UNEVENNESS
    if depth < _MIN_DEPTH and not has_caster:
        return is_shadow[labels]
    for label in np.flatnonzero(areas[1:] >= min_area) + 1:
        if cues := _measure_cues(scene, umbra, labels == label):
            # A bold texture hides parts of the edge, but then the result proves the shadow.
            is_even = has_caster and cues.unevenness <= _CERTAIN_UNEVENNESS * depth
            is_shadow[label] = (
                (cues.closure >= _MIN_CLOSURE or is_even)
                and cues.detail_ratio <= _MAX_DETAIL_RATIO
                and cues.unevenness <= max_unevenness
            )
    return is_shadow[labels]


def _measure_cues(scene: ShadowInput, umbra: Umbra, mask: np.ndarray) -> _Cues | None:
    """Measure the component `mask` of `umbra`, or return None if it is too thin."""
    known, depth = scene.known, float(umbra.attenuation.mean())
    inside = compute_distance_map(~mask & known) * mask
    outside = compute_distance_map(mask) * (known & ~umbra.mask)
    inner, outer = ((distance > 2) & (distance < 8) for distance in (inside, outside))
    if inside.max() < _MIN_RADIUS or not (inner.any() and outer.any()):
        return None
    brightness, gray = scene.compute_brightness(), scene.image.mean(-1)
    step = blur_masked(brightness, outer, 4.0) - blur_masked(brightness, inner, 4.0)
    detail = np.abs(gray - blur_masked(gray, known, 1.0))
    contrasts = np.array([np.median(detail[inside > 2]), np.median(detail[outer])]) + 0.003
    neighborhood = (inside > 2) | ((outside > 2) & (outside < 24))
    relit = scene.image + mask[..., None] * umbra.attenuation
    relit = relit if scene.prediction is None else relit - scene.prediction
    variation = blur_masked(relit, neighborhood, 4.0) - blur_masked(relit, neighborhood, 20.0)
    return _Cues(
        float(np.mean(step[mask & (inside < 2)] > 0.4 * depth)),
        contrasts.max() / contrasts.min(),
        float(np.sqrt(np.mean(variation[neighborhood] ** 2))),
    )
