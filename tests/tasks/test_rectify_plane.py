"""`rectify_plane`, and tiles from part of a scene, on floors rendered with a known camera."""

import cv2
import numpy as np
import pytest
import scenes
from camera_scenes import measure_errors, render_floor
from PIL import Image
from scenes import add_sensor_noise

from npp_jax import FAST, InputError, override, rectify_plane, synthesize, tile
from npp_jax.geometry.chart import map_to_pattern
from npp_jax.geometry.homography import transform_points
from npp_jax.imaging.input_image import validate_image
from npp_jax.main import main
from npp_jax.pipeline.line_evidence import detect_scene_lines
from npp_jax.pipeline.plane import estimate_plane
from npp_jax.pipeline.plane_fitting import fit_plane_to_lines

APERIODIC_CONFIG = override(FAST, ["search.geometry=none"])
ROOM = render_floor("tiles", 33, 24, roll=6, focal_length=0.65)
GRAVEL = render_floor("gravel", 50, 25, focal_length=0.65, has_walls=False)
NARROW_TRAPEZOID = [[230, 300], [250, 300], [400, 350], [80, 350]]


def compute_anisotropy(texture):
    """Return the ratio of the strongest to the weakest directional derivative."""
    gray = cv2.GaussianBlur(texture.mean(-1), (0, 0), 1)
    variances = np.linalg.eigvalsh(np.cov(np.reshape(np.gradient(gray), (2, -1))))
    return np.sqrt(variances[1] / variances[0])


def compute_course_fraction(texture):
    """Return the fraction of the variance that is constant along rows."""
    gray = texture.mean(-1)
    return gray.mean(1).var() / gray.var()


@pytest.mark.parametrize("material", ["tiles", "boards", "gravel"])
def test_floor_of_a_room_is_level_unmirrored_and_in_proportion(material):
    scene = render_floor(material, 33, -24, roll=6, focal_length=0.65)
    result = rectify_plane(scene.image, scene.mask, config=APERIODIC_CONFIG)
    angle_error, aspect_error = measure_errors(scene, result.homography)
    assert result.method == "vanishing points" and angle_error < 1.5 and aspect_error < 0.03
    assert result.focal_length == pytest.approx(0.65 * 480, rel=0.05)
    left, right = transform_points(result.homography @ scene.to_image, np.array([[0, 0], [1, 0]]))
    assert right[0] - left[0] > 10 * abs(right[1] - left[1])


def test_lattice_gives_the_plane_of_a_motif_without_lines():
    scene = render_floor("motif", 57, 27, roll=7, has_walls=False)
    result = rectify_plane(scene.image)
    angle_error, aspect_error = measure_errors(scene, result.homography, period=45)
    assert result.method == "lattice" and angle_error < 1 and aspect_error < 0.03


def test_chart_of_a_plane_is_in_image_pixels():
    chart = estimate_plane(validate_image(ROOM.image), ROOM.mask, None, FAST).chart
    uv = map_to_pattern(chart, ROOM.project_rectangle(-0.4, 0, 0.8, 0.4))
    steps = uv[1:] - uv[0]
    assert np.abs(steps - steps.round()).max() < 0.1 and np.abs(steps).max(1).min() > 0.9


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 1, 0, 3], [1, 2, 3, 0]])
def test_corners_in_any_cyclic_order_give_their_rectangle(order):
    corners = GRAVEL.project_rectangle(-0.9, -0.5, 1.8, 1)
    result = rectify_plane(GRAVEL.image, corners=corners[order])
    height, width = result.region.shape
    assert width / height == pytest.approx(1.8, rel=0.03)
    expected = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width, height) - 0.5
    np.testing.assert_allclose(transform_points(result.homography, corners), expected, atol=0.5)


def test_lines_correct_the_corners_of_a_small_rectangle():
    corners = ROOM.project_rectangle(0, 0, 0.4, 0.4) + np.array([[1, 1], [0, -1], [-1, 1], [1, 0]])
    result = rectify_plane(ROOM.image, ROOM.mask, corners=corners)
    assert np.less(measure_errors(ROOM, result.homography), (0.5, 0.02)).all()


def test_corners_overrule_lines_that_run_another_way():
    square = np.array([[0, -0.5], [0.5, 0], [0, 0.5], [-0.5, 0]])
    corners = transform_points(ROOM.to_image, square)
    result = rectify_plane(ROOM.image, ROOM.mask, corners=corners)
    sides = np.abs(np.diff(transform_points(result.homography, corners), axis=0))
    assert (sides.min(1) < 0.06 * sides.max(1)).all()


def test_result_is_bounded_when_the_horizon_is_in_view():
    scene = render_floor("tiles", 20, 20, has_walls=False)
    result = rectify_plane(scene.image, scene.mask, config=APERIODIC_CONFIG)
    assert not scene.mask[0].any() and result.region.size < 12 * scene.mask.size
    assert measure_errors(scene, result.homography)[0] < 1


def test_texture_without_a_plane_is_only_cropped():
    image = add_sensor_noise(scenes.render_gravel())
    mask = scenes.make_box_mask(image.shape, 20, 30, 150, 170)
    result = rectify_plane(image, mask, config=APERIODIC_CONFIG)
    assert result.method == "none" and "not rectified" in result.summary()
    np.testing.assert_array_equal(result.image, image[20:170, 30:200])


def test_dtypes_and_alpha_give_the_same_view():
    expected = rectify_plane(ROOM.image, ROOM.mask)
    rgba = np.dstack([ROOM.image, np.full_like(ROOM.image[..., 0], 255)]) * np.uint16(257)
    gray = np.float32(ROOM.image.mean(-1) * 40)
    gray[0, 0] = np.nan
    for image in (rgba, gray):
        result = rectify_plane(image, ROOM.mask)
        assert result.image.dtype == image.dtype and result.image.shape[2:] == image.shape[2:]
        assert result.region.shape == pytest.approx(expected.region.shape, rel=0.02)
        assert np.isfinite(result.image[result.region]).all()
        if image is rgba:
            alpha = result.image[..., 3]
            assert (alpha[result.region] == 65535).all() and (alpha == 0).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corners": [[0, 0], [90, 90], [90, 0], [0, 90]]}, "corners"),
        ({"mask": np.zeros((360, 480), bool)}, "mask"),
        ({"mask": np.ones((9, 9), bool)}, "mask"),
        (
            {"mask": ~ROOM.mask, "corners": [[230, 300], [250, 300], [400, 350], [80, 350]]},
            "horizon",
        ),
    ],
)
def test_invalid_arguments_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        rectify_plane(ROOM.image, **options)


def test_command_writes_result_mask_and_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(ROOM.image).save("room.png")
    Image.fromarray(ROOM.mask).save("floor.png")
    flags = "--image=room.png --mask=floor.png --output=a.png --save_mask=b.png --report=c.png"
    assert main(["--task=rectify_plane", *flags.split()]) == 0
    assert "plane from vanishing points" in capsys.readouterr().out
    expected = rectify_plane(ROOM.image, ROOM.mask)
    np.testing.assert_array_equal(Image.open("a.png"), expected.image)
    np.testing.assert_array_equal(np.array(Image.open("b.png")) > 0, expected.region)
    assert (tmp_path / "c.png").exists()


def test_tile_of_boards_in_a_room_has_level_courses_and_reports_enlargement():
    scene = render_floor("boards", 38, 20, roll=5)
    result = tile(scene.image, scene.mask)
    assert compute_course_fraction(result.image) > 0.6 and "enlarged" not in result.summary()
    large = tile(scene.image, scene.mask, size=3 * np.array(result.image.shape[1::-1]))
    assert large.enlargement == pytest.approx(3, rel=0.2) and "enlarged" in large.summary()


def test_synthesis_from_a_floor_without_lines_is_isotropic():
    scene = render_floor("gravel", 30, 20)
    texture = synthesize(scene.image, scene.mask, size=(200, 200)).image
    unrectified = synthesize(scene.image, scene.mask, size=(200, 200), config=APERIODIC_CONFIG)
    assert compute_anisotropy(texture) < 1.2 < compute_anisotropy(unrectified.image)


def test_tile_takes_corners_of_a_rectangle_that_is_not_a_cell():
    scene = render_floor("gravel", 32, 25, has_walls=False)
    result = tile(scene.image, corners=scene.project_rectangle(-0.9, -0.5, 1.8, 1.4))
    assert result.cells == (0, 0) and compute_anisotropy(result.image) < 1.2
    assert compute_anisotropy(scene.image[180:]) > 1.3


def test_tile_accepts_corners_beyond_the_horizon_of_the_lines():
    scene = render_floor("tiles", 22, 24, 5, has_walls=False)
    mask = scenes.make_box_mask(scene.mask.shape, 240, 150, 120, 160)
    assert tile(scene.image, mask, corners=[[100, 2], [160, 2], [160, 60], [100, 60]]).image.size


def test_texture_that_is_not_foreshortened_is_not_stretched_onto_the_floor():
    hedge = add_sensor_noise(cv2.resize(scenes.render_gravel((120, 160)), (480, 360)))
    gravel = render_floor("gravel", 33, 24, roll=6, focal_length=0.65).image
    for texture, expected in ((hedge, False), (gravel, True)):
        image = validate_image(np.where(ROOM.mask[..., None], texture, ROOM.image))
        fit = fit_plane_to_lines(detect_scene_lines(image, ROOM.mask), ROOM.mask)
        assert fit.plane.method == "vanishing points" and fit.is_flat == expected
