"""Anisotropic sampling of a wrapping texture, against brute-force supersampling."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from npp_jax.imaging.mipmaps import build_mipmaps, sample_anisotropic
from npp_jax.imaging.resampling import make_pixel_grid

TEXTURE = np.random.default_rng(0).random((45, 70, 3), np.float32)


def sample_block(texture, transform, side=48):
    return sample_anisotropic(
        build_mipmaps(texture), transform(make_pixel_grid((side + 2, side + 2)) - np.ones(2))
    )


def test_integer_shift_copies_texels_across_the_wrap():
    actual = sample_block(TEXTURE, lambda points: points + np.array([7 * 10**8 + 50, -20]))
    expected = TEXTURE[np.ix_((np.arange(48) - 20) % 45, (np.arange(48) + 50) % 70)]
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("matrix", [[[3, 0], [0, 3]], [[1, 0], [0, 7]], [[1, -1], [6, 6]]])
def test_minified_texture_matches_supersampling(matrix):
    texture = np.kron(TEXTURE, np.ones((4, 4, 1), np.float32))
    fine_points = ((make_pixel_grid((48 * 15, 48 * 15)) + 0.5) / 15 - 0.5) @ np.array(matrix)
    columns, rows = np.moveaxis(np.rint(fine_points).astype(int), -1, 0)
    samples = texture[rows % len(texture), columns % texture.shape[1]]
    expected = cv2.resize(samples, (48, 48), interpolation=cv2.INTER_AREA)
    actual = sample_block(texture, lambda points: points @ np.array(matrix))
    assert (actual - expected).std() < 0.45 * expected.std()
    assert actual.std() == pytest.approx(expected.std(), rel=0.3)


def test_foreshortening_averages_one_axis_and_keeps_the_other_sharp():
    rows, columns = np.indices((64, 64, 1))[:2]
    texture = np.float32(rows % 4 < 2) + np.float32(columns % 4 < 2)
    actual = sample_block(texture, lambda points: points * np.array([1, 8.3]))
    assert_allclose(actual, 0.5 + (columns[:48, :48] % 4 < 2), atol=0.08)


def test_points_at_the_horizon_get_the_mean_color():
    actual = sample_block(TEXTURE, lambda points: points * 1e12)
    assert_allclose(actual, np.broadcast_to(TEXTURE.mean((0, 1)), actual.shape), atol=0.01)
