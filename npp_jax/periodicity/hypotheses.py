"""Chart hypotheses, and their evaluation on the known pixels around a hole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from npp_jax.geometry.chart import FEATURE_SIZE, Chart
from npp_jax.imaging.filters import blur_masked
from npp_jax.imaging.resampling import (
    EPSILON,
    make_unit_grid,
    resize_image,
    resize_masked,
    sample_image,
)
from npp_jax.periodicity.features import (
    FeatureMap,
    downsample_features,
    extract_features,
    sharpen_features,
)
from npp_jax.periodicity.regions import compute_boundary_weights, compute_explained_variance_map
from npp_jax.periodicity.search import Candidate, align_fine, rank_charts
from npp_jax.periodicity.significance import measure_evidence

_INLIER_THRESHOLD = 0.08  # The explained variance above which a pixel is an inlier of a chart.
_SCENE_SPREAD = 0.45  # The standard deviation of log contrast and hue above which surfaces differ.


class ChartHypothesis(NamedTuple):
    """A chart, and where in the image it predicts well."""

    chart: Chart
    explained_variance_map: np.ndarray  # (H, W): the fraction of local variance explained.


@dataclass(frozen=True)
class SearchContext:
    """The inputs of `detect_surfaces`, and the values that are derived from them once."""

    image: np.ndarray
    known: np.ndarray
    hole: np.ndarray

    @cached_property
    def boundary_weights(self) -> np.ndarray:
        """(H, W) weights that sum to 1 and are concentrated around the hole."""
        return compute_boundary_weights(self.known, self.hole)

    @cached_property
    def feature_map(self) -> FeatureMap:
        """The features of the whole image."""
        return extract_features(self.image, self.known, self.hole)

    @cached_property
    def detail(self) -> np.ndarray:
        """The (H, W) first principal component of the high-pass filtered image."""
        detail = self.image - blur_masked(self.image, self.known, np.sqrt(self.known.size) / 50)
        samples = detail[::3, ::3][self.known[::3, ::3]]
        axis = np.linalg.eigh(samples.T @ samples)[1][:, -1]
        return detail @ axis * self.known / np.float32(np.sqrt(len(axis)))

    @cached_property
    def is_scene(self) -> bool:
        """Whether contrast and hue vary over the image more than they do on a single surface."""
        shape = (64, 64)
        layers = np.dstack([self.detail**2, np.abs(self.image)])
        layers, coverage = resize_masked(layers, self.known, shape)
        layers = blur_masked(layers, coverage, 3)[coverage >= 0.5 * coverage.max()]
        log_contrast = np.log(np.sqrt(np.maximum(layers[:, 0], 0)) + 0.003)
        hue = layers[:, 1:] / (layers[:, 1:].sum(1, keepdims=True) + 0.1)
        return bool(np.hypot(log_contrast.std(), 8 * np.sqrt(hue.var(0).sum())) > _SCENE_SPREAD)

    @property
    def is_undersampled(self) -> bool:
        """Whether resizing to FEATURE_SIZE removes over two thirds of the variance of the image."""
        illumination = blur_masked(self.image, self.known, len(self.known) / 8)
        detail = (self.image - illumination) * self.known[..., None]
        return (
            3 * np.square(resize_image(detail, (FEATURE_SIZE, FEATURE_SIZE))).mean()
            < np.square(detail).mean()
        )

    def make_hypothesis(self, candidate: Candidate) -> ChartHypothesis:
        """Convert the cross-validation of `candidate` to a map over the image."""
        return ChartHypothesis(
            candidate.chart, compute_explained_variance_map(candidate, self.hole.shape)
        )

    def combine_maps(self, hypotheses: Sequence[ChartHypothesis]) -> np.ndarray:
        """Return the (H, W) maximum of 0 and the explained variance of all `hypotheses`."""
        zeros = np.zeros(self.hole.shape, np.float32)
        return np.maximum.reduce([zeros, *(h.explained_variance_map for h in hypotheses)])

    def compute_score(self, *hypotheses: ChartHypothesis) -> float:
        """Return the fraction of variance around the hole that `hypotheses` explain jointly."""
        return float((self.combine_maps(hypotheses) * self.boundary_weights).sum())

    def compute_explained(self, hypothesis: ChartHypothesis, region: np.ndarray) -> float:
        """Return the fraction of variance around the hole that is explained within `region`."""
        weights = self.boundary_weights[region]
        total = hypothesis.explained_variance_map[region] @ weights
        return max(float(total / (weights.sum() + EPSILON)), 0)

    def compute_significance(
        self, hypothesis: ChartHypothesis, region: np.ndarray | bool = True
    ) -> float:
        """Return `Evidence.significance` for the known pixels of `region`."""
        scores = hypothesis.explained_variance_map * (self.known & region)
        return measure_evidence(hypothesis.chart, scores, self.detail).significance

    def select_hypothesis(
        self, charts: list[Chart], feature_map: FeatureMap, training_weight: np.ndarray
    ) -> ChartHypothesis:
        """Return the hypothesis with the highest score among `charts`.

        The (S, S) `training_weight` keeps other surfaces out of the mean cell.
        """
        weight = (feature_map.known * training_weight).astype(np.float32)
        weighted = sharpen_features(feature_map)._replace(weight=weight, hole=0 * feature_map.hole)
        return max(
            map(self.make_hypothesis, rank_charts(charts, downsample_features(weighted))),
            key=self.compute_score,
        )

    def refit_on_inliers(
        self, hypothesis: ChartHypothesis, feature_map: FeatureMap
    ) -> ChartHypothesis:
        """Align and validate `hypothesis` again, using only its inliers in `feature_map`."""
        center, half_size = feature_map.frame
        points = (make_unit_grid(FEATURE_SIZE) * half_size + center).astype(np.float32)
        inliers = sample_image(hypothesis.explained_variance_map, points) > _INLIER_THRESHOLD
        chart = align_fine(
            hypothesis.chart, feature_map._replace(known=feature_map.known * inliers)
        )
        return self.select_hypothesis(
            [hypothesis.chart, chart], feature_map, inliers * feature_map.weight
        )
