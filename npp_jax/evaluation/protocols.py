"""The paper's test protocols: its masks and its periodicity error (supplement 3.1 and 3.5)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from npp_jax.config import PROTOCOLS
from npp_jax.errors import InputError
from npp_jax.geometry.construction import validate_displacements
from npp_jax.geometry.lattice import reduce_basis

_MAX_POINT_COUNT = 30_000_000


def make_protocol_mask(
    protocol: str, shape: tuple[int, ...], seed: int | Sequence[int] = 0
) -> np.ndarray:
    """Return the (H, W) bool hole of `protocol` for an image of `shape`. Only "nrtdb" is random.

    Raises:
        InputError: `protocol` is not in `config.PROTOCOLS`.

    >>> float(make_protocol_mask("size16", (60, 90)).mean())
    0.16
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"there is no protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    sides = np.array(shape[:2])
    if protocol == "nrtdb":
        rng, center = np.random.default_rng(seed), sides // 2
        hole_shape = rng.integers(100, 500, 2, endpoint=True)
        # Clamp the published range, which exceeds the bounds of an image under 500 pixels.
        low, high = np.maximum(center - 250, 0), np.minimum(center + 250, sides - 1)
        corner = rng.integers(low, high, endpoint=True)
    elif protocol == "dtd":
        hole_shape = np.rint(0.7 * sides).astype(int)
        corner = sides - hole_shape
    else:
        side_fraction = (
            np.array([1 / 6, 1 / 3])
            if protocol == "facade"
            else np.sqrt(int(protocol.removeprefix("size")) / 100)
        )
        hole_shape = np.rint(side_fraction * sides).astype(int)
        corner = (sides - hole_shape) // 2
    mask = np.zeros(tuple(sides), bool)
    mask[corner[0] : corner[0] + hole_shape[0], corner[1] : corner[1] + hole_shape[1]] = True
    return mask


def _enumerate_lattice_points(displacements: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return the (N, 2) points, within an image of `shape`, of a lattice through (0, 0)."""
    basis = validate_displacements(displacements)[0]
    basis, max_point = reduce_basis(basis) if len(basis) == 2 else basis, np.array(shape[1::-1]) - 1
    # The lattice coordinates of the image corners bound the integer coefficients.
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * max_point @ np.linalg.pinv(basis)
    coefficients = [np.arange(np.floor(axis.min()), axis.max() + 1) for axis in corners.T]
    if (point_count := np.prod([len(axis) for axis in coefficients])) > _MAX_POINT_COUNT:
        raise InputError(
            f"the lattice {basis.tolist()} has too many points to compare: "
            f"{point_count}, over the maximum of {_MAX_POINT_COUNT}"
        )
    points = np.stack(np.meshgrid(*coefficients), -1).reshape(-1, len(basis)) @ basis
    return points[((points > -0.5) & (points < max_point + 0.5)).all(1)]


def compute_periodicity_error(
    predicted: ArrayLike, target: ArrayLike, shape: tuple[int, ...]
) -> float:
    """Return the mean distance, in pixels, from each predicted lattice point to the nearest target.

    `predicted` and `target` are (2, 2) or (1, 2) displacements. Both lattices contain (0, 0), and
    only their points within an image of `shape` count. A sublattice of `target` has an error of 0.

    Raises:
        InputError: The displacements are invalid, or give too many points.

    >>> compute_periodicity_error([[11, 0], [0, 10]], [[10, 0], [0, 10]], (15, 15))
    0.5
    """
    from scipy.spatial import KDTree  # It is slow to import, and `make_protocol_mask` needs none.

    return float(
        KDTree(_enumerate_lattice_points(target, shape))
        .query(_enumerate_lattice_points(predicted, shape))[0]
        .mean()
    )
