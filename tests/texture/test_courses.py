"""Straightening the courses of an exemplar that has no period."""

import numpy as np
import pytest
import scenes

from npp_jax.imaging.resampling import sample_linear
from npp_jax.texture.courses import align_courses
from npp_jax.texture.rectification import make_identity_exemplar


@pytest.mark.parametrize("axis", [0, 1])
def test_bent_uneven_courses_become_straight_and_periodic(axis):
    x, y = scenes.make_coordinates((160, 400))
    rows = y + 5 * ((x - 200) / 200) ** 2 + 0.9 * np.sin(y / 17)
    image = np.float32(np.cos(2 * np.pi * rows / 10.3)).swapaxes(0, axis)[..., None].copy()
    exemplar = align_courses(make_identity_exemplar(np.ones(image.shape[:2], bool)), image)
    aligned = sample_linear(image, exemplar.points).swapaxes(0, axis)[8:-8, :, 0]
    period = exemplar.cell[axis]
    assert exemplar.cell[1 - axis] == 1 and aligned.std(1).mean() < 0.12
    assert (aligned[period:] - aligned[:-period]).mean(1).std() < 0.05


def test_texture_without_courses_is_unchanged():
    image = np.float32(scenes.render_gravel())
    exemplar = make_identity_exemplar(np.ones(image.shape[:2], bool))
    assert align_courses(exemplar, image) is exemplar
