"""Strokes, polygons and pyramid levels against brute force."""

import numpy as np
import pytest
from skimage.measure import points_in_poly

from npp_jax.errors import InputError
from npp_jax.imaging import rasterization
from npp_jax.imaging.pyramid import TilePyramid, halve_image

SHAPE = (40, 56)
CENTERS = np.indices(SHAPE).reshape(2, -1).T[:, ::-1]


def paste_shape(box, covered):
    mask = np.zeros(SHAPE, bool)
    mask[box] = covered
    return mask.ravel()


@pytest.mark.parametrize("seed", range(8))
def test_a_stroke_covers_the_centers_within_its_radius(seed, monkeypatch):
    monkeypatch.setattr(rasterization, "_BATCH_ROW_COUNT", 50)
    rng = np.random.default_rng(seed)
    points, radius = rng.uniform(-15, 65, (seed + 1, 2)).repeat(2, 0), rng.uniform(0.5, 12)
    starts, vectors = points[:-1], np.diff(points, axis=0)
    offsets = CENTERS[:, None] - starts
    fractions = ((offsets * vectors).sum(-1) / ((vectors**2).sum(-1) + 1e-12)).clip(0, 1)
    distances = np.linalg.norm(offsets - fractions[..., None] * vectors, axis=-1).min(1)
    actual = paste_shape(*rasterization.rasterize_stroke(points, radius, SHAPE))
    assert np.array_equal(actual, distances < radius)


@pytest.mark.parametrize("loop_count", [1, 2])
def test_a_polygon_covers_the_centers_that_it_winds_around(loop_count):
    angles, radii = np.arange(12) * np.pi / 6, np.random.default_rng(0).uniform(5, 40, (12, 1))
    points = [25, 18] + radii * np.c_[np.cos(angles), np.sin(angles)]
    actual = paste_shape(*rasterization.rasterize_polygon(np.tile(points, (loop_count, 1)), SHAPE))
    assert np.array_equal(actual, points_in_poly(CENTERS, points))


def test_a_shape_that_would_take_too_long_is_refused():
    with pytest.raises(InputError, match="too complex"):
        rasterization.rasterize_stroke(np.zeros((16_000, 2)), 5000, (5000, 16))


def test_pyramid_tiles_equal_repeated_halving():
    image = np.random.default_rng(0).integers(0, 65536, (37, 2051, 5), np.uint16)
    pyramid, expected = TilePyramid(image.shape, image.__getitem__, has_alpha=True), image
    assert pyramid.top_level == 3
    for level, column_count in enumerate((5, 3, 2, 1)):
        actual = np.hstack([pyramid.get_tile(level, x, 0) for x in range(column_count)])
        assert np.abs(actual - expected.astype(int)).max() <= 1
        expected = halve_image(expected, has_alpha=True)
