"""The colors and the lighting of tiles and synthesized textures."""

import numpy as np
import pytest
import scenes
from scenes import add_sensor_noise

from npp_jax import FAST, override, synthesize, tile
from npp_jax.imaging.filters import blur_gaussian

APERIODIC_CONFIG = override(FAST, ["search.geometry=none"])
X, Y = scenes.make_coordinates((200, 240))
RED_WOOD = (0.8 + 0.4 * scenes.render_gravel()[..., :1]) * [0.5, 0.22, 0.14]


def test_synthesis_keeps_the_contrast_of_a_texture_that_varies_at_every_scale():
    rng = np.random.default_rng(3)
    noise = sum(s * blur_gaussian(rng.normal(size=X.shape), s) for s in (1, 2, 4, 8, 16, 32))
    noise = (noise - noise.mean()) / noise.std()
    rust = add_sensor_noise((0.5 + 0.13 * noise)[..., None] * [1, 0.7, 0.4])
    texture = synthesize(rust, size=(400, 400), config=APERIODIC_CONFIG).image
    assert texture.mean((0, 1)) == pytest.approx(rust.mean((0, 1)), abs=0.7)
    assert texture.std((0, 1)) == pytest.approx(rust.std((0, 1)), rel=0.03)


def test_synthesis_removes_a_lighting_gradient_from_a_fine_texture():
    lit = add_sensor_noise(scenes.render_gravel() * (0.5 + X / 480)[..., None])
    texture = synthesize(lit, size=(400, 400), config=APERIODIC_CONFIG).image
    assert blur_gaussian(texture.mean(-1), 20).std() < 0.3 * blur_gaussian(lit.mean(-1), 20).std()


def test_even_light_keeps_the_color_of_the_material_under_glare():
    glare = 0.35 * np.exp(-((X - 220) ** 2 + (Y - 60) ** 2) / 90**2)[..., None]
    image = add_sensor_noise(RED_WOOD + glare)
    texture = tile(image, even_light=True, config=APERIODIC_CONFIG).image
    assert np.abs(blur_gaussian(texture, 12) - 255 * RED_WOOD.mean((0, 1))).max() < 8


def test_one_cell_is_the_whole_color_repeat():
    x, y = scenes.make_coordinates((300, 360)).astype(int)
    threads = np.array([[0.2, 0.3, 0.55], [0.9, 0.9, 0.75], [0.3, 0.55, 0.25], [0.9, 0.9, 0.75]])
    gingham = add_sensor_noise((threads[x // 20 % 4] + threads[y // 18 % 4]) / 2)
    texture = tile(gingham, cells=(1, 1)).image
    assert texture.shape[:2] == pytest.approx((72, 80), abs=1)
    assert texture.mean((0, 1)) == pytest.approx(gingham[:288, :320].mean((0, 1)), abs=3)


@pytest.mark.parametrize("has_lattice", [True, False])
def test_even_light_removes_a_cast_shadow_and_its_tint(has_lattice):
    lattice = np.diag([24.0, 20.0])
    colors = scenes.render_lattice(lattice) if has_lattice else RED_WOOD
    shadow = blur_gaussian(np.hypot(X - 110, Y - 90) < 42, 2)[..., None] * [0.55, 0.5, 0.4]
    options = {"displacements": lattice} if has_lattice else {"config": APERIODIC_CONFIG}
    texture = tile(add_sensor_noise(colors * (1 - shadow)), even_light=True, **options).image
    local_means = blur_gaussian(texture, 12)[20:-20, 20:-20]
    assert np.abs(local_means / (255 * colors.mean((0, 1))) - 1).max() < 0.07
