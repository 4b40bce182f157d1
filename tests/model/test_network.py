"""The activations and the MLP, against NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from tiny import jit_unoptimized

from npp_jax import PAPER
from npp_jax.model.activations import sine, snake
from npp_jax.model.encoders.base import NetworkInputs
from npp_jax.model.network import SnakeMLP


@pytest.mark.parametrize(
    ("activation", "reference", "derivative"),
    [(snake, lambda x: x + np.sin(x) ** 2, lambda x: 1 + np.sin(2 * x)), (sine, np.sin, np.cos)],
)
def test_activation_values_and_gradients_match_numpy(activation, reference, derivative):
    x = np.r_[np.linspace(-20, 20, 401), 1e-6, -1e-3].astype("f")
    values, gradients = jit_unoptimized(jax.vmap(jax.value_and_grad(activation)))(x)
    assert_allclose(values, reference(x), atol=1e-5)
    assert_allclose(gradients, derivative(x), atol=1e-5)


def test_paper_network_has_the_published_layers_and_skip_connections():
    rng, config = np.random.default_rng(0), PAPER.fit
    periodic, position, *secondary = (
        rng.normal(size=(4, width)).astype("f") for width in (420, 42, 462, 462)
    )
    inputs = NetworkInputs(periodic, position, secondary=tuple(secondary))
    network = SnakeMLP(config.widths, 3, config.skip, config.second_widths)
    shapes = jax.eval_shape(network.init, jax.random.key(0), inputs)
    weights = jax.tree.map(lambda leaf: rng.normal(0, 0.02, leaf.shape).astype("f"), shapes)
    layers = (weights["params"][f"Dense_{index}"] for index in range(13))

    def apply_dense(width, *arrays):
        layer = next(layers)
        assert len(layer["bias"]) == width
        return np.hstack(arrays) @ layer["kernel"] + layer["bias"]

    def apply_mlp(widths, *arrays):
        for width in widths:
            x = apply_dense(width, *arrays)
            arrays = [x + np.sin(x) ** 2]
        return arrays[0]

    first = apply_mlp([512] * 4, apply_mlp([512] * 5, periodic, position), periodic, position)
    second = apply_mlp([256], apply_mlp([512, 512], first, *secondary), first)
    expected = 1 / (1 + np.exp(-apply_dense(3, second)))
    assert_allclose(jit_unoptimized(network.apply)(weights, inputs)[0], expected, atol=1e-5)
