"""Construction of charts from displacements or from the corners of one cell."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.geometry.basis import normalize_aperiodic_axis
from npp_jax.geometry.chart import Chart, compute_frame, make_planar_chart
from npp_jax.geometry.lattice import compute_cell_area
from npp_jax.types import Displacements

_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def _validate_basis(displacements: ArrayLike) -> np.ndarray:
    basis = np.asarray(displacements, float)
    if basis.shape not in ((1, 2), (2, 2)) or not np.isfinite(basis).all():
        raise InputError(
            f"displacements must be one or two finite (x, y) vectors, not {basis.tolist()}"
        )
    lengths = np.hypot(*basis.T)
    if lengths.min() < 1 or lengths.max() > 1e6:
        raise InputError(f"displacements {basis.tolist()} must be from 1 to 1,000,000 pixels long")
    if len(basis) == 2 and compute_cell_area(basis) < 0.01 * lengths.prod():
        raise InputError(
            f"displacements {basis.tolist()} are parallel; pass only one for a one-way pattern"
        )
    return basis


def validate_displacements(displacements: Displacements) -> list[np.ndarray]:
    """Convert one lattice basis, or a list of them, to a list of (1, 2) or (2, 2) arrays.

    >>> len(validate_displacements([[8, 0], [0, 6]]))
    1
    >>> [basis.shape for basis in validate_displacements([[[8, 0], [0, 6]], [[4, 0]]])]
    [(2, 2), (1, 2)]

    Raises:
        InputError: A basis is malformed, not finite, out of range or degenerate.
    """
    try:
        items = list(displacements)  # type: ignore[arg-type]
        return [_validate_basis(basis) for basis in (items if np.ndim(items[0]) == 2 else [items])]  # type: ignore[arg-type]
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "displacements are malformed; expected [[x, y], [x, y]], [[x, y]], or a list of those"
        ) from error


def make_chart_from_displacements(basis: np.ndarray, shape: tuple[int, ...]) -> Chart:
    """Return the planar chart of an image of `shape`, with a cell corner at pixel (0, 0).

    `basis` holds one or two displacements in pixels. Checkpoint names hash the bytes of the result,
    so even a change in rounding would prevent existing checkpoints from resuming.
    """
    center, half_size = frame = compute_frame(np.s_[0 : shape[0], 0 : shape[1]])
    to_pixels = np.array([[half_size[0], 0, center[0]], [0, half_size[1], center[1]], [0, 0, 1]])
    return make_chart_from_basis(frame, to_pixels, np.asarray(basis, float))


def make_chart_from_basis(frame: np.ndarray, homography: np.ndarray, basis: np.ndarray) -> Chart:
    """Return the planar chart that is periodic under the displacements in `basis`.

    Args:
        frame: (2, 2), as in `Chart`.
        homography: (3, 3), from normalized coordinates to the plane in which `basis` is measured.
        basis: (2, 2) for a lattice, or (1, 2) for a one-way pattern.
    """
    matrix = np.eye(3)
    if len(basis) == 2:
        matrix[:2, :2] = np.linalg.inv(basis.T)
        return make_planar_chart(frame, matrix @ homography)
    x, y = basis[0]
    normal = np.array([-y, x])
    matrix[:2, :2] = np.linalg.inv(np.array([basis[0], normal]).T)
    return normalize_aperiodic_axis(make_planar_chart(frame, matrix @ homography, two_way=False))


def make_chart_from_corners(corners: ArrayLike, shape: tuple[int, ...]) -> Chart:
    """Return the chart that maps four (x, y) `corners`, in cyclic order, to the unit square.

    Raises:
        InputError: `corners` is not a convex quadrilateral with its center in an image of `shape`.
    """
    points = np.asarray(corners, np.float32)
    text = points.astype(float).round(1).tolist()
    if points.shape != (4, 2) or not np.isfinite(points).all():
        raise InputError(f"corners must be four finite (x, y) points, not {text}")
    if not cv2.isContourConvex(points) or cv2.contourArea(points) < 4:
        raise InputError(f"corners {text} must bound, in order, a convex cell of at least 4 pixels")
    if (np.abs(points.mean(0) / shape[1::-1] - 0.5) > 0.5).any():
        raise InputError(f"corners {text} lie outside the {shape[1]}x{shape[0]} image")
    return make_cell_chart(points)


def make_cell_chart(corners: np.ndarray) -> Chart:
    """Implement `make_chart_from_corners` for (4, 2) `corners` that are known to be valid."""
    points = corners.astype(np.float32)
    frame = np.array([points.mean(0), np.ptp(points, axis=0)], np.float32)
    return make_planar_chart(
        frame, cv2.getPerspectiveTransform((points - frame[0]) / frame[1], _UNIT_SQUARE)
    )


def compute_cell_corners(chart: Chart) -> np.ndarray:
    """Return the (4, 2) corners from which `make_cell_chart` made `chart`."""
    center, half_size = np.asarray(chart.frame, float)
    to_frame = np.linalg.inv(np.asarray(chart.homography, float))
    return cv2.perspectiveTransform(_UNIT_SQUARE[None], to_frame)[0] * half_size + center
