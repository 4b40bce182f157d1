"""Laws that every quilted layout satisfies. Positions are (row, column)."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from npp_jax import InputError
from npp_jax.texture.quilting import quilt_texture

EXEMPLAR_SHAPE = (70, 80)
FULL_SOURCE = np.ones(EXEMPLAR_SHAPE, bool)
NOISE = np.random.default_rng(0).random((*EXEMPLAR_SHAPE, 3), np.float32)
NO_LATTICE = np.eye(2, dtype=int)
NO_WRAP = (False, False)


def compute_shifts(coordinates):
    return coordinates - np.moveaxis(np.indices(coordinates.shape[:2]), 0, -1)


@pytest.mark.parametrize("wrap", [NO_WRAP, (True, False), (True, True)])
def test_only_source_pixels_are_copied(wrap):
    source = FULL_SOURCE.copy()
    source[20:35, 30:50] = False
    coordinates = quilt_texture(NOISE, source, NO_LATTICE, (90, 61), wrap, 0)
    assert coordinates.shape == (90, 61, 2)
    # A margin of 2 pixels is excluded too, which exposes any pixel left at its initial (0, 0).
    assert coordinates.min() >= 2
    assert source[coordinates[..., 0], coordinates[..., 1]].all()


@pytest.mark.parametrize("wrap", [NO_WRAP, (True, True)])
def test_shifts_differ_by_lattice_vectors(wrap):
    lattice = np.array([[6, 0], [3, 5]])  # The output's height and width are lattice vectors.
    shifts = compute_shifts(quilt_texture(NOISE, FULL_SOURCE, lattice, (96, 100), wrap, 0))
    coefficients = (shifts - shifts[0, 0]) @ np.linalg.inv(lattice)
    np.testing.assert_allclose(coefficients, coefficients.round(), atol=1e-9)
    assert len(np.unique(shifts.reshape(-1, 2), axis=0)) >= 4


@pytest.mark.parametrize("seed", range(3))
def test_overlap_matching_continues_period_without_lattice(seed):
    exemplar = np.tile(NOISE[:7, :8], (10, 10, 1))
    coordinates = quilt_texture(exemplar, FULL_SOURCE, NO_LATTICE, (98, 96), NO_WRAP, seed)
    texture = exemplar[coordinates[..., 0], coordinates[..., 1]]
    assert_array_equal(texture, np.tile(texture[:7, :8], (14, 12, 1)))


def test_window_is_kept_except_at_wrapping_edges():
    window = np.array([4, 6])
    unwrapped = quilt_texture(NOISE, FULL_SOURCE, NO_LATTICE, (60, 70), NO_WRAP, 0, window)
    assert (compute_shifts(unwrapped) == window).all()

    wrapped = quilt_texture(NOISE, FULL_SOURCE, NO_LATTICE, (60, 70), (False, True), 0, window)
    assert_array_equal(wrapped[:, 25:45], unwrapped[:, 25:45])
    # Most rows continue from the last column to the first without a seam.
    assert (wrapped[:, 0] - wrapped[:, -1] == (0, 1)).all(-1).mean() > 0.8


def test_seed_determines_layout():
    first, repeated, other = (
        quilt_texture(NOISE, FULL_SOURCE, NO_LATTICE, (50, 50), NO_WRAP, seed) for seed in (0, 0, 1)
    )
    assert_array_equal(first, repeated)
    assert (first != other).any(-1).mean() > 0.5


def test_source_must_contain_13_pixel_square():
    source = np.zeros(EXEMPLAR_SHAPE, bool)
    source[10:22] = True
    with pytest.raises(InputError, match="square of 13 pixels"):
        quilt_texture(NOISE, source, NO_LATTICE, (30, 30), NO_WRAP, 0)
    source[22] = True
    rows = quilt_texture(NOISE, source, NO_LATTICE, (30, 30), NO_WRAP, 0)[..., 0]
    assert (rows.min(), rows.max()) == (12, 20)
