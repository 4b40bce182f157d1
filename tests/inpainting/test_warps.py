"""Candidate warps, and the lines and features that they are scored on."""

import numpy as np
import pytest
from scenes import make_box_mask, make_coordinates

from npp_jax.inpainting.features import ENERGY_CHANNELS, extract_match_features
from npp_jax.inpainting.lines import find_lines
from npp_jax.inpainting.warps import make_radial_scalings, project_points

HOLE = make_box_mask((300, 400), 100, 150, 100, 100)


@pytest.mark.parametrize("weight", [1.0, -0.01])
def test_radial_scalings_move_points_both_ways_along_their_rays(weight):
    center, points = np.array([180, -60]), np.float32([[[160, 120], [240, 190]]])
    scalings = make_radial_scalings(weight * np.array([[*center, 1]]), HOLE)
    ratios = (project_points(scalings, points) - center) / (points - center)
    assert np.ptp(ratios, axis=(1, 2, 3)).max() < 1e-3
    assert ratios.min() < 0.8 and ratios.max() > 1.25


def test_vanishing_point_at_infinity_has_no_scalings():
    assert make_radial_scalings(np.array([[0.0, 1, 0]]), HOLE).shape == (0, 3, 3)


def test_many_parallel_lines_leave_room_for_another_direction():
    level = [[[x, y], [x + 100, y]] for y in range(102, 200, 4) for x in (48, 252)]
    upright = [[[200, 68], [200, 98]], [[200, 202], [200, 232]]]
    lines = find_lines(np.float32(level + upright), HOLE, 10)
    assert any(line.start[0] == line.end[0] for line in lines)


def test_features_distinguish_a_slanted_texture_from_its_mirror_image():
    x, y = make_coordinates((64, 64))
    stripes = np.float32(0.5 + 0.2 * np.sin(0.5 * (x + y)))[..., None]
    original, mirrored = (
        extract_match_features(image, np.ones((64, 64), bool), 0.1, 8)[ENERGY_CHANNELS].mean((0, 1))
        for image in (stripes, stripes[:, ::-1])
    )
    assert np.abs(original - mirrored).max() > 0.5
