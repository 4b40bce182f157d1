"""One optimizer step of any Flax network on a batch of features. Every fit is a loop of these."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from npp_jax.errors import InputError
from npp_jax.model.losses import PixelLoss, compute_pixel_loss
from npp_jax.model.network import split_outputs
from npp_jax.types import Array

# An optimizer, or a function such as `optax.adam` that makes one from a learning rate.
type Optimizer = optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]

_DEFAULT_LEARNING_RATE = 1e-3


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainState:
    """A network in training. It is a pytree whose last three fields are static."""

    weights: Any  # The Flax variables of `network`.
    loss_params: jax.Array | None  # (2, C): the adaptive loss's alpha and scale, or None.
    opt_state: Any
    learning_rate: ArrayLike | None  # None if `optimizer` already has one.
    network: nn.Module = dataclasses.field(metadata={"static": True})
    loss: PixelLoss = dataclasses.field(metadata={"static": True})
    optimizer: Optimizer = dataclasses.field(metadata={"static": True})


def resolve_optimizer(
    optimizer: Optimizer, learning_rate: Any, default_rate: Any = _DEFAULT_LEARNING_RATE
) -> optax.GradientTransformation:
    """Return `optimizer` or, if it is a function, its result for `learning_rate`.

    Raises:
        InputError: `optimizer` has another type, or has its own rate and `learning_rate` is set.
    """
    if callable(optimizer):
        return optimizer(default_rate if learning_rate is None else learning_rate)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(f"optimizer is {optimizer!r}; expected an optax.GradientTransformation")
    if learning_rate is not None:
        raise InputError(
            "optimizer already has a learning rate; to set another, pass a function of the rate, "
            "such as optimizer=optax.adam"
        )
    return optimizer


def init_train_state(
    network: nn.Module,
    key: Array,
    features: Any,
    *,
    loss: PixelLoss = "charbonnier",
    optimizer: Optimizer = optax.adam,
    learning_rate: ArrayLike | None = None,
) -> TrainState:
    """Return the state before the first step. Works under `jit` and `vmap`.

    Args:
        network: Maps (N, D) features to (N, C) colors. Its only variables are "params".
        key: Seeds the initial weights.
        features: (N, D) example inputs, which determine the shapes of the weights.
        loss: A name or a function, as in `compute_pixel_loss`.
        optimizer: An optax optimizer, or a function that makes one from `learning_rate`.
        learning_rate: A scalar, which may be traced. The default is 0.001.

    Raises:
        InputError: `network` has other variables, or `optimizer` is invalid.
    """
    outputs, weights = network.init_with_output(jnp.asarray(key), features)
    if collections := sorted(weights.keys() - {"params"}):
        raise InputError(f"network has the variable collections {collections}; expected params")
    channel_count = split_outputs(outputs)[0].shape[-1]
    loss_params = jnp.zeros((2, channel_count)) if loss == "adaptive" else None
    opt_state = resolve_optimizer(optimizer, learning_rate).init((weights, loss_params))
    return TrainState(weights, loss_params, opt_state, learning_rate, network, loss, optimizer)


def apply_train_step(
    state: TrainState,
    features: Any,
    target: Array,
    *,
    pixel_weight: float = 1.0,
    extra_loss: Callable[[Any], jax.Array] | None = None,
) -> tuple[TrainState, jax.Array]:
    """Return the updated state, and the loss before the update.

    Works under `jit`, `vmap`, `grad` and `lax.scan`.

    Args:
        state: From `init_train_state` or the previous step.
        features: (N, D) inputs of the network.
        target: (N, C) expected outputs.
        pixel_weight: The factor of the pixel loss. It is static, and 0 skips that loss.
        extra_loss: Maps the weights to a scalar that is added, such as a patch loss.
    """

    def compute_loss(params: tuple) -> jax.Array:
        weights, loss_params = params
        loss = jnp.zeros(())
        if pixel_weight:
            predicted, _ = split_outputs(state.network.apply(weights, features))
            loss += pixel_weight * compute_pixel_loss(predicted, target, state.loss, loss_params)
        return loss if extra_loss is None else loss + extra_loss(weights)

    params = state.weights, state.loss_params
    loss, gradient = jax.value_and_grad(compute_loss)(params)
    optimizer = resolve_optimizer(state.optimizer, state.learning_rate)
    updates, opt_state = optimizer.update(gradient, state.opt_state, params)
    weights, loss_params = optax.apply_updates(params, updates)
    state = dataclasses.replace(
        state, weights=weights, loss_params=loss_params, opt_state=opt_state
    )
    return state, loss
