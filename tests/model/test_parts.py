"""The exported parts of NPP-Net, each alone on plain arrays and under JAX's transformations."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scenes
import tiny
from numpy.testing import assert_allclose
from tiny import HOLE, LATTICE, WALL, jit_unoptimized

import npp_jax as npp
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.model.encoders.phase import PhaseEncoder
from npp_jax.pretrained.distances import compute_lpips
from npp_jax.pretrained.vgg import build_vgg

KEY = jax.random.key(0)
POINTS = np.random.default_rng(0).uniform(0, 90, (7, 2)).astype("f")
FEATURES = np.random.default_rng(1).normal(size=(16, 4)).astype("f")
COLORS = FEATURES[:, :3] / 2 + 0.25


def test_search_under_vmap_finds_each_lattice_and_ignores_unknown_pixels():
    lattices = np.array([LATTICE, [[12, 3], [-2, 14]]])
    images = np.stack([scenes.render_lattice(lattice, HOLE.shape) for lattice in lattices])
    images[:, HOLE] = np.nan
    rings = jit_unoptimized(
        jax.vmap(lambda image: npp.search_displacements(image, ~HOLE, ring_count=3))
    )(images)
    assert rings.displacements.shape == (2, 3, 2, 2) and rings.is_valid.all()
    coefficients = np.asarray(rings.displacements) @ np.linalg.inv(lattices)[:, None]
    assert_allclose(coefficients, coefficients.round(), atol=1e-4)
    assert (abs(np.linalg.det(coefficients)) > 0.5).all()


def test_encoding_matches_numpy():
    turns = POINTS @ np.linalg.inv(LATTICE)
    sinusoids = np.hstack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)])
    position = (POINTS + 0.5) / [64, 48] - 1
    expected = [part for x in (sinusoids, position) for part in (x, np.sin(3 * x), np.cos(3 * x))]
    features = npp.encode_coordinates(POINTS, LATTICE, HOLE.shape, frequencies=(3.0,))
    assert_allclose(features, np.hstack(expected), atol=1e-4)


def test_encoding_equals_the_network_input_of_the_paper_preset():
    lattices, config = np.array([LATTICE, LATTICE + 3]), npp.PAPER.fit
    charts = [make_chart_from_displacements(lattice, HOLE.shape) for lattice in lattices]
    problem = npp.prepare(WALL, charts, config=npp.override(npp.PAPER, ["patch.weight=0"]))

    def encode_twice(points):
        encoder = PhaseEncoder.create(problem.charts, problem.pixels, KEY, config)[0]
        options = {"frequencies": encoder.frequencies, "offsets": config.offsets}
        features = npp.encode_coordinates(points, lattices, HOLE.shape, **options)
        return features, encoder.encode(charts[0], points).concatenate_features()

    features, expected = jit_unoptimized(encode_twice)(POINTS)
    assert features.shape == (7, 2 * 462)
    assert_allclose(features, expected, atol=2e-3)


def test_encoding_gradient_with_respect_to_the_lattice_matches_finite_differences():
    def sum_features(lattice):
        return npp.encode_coordinates(POINTS, lattice, HOLE.shape, frequencies=()).sum()

    steps = 0.01 * np.eye(4).reshape(4, 2, 2)
    lattices = np.concatenate([LATTICE + steps, LATTICE - steps, [LATTICE]])
    values, gradients = jit_unoptimized(jax.vmap(jax.value_and_grad(sum_features)))(lattices)
    assert_allclose(gradients[-1].ravel(), (values[:4] - values[4:8]) / 0.02, atol=0.01)


def test_snake_mlp_on_an_array_matches_numpy():
    network, rng = npp.SnakeMLP(widths=(5,), channels=2), np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, KEY, FEATURES)
    weights = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype("f"), shapes)
    first, last = weights["params"].values()
    x = FEATURES @ first["kernel"] + first["bias"]
    expected = (x + np.sin(x) ** 2) @ last["kernel"] + last["bias"]
    outputs = jit_unoptimized(jax.vmap(network.apply, (None, 0)))(weights, FEATURES)
    assert_allclose(outputs, expected, atol=1e-4)


@pytest.mark.parametrize("loss", ["charbonnier", "l2", "adaptive", optax.huber_loss])
def test_pixel_loss_has_its_minimum_at_the_target(loss):
    evaluate = jax.value_and_grad(lambda colors: npp.compute_pixel_loss(colors, COLORS, loss))
    values, gradients = jit_unoptimized(jax.vmap(evaluate))(np.stack([COLORS, COLORS + 0.1]))
    assert values[0] < values[1] and (gradients[0] == 0).all() and (gradients[1] > 0).all()


def test_patch_loss_is_lpips_of_the_known_pixels():
    vgg = build_vgg(tiny.make_vgg_arrays())
    predicted, target = np.random.default_rng(0).random((2, 2, 16, 16, 3), np.float32)
    known = np.broadcast_to(np.arange(16) < 12, (2, 16, 16))
    evaluate = jax.value_and_grad(lambda a, b, m: npp.compute_patch_loss(a, b, vgg, m, "lpips"))
    damaged = np.where(known[..., None], target, np.nan)
    values, gradients = jit_unoptimized(jax.vmap(evaluate))(predicted, damaged, known)
    masked = (patches * known[..., None] for patches in (predicted, target))
    assert_allclose(values, jit_unoptimized(compute_lpips)(vgg, *masked), rtol=1e-4)
    assert (gradients[~known] == 0).all() and abs(gradients[known]).mean() > 0


def test_train_step_under_vmap_over_learning_rates_is_gradient_descent():
    def run_step(rate):
        options = {"loss": "l2", "optimizer": optax.sgd, "learning_rate": rate}
        state = npp.init_train_state(nn.Dense(3, use_bias=False), KEY, FEATURES, **options)
        return state, *npp.apply_train_step(state, FEATURES, COLORS)

    rates = np.float32([0.1, 0.5])
    before, after, losses = jit_unoptimized(jax.vmap(run_step))(rates)
    kernels = before.weights["params"]["kernel"]
    residuals = FEATURES @ kernels - COLORS
    expected = kernels - rates[:, None, None] * 2 * FEATURES.T @ residuals / COLORS.size
    assert_allclose(after.weights["params"]["kernel"], expected, atol=1e-5)
    assert_allclose(losses, (residuals**2).mean((1, 2)), rtol=1e-5)


def test_training_is_differentiable_with_respect_to_the_learning_rate():
    def compute_final_loss(rate):
        options = {"loss": "adaptive", "optimizer": optax.sgd, "learning_rate": rate}
        state = npp.init_train_state(npp.SnakeMLP((8,)), KEY, FEATURES, **options)
        state, losses = jax.lax.scan(
            lambda state, _: npp.apply_train_step(state, FEATURES, COLORS), state, length=3
        )
        return losses[-1], state.loss_params

    gradient, loss_params = jit_unoptimized(jax.grad(compute_final_loss, has_aux=True))(0.01)
    assert gradient < 0 and jnp.all(loss_params != 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: npp.search_displacements(WALL, HOLE.T), "known has shape"),
        (lambda: npp.search_displacements(WALL[None]), "features has shape"),
        (lambda: npp.encode_coordinates(POINTS, LATTICE), "shape is None"),
        (lambda: npp.encode_coordinates(POINTS, LATTICE[:1], (8, 8)), "periodicity has shape"),
        (lambda: npp.compute_pixel_loss(COLORS, COLORS[:, :1]), "target has"),
        (lambda: npp.compute_pixel_loss(COLORS, COLORS, "l3"), "loss is 'l3'"),
        (lambda: npp.compute_patch_loss(WALL[:8], WALL[:8], None), "at least 16"),
        (lambda: npp.init_train_state(nn.BatchNorm(True), KEY, FEATURES), "batch_stats"),
    ],
)
def test_invalid_arguments_raise_input_error(call, message):
    with pytest.raises(npp.InputError, match=message):
        call()
