"""Completion on discs, corners and cylinders of known geometry, and at camera resolution."""

import gc
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise, compute_psnr, make_box_mask

from npp_jax import FAST, complete
from npp_jax.config import override
from npp_jax.geometry.chart import map_to_pixels
from npp_jax.imaging.masks import dilate_mask
from npp_jax.periodicity import surfaces


def complete_masked(ground_truth, hole, **options):
    return complete(ground_truth * ~hole[..., None], hole, **options)


@pytest.mark.parametrize(
    ("center", "folds", "aspect_ratio", "hole_corner"),
    [
        pytest.param((150, 170), 9, 1.0, (40, 170), id="fronto-parallel"),
        pytest.param((165, 150), 7, 1.0, (105, 120), id="center under the hole"),
        pytest.param((-40, 140), 30, 1.0, (110, 130), id="center outside the image"),
        pytest.param((160, 160), 11, 0.7, (60, 180), id="foreshortened"),
    ],
)
def test_circular_pattern_is_detected_and_completed(center, folds, aspect_ratio, hole_corner):
    ground_truth = add_sensor_noise(scenes.render_disc(center, folds, aspect_ratio))
    hole = make_box_mask(ground_truth.shape, *hole_corner, 90, 90)
    result = complete_masked(ground_truth, hole)
    chart = result.patterns[0].chart
    assert chart.folds == folds
    assert np.linalg.norm(map_to_pixels(chart, np.zeros(2)) - center) < 4
    # A ring that lies wholly in the hole is unobservable.
    radius = np.hypot(*(scenes.make_coordinates(hole.shape) - np.reshape(center, (2, 1, 1))))
    assert compute_psnr(result.image, ground_truth, hole & (radius > radius[~hole].min() + 10)) > 27


def test_concentric_rings_get_separate_symmetry_orders():
    ground_truth = add_sensor_noise(scenes.render_disc((160, 160), 13, inner_folds=5))
    hole = make_box_mask(ground_truth.shape, 50, 180, 100, 100)
    result = complete_masked(ground_truth, hole)
    assert {int(pattern.chart.folds) for pattern in result.patterns} == {5, 13}
    assert compute_psnr(result.image, ground_truth, hole) > 23


def test_each_face_of_a_corner_is_completed_from_its_own_plane():
    colors, right_face_mask = scenes.render_box_corner()
    ground_truth, hole = (
        add_sensor_noise(colors),
        make_box_mask(right_face_mask.shape, 110, 160, 100, 110),
    )
    result = complete_masked(ground_truth, hole)
    assert len(result.patterns) == 2
    assert compute_psnr(result.image, ground_truth, hole & ~dilate_mask(right_face_mask, 3)) > 25
    assert compute_psnr(result.image, ground_truth, hole & ~dilate_mask(~right_face_mask, 3)) > 25


def test_cylinder_is_completed():
    ground_truth = add_sensor_noise(scenes.render_cylinder())
    hole = make_box_mask(ground_truth.shape, 90, 100, 100, 110)
    assert compute_psnr(complete_masked(ground_truth, hole).image, ground_truth, hole) > 26


@pytest.mark.parametrize(("geometry", "expected_folds"), [("flat", [0]), ("none", [])])
def test_geometry_setting_overrides_detection(geometry, expected_folds):
    ground_truth = add_sensor_noise(scenes.render_disc((150, 170), 9))
    config = override(FAST, [f"search.geometry={geometry}"])
    result = complete_masked(
        ground_truth, make_box_mask(ground_truth.shape, 40, 170, 90, 90), config=config
    )
    assert [pattern.chart.folds for pattern in result.patterns] == expected_folds


def test_planar_pattern_skips_the_rotational_search(monkeypatch):
    search_charts = Mock(wraps=surfaces.search_charts)
    find_rotational_charts = Mock(return_value=[])
    monkeypatch.setattr(surfaces, "search_charts", search_charts)
    monkeypatch.setattr(surfaces, "find_rotational_charts", find_rotational_charts)
    ground_truth = add_sensor_noise(scenes.render_slanted((0.1, 0.2)))
    assert complete_masked(
        ground_truth, make_box_mask(ground_truth.shape, 90, 110, 120, 140)
    ).periodic
    search_charts.assert_called_once()
    find_rotational_charts.assert_not_called()


def test_fine_detail_stays_in_phase_in_a_large_image():
    x, y = scenes.make_coordinates((1800, 2400))
    fine_detail = 0.08 * np.sin(2 * np.pi * 30 * x / 171.3)[..., None]
    ground_truth = add_sensor_noise(scenes.render_motif(x / 171.3, y / 188.6) + fine_detail)
    hole = make_box_mask(ground_truth.shape, 600, 900, 500, 600)
    result = complete_masked(ground_truth, hole).image
    # Omitting the fine detail would score 25 dB, and a phase error would score less.
    assert compute_psnr(result, ground_truth, hole) > 30
    assert (result[~hole] == ground_truth[~hole]).all()


def test_period_undersampled_by_the_feature_map_stays_in_phase():
    ground_truth = add_sensor_noise(
        scenes.render_lattice(np.array([[13.4, 1.1], [-0.9, 14.7]]), (1800, 2400))
    )
    hole = make_box_mask(ground_truth.shape, 600, 900, 500, 600)
    assert (
        compute_psnr(complete_masked(ground_truth, hole).image, ground_truth, hole) > 28
    )  # Out of phase, it scores 10 dB.


@pytest.mark.parametrize(("period", "skew"), [(10, 0.13), (17.3, 0.13), (20, 0)])
def test_alignment_does_not_diverge_on_a_fine_lattice(period, skew):
    basis = period * np.array([[1, skew], [-skew, 1.1]])
    ground_truth, hole = (
        add_sensor_noise(scenes.render_lattice(basis, (700, 700))),
        make_box_mask((700, 700), 300, 300, 99, 99),
    )
    assert compute_psnr(complete_masked(ground_truth, hole).image, ground_truth, hole) > 35


def test_small_holes_in_a_large_image_use_separate_local_patterns():
    left_half = scenes.render_lattice(np.diag([17.3, 19.1]), (900, 1200))
    ground_truth = add_sensor_noise(
        np.hstack([left_half, scenes.render_lattice(np.diag([31.7, 26.2]), (900, 1200))])
    )
    holes = [make_box_mask(ground_truth.shape, 400, x, 70, 70) for x in (400, 1900)]
    result = complete_masked(ground_truth, holes[0] | holes[1])
    assert len(result.patterns) == 2
    assert min(compute_psnr(result.image, ground_truth, hole) for hole in holes) > 32


def test_completion_retains_no_arrays_in_reference_cycles():
    ground_truth = add_sensor_noise(scenes.render_slanted((0.1, 0.2)))
    hole = make_box_mask(ground_truth.shape, 90, 110, 120, 140)
    complete_masked(ground_truth, hole)  # The first call creates cycles while JAX traces.
    gc.disable()
    tracemalloc.start()
    try:
        complete_masked(ground_truth, hole)
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert retained_bytes < ground_truth.nbytes
