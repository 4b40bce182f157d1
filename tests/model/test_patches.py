"""Sampling of pixels and patches on the device, and the patch loss."""

import dataclasses

import jax
import numpy as np
import pytest
import tiny
from numpy.testing import assert_allclose, assert_array_equal

from npp_jax.config import PatchConfig
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.model import patches
from npp_jax.model.sampling import draw_points, make_padded_image

IMAGE, HOLE = tiny.WALL / np.float32(255), tiny.HOLE
CONFIG = PatchConfig(size=16)


def draw_batches(config, batch_count):
    chart = make_chart_from_displacements(tiny.LATTICE, HOLE.shape)
    padded_image = make_padded_image(IMAGE, ~HOLE, HOLE)

    @tiny.jit_unoptimized
    def draw_stacked(chart, padded_image):
        keys = jax.random.split(jax.random.key(0), batch_count)
        return jax.lax.map(lambda key: patches.draw_patches(chart, padded_image, key, config), keys)

    stacked = jax.device_get(draw_stacked(chart, padded_image))
    return [patches.PatchBatch(*fields) for fields in zip(*stacked, strict=True)]


@pytest.fixture(scope="module")
def batches():
    return draw_batches(CONFIG, 200)


def crop_patch(image, center):
    x, y = np.asarray(center, int) + 200 - 8
    return np.pad(image, [(200, 200)] * 2 + [(0, 0)] * (image.ndim - 2))[y : y + 16, x : x + 16]


def test_known_pixels_are_sampled_uniformly():
    known = np.random.default_rng(0).random((5, 7)) < 0.5
    padded_image = make_padded_image(np.zeros((5, 7, 1)), known, ~known)
    draw = tiny.jit_unoptimized(
        lambda image: draw_points(image, image.known_cumsum, jax.random.key(0), 1000 * known.sum())
    )
    x, y = np.asarray(draw(padded_image), int).T
    assert_allclose(np.bincount(7 * y + x, minlength=35), 1000 * known.ravel(), rtol=0.15)


def test_half_of_the_patches_are_in_the_hole_and_a_fifth_are_unshifted(batches):
    x, y = np.array([batch.points[:, 8, 8] for batch in batches], int).T
    assert HOLE[y[0], x[0]].all() and not HOLE[y[1], x[1]].any()
    assert np.mean([batch.is_unshifted for batch in batches]) / 2 == pytest.approx(0.2, abs=0.05)


def test_targets_are_the_mostly_known_shifts_of_fewest_lattice_steps(batches):
    shifts = np.array(list(np.ndindex(11, 11))) - 5
    shifts = (
        sorted(
            shifts[shifts.any(1)], key=lambda s: (abs(s).sum(), np.linalg.norm(s @ tiny.LATTICE))
        )
        @ tiny.LATTICE
    )
    masked_image = (IMAGE * ~HOLE[..., None]).astype("f")
    for batch in batches[:6]:
        for index, center in enumerate(batch.points[:, 8, 8]):
            if batch.is_unshifted and index:
                assert batch.valid[1].tolist() == [True, False, False]
                assert_array_equal(batch.targets[1, 0], crop_patch(masked_image, center))
                continue
            valid_shifts = [s for s in shifts[:40] if crop_patch(~HOLE, center + s).mean() >= 0.7]
            assert batch.valid[index].all()
            for rank, target in enumerate(batch.targets[index]):
                tied = [s for s in valid_shifts if s @ s == valid_shifts[rank] @ valid_shifts[rank]]
                assert any(
                    np.array_equal(target, crop_patch(masked_image, center + s)) for s in tied
                )
    assert any(batch.is_unshifted for batch in batches[:6])


def test_random_targets_are_mostly_known_but_out_of_phase(batches):
    def compute_error(batch):
        expected = crop_patch(IMAGE, batch.points[0, 8, 8])
        return abs(batch.targets[0] - expected)[batch.known[0]].mean()

    random_batches = draw_batches(dataclasses.replace(CONFIG, sampling="random"), 10)
    assert min(batch.known.mean((2, 3)).min() for batch in random_batches) >= 0.7
    assert (
        max(map(compute_error, batches[:10]))
        < 0.02
        < 0.1
        < np.mean(list(map(compute_error, random_batches)))
    )


def test_patch_loss_weights_its_terms_composites_and_ignores_unknown_pixels(batches, monkeypatch):
    # L1 and L2 replace the VGG distances, which are tested separately.
    distances = {
        "contextual": lambda _, a, b: abs(a - b).mean((1, 2, 3)),
        "lpips": lambda _, a, b: ((a - b) ** 2).mean((1, 2, 3)),
    }
    monkeypatch.setattr("npp_jax.model.patch_distances.DISTANCES", distances)
    config = dataclasses.replace(CONFIG, loss_weight=5.0)
    loss = tiny.jit_unoptimized(
        lambda predicted, batch: patches.compute_patch_loss(predicted, batch, None, config)
    )
    predicted = np.random.default_rng(0).random((2, 16, 16, 3), np.float32)
    for batch in batches[:20]:
        composited, center = predicted.copy(), batch.points[0, 8, 8]
        is_known = crop_patch(~HOLE, center)
        composited[0, is_known] = crop_patch(IMAGE, center)[is_known]
        errors = (composited[:, None] - batch.targets) * batch.known[..., None]
        shifted = sum(abs(errors[index, batch.valid[index]]).mean() for index in range(2))
        unshifted = batch.is_unshifted * (errors[1, 0] ** 2).mean()
        assert_allclose(loss(predicted, batch), (5 * shifted + 0.4 * unshifted) / 2, rtol=1e-4)


@pytest.mark.parametrize(("period", "size"), [(10, 64), (63, 64), (64, 96), (100, 128), (300, 160)])
def test_longer_period_determines_the_patch_size(period, size):
    assert (
        patches.choose_patch_size(make_chart_from_displacements(np.diag([8, period]), (400, 400)))
        == size
    )


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (2000, [(0, 2000, 64, 2)]),
        (2800, [(0, 2000, 64, 2), (2000, 2800, 32, 4)]),
        (9000, [(0, 2000, 64, 2), (2000, 4000, 32, 4), (4000, 9000, 16, 8)]),
    ],
)
def test_patch_size_halves_and_count_doubles_down_to_the_minimum_vgg_input(steps, expected):
    stages = patches.schedule_patches(patches.PatchData(None, None, PatchConfig(size=64)), steps)
    assert [(s.start, s.stop, p.config.size, p.config.count) for s, p in stages] == expected
