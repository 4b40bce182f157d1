"""Changes of a chart's lattice basis: reduction, normalization and subdivision."""

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.geometry.chart import Chart, compute_displacements
from npp_jax.geometry.lattice import reduce_basis

# Matrices from old to new (u, v), one for each superlattice of index 2 or 3.
_ONE_WAY_SUBDIVISIONS = [[[2, 0], [0, 1]], [[3, 0], [0, 1]]]
_TWO_WAY_SUBDIVISIONS = [
    *_ONE_WAY_SUBDIVISIONS,
    [[1, 0], [0, 2]],
    [[1, 1], [1, -1]],
    [[1, 0], [0, 3]],
    [[1, -1], [1, 2]],
    [[1, 1], [-1, 2]],
]


def change_basis(chart: Chart, matrix: ArrayLike) -> Chart:
    """Return the chart whose plane coordinates are the (2, 2) `matrix` times those of `chart`."""
    homogeneous = np.eye(3, dtype=np.float32)
    homogeneous[:2, :2] = matrix
    return chart._replace(homography=homogeneous @ np.asarray(chart.homography))


def reduce_chart_basis(chart: Chart) -> Chart:
    """Return the same lattice on its shortest basis. One-way and circular charts are unchanged."""
    if not chart.repeats[1]:
        return chart
    basis = compute_displacements(chart, np.asarray(chart.frame[0]))
    return change_basis(chart, np.round(basis @ np.linalg.pinv(reduce_basis(basis))).T)


def normalize_aperiodic_axis(chart: Chart) -> Chart:
    """Scale an aperiodic v axis so that the frame spans just under one unit, and v never wraps."""
    if chart.repeats[1]:
        return chart
    corners = np.array([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]]) @ chart.homography.T
    # The lower bound on depth limits the influence of a corner near the horizon.
    depths, min_depth = corners[:, 2:], 0.4 * abs(chart.homography[2, 2])
    plane = corners[:, :2] / np.maximum(depths, min_depth)
    if chart.folds:
        return change_basis(chart, np.eye(2) * 0.95 / np.linalg.norm(plane, axis=1).max())
    return change_basis(chart, np.diag([1, 0.94 / np.ptp(plane[:, 1])]))


def list_subdivisions(chart: Chart, min_length: float) -> list[Chart]:
    """List the charts whose cell is a half or a third of the cell of `chart`.

    Those with a displacement shorter than `min_length`, in frame units, are omitted.
    """
    matrices = _TWO_WAY_SUBDIVISIONS if chart.repeats[1] else _ONE_WAY_SUBDIVISIONS
    basis = compute_displacements(chart, np.asarray(chart.frame[0])) / chart.frame[1]
    # Reduce each basis: on a skewed one, the mean cell would be blurred along its long diagonal.
    return [
        reduce_chart_basis(change_basis(chart, matrix))
        for matrix in matrices
        if np.linalg.norm(reduce_basis(np.linalg.inv(matrix).T @ basis)[0]) >= min_length
    ]
