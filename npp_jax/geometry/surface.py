"""A surface: a chart, and the image region in which it is valid."""

import dataclasses
from typing import Any

import numpy as np

from npp_jax.geometry.chart import Chart, map_to_pattern, map_to_pixels, transform_chart
from npp_jax.geometry.grid_lines import describe_chart, trace_grid_lines
from npp_jax.geometry.lattice import compute_periodicity_vectors
from npp_jax.imaging.masks import sample_mask_points
from npp_jax.imaging.resampling import PixelTransform

_SAMPLE_COUNT = 4000  # Region pixels to which the nearest flat lattice is fitted.
_IDENTITY = PixelTransform()
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


@dataclasses.dataclass(frozen=True)
class Surface:
    """One periodic pattern in an image."""

    chart: Chart
    explained: float  # The fraction of held-out variance that the chart explains.
    region: np.ndarray  # (h, w) bool: where the chart is valid, including inside a hole.
    error: float | None = None  # 30 LPIPS + contextual loss, if the paper's ranking scored it.
    transform: PixelTransform = _IDENTITY  # From the pixels of `region` to those of `chart`.

    @property
    def centre(self) -> np.ndarray:
        """(x, y) of the centroid of the region. It is spelled like its JSON key."""
        return self.transform.apply(np.argwhere(self.region).mean(0)[::-1])

    @property
    def geometry(self) -> str:
        """One of "lattice", "one-way" and "circular"."""
        return "circular" if self.chart.folds else "lattice" if self.chart.repeats[1] else "one-way"

    @property
    def displacements(self) -> np.ndarray:
        """(N, 2) basis of the nearest flat lattice. N is 2, 1 if one-way, or 0 if circular."""
        if self.chart.folds:
            return np.zeros((0, 2))
        pixels = np.argwhere(self.region)[:, ::-1]
        points = self.transform.apply(pixels[:: len(pixels) // _SAMPLE_COUNT | 1])
        uv = map_to_pattern(self.chart, points).astype(float)
        affine = np.linalg.lstsq(np.c_[points, np.ones(len(points))], uv)[0]
        basis = np.linalg.pinv(affine[:2])[np.asarray(self.chart.repeats)]
        # The paper's sign convention: each vector points down or, if horizontal, right.
        return np.where(basis @ [1e-2, 1] < 0, -1, 1)[:, None] * basis

    @property
    def periodicity_vectors(self) -> np.ndarray:
        """(N, 2): the component of each of `displacements` orthogonal to the other, if any."""
        basis = self.displacements
        return np.asarray(compute_periodicity_vectors(basis)) if len(basis) == 2 else basis

    def apply_transform(self, transform: PixelTransform) -> "Surface":
        """Return this surface of a crop in the coordinates that `transform` maps the crop to."""
        chart = transform_chart(self.chart, transform)
        return dataclasses.replace(self, chart=chart, transform=transform)

    def apply_offset(self, offset: np.ndarray) -> "Surface":
        """Return this surface translated by (x, y) `offset`."""
        chart = transform_chart(self.chart, PixelTransform(offset=offset))
        transform = self.transform._replace(offset=self.transform.offset + offset)
        return dataclasses.replace(self, chart=chart, transform=transform)

    def summary(self) -> str:
        """Describe the pattern in one phrase."""
        return f"{describe_chart(self.chart, self.centre)}, explains {self.explained:.0%}"

    def lattice_lines(self) -> list[np.ndarray]:
        """Return the cell borders within the region as (N, 2) polylines."""
        return trace_grid_lines(self.chart, self.region, self.transform)

    def find_cell_corners(self, point: np.ndarray) -> np.ndarray:
        """Return the (4, 2) consecutive corners of the cell that contains the (x, y) `point`."""
        origin = np.floor(map_to_pattern(self.chart, point))
        return np.asarray(map_to_pixels(self.chart, origin + _UNIT_SQUARE), float)

    def measure_distance(self, points: np.ndarray) -> float:
        """Return the mean distance from (N, 2) `points` to the region, to within its sampling."""
        samples = self.transform.apply(sample_mask_points(self.region, _SAMPLE_COUNT))
        return float(np.linalg.norm(points[:, None] - samples, axis=-1).min(1).mean())

    def record(self) -> dict[str, Any]:
        """Return the JSON object that `--task=detect` writes for this surface."""
        numbers = {
            "displacements": self.displacements,
            "periodicity_vectors": self.periodicity_vectors,
            "centre": self.centre,
            "area": self.region.mean(),
            "explained": self.explained,
        }
        if self.error is not None:
            numbers["error"] = self.error
        if self.chart.folds:
            numbers["repeats"] = self.chart.folds
            numbers["rotation_centre"] = map_to_pixels(self.chart, np.zeros(2))
        labels = {"geometry": self.geometry, "description": describe_chart(self.chart, self.centre)}
        # Adding 0 turns -0.0 into 0.0.
        return labels | {
            name: (np.asarray(value, float).round(3) + 0).tolist()
            for name, value in numbers.items()
        }
