"""Custom networks, losses and optimizers in `fit`, `sweep` and `complete`."""

import dataclasses

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
import scenes
from numpy.testing import assert_allclose
from tiny import HOLE, LATTICE, WALL

import npp_jax as npp
from npp_jax.geometry.chart import compute_frame, make_planar_chart
from npp_jax.imaging.resampling import PixelTransform, make_pixel_grid
from npp_jax.model.image_model import ImageModel, SurfaceModel, transform_model

KEY = jax.random.key(0)
CONFIG = npp.override(npp.FAST, ["fit.steps=60", "fit.batch=128", "fit.widths=16"])
POINTS = make_pixel_grid(HOLE.shape)
LINEAR = nn.Dense(3, kernel_init=nn.initializers.zeros)


def compute_inverting_loss(predicted, target):
    return (predicted + target) ** 2


def make_kernel_optimizer(learning_rate):
    """Return an optimizer that never updates a bias."""

    def select_biases(params):
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "bias", params)

    return optax.chain(optax.adam(learning_rate), optax.masked(optax.set_to_zero(), select_biases))


@pytest.fixture(scope="module")
def problem():
    return npp.prepare(WALL, LATTICE, HOLE, CONFIG)


@pytest.fixture(scope="module")
def model(problem):
    return npp.fit(problem, KEY)


def test_fit_defaults_to_the_prepared_config_and_accepts_a_whole_config(problem, model):
    assert model.network.widths == (16,)
    for config in (CONFIG, CONFIG.fit):
        assert jax.tree.all(jax.tree.map(np.array_equal, npp.fit(problem, KEY, config), model))
    with pytest.raises(npp.InputError, match="pass config to prepare"):
        npp.fit(problem, KEY, npp.PAPER)


def test_fitted_model_saves_loads_and_renders(model, tmp_path):
    npp.save_model(tmp_path / "wall.npp", model)
    loaded = npp.load_model(tmp_path / "wall.npp")
    assert loaded.size == (128, 96)
    assert_allclose(jax.jit(npp.render)(loaded, POINTS), npp.render(model, POINTS), atol=1e-5)
    assert abs(loaded.render() - WALL / 255).mean() < 0.04


def test_render_selects_the_surface_of_each_point(model):
    darker = transform_model(model, PixelTransform(), 0.5)
    pairs = (model, POINTS[..., 0] < 40), (darker, HOLE)
    surfaces = tuple(SurfaceModel(*pair, PixelTransform()) for pair in pairs)
    expected = npp.render(model, POINTS) * np.where(HOLE, 0.5, 1)[..., None]
    assert_allclose(npp.render(ImageModel((128, 96), surfaces), POINTS), expected, atol=1e-5)


def test_unloadable_models_are_not_saved(problem, model, tmp_path):
    shapes = jax.eval_shape(lambda: npp.fit(problem, KEY, network=LINEAR))
    custom = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), shapes)
    diverged = dataclasses.replace(model, weights=jax.tree.map(lambda x: x * np.nan, model.weights))
    batched = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), model)
    for invalid, message in (custom, "custom network"), (diverged, "diverged"), (batched, "batch"):
        with pytest.raises(npp.InputError, match=message):
            npp.save_model(tmp_path / "wall.npp", invalid)
    assert not any(tmp_path.iterdir())


def test_complete_fills_with_the_custom_network_loss_and_optimizer():
    class RedOnly(nn.Module):
        @nn.compact
        def __call__(self, features):
            return nn.Dense(3, kernel_init=nn.initializers.zeros)(features) * np.float32([1, 0, 0])

    result = npp.complete(
        WALL,
        HOLE,
        displacements=LATTICE,
        network=RedOnly(),
        loss=compute_inverting_loss,
        optimizer=make_kernel_optimizer(0.02),
        config=npp.override(CONFIG, ["fill.detail=false", "fill.membrane=false"]),
    )
    filled, truth = result.image[HOLE], WALL[HOLE]
    assert np.corrcoef(filled[:, 0], truth[:, 0])[0, 1] < -0.9
    assert filled[:, 1].std() < 0.3 * truth[:, 1].std()
    assert not result.patterns[0].model.weights["params"]["network"]["Dense_0"]["bias"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": optax.l2_loss, "checkpoints": "unused"}, "checkpoints cannot"),
        ({"network": LINEAR, "config": npp.override(CONFIG, ["fill.mlp=false"])}, "fill.mlp"),
        ({"network": nn.Dense}, "Module instance"),
        ({"network": nn.Dense(1), "displacements": LATTICE}, "one column per color channel"),
        ({"optimizer": "adam", "displacements": LATTICE}, "optimizer is 'adam'"),
        (
            {"network": LINEAR, "config": npp.override(CONFIG, ["search.geometry=none"])},
            "no period",
        ),
    ],
)
def test_complete_rejects_custom_parts_that_it_cannot_use(options, message):
    with pytest.raises(npp.InputError, match=message):
        npp.complete(WALL, HOLE, **options)


def test_sweep_keeps_perspective_and_scores_a_diverged_rate_as_infinity():
    shape, period, tilt = (96, 128), 16, 0.3
    image = scenes.render_slanted((tilt, 0), shape, period)
    homography = np.array([[64 / period, 0, 0], [0, 48 / period, 0], [tilt, 0, 1]])
    chart = make_planar_chart(compute_frame(np.s_[0:96, 0:128]), homography)
    candidates, rates = [period * np.eye(2), chart], [1e-5, 0.02, 1e4]
    result = npp.sweep(image, candidates, seeds=(0, 1), learning_rates=rates, config=CONFIG)
    assert result.errors.shape == (2, 2, 3) and np.isposinf(result.errors[..., 2]).all()
    assert result.errors[1, :, 1].max() < result.errors[0, :, :2].min() / 3
    assert result.errors[1, :, 1].max() < result.errors[1, :, 0].min() / 3
    rendering = result.models[1][0][1].render()
    assert abs(rendering - image).mean() < 0.04
    assert np.diff(rendering, axis=1).std() > 0.85 * np.diff(image, axis=1).std()


def test_sweep_uses_the_custom_network_loss_and_optimizer():
    result = npp.sweep(
        WALL,
        LATTICE,
        config=CONFIG,
        network=nn.Sequential([LINEAR]),
        loss=compute_inverting_loss,
        optimizer=make_kernel_optimizer,
    )
    assert result.errors.shape == (1, 1) and 0.4 < result.errors[0, 0] < 0.6  # Twice the spread.
    weights = result.models[0][0].surfaces[0].model.weights["params"]["network"]["layers_0"]
    assert weights["kernel"].any() and not weights["bias"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rates": []}, "learning_rates is"),
        ({"learning_rates": [0.1, -1]}, "learning_rates is"),
        ({"learning_rates": [0.1], "optimizer": optax.adam(0.1)}, "already has a learning rate"),
    ],
)
def test_sweep_rejects_invalid_learning_rates(options, message):
    with pytest.raises(npp.InputError, match=message):
        npp.sweep(WALL, LATTICE, **options)
