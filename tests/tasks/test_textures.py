"""Tile, synthesize and edit, through the library."""

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise, make_box_mask

from npp_jax import FAST, PAPER, InputError, Paint, detect, edit, override, synthesize, tile
from npp_jax.geometry.lattice import reduce_basis
from npp_jax.imaging.demo_scene import render_wall_with_sign
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.pipeline.procedures import get_procedures
from npp_jax.pipeline.texturing import Texture

APERIODIC_CONFIG = override(FAST, ["search.geometry=none"])
LATTICE = np.diag([24.0, 20.0])
WALL = add_sensor_noise(scenes.render_lattice(LATTICE))
GRAVEL = add_sensor_noise(scenes.render_gravel())


def compute_seam_ratio(texture, axis):
    """Return the difference across the wrapped border, relative to the 95th percentile."""
    differences = np.abs(np.diff(texture.astype(float), axis=axis, append=texture.take([0], axis)))
    differences = differences.mean((1 - axis, 2))
    return differences[-1] / np.quantile(differences, 0.95)


def compute_high_pass_std(image):
    return (image - blur_gaussian(image, 1.0)).std()


def test_tile_rectifies_slanted_wall_to_square_cells():
    colors = scenes.render_slanted((0.25, 0.1))
    colors[120:170, 150:200] = [0, 0, 1]
    result = tile(add_sensor_noise(colors))
    texture, (column_count, row_count) = result.image.astype(float), result.cells
    height, width = texture.shape[:2]
    assert (
        width / column_count == pytest.approx(height / row_count, rel=0.1)
        and min(result.cells) >= 4
    )
    assert max(compute_seam_ratio(texture, axis) for axis in (0, 1)) < 1.2
    cells = np.array(
        np.split(tile(add_sensor_noise(colors), cells=(4, 4), size=(160, 160)).image, 4)
    )
    assert cells.std(0).mean() < 0.15 * cells.std()


def test_tile_excludes_occluder():
    def compute_blue_excess(image):
        return image[..., 2].astype(int) - image[..., :2].max(-1)

    # The pattern is gray, so even a faint blend of the blue occluder exceeds the threshold.
    colors = scenes.render_slanted((0.25, 0.1)).mean(-1, keepdims=True).repeat(3, -1)
    colors[120:170, 150:200] = [0, 0, 1]
    image = add_sensor_noise(colors)
    assert compute_blue_excess(tile(image).image).max() < 25
    # Control: without a pattern nothing is excluded, and the same check fails.
    assert compute_blue_excess(tile(image, config=APERIODIC_CONFIG).image).max() > 100


def test_tile_keeps_cell_variation_without_mirroring():
    x, y = scenes.make_coordinates(WALL.shape[:2]).astype(int)
    cell_gain = np.random.default_rng(0).uniform(0.75, 1, (10, 10, 1))[y // 20, x // 24]
    texture = tile(np.uint8(WALL * cell_gain), cells=(6, 5), displacements=LATTICE).image
    cells = texture.reshape(5, 20, 6, 24, 3).swapaxes(1, 2).reshape(30, 20, 24, 3)
    assert cells.mean((1, 2, 3)).std() > 3
    spectrum = np.fft.fft2(cells.mean(0) - cells.mean(), axes=(0, 1))
    truth = np.fft.fft2(WALL[:20, :24] - WALL.mean(), axes=(0, 1))
    correlation_peak = np.fft.ifft2((spectrum * truth.conj()).sum(-1)).real.max() * 480
    assert correlation_peak > 0.97 * np.linalg.norm(spectrum) * np.linalg.norm(truth)


def test_tile_keeps_brick_rows_horizontal():
    texture = tile(render_wall_with_sign()[0]).image.mean(-1)
    assert texture.mean(1).std() > 0.4 * texture.std()


def test_synthesized_curved_stripes_have_continuous_phase():
    x, y = scenes.make_coordinates((240, 300))
    phase = (y + 0.7 * x + 0.0015 * (x - 150) ** 2) / 30
    image = add_sensor_noise(0.5 + 0.35 * np.sin(2 * np.pi * phase)[..., None])
    texture = synthesize(image, size=(700, 240), displacements=[[0, 30]]).image[..., 0]
    phases = np.unwrap(np.angle(np.fft.rfft(texture, axis=0)[8]))
    assert np.ptp(phases[8:] - phases[:-8]) < 0.4


def test_synthesis_excludes_blurred_region():
    x, y = scenes.make_coordinates((240, 288))
    sharp = add_sensor_noise(np.where((x % 24 < 3) | (y % 20 < 3), 0.2, 0.8)[..., None])
    image = np.where(y[..., None] < 80, blur_gaussian(sharp, 2).astype(np.uint8), sharp)
    texture = synthesize(image, size=(480, 400), displacements=LATTICE).image
    assert compute_high_pass_std(texture) > 0.92 * compute_high_pass_std(sharp)


def test_even_light_removes_vignette():
    x, y = scenes.make_coordinates(WALL.shape[:2])
    lit = np.uint8(WALL * np.exp(-((x - 120) ** 2 + (y - 100) ** 2) / 150**2)[..., None])
    plain, even = (
        blur_gaussian(tile(lit, even_light=even, displacements=LATTICE).image.mean(-1), 16).std()
        for even in (False, True)
    )
    assert even < 0.5 * plain


@pytest.mark.parametrize(
    ("wrap", "expected_wraps"), [("both", [1, 1]), ("x", [0, 1]), ("y", [1, 0])]
)
def test_aperiodic_tile_wraps_only_on_requested_axes(wrap, expected_wraps):
    texture = tile(GRAVEL, wrap=wrap, config=APERIODIC_CONFIG).image
    assert [compute_seam_ratio(texture, axis) < 1.3 for axis in (0, 1)] == expected_wraps


@pytest.mark.parametrize(("convention", "green_sign"), [("opengl", -1), ("directx", 1)])
def test_maps_share_layout_keep_dtype_and_rotate_normals(convention, green_sign):
    def compute_normals(height):
        gradient_y, gradient_x = np.gradient(6 * height)
        vectors = np.dstack([-gradient_x, -green_sign * gradient_y, np.ones_like(gradient_y)])
        return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True) + 1) / 2

    rotation = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
    colors = scenes.render_lattice(32 * rotation)
    height = colors[..., 0]
    maps = {
        "height": np.uint16(65535 * height),
        "normal": compute_normals(height).astype(np.float32),
    }
    result = tile(
        add_sensor_noise(colors, 0), maps=maps, convention=convention, displacements=32 * rotation
    )
    assert result.maps["height"].dtype == np.uint16
    assert np.abs(result.maps["height"] / 257 - result.image[..., 0]).mean() < 3
    assert (
        np.abs(result.maps["normal"] - compute_normals(result.maps["height"] / 65535)).mean() < 0.01
    )


def test_synthesis_keeps_color_and_sharpness_without_repeating():
    first, second = (
        synthesize(GRAVEL, size=(520, 400), seed=seed, config=APERIODIC_CONFIG).image
        for seed in (0, 1)
    )
    assert first.shape == (400, 520, 3) and (first != second).mean() > 0.9
    assert first.mean((0, 1)) == pytest.approx(GRAVEL.mean((0, 1)), abs=3)
    assert compute_high_pass_std(first) == pytest.approx(compute_high_pass_std(GRAVEL), rel=0.1)
    autocorrelation = np.fft.irfft2(np.abs(np.fft.rfft2(first[..., 0] - first[..., 0].mean())) ** 2)
    assert autocorrelation[12:-12, 12:-12].max() < 0.25 * autocorrelation[0, 0]


def test_periodic_synthesis_keeps_lattice():
    result = synthesize(WALL, size=(400, 300))
    assert result.pattern.startswith("lattice")
    basis = reduce_basis(np.array(detect(result.image).displacements))
    np.testing.assert_allclose(np.abs(basis), [[0, 20], [24, 0]], atol=0.15)


def test_synthesis_ignores_pixels_outside_mask():
    x, y = scenes.make_coordinates(GRAVEL.shape[:2])
    ring = np.abs(np.hypot(x - 120, y - 100) - 60) < 30
    first, second = (
        synthesize(
            np.where(ring[..., None], GRAVEL, np.uint8(outside)),
            ring,
            size=(200, 200),
            wrap="both",
            config=APERIODIC_CONFIG,
        ).image
        for outside in ([255, 0, 255], [0, 0, 0])
    )
    np.testing.assert_array_equal(first, second)
    assert max(compute_seam_ratio(first, axis) for axis in (0, 1)) < 1.3


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (synthesize, {"size": (9000, 100)}, "8192"),
        (synthesize, {"wrap": "z"}, "wrap"),
        (synthesize, {"mask": np.eye(200, 240) + np.eye(200, 240, 1)}, "13 pixels"),
        (tile, {"cells": (0, 2)}, "cells"),
        (tile, {"maps": {"normal": WALL[..., 0]}}, "needs 3 channels"),
        (tile, {"maps": {"height": WALL[:50]}}, "size of the image"),
    ],
)
def test_invalid_texture_options_are_rejected(task, options, message):
    with pytest.raises(InputError, match=message):
        task(WALL, **options, config=APERIODIC_CONFIG)


def test_edit_paints_each_region_and_keeps_other_pixels():
    canvas = np.full((120, 160), 99, np.uint8)
    left, right = (
        make_box_mask(canvas.shape, 10, 0, 100, 70),
        make_box_mask(canvas.shape, 10, 80, 100, 70),
    )
    paints = [Paint(left, GRAVEL), Paint(right, GRAVEL[..., ::-1] * np.uint16(257))]
    result = edit(canvas, paints, config=APERIODIC_CONFIG).image
    assert result[left].mean(0) == pytest.approx(GRAVEL.mean((0, 1)), abs=5)
    assert result[right].mean(0) == pytest.approx(GRAVEL.mean((0, 1))[::-1], abs=5)
    assert (result[~left & ~right] == 99).all()


def test_edit_keeps_shadow_but_not_old_pattern():
    x, _ = scenes.make_coordinates((400, 480))
    shaded = add_sensor_noise(
        scenes.render_lattice(LATTICE, x.shape) * np.where(x < 240, 1, 0.5)[..., None]
    )
    paint = Paint(x >= 0, np.full((64, 64, 3), 120, np.uint8))
    result = edit(shaded, [paint], config=APERIODIC_CONFIG).image
    assert result[x > 280].mean() / result[x < 200].mean() == pytest.approx(0.5, abs=0.05)
    assert result[x < 200].std() < 0.1 * shaded[x < 200].std()


@pytest.mark.parametrize("config", [FAST, PAPER], ids=["default", "paper"])
def test_edit_shares_one_fit_between_consecutive_paints_of_one_source(config, monkeypatch):
    fit_group_counts = []

    def fit_synthesizer(request, mask, group_count):
        fit_group_counts.append(group_count)
        fit_number = len(fit_group_counts)
        return lambda request, group, size, wrap: Texture(
            np.full((*size[::-1], 3), 10 * fit_number + group, np.uint8), mask, ""
        )

    monkeypatch.setattr(get_procedures(config), "fit_synthesizer", fit_synthesizer)
    mask = make_box_mask(GRAVEL.shape, 0, 0, 100, 100)
    sources = [
        (GRAVEL, mask, 0),
        (GRAVEL.copy(), mask.copy(), 1),  # Equal by value, so it shares the first fit.
        (GRAVEL, ~mask, 1),
        (WALL, ~mask, 1),
        (WALL, ~mask, None),
    ]
    canvas = np.zeros((16, 16 * len(sources), 3), np.uint8)
    paints = [
        Paint(make_box_mask(canvas.shape, 0, 16 * index, 16, 16), *source)
        for index, source in enumerate(sources)
    ]
    result = edit(canvas, paints, keep_shading=False, groups=2, config=config).image
    assert result[0, ::16, 0].tolist() == [10, 11, 21, 31, 40]
    assert fit_group_counts == [2, 2, 2, None]
