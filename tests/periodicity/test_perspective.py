"""The perspective search, on planes of known tilt."""

import numpy as np
import pytest
import scenes

from npp_jax.imaging.resampling import make_unit_grid
from npp_jax.periodicity.features import extract_features
from npp_jax.periodicity.perspective import find_tilts, make_tilt_homography, warp_unit_square


@pytest.mark.parametrize("tilt", [(0, 0), (0.3, 0), (-0.12, 0.26), (0.2, -0.35)])
def test_find_tilts_recovers_the_tilt_of_a_plane(tilt):
    image = scenes.render_slanted(tilt).astype(np.float32)
    hole = scenes.make_box_mask(image.shape, 120, 150, 60, 60)
    tilts = find_tilts(extract_features(image, ~hole, hole), 2)
    np.testing.assert_allclose(tilts[0], tilt, atol=0.03)  # The search grid has a step of 0.025.


def test_warp_unit_square_moves_each_point_to_its_projection():
    tilt = np.array([0.2, -0.1])
    # Each input pixel holds its own coordinates, so each output pixel shows where it came from.
    source = warp_unit_square(make_unit_grid(96), make_tilt_homography(tilt), 64)
    projected = source / (1 + source @ tilt)[..., None]
    interior = np.s_[12:-12, 12:-12]
    np.testing.assert_allclose(projected[interior], make_unit_grid(64)[interior], atol=1e-3)
