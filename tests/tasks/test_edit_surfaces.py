"""`edit` on rendered scenes whose camera, lattice and shading are known."""

import cv2
import floor_scene
import numpy as np
import pytest
import scenes
from numpy.testing import assert_array_equal

from npp_jax import FAST, InputError, Paint, edit, override, synthesize

APERIODIC_CONFIG = override(FAST, ["search.geometry=none"])
GRAY = np.full((64, 64, 3), 170, np.uint8)
GRAVEL = scenes.add_sensor_noise(scenes.render_gravel((96, 96)))
MOTIF = scenes.add_sensor_noise(scenes.render_lattice(np.diag([30, 30]), (150, 180)))
TILES = floor_scene.render_floor()
CONCRETE = floor_scene.render_floor(floor_scene.render_concrete)
CORNERS = CONCRETE.project([[0, -3.4], [1.5, -3.4], [1.5, -2], [0, -2]])


def view_from_above(scene, image):
    """Return a square of 1.6 meters of the floor, at 100 pixels per meter."""
    to_view = np.array([[100, 0, -10], [0, 100, 340], [0, 0, 1]]) @ scene.homography
    return cv2.warpPerspective(image.mean(-1), to_view, (160, 160), flags=cv2.INTER_CUBIC)


def correlate_shifted(view, x, y):
    rows, columns = view.shape
    return np.corrcoef(view[y:, x:].ravel(), view[: rows - y, : columns - x].ravel())[0, 1]


def make_stripes():
    rows = np.indices((64, 64, 3))[0]
    return np.uint8(128 + 80 * np.sin(2 * np.pi * rows / 8))


def find_strongest_wave(view):
    """Return the wavelength and the counterclockwise slope of stripes, from 0 to 180 degrees."""
    window = np.outer(*map(np.hanning, view.shape))
    spectrum = np.abs(np.fft.fft2((view - view.mean()) * window, (1024, 1024)))
    y, x = np.fft.fftfreq(1024)[list(np.unravel_index(spectrum.argmax(), spectrum.shape))]
    return 1 / np.hypot(x, y), np.degrees(np.arctan2(x, y)) % 180


@pytest.mark.parametrize("is_slanted", [False, True])
def test_paint_replaces_tiles_cell_for_cell_in_perspective(is_slanted):
    slanted = scenes.add_sensor_noise(scenes.render_slanted((0.05, 0.25)))
    paint = Paint(TILES.region, slanted if is_slanted else MOTIF)
    result = edit(TILES.image, [paint], keep_shading=False)
    view = view_from_above(TILES, result.image)
    assert result.surfaces == ("perspective",)
    assert min(correlate_shifted(view, 40, 0), correlate_shifted(view, 0, 40)) > 0.9
    assert max(correlate_shifted(view, 20, 0), correlate_shifted(view, 0, 20)) < 0.5
    assert_array_equal(result.image[~TILES.region], TILES.image[~TILES.region])


def test_paint_follows_a_cylinder_cell_for_cell():
    image = scenes.add_sensor_noise(scenes.render_cylinder())
    result = edit(image, [Paint(np.ones(image.shape[:2], bool), MOTIF)], keep_shading=False)
    rows, columns = np.indices((128, 204), np.float32)
    angle = (columns - 102) / 200
    x, y = 160 + 200 * np.sin(angle), rows + 110 - 50 * np.cos(angle)
    unrolled = cv2.remap(result.image.mean(-1), x, y, cv2.INTER_CUBIC)
    assert result.surfaces == ("bent",)
    assert min(correlate_shifted(unrolled, 68, 0), correlate_shifted(unrolled, 0, 64)) > 0.9


def test_paint_follows_cloth_cell_for_cell():
    def flatten_points(x, y):
        return x + 9 * np.sin(y / 55 + x / 130), y + 9 * np.sin(x / 50 - y / 110)

    x, y = scenes.make_coordinates((280, 320))
    image = scenes.add_sensor_noise(scenes.render_motif(*np.divide(flatten_points(x, y), 36)))
    result = edit(image, [Paint(np.ones(x.shape, bool), MOTIF)], keep_shading=False)
    x, y = expected = scenes.make_coordinates((180, 220)) + 50
    for _ in range(10):  # Invert `flatten_points`.
        x, y = (x, y) + (expected - flatten_points(x, y))
    view = cv2.remap(result.image.mean(-1), np.float32(x), np.float32(y), cv2.INTER_CUBIC)
    assert result.surfaces == ("bent",)
    assert min(correlate_shifted(view, 72, 0), correlate_shifted(view, 0, 72)) > 0.9


@pytest.mark.parametrize(
    ("render_material", "config", "max_error"),
    [
        (floor_scene.render_tiles, FAST, 0.04),
        (floor_scene.render_tiles, APERIODIC_CONFIG, 0.07),
        (floor_scene.render_checkerboard, FAST, 0.07),
        (floor_scene.render_concrete, FAST, 0.02),
    ],
)
def test_shadow_and_falloff_remain_but_not_the_old_material(render_material, config, max_error):
    scene = floor_scene.render_floor(render_material)
    result = edit(scene.image, [Paint(scene.region, GRAY)], config=config)
    assert result.surfaces != ("bent",)
    result = result.image[scene.region]
    assert np.log(result[:, 0] / scene.shading[scene.region]).std() < max_error
    assert np.ptp(result, axis=1).max() == 0
    assert np.quantile(result, 0.7) == pytest.approx(170, abs=3)


def test_corners_scale_and_rotation_place_the_paint_on_a_plain_floor():
    waves = []
    for scale, rotation in [(1, 0), (1.5, 30)]:
        paint = Paint(
            CONCRETE.region, make_stripes(), texture_scale=scale, texture_rotation=rotation
        )
        result = edit(
            CONCRETE.image, [paint], corners=CORNERS, keep_shading=False, config=APERIODIC_CONFIG
        )
        waves.append(find_strongest_wave(view_from_above(CONCRETE, result.image)))
    (wavelength, slope), (scaled_wavelength, rotated_slope) = waves
    assert min(slope, 180 - slope) < 1.5
    assert scaled_wavelength / wavelength == pytest.approx(1.5, rel=0.05)
    assert rotated_slope == pytest.approx(30, abs=2)


def test_default_scale_does_not_depend_on_the_resolution_of_the_photo():
    wavelengths = []
    for side in (128, 256):
        image = cv2.resize(GRAVEL, (side, side))
        paint = Paint(np.ones((side, side), bool), make_stripes())
        result = edit(image, [paint], keep_shading=False, config=APERIODIC_CONFIG)
        wavelengths.append(find_strongest_wave(result.image[..., 0])[0] / side)
    assert wavelengths == pytest.approx([1 / 16, 1 / 16], rel=0.1)


def test_paint_fades_to_its_mean_color_toward_and_beyond_the_horizon():
    scene = floor_scene.render_floor(floor_scene.render_concrete, pitch=20)  # Horizon at row 33.
    corners = scene.project([[0, -6], [2, -6], [2, -3], [0, -3]])
    paint = Paint(np.ones_like(scene.region), GRAVEL)
    result = edit(
        scene.image, [paint], corners=corners, keep_shading=False, config=APERIODIC_CONFIG
    )
    contrasts = result.image[..., 0].std(1)
    assert contrasts[:40].max() < 0.1 * contrasts[-20:].mean()


@pytest.mark.parametrize("is_layout", [False, True])
def test_flat_paint_is_the_synthesized_texture(is_layout):
    image = np.full_like(TILES.image, 99) if is_layout else TILES.image
    paint = Paint(scenes.make_box_mask(image.shape, 100, 50, 140, 200), GRAVEL)
    result = edit(
        image, [paint], keep_shading=False, follow_surface=is_layout, config=APERIODIC_CONFIG
    )
    expected = synthesize(GRAVEL, size=(200, 140), config=APERIODIC_CONFIG).image
    assert_array_equal(result.image[100:240, 50:250], expected)
    assert result.surfaces == ("flat",) and len(result) == 2


@pytest.mark.parametrize(
    "box", [(150, 200, 1, 1), (150, 0, 1, 400), (40, 200, 260, 3), (150, 0, 3, 400)]
)
@pytest.mark.parametrize("corners", [None, CORNERS])
def test_thin_region_is_painted(box, corners):
    region = scenes.make_box_mask(TILES.image.shape, *box)
    result = edit(TILES.image, [Paint(region, GRAY)], corners=corners, config=APERIODIC_CONFIG)
    assert np.ptp(result.image[region], axis=1).max() == 0 and result.image[region].min() > 50


def test_shadow_on_cmyk_adds_ink():
    image = np.zeros((*CONCRETE.region.shape, 4), np.uint8)
    image[..., 3] = 255 - CONCRETE.image[..., 0]
    paint = Paint(CONCRETE.region, np.full((64, 64, 4), 60, np.uint8), has_alpha=False)
    result = edit(image, [paint], has_alpha=False, follow_surface=False, config=APERIODIC_CONFIG)
    lightness = 255.0 - result.image[CONCRETE.region][:, 3]
    assert np.corrcoef(lightness, CONCRETE.shading[CONCRETE.region])[0, 1] > 0.98


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"texture_scale": 0}, {}, "texture_scale is 0"),
        ({"texture_scale": "2"}, {}, "texture_scale is '2'"),
        ({"texture_rotation": np.nan}, {}, "texture_rotation is nan"),
        ({}, {"corners": CORNERS[:3]}, "corners must be four"),
        ({}, {"corners": CORNERS, "follow_surface": False}, "corners has no effect"),
    ],
)
def test_invalid_placement_raises_input_error(fields, options, message):
    with pytest.raises(InputError, match=message):
        edit(TILES.image, [Paint(TILES.region, GRAY, **fields)], **options)
