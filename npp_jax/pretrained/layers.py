"""The layers that the vision transformers share. Parameters keep their checkpoint's names."""

import jax
import numpy as np

type Params = dict[str, jax.Array]


def extract_params(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Return the arrays under `prefix`, with matrices transposed to (in, out)."""
    return {
        name.removeprefix(prefix): array.T if array.ndim == 2 else array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def apply_dense(params: Params, name: str, tokens: jax.Array) -> jax.Array:
    """Apply the linear layer `name` to the last axis of `tokens`."""
    return tokens @ params[f"{name}.weight"] + params[f"{name}.bias"]


def apply_layer_norm(
    params: Params, name: str, tokens: jax.Array, epsilon: float = 1e-6
) -> jax.Array:
    """Apply the layer normalization `name` to the last axis of `tokens`."""
    variance = tokens.var(-1, keepdims=True)
    standardized = jax.nn.standardize(tokens, variance=variance, epsilon=epsilon)
    return standardized * params[f"{name}.weight"] + params[f"{name}.bias"]


def apply_gelu(x: jax.Array) -> jax.Array:
    """Return the exact GELU. `jax.nn.gelu` uses `erfc`, which is slower on a CPU."""
    return x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5))
