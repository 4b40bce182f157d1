"""Textures from a photo whose pattern covers only a small part of it."""

import numpy as np
import pytest
import scenes

from npp_jax import tile
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.geometry.surface import Surface

SHAPE, LATTICE = (200, 240), np.diag([10.0, 12.0])


@pytest.mark.parametrize(
    ("explained", "region_side", "expected_pattern"),
    [(0.19, 100, False), (0.6, 100, True), (0.19, 190, True)],
)
def test_weak_pattern_needs_to_cover_most_of_the_photo(
    explained, region_side, expected_pattern, monkeypatch
):
    def search_whole_crop(_, crop):  # Real false lattices need real photos.
        shape = crop.source.shape
        region = scenes.make_box_mask(shape, 5, 5, region_side, region_side)
        return [Surface(make_chart_from_displacements(LATTICE, shape), explained, region)]

    monkeypatch.setattr("npp_jax.pipeline.analysis.search_whole_crop", search_whole_crop)
    colors = 0.5 * (scenes.render_gravel(SHAPE) + scenes.render_lattice(LATTICE, SHAPE))
    result = tile(scenes.add_sensor_noise(colors))
    assert bool(result.pattern) == expected_pattern
    assert expected_pattern or np.prod(result.image.shape[:2]) > 0.5 * np.prod(SHAPE)
