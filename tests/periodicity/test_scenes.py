"""Surfaces that cover part of a scene, the test of periodicity, and the color repeat."""

import cv2
import numpy as np
import pytest
import scenes

from npp_jax import detect
from npp_jax.geometry.chart import compute_frame, map_to_pattern, pull_back_chart
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.periodicity.regions import NO_CHART, OUTSIDE_SCORE, partition_by_scores
from npp_jax.periodicity.significance import measure_evidence
from npp_jax.periodicity.surfaces import detect_surfaces


def compute_floor_coordinates(x, y):
    depth = (y - 170) / 300
    across, along = (x - 320) / depth / 75, 7 / depth
    return 0.8 * across + 0.6 * along, 0.8 * along - 0.6 * across


def render_room():
    """Return a floor with faint grout at a grazing angle, below high-contrast clutter."""
    x, y = scenes.make_coordinates((960, 1280)) / 2
    u, v = compute_floor_coordinates(x, np.maximum(y, 200))
    floor = 0.75 - 0.06 * ((u % 1 < 0.05) | (v % 1 < 0.05))
    colors = cv2.resize(floor, (640, 480), interpolation=cv2.INTER_AREA)[..., None] * (1, 0.95, 0.9)
    rng = np.random.default_rng(0)
    for _ in range(150):
        top, left = rng.integers(0, (290, 630))
        height, width = rng.integers(10, 90, 2)
        colors[top : min(top + height, 300), left : left + width] = rng.uniform(size=3)
    return scenes.add_sensor_noise(colors, 0.004)


def test_floor_with_faint_grout_is_found_in_a_cluttered_scene():
    hole = scenes.make_box_mask((480, 640), 360, 250, 70, 150)
    image = render_room() * ~hole[..., None] / np.float32(255)
    (surface,) = detect_surfaces(image, ~hole, hole)
    assert surface.region[hole].all() and surface.region[:250].mean() < 0.05
    points = np.argwhere(hole)[::50, ::-1]
    expected = np.c_[*compute_floor_coordinates(*points.T), np.ones(len(points))]
    uv = map_to_pattern(surface.chart, points)
    change_of_basis = np.linalg.lstsq(expected, uv)[0]
    assert abs(np.linalg.det(change_of_basis[:2])) == pytest.approx(1, abs=0.05)
    assert np.abs(expected @ change_of_basis - uv).max() < 0.03


def test_detect_finds_a_floor_that_covers_part_of_a_scene():
    surface = detect(render_room()).surfaces[0]
    assert surface.geometry == "lattice" and surface.centre[1] > 300


@pytest.mark.parametrize("step", [0, 0.3], ids=["clear sky", "horizon"])
def test_smooth_scene_has_no_surface(step):
    _, y = scenes.make_coordinates((240, 320))
    colors = (0.6 + y / 2000 - step * (y > 140))[..., None] * (0.6, 0.8, 1)
    assert not detect(scenes.add_sensor_noise(colors, 0.001)).periodic


@pytest.mark.parametrize(
    ("period", "explained", "amplitude", "expected"),
    [
        pytest.param(10, 0.25, 0.1, True, id="many repeats"),
        pytest.param(100, 0.25, 0.1, False, id="few repeats"),
        pytest.param(100, 0.8, 0.1, True, id="few exact repeats"),
        pytest.param(1.5, 0.8, 0.1, False, id="unresolved period"),
        pytest.param(10, 0.8, 0.001, False, id="quantization noise"),
        pytest.param(10, 0.0, 0.1, False, id="nothing explained"),
    ],
)
def test_significance_depends_on_repeats_period_and_contrast(
    period, explained, amplitude, expected
):
    chart = make_chart_from_displacements(period * np.eye(2), (200, 200))
    detail = np.tile(np.random.default_rng(0).normal(0, amplitude, (10, 10)), (20, 20))
    evidence = measure_evidence(chart, np.full((200, 200), explained), detail)
    assert (evidence.significance > 1) == expected


def test_chart_is_rejected_if_fine_detail_does_not_recur():
    chart = make_chart_from_displacements(10 * np.eye(2), (200, 200))
    grain = np.random.default_rng(0).normal(0, 0.1, (200, 200))
    assert measure_evidence(chart, np.full((200, 200), 0.8), grain).significance == 0


def test_detect_returns_the_color_repeat():
    x, y = scenes.make_coordinates((300, 360))
    lines = 0.5 + 0.3 * ((x % 30 < 8) | (y % 25 < 8))
    tint = 0.03 * (x // 30 % 2)[..., None] * (1, -1, 0) + 0.03 * (y // 25 % 2)[..., None] * (
        1,
        1,
        -2,
    )
    displacements = detect(scenes.add_sensor_noise(lines[..., None] + tint)).displacements
    assert abs(np.linalg.det(displacements)) == pytest.approx(60 * 50, rel=0.02)


def test_pull_back_chart_preserves_pattern_coordinates():
    chart = make_chart_from_displacements(np.diag([20.0, 25.0]), (200, 200))
    chart.warp[1, 2] = 0.02
    homography = np.array([[1, 0.2, 5], [0, 1.5, 3], [0, 0.003, 1]])
    points = np.argwhere(np.ones((40, 40))) * 4.0
    result = pull_back_chart(chart, homography, compute_frame(np.s_[0:160, 0:160]), points)
    expected = map_to_pattern(chart, cv2.perspectiveTransform(points[None], homography)[0])
    assert np.abs(map_to_pattern(result, points) - expected).max() < 0.02


def test_partition_extends_regions_into_the_hole_by_proximity():
    x, _ = scenes.make_coordinates((120, 180))
    known = ~scenes.make_box_mask(x.shape, 40, 30, 40, 120)
    left = np.where(x < 60, 0.7, np.where(x < 120, -0.3, OUTSIDE_SCORE)).astype(np.float32)
    right = np.where(x > 120, 0.7, np.where(x > 60, -0.3, OUTSIDE_SCORE)).astype(np.float32)
    labels = partition_by_scores([left, right], known, known / known.sum())
    assert labels[60, [40, 140]].tolist() == [0, 1]
    assert labels[5, 90] == NO_CHART


def render_layers(borders, slope):
    """Return horizontal layers, such as sky, hedge and road, each with its own color and grain."""
    x, y = scenes.make_coordinates((300, 400))
    rng = np.random.default_rng(0)
    layers = [
        ((0.55, 0.7, 0.95), 0.0, 1.0),
        ((0.2, 0.4, 0.15), 0.1, 2.0),
        ((0.5, 0.5, 0.5), 0.03, 0.8),
        ((0.8, 0.75, 0.7), 0.01, 1.0),
        ((0.3, 0.3, 0.3), 0.04, 1.0),
    ]
    colors = np.zeros((*x.shape, 3))
    for top, (color, amplitude, sigma) in zip((-np.inf, *borders), layers, strict=False):
        grain = cv2.GaussianBlur(rng.normal(size=x.shape), (0, 0), sigma)
        layer = color + amplitude / grain.std() * grain[..., None]
        colors = np.where((y + slope * x >= top)[..., None], layer, colors)
    return scenes.add_sensor_noise(colors, 0.003)


@pytest.mark.parametrize(
    ("borders", "slope"), [((110, 190), 0), ((120, 160), 0.05), ((70, 140, 190, 205), 0.03)]
)
def test_layered_scene_is_not_a_one_way_pattern(borders, slope):
    image = render_layers(borders, slope)
    hole = scenes.make_box_mask(image.shape, 100, 160, 90, 80)
    assert not detect_surfaces(image / np.float32(255), ~hole, hole)
    assert not detect(image).periodic


@pytest.mark.parametrize("kind", ["stripes", "frieze"])
def test_stripes_and_friezes_are_periodic(kind):
    x, y = scenes.make_coordinates((300, 400))
    if kind == "stripes":
        colors = 0.3 + 0.4 * np.dstack([(y + 0.1 * x) % 30 < 12] * 3)
    else:
        motif = scenes.render_motif(x / 40, y / 90)
        colors = np.where((abs(y - 150) < 40)[..., None], motif, render_layers((110, 190), 0) / 255)
    assert detect(scenes.add_sensor_noise(colors)).periodic
