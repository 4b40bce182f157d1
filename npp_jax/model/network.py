"""The Snake MLP, and the adapter that lets any other Flax module replace it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.errors import InputError
from npp_jax.model.activations import ACTIVATIONS
from npp_jax.model.encoders.base import NetworkInputs
from npp_jax.types import Array

# Layer names are keys of the model file, and Flax derives each layer's random key from its name.
LIGHTING_LAYER = "lighting"
_DENSE_LAYER = "Dense_{index}"
_ARCHITECTURE_KEYS = {  # Key in a version 1 model file: field of SnakeMLP.
    "widths": "widths",
    "channels": "channels",
    "skip": "skip",
    "second_widths": "second_widths",
    "activation": "activation",
}

_BLACK_LEVEL = -0.7  # The standardized color that is invariant under a change of gain.
_SECOND_SKIP = 2  # The second MLP's layer after which the first MLP's output is concatenated.


class ConcatDense(nn.Module):
    """A linear layer on the concatenation of several arrays.

    Each array is multiplied by its own rows of the kernel, so that the backward pass computes no
    gradient for those that are network inputs.
    """

    width: int
    kernel_init: nn.initializers.Initializer

    @nn.compact
    def __call__(self, arrays: list[jax.Array]) -> jax.Array:
        ends = np.cumsum([array.shape[-1] for array in arrays])
        kernel = self.param("kernel", self.kernel_init, (int(ends[-1]), self.width))
        blocks = jnp.split(kernel, ends[:-1]) if len(arrays) > 1 else [kernel]
        first, *rest = map(jnp.dot, arrays, blocks)
        return sum(rest, first) + self.param("bias", nn.initializers.zeros, (self.width,))


class PatternNetwork(nn.Module):
    """The base of networks that take `NetworkInputs` in place of one array.

    They return standardized colors (N, C), alone or in a tuple with a lighting gain (N, 1).
    """


def split_outputs(outputs: Any) -> tuple[jax.Array, jax.Array]:
    """Return the colors and the lighting gain of a network's `outputs`. The default gain is 1."""
    return outputs if isinstance(outputs, tuple) else (outputs, jnp.ones_like(outputs[..., :1]))


def _apply_lighting(motif: jax.Array, basis: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Add the lighting head to the calling module. Return the lit `motif` and the gain."""
    zeros = nn.initializers.zeros
    head = nn.Dense(1 + motif.shape[-1], use_bias=False, kernel_init=zeros, name=LIGHTING_LAYER)
    lighting = head(basis)  # The log gain, then an offset for each channel.
    gain = jnp.exp(lighting[:, :1])
    return gain * (motif - _BLACK_LEVEL) + _BLACK_LEVEL + lighting[:, 1:], gain


class SnakeMLP(PatternNetwork):
    """An MLP with the activation x + sin(x) ** 2, from (..., D) features to (..., channels).

    The output layer is linear and starts at 0.

    >>> network, features = SnakeMLP(widths=(64, 64), channels=3), np.ones((5, 8))
    >>> network.apply(network.init(jax.random.key(0), features), features).shape
    (5, 3)

    In a fit, it maps `NetworkInputs` to standardized colors (N, C) and a lighting gain (N, 1).
    Lighting is a linear head that scales and offsets the motif. As an input of the hidden layers,
    it causes artifacts far from known pixels. Without lighting inputs, the output is a sigmoid, as
    in the paper.
    """

    widths: tuple[int, ...]
    channels: int = 3
    skip: int = 0  # The layer, from 1, after which the inputs are concatenated; 0 for none.
    second_widths: tuple[int, ...] = ()  # A second MLP, which also takes the secondary inputs.
    activation: str = "snake"

    @nn.compact
    def __call__(self, inputs: NetworkInputs | Array) -> Any:
        if isinstance(inputs, NetworkInputs):
            primary, secondary = [inputs.periodic, inputs.position], inputs.secondary
            lighting = inputs.lighting
        else:
            primary, secondary, lighting = [jnp.asarray(inputs)], (), None
        # The paper's encoder has many high-frequency inputs, for which LeCun's variance of 1 leaves
        # noise in the result.
        variance = 2 if self.activation == "sine" else 1 / 3 if lighting is None else 1
        # A uniform distribution compiles much faster than Flax's default truncated normal.
        uniform = nn.initializers.variance_scaling(variance, "fan_in", "uniform")
        zeros, activation = nn.initializers.zeros, ACTIVATIONS[self.activation]
        layer_count = len(self.widths) + len(self.second_widths) + 1
        names = (_DENSE_LAYER.format(index=index) for index in range(layer_count))

        def apply_mlp(
            arrays: list[jax.Array], widths: tuple[int, ...], skip: int, shortcut: list[jax.Array]
        ) -> list[jax.Array]:
            for layer, width in enumerate(widths, 1):
                output = activation(ConcatDense(width, uniform, name=next(names))(arrays))
                arrays = [output, *shortcut] if layer == skip else [output]
            return arrays

        hidden = apply_mlp(primary, self.widths, self.skip, primary)
        hidden = apply_mlp([*hidden, *secondary], self.second_widths, _SECOND_SKIP, hidden)
        motif = ConcatDense(self.channels, zeros, name=next(names))(hidden)
        if not isinstance(inputs, NetworkInputs):
            return motif
        if lighting is None:
            return split_outputs(nn.sigmoid(motif))
        return _apply_lighting(motif, lighting)


class NetworkAdapter(PatternNetwork):
    """Runs a module from (N, D) to (N, C) on `NetworkInputs`, then any lighting head."""

    network: nn.Module

    @nn.compact
    def __call__(self, inputs: NetworkInputs) -> Any:
        motif = self.network(inputs.concatenate_features())
        return motif if inputs.lighting is None else _apply_lighting(motif, inputs.lighting)


def is_builtin_network(network: nn.Module) -> bool:
    """Return whether `describe_network` determines `network`, so that files can identify it."""
    return type(network) is SnakeMLP


def describe_network(network: nn.Module) -> dict[str, Any]:
    """Return the architecture as a JSON object, with the keys of the model file.

    Raises:
        InputError: `network` is not a `SnakeMLP`.
    """
    if not is_builtin_network(network):
        raise InputError(
            "a model file holds no code, so it cannot store a custom network; "
            "save the model's weights with flax.serialization instead"
        )
    return {key: getattr(network, field) for key, field in _ARCHITECTURE_KEYS.items()}


def restore_network(description: dict[str, Any]) -> SnakeMLP:
    """Invert `describe_network`. Raises KeyError if `description` has an unknown key."""
    fields: dict[str, Any] = {
        _ARCHITECTURE_KEYS[key]: tuple(value) if isinstance(value, list) else value
        for key, value in description.items()
    }
    return SnakeMLP(**fields)
