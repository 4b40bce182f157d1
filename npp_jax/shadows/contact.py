"""The contact shadow: the narrow, dark rim where an object meets a surface.

Images are as in `likelihood`, with `detection.GRID_SHAPE`.
"""

import cv2
import numpy as np

from npp_jax.imaging.filters import blur_masked, inpaint_pull_push
from npp_jax.imaging.masks import dilate_mask, select_touching_components
from npp_jax.shadows.detection import ShadowDetector
from npp_jax.shadows.likelihood import ShadowInput

_MIN_LIT_COUNT = 64
_LIT_DISTANCE = 0.3  # From here on, the surface is free of contact shadow.
_PRIOR, _PRIOR_DECAY = -0.2, 10.0  # Log odds at the outline, and their drop per unit of distance.
_DARKNESS_PENALTY = 1.5
_MIN_DARKNESS, _CERTAIN_DARKNESS = 0.04, 0.5  # Attenuations. Between them, color decides.
_DARKNESS_SLOPE = 15.0  # Log odds per unit of attenuation beyond them.
_MAX_DETAIL_RATIO, _DETAIL_PENALTY = 1.5, 4.0  # And log odds for each doubling beyond it.


def find_contact_shadow(scene: ShadowInput, distance: np.ndarray) -> np.ndarray:
    """Return the (H, W) mask of the shadow that adjoins an object.

    `distance` is that of each pixel from the object, over the root of the object's area.
    """
    known, lit = scene.known, scene.known & (distance > _LIT_DISTANCE)
    if np.count_nonzero(lit) < _MIN_LIT_COUNT:
        return np.zeros_like(known)
    evidence = ShadowDetector(scene, lit, _DARKNESS_PENALTY).compute_shadow_evidence()
    brightness = scene.compute_brightness()
    smooth = blur_masked(brightness, known, 1.0)
    # A shadow adds no detail to the surface, as a window frame does.
    detail = blur_masked(np.abs(brightness - smooth), known, 1.5) + 0.005
    detail_ratio = detail / np.median(detail[lit]) / _MAX_DETAIL_RATIO
    evidence -= _DETAIL_PENALTY * np.log2(detail_ratio).clip(0)
    # It is darker than the surface farther out. If much darker, its tint need not match.
    typical = inpaint_pull_push(blur_masked(brightness, lit, 2.0), lit)
    darkest = inpaint_pull_push(cv2.erode(np.where(lit, smooth, typical), np.ones((9, 9))), lit)
    evidence = evidence.clip(
        _DARKNESS_SLOPE * (darkest - smooth - _CERTAIN_DARKNESS),
        _DARKNESS_SLOPE * (typical - smooth - _MIN_DARKNESS),
    )
    mask = known & ~lit & (evidence + _PRIOR - _PRIOR_DECAY * distance > 0)
    return select_touching_components(mask, dilate_mask(~known & (distance < 0.02), 2))
