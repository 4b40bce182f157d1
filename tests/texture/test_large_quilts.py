"""Quilting in two levels, which large outputs use."""

import numpy as np
import pytest

from npp_jax.texture import quilting

LATTICE = np.array([[8, 0], [4, 10]])


@pytest.mark.parametrize("window", [None, np.array([4, 4])], ids=["free", "window"])
def test_large_output_uses_few_patches_and_keeps_the_phase(window, monkeypatch):
    patch_shapes, compute_patch_mask = [], quilting._compute_patch_mask

    def record_patch_shape(existing, *arguments):
        patch_shapes.append(existing.shape)
        return compute_patch_mask(existing, *arguments)

    monkeypatch.setattr(quilting, "_INTERMEDIATE_SIDE", 160, raising=False)
    monkeypatch.setattr(quilting, "_compute_patch_mask", record_patch_shape)
    exemplar = np.random.default_rng(0).random((60, 60, 3), np.float32)
    source = np.ones((60, 60), bool)
    source[:, 52:] = False
    shape = (480, 600)
    coordinates = quilting.quilt_texture(exemplar, source, LATTICE, shape, (True, True), 0, window)
    assert len(patch_shapes) < 500  # One level needs over 1,500.
    assert source[coordinates[..., 0], coordinates[..., 1]].all()
    shifts = coordinates - np.moveaxis(np.indices(shape), 0, -1)
    lattice_steps = (shifts - shifts[0, 0]) @ np.linalg.inv(LATTICE)
    np.testing.assert_allclose(lattice_steps, lattice_steps.round(), atol=1e-6)
