"""Coarse detection of shadows: regions that are darker copies of the surface around them.

Images are as in `likelihood`. The constants assume `GRID_SHAPE`.
"""

from typing import NamedTuple

import cv2
import numpy as np

from npp_jax.imaging.filters import blur_masked
from npp_jax.imaging.masks import label_components, select_touching_components
from npp_jax.shadows.likelihood import LitModel, ShadowInput

GRID_SHAPE = (128, 128)
_DEPTHS = (0.2, 0.32, 0.48, 0.7, 1.0, 1.35, 1.8)  # The mean attenuations that are tried.
_MIN_DEPTH = 0.1
_CORE_FACTORS = (1.7, 2.6, 4.0)  # Of the depth: the darker parts of a soft shadow.
_MIN_CORE_FRACTION = 0.15
_MAX_EVIDENCE = 3.0  # Nats per pixel, so that a few pixels cannot outweigh their neighbors.
_SIGMA = 1.5  # Of the blur of evidence and brightness.
_EDGE_WEIGHT = 32.0  # Nats per unit of total variation that relighting removes.
_SMOOTH_GRADIENT = 0.03  # Per pixel of the blurred brightness.
_MIN_SCORE = 40.0  # Nats, for one connected component.
_MAX_GAP_AREA = 40  # A smaller gap in a shadow is a bright spot of the surface.


class Umbra(NamedTuple):
    """The fully shadowed pixels, and the attenuation that relights them."""

    mask: np.ndarray  # (H, W) bool
    attenuation: np.ndarray  # (C,). Its mean is the depth of the shadow.


class ShadowDetector:
    """Weighs attenuations of an image against the hypothesis that it is lit."""

    def __init__(self, scene: ShadowInput, lit: np.ndarray, darkness_penalty: float = 0.0) -> None:
        """Learn the colors of the surface.

        Args:
            scene: The image.
            lit: (H, W) mask of pixels that are mostly lit.
            darkness_penalty: Log odds, per unit of depth, that a dark part of `lit` is in shadow.
                Above 0, this finds shadows that cover much of `lit`, but also dark materials.
        """
        self._known, self._neutral = scene.known, np.ones(scene.image.shape[-1], np.float32)
        self._brightness = blur_masked(scene.compute_brightness(), scene.known, _SIGMA)
        # Where the lit texture has strong edges of its own, removing an edge proves little, and
        # evidence must be averaged over more pixels.
        roughness = np.median(np.hypot(*np.gradient(self._brightness))[lit]) / _SMOOTH_GRADIENT
        self._edge_weight = _EDGE_WEIGHT / (1 + roughness**2)
        self._extra_sigma = _SIGMA * float(np.sqrt(np.clip(roughness**2 - 1, 0.01, 3)))
        coarse = blur_masked(self._brightness, scene.known, 2 * _SIGMA)
        darkness = (np.quantile(coarse[lit], 0.75) - coarse).clip(0, 2)
        self._model = LitModel(scene, lit * np.exp(-darkness_penalty * darkness))
        self._lit_cost = self._model.compute_cost(0 * self._neutral, 0.05)
        self._evidence = [self._compute_loose_evidence(depth, self._neutral) for depth in _DEPTHS]

    def compute_shadow_evidence(self) -> np.ndarray:
        """Return each pixel's log likelihood ratio of a shadow of any depth to none."""
        return np.max(self._evidence, 0)

    def find_umbra(self, prior: np.ndarray, anchor: np.ndarray | None = None) -> Umbra | None:
        """Return the best shadow under the (H, W) log odds `prior`, or None if there is none.

        With the (H, W) mask `anchor`, only the shadows that overlap it count.
        """
        rough = [
            (*self._select_components(evidence + prior, depth, anchor), depth)
            for depth, evidence in zip(_DEPTHS, self._evidence, strict=True)
        ]
        best_score, umbra = 0.0, None
        for score, mask, depth in sorted(rough, key=lambda item: -item[0])[:2]:
            if score <= 0:
                break
            attenuation = self._model.fit_attenuation(depth * self._neutral, mask)
            depth, evidence = float(attenuation.mean()), self._compute_evidence(attenuation, 0.05)
            score, mask = self._select_components(evidence + prior, depth, anchor)
            if score > best_score and depth >= _MIN_DEPTH:
                best_score, umbra = score, Umbra(mask, attenuation)
        return umbra

    def has_darker_core(self, umbra: Umbra) -> bool:
        """Return whether much of the shadow needs a greater depth, as in a soft shadow."""
        depth = umbra.attenuation.mean()
        deeper = np.max(
            [
                self._compute_loose_evidence(k * depth, umbra.attenuation / depth)
                for k in _CORE_FACTORS
            ],
            0,
        )
        evidence = self._compute_evidence(umbra.attenuation, 0.05)
        cores = (deeper > np.maximum(evidence, 0) + 1) & self._known
        cores &= select_touching_components(cores | umbra.mask, umbra.mask)
        return bool(np.count_nonzero(cores) > _MIN_CORE_FRACTION * np.count_nonzero(umbra.mask))

    def _compute_evidence(self, attenuation: np.ndarray, *tolerances: float) -> np.ndarray:
        """Return the smoothed log likelihood ratio of `attenuation` to none."""
        ratio = self._lit_cost - self._model.compute_cost(attenuation, *tolerances)
        return blur_masked(ratio.clip(-_MAX_EVIDENCE, _MAX_EVIDENCE), self._known, _SIGMA)

    def _compute_loose_evidence(self, depth: float, tint: np.ndarray) -> np.ndarray:
        """Call `_compute_evidence` for a guess, whose errors grow with its depth."""
        return self._compute_evidence(depth * tint, 0.05 + 0.05 * depth, 0.03 + 0.1 * depth)

    def _select_components(
        self, log_odds: np.ndarray, depth: float, anchor: np.ndarray | None
    ) -> tuple[float, np.ndarray]:
        """Return the total score and the mask of the components of positive `log_odds` that pass.

        Relighting a true shadow removes its edge, and relighting anything else adds one.
        """
        log_odds = blur_masked(log_odds, self._known, self._extra_sigma)
        gap_labels, gap_areas = label_components(log_odds <= 0)
        mask = ((log_odds > 0) | (gap_areas < _MAX_GAP_AREA)[gap_labels]) & self._known
        mask = mask if anchor is None else select_touching_components(mask, anchor)
        labels, areas = label_components(mask)
        relit = self._brightness + depth * blur_masked(mask, self._known, _SIGMA)
        variation_drop = np.hypot(*np.gradient(self._brightness)) - np.hypot(*np.gradient(relit))
        nearby_labels = cv2.dilate(labels.astype(np.float32), np.ones((7, 7))).astype(int)
        pixel_scores = (log_odds * mask + self._edge_weight * variation_drop) * self._known
        scores = np.bincount(nearby_labels.ravel(), pixel_scores.ravel(), len(areas))
        scores[0] = 0
        return float(scores[scores > _MIN_SCORE].sum()), (scores > _MIN_SCORE)[labels]
