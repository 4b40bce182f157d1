"""The unary costs of warps, and the choice of the few that become labels.

Costs are distances between match features, in which unrelated texture is about 1.5 apart. M counts
warps, N the nodes of the grid, and P the samples of the boundary.
"""

from typing import NamedTuple

import numpy as np

from npp_jax.geometry.surface import Surface
from npp_jax.imaging.filters import blur_gaussian, compute_squared_norm
from npp_jax.imaging.resampling import sample_linear
from npp_jax.inpainting.atlas import Atlas
from npp_jax.inpainting.boundary import Boundary
from npp_jax.inpainting.features import SMOOTH_CHANNELS
from npp_jax.inpainting.grid import CellGrid
from npp_jax.inpainting.lines import Line, predict_along_line

INVALID_COST = 1e3  # Of a warp whose source is unknown.
_PROTOTYPE_COUNT = 64  # Boundary samples that stand for the surfaces around the hole.
# A chart is trusted fully, or not at all, at these ratios of its mismatch to that of free warps.
_TRUST_RATIOS = (1.22, 1.45)
_RATIO_OFFSET = 0.3  # Keeps that ratio near 1 on a flat boundary, which any warp matches.
_APPEARANCE_DISCOUNT = 0.9  # Per unit of trust in a chart, as are the two bonuses.
_LATTICE_BONUS = 0.35
_RENDERING_COST = 0.15
_RENDERING_BONUS = 1.0
_CONTEXT_SHARE, _CONTEXT_DEPTH = 0.5, 6  # Its share of the mismatch, this many cells into a hole.
_PRIOR_FRACTION = 0.15  # Of the boundary, as pseudo-observations of the typical error.
_UNTESTED_ERROR_FACTOR = 1.15
_NOVELTY_WEIGHT = 0.7
_PROTOTYPE_DISTANCE_WEIGHT = 0.05  # Per cell.
_DEVIATION_WEIGHT = 0.15
_LINE_WEIGHT = 1.2
_LINE_TOLERANCE = 0.4
_MINIFICATION_WEIGHT = 0.2
_MAGNIFICATION_WEIGHT = 0.45  # Larger, since magnifying blurs.
_SHEAR_WEIGHT = 0.3
_MIRROR_COST = 0.1
_LENGTH_WEIGHT = 0.11  # Per width of the hole.
_SELECTION_TEMPERATURE = 0.15
_DEMAND_DECAY = 2.6


class ScoredWarps(NamedTuple):
    """Warps, and their costs at every node."""

    warps: np.ndarray  # (M, rows, columns, 2)
    costs: np.ndarray  # (M, N)
    mismatch: np.ndarray  # (M, N): the part of the cost that is error on the nearby boundary.


def _average_best(values: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the (N,) mean of the two lowest (M, N) `values` among the valid warps."""
    return np.sort(np.where(costs < INVALID_COST, values, 2), 0)[:2].mean(0)


def _make_kernel(distances: np.ndarray, radius: float) -> np.ndarray:
    """Return normalized (N, P) weights, whose long tail reaches the center of the hole."""
    kernel = (distances**2 + radius**2) ** -1.5
    return kernel / kernel.sum(1, keepdims=True)


def _smooth_features(atlas: Atlas, cell_size: int) -> np.ndarray:
    return np.ascontiguousarray(blur_gaussian(atlas.features, 0.5 * cell_size)[SMOOTH_CHANNELS])


class WarpScorer:
    """Scores warps into one page of an atlas against the evidence around a hole."""

    def __init__(
        self,
        page: Atlas,
        grid: CellGrid,
        boundary: Boundary,
        context: Boundary,
        lines: list[Line],
        image: Atlas | None = None,
    ) -> None:
        """`grid` must cover `context`. If `page` is a rendering, `image` is the image's page."""
        self._page, self._grid = page, grid
        self._nodes, self._smooth = (
            grid.make_points()[grid.active],
            _smooth_features(page, grid.size),
        )
        features = (image or page).features
        smooth = _smooth_features(image, grid.size) if image else self._smooth
        self._observed_smooth = sample_linear(smooth, boundary.points[None])[0]
        self._distances = self._compute_distances(boundary.points)
        self._kernel = _make_kernel(self._distances, 3)
        context_kernel = _make_kernel(self._compute_distances(context.points), 10)
        depth = self._distances.min(1, keepdims=True)
        share = _CONTEXT_SHARE * np.minimum(depth / _CONTEXT_DEPTH, 1)
        self._bands = [
            (band.points, sample_linear(features, band.points[None])[0], kernel)
            for band, kernel in [
                (boundary, (1 - share) * self._kernel),
                (context, share * context_kernel),
            ]
        ]
        self._lines = [
            (line.weight, *predict_along_line(line, features, grid.size)) for line in lines
        ]

    def score_warps(self, warps: np.ndarray) -> ScoredWarps:
        """Score warps that have no chart to support them."""
        mismatch = self._compute_mismatch(warps)
        return self._add_costs(warps, mismatch, mismatch + self._compute_distortion(warps), 0)

    def score_lattice_warps(
        self, warps: np.ndarray, surface: Surface, baseline: ScoredWarps
    ) -> tuple[ScoredWarps, np.ndarray]:
        """Score the shifts of a chart, and return the (N,) trust in that chart.

        The trust is its explained variance, or more on a well-matched boundary. It falls to 0
        where the `baseline` warps match much better. It discounts the priors, since a pattern may
        hold what the boundary does not show, such as a window.
        """
        mismatch = self._compute_mismatch(warps)
        best = _average_best(mismatch, self._compute_validity_costs(warps))
        ratio = (best + _RATIO_OFFSET) / (
            _average_best(baseline.mismatch, baseline.costs) + _RATIO_OFFSET
        )
        # The region is only a guess inside the hole, so the chart keeps some trust beyond it.
        explained = np.maximum(surface.explained, 1.1 - best) * (
            0.5 + 0.5 * sample_linear(surface.region.astype(np.float32), self._nodes[None])[0]
        )
        trust = explained * np.interp(ratio, _TRUST_RATIOS, (1, 0)).astype(np.float32)
        costs = mismatch + (1 - trust) * self._compute_distortion(warps) - _LATTICE_BONUS * trust
        return self._add_costs(warps, mismatch, costs, trust), trust

    def score_rendering(self, shifts: ScoredWarps, trust: np.ndarray) -> ScoredWarps:
        """Score the identity warp into a rendering.

        The rendering was fitted to the boundary, so its mismatch is that of its chart's `shifts`.
        """
        mismatch = _average_best(shifts.mismatch, shifts.costs)[None]
        costs = mismatch + _RENDERING_COST - _RENDERING_BONUS * trust
        return self._add_costs(self._grid.make_points()[None], mismatch, costs, trust)

    def _add_costs(
        self, warps: np.ndarray, mismatch: np.ndarray, costs: np.ndarray, trust: np.ndarray | float
    ) -> ScoredWarps:
        costs = (
            costs
            + self._compute_appearance_costs(warps) * (1 - _APPEARANCE_DISCOUNT * trust)
            + self._compute_line_costs(warps)
        )
        return ScoredWarps(
            warps,
            np.maximum(costs, self._compute_validity_costs(warps)).astype(np.float32),
            mismatch,
        )

    def _compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the (N, P) distances, in cells, from the nodes to (P, 2) points."""
        (x, y), (other_x, other_y) = self._nodes.T, points.T
        return np.hypot(x[:, None] - other_x, y[:, None] - other_y) / np.float32(self._grid.size)

    def _compute_validity_costs(self, warps: np.ndarray) -> np.ndarray:
        """Return INVALID_COST where part of a cell's source is unknown, and -inf elsewhere."""
        size, clearance = self._grid.size, self._page.clearance
        # A cell that overhangs the image needs a source only for its part inside.
        inner = self._nodes.clip(0.7 * size, np.subtract(clearance.shape[::-1], 1 + 0.7 * size))
        is_valid = (
            sample_linear(clearance, self._grid.interpolate_warps(warps, inner), 0) > 0.6 * size
        )
        return np.where(is_valid, -np.inf, INVALID_COST)

    def _compute_mismatch(self, warps: np.ndarray) -> np.ndarray:
        """Return the error of each warp on the known pixels near each node."""
        errors = [
            self._compute_errors(warps, points, observed) @ kernel.T
            for points, observed, kernel in self._bands
        ]
        return np.sum(errors, 0)

    def _compute_errors(
        self, warps: np.ndarray, points: np.ndarray, observed: np.ndarray
    ) -> np.ndarray:
        """Return the (M, P) distances of the warped features from those `observed` at `points`."""
        sources = self._grid.interpolate_warps(warps, points)
        error = np.sqrt(
            compute_squared_norm(sample_linear(self._page.features, sources) - observed)
        )
        is_tested = sample_linear(self._page.clearance, sources, 0) > 1.5
        # Where a warp cannot be tested, assume the typical error, scaled by how it does elsewhere.
        typical = ((error * is_tested).sum(0) + 1) / (is_tested.sum(0) + 1)
        prior = _PRIOR_FRACTION * typical.sum()
        ratio = ((error * is_tested).sum(1) + prior) / (is_tested @ typical + prior)
        error = np.where(is_tested, error, _UNTESTED_ERROR_FACTOR * ratio[:, None] * typical)
        return error.astype(np.float32)

    def _compute_appearance_costs(self, warps: np.ndarray) -> np.ndarray:
        """Return the cost of a source that resembles no surface on the nearby boundary."""
        copied = sample_linear(self._smooth, warps[:, self._grid.active]).swapaxes(0, 1)
        prototypes, distance = (
            self._observed_smooth[:_PROTOTYPE_COUNT],
            self._distances[:, :_PROTOTYPE_COUNT],
        )
        bias = compute_squared_norm(prototypes) + _PROTOTYPE_DISTANCE_WEIGHT * (
            distance - distance.min(1, keepdims=True)
        )
        nearest = (bias[..., None] - 2 * prototypes @ copied.swapaxes(1, 2)).min(1)
        novelty = np.sqrt(np.maximum(nearest + compute_squared_norm(copied), 0))
        interpolated = self._kernel @ self._observed_smooth
        deviation = np.sqrt(compute_squared_norm(copied - interpolated[:, None]))
        return (_NOVELTY_WEIGHT * novelty + _DEVIATION_WEIGHT * deviation).T

    def _compute_line_costs(self, warps: np.ndarray) -> np.ndarray:
        """Return the cost of a source that lacks an edge which passes through the cell."""
        costs = np.zeros((len(warps), len(self._nodes)), np.float32)
        if not self._lines:
            return costs
        weights, points, expected = zip(*self._lines, strict=True)
        weight = np.repeat(weights, [len(each) for each in points]).astype(np.float32)
        profiles, profile_features = np.concatenate(points), np.concatenate(expected)
        copied = sample_linear(
            self._page.features, self._grid.interpolate_warps(warps, profiles.reshape(-1, 2))
        )
        error = np.sqrt(
            compute_squared_norm(
                copied.reshape(-1, *profile_features.shape) - profile_features
            ).mean(-1)
        )
        kernel = weight * np.exp(-np.minimum(self._compute_distances(profiles.mean(1)) ** 2, 20))
        # Many parallel edges say little more than one. A small error is only an offset.
        kernel /= np.maximum(kernel.sum(1, keepdims=True) / 2, 1)
        return _LINE_WEIGHT * np.maximum(error - _LINE_TOLERANCE, 0) @ kernel.T

    def _compute_distortion(self, warps: np.ndarray) -> np.ndarray:
        """Return the prior against warps that are long, mirrored, rescaled or sheared."""
        grid = self._grid
        d_dy, d_dx = (each[:, grid.active] / grid.size for each in np.gradient(warps, axis=(1, 2)))
        determinant = d_dx[..., 0] * d_dy[..., 1] - d_dx[..., 1] * d_dy[..., 0]
        log_scale = np.log(np.abs(determinant) + 1e-6) / 2
        anisotropy = (compute_squared_norm(d_dx) + compute_squared_norm(d_dy)) / (
            2 * np.abs(determinant) + 1e-6
        )
        length = (
            np.sqrt(compute_squared_norm(warps[:, grid.active] - self._nodes) / len(self._nodes))
            / grid.size
        )
        return (
            _MINIFICATION_WEIGHT * np.maximum(log_scale, 0)
            + _MAGNIFICATION_WEIGHT * np.maximum(-log_scale, 0)
            + _SHEAR_WEIGHT * np.sqrt(np.maximum(anisotropy - 1, 0))
            + _MIRROR_COST * (determinant < 0)
            + _LENGTH_WEIGHT * length
        )


def select_labels(costs: np.ndarray, count: int) -> np.ndarray:
    """Greedily choose `count` rows of (M, N) `costs`, so that every node has several cheap ones."""
    gain = np.exp(np.maximum(costs.min(0) - costs, -3) / _SELECTION_TEMPERATURE) * (
        costs < INVALID_COST
    )
    demand, chosen = np.ones(costs.shape[1], gain.dtype), []
    for _ in range(count):
        chosen.append(int((gain @ demand).argmax()))
        demand /= 1 + _DEMAND_DECAY * gain[chosen[-1]]
        gain[chosen[-1]] = 0
    return np.array(chosen)
