"""Relighting and removal, on rendered surfaces whose lit colors are known."""

import numpy as np
import pytest
import scenes

import npp_jax
from npp_jax.errors import InputError
from npp_jax.imaging.demo_scene import render_wall_with_sign
from npp_jax.imaging.filters import blur_gaussian
from npp_jax.imaging.input_image import validate_image
from npp_jax.imaging.masks import compute_distance_map, dilate_mask
from npp_jax.pipeline.distractors import find_distractors
from npp_jax.pipeline.object_shadows import separate_shadows

SHAPE = (240, 300)
X, Y = scenes.make_coordinates(SHAPE)
UMBRA = np.hypot((X - 140) / 1.3, Y - 120) < 42
SELECTION = dilate_mask(UMBRA, 22)
SIGN = scenes.make_box_mask(SHAPE, 70, 90, 60, 50)
SURFACES = {
    "lattice": scenes.render_lattice([[24, 0], [3, 20]], SHAPE),
    "gravel": scenes.render_gravel(SHAPE),
}


def cast_shadow(colors, umbra, penumbra=3.0):
    """Keep about 30% of the light, bluer than the sun, mixed linearly across the penumbra."""
    occlusion = blur_gaussian(umbra, penumbra)[..., None]
    return colors * (1 - occlusion * (1 - np.array([0.25, 0.3, 0.4]))) ** (1 / 2.2)


def render_pair(surface, umbra=UMBRA, penumbra=3.0):
    lit = SURFACES[surface]
    return tuple(map(scenes.add_sensor_noise, (cast_shadow(lit, umbra, penumbra), lit)))


@pytest.mark.parametrize(
    ("surface", "penumbra", "mask"),
    [("lattice", 1.0, SELECTION), ("gravel", 4.0, SELECTION), ("lattice", 3.0, None)],
)
def test_shadow_is_relit_and_the_rest_is_unchanged(surface, penumbra, mask):
    image, truth = render_pair(surface, penumbra=penumbra)
    result = npp_jax.remove_shadow(image, mask)
    assert scenes.compute_psnr(result.image, truth, dilate_mask(UMBRA, 6)) > 30
    assert result.mask[UMBRA].all() and not result.mask[~SELECTION].any()
    np.testing.assert_array_equal(result.image[~result.mask], image[~result.mask])


@pytest.mark.parametrize("mask", [None, SELECTION, np.zeros(SHAPE, bool)])
def test_lit_surface_is_unchanged(mask):
    truth = render_pair("lattice")[1]
    result = npp_jax.remove_shadow(truth, mask)
    assert result.summary() == "no shadow found, so it is unchanged"
    np.testing.assert_array_equal(result.image, truth)


def test_dark_object_is_not_relit_without_a_selection():
    image = render_pair("gravel")[1]
    image[UMBRA] = image.mean((0, 1)) / 2
    assert not npp_jax.remove_shadow(image).mask.any()


@pytest.mark.parametrize(
    ("encode", "decode", "has_alpha"),
    [
        (lambda rgb: rgb[..., 1].astype(np.uint16) * 257, lambda gray: gray / 257, None),
        (lambda rgb: np.float32(40 * (rgb / 255) ** 2.2), lambda x: 255 * (x / 40) ** 0.4545, None),
        (lambda rgb: np.dstack([255 - rgb, 0 * rgb[..., 0]]), lambda ink: ink, False),
    ],
    ids=["gray16", "linear_float", "cmyk"],
)
def test_shadow_is_relit_in_every_encoding(encode, decode, has_alpha):
    image, truth = map(encode, render_pair("gravel"))
    result = npp_jax.remove_shadow(image, SELECTION, has_alpha=has_alpha).image
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert scenes.compute_psnr(decode(result), decode(truth), UMBRA) > 28


def test_object_is_removed_with_its_cast_shadow():
    shadow = scenes.make_box_mask(SHAPE, 100, 120, 70, 90)
    image, truth = render_pair("lattice", shadow, 2.0)
    image[SIGN] = (30, 80, 200)
    original = image.copy()
    result = npp_jax.remove(image, object_mask=SIGN)
    assert scenes.compute_psnr(result.image, truth, shadow | SIGN) > 29
    assert result.mask[shadow | SIGN].all()
    np.testing.assert_array_equal(result.image[~result.mask], image[~result.mask])
    np.testing.assert_array_equal(image, original)


def separate_sign(colors):
    image = scenes.add_sensor_noise(colors)
    image[SIGN] = (30, 80, 200)
    return image, separate_shadows(validate_image(image), SIGN, 2, np.ones(SHAPE, bool))


def test_soft_shadow_is_relit_or_joins_the_hole():
    floor = np.full((*SHAPE, 3), (0.6, 0.4, 0.3))
    falloff = np.exp(-((compute_distance_map(SIGN) / 25) ** 2))
    image, separation = separate_sign(floor * (1 - 0.6 * falloff[..., None]))
    remaining = (falloff > 0.1) & ~separation.hole
    errors = [abs(x / 255 - floor)[remaining].mean() for x in (image, separation.image.pixels)]
    assert errors[1] < 0.5 * errors[0]


def test_contact_shadow_joins_the_hole_only_on_its_side():
    contact = scenes.make_box_mask(SHAPE, 130, 90, 7, 50)
    _, separation = separate_sign(SURFACES["gravel"] * np.where(contact, 0.15, 1)[..., None])
    assert separation.hole[contact].all() and not separation.hole[:62].any()


def test_thin_shadow_of_a_pole_joins_the_hole():
    image, occluded = render_wall_with_sign()
    sign = npp_jax.segment(image).mask
    separation = separate_shadows(validate_image(image), sign, 5, np.ones_like(sign))
    core = ~dilate_mask(~occluded, 7)
    assert separation.hole[core].mean() > 0.995 and not separation.relit.any()


def test_dark_material_beside_an_object_is_not_relit():
    colors = np.where(Y[..., None] < 120, SURFACES["lattice"], 0.4 * SURFACES["gravel"])
    assert not separate_sign(colors)[1].relit.any()


def test_isolated_object_is_a_distractor_but_a_line_through_the_hole_is_not():
    image = scenes.add_sensor_noise(SURFACES["gravel"])
    socket = scenes.make_box_mask(SHAPE, 190, 220, 8, 8)
    image[socket], image[98:102] = (20, 220, 250), (250, 20, 20)
    distractors = find_distractors(validate_image(image), SIGN)
    assert distractors[socket].all() and not distractors[98:102].any()


def test_sparse_motif_is_not_a_distractor():
    image = scenes.add_sensor_noise(np.full((*SHAPE, 3), 0.8))
    image[(X % 60 < 6) & (Y % 60 < 6)] = (200, 20, 20)
    assert not find_distractors(validate_image(image), SIGN).any()


def test_object_mask_excludes_a_selection():
    with pytest.raises(InputError, match="object_mask replaces"):
        npp_jax.remove(SURFACES["gravel"], object_mask=SIGN, select_points=[[5, 5]])
