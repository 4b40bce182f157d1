"""Optimization of a pattern model.

A step depends only on the state, the data, the PRNG key and the step index. So a fit can run as one
program (`fit`) or in intervals (`iterate_training`), and can resume from any step.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from npp_jax.config import FAST, Config, FitConfig
from npp_jax.errors import InputError
from npp_jax.geometry.chart import Chart
from npp_jax.model.driver import has_diverged, iterate_intervals, make_divergence_error
from npp_jax.model.encoders import ENCODERS
from npp_jax.model.losses import PixelLoss
from npp_jax.model.network import (
    NetworkAdapter,
    PatternNetwork,
    SnakeMLP,
    is_builtin_network,
    split_outputs,
)
from npp_jax.model.objective import TrainingData, compute_extra_loss
from npp_jax.model.patches import schedule_patches
from npp_jax.model.rendering import PatternModel
from npp_jax.model.steps import (
    Optimizer,
    TrainState,
    apply_train_step,
    init_train_state,
    resolve_optimizer,
)
from npp_jax.types import Array

# Stored in checkpoints. Increment it with any change to the encoders, network, losses or optimizer
# after which an earlier `FitState` cannot be resumed.
METHOD_REVISION = 1

_TENFOLD_DECAY_STEPS = 50_000  # The exponential schedule decays by 10x over this many steps.
_FINAL_RATE_FRACTION = 0.02  # The cosine schedule's final rate over its initial rate.


class FitState(NamedTuple):
    """Everything that changes during a fit."""

    model: PatternModel
    loss_params: jax.Array | None  # (2, C): the adaptive loss's alpha and scale, or None.
    opt_state: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FitOverrides:
    """The keyword arguments of `fit`. Each that is not None replaces a part of `FitConfig`."""

    network: nn.Module | None = dataclasses.field(default=None, metadata={"static": True})
    loss: PixelLoss | None = dataclasses.field(default=None, metadata={"static": True})
    optimizer: Optimizer | None = dataclasses.field(default=None, metadata={"static": True})
    learning_rate: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.network, nn.Module | None):
            raise InputError(f"network is {self.network!r}; expected a flax.linen.Module instance")

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())


NO_OVERRIDES = FitOverrides()


def make_learning_rate_schedule(config: FitConfig, initial_rate: Any = None) -> optax.Schedule:
    """Return the schedule that `config.decay` names, by default from `config.learning_rate`."""
    rate = config.learning_rate if initial_rate is None else initial_rate
    if config.decay == "exponential":
        return optax.exponential_decay(rate, _TENFOLD_DECAY_STEPS, 0.1)
    return optax.cosine_decay_schedule(rate, config.steps, _FINAL_RATE_FRACTION)


def _make_optimizer(config: FitConfig, overrides: FitOverrides) -> optax.GradientTransformation:
    schedule = make_learning_rate_schedule(config, overrides.learning_rate)
    if overrides.optimizer is None:
        # `files.checkpoints` unpacks the state of this optimizer by position.
        return optax.adamw(schedule, b2=config.beta2, weight_decay=config.weight_decay)
    explicit_schedule = None if overrides.learning_rate is None else schedule
    return resolve_optimizer(overrides.optimizer, explicit_schedule, schedule)


def _make_network(config: FitConfig, network: nn.Module | None, channel_count: int) -> nn.Module:
    if network is None:
        return SnakeMLP(
            config.widths, channel_count, config.skip, config.second_widths, config.activation
        )
    return network if isinstance(network, PatternNetwork) else NetworkAdapter(network)


def select_monitored_weights(model: PatternModel) -> Any:
    """Return the values with which `has_diverged` checks `model`."""
    if is_builtin_network(model.network):
        return model.weights
    # The scale of a custom network's weights is unknown, so only non-finite ones count.
    return jax.tree.map(lambda leaf: np.where(np.isfinite(leaf), 0, np.nan), model.weights)


@functools.partial(jax.jit, static_argnames="config")
def init_fit_state(
    data: TrainingData, key: jax.Array, config: FitConfig, overrides: FitOverrides = NO_OVERRIDES
) -> FitState:
    """Return the state before the first step. Raises InputError if an override is invalid."""
    encoder, mean, spread = ENCODERS[data.encoder_name].create(
        data.charts, data.pixels, key, config
    )
    chart, network = data.charts[0], _make_network(config, overrides.network, len(mean))
    inputs = encoder.encode(chart, jnp.zeros((1, 2)))
    loss, optimizer = overrides.loss or config.pixel_loss, _make_optimizer(config, overrides)
    state = init_train_state(network, key, inputs, loss=loss, optimizer=optimizer)
    if overrides.network is not None:
        shape = split_outputs(network.apply(state.weights, inputs))[0].shape
        if shape != (1, len(mean)):
            raise InputError(
                f"network maps 1 point to shape {shape}; expected {(1, len(mean))}, "
                "with one column per color channel of the image"
            )
    model = PatternModel(chart, encoder, state.weights, mean, spread, network, data.image_size)
    return FitState(model, state.loss_params, state.opt_state)


@functools.partial(jax.jit, static_argnames="config")
def run_train_steps(
    state: FitState,
    data: TrainingData,
    key: Array,
    config: FitConfig,
    start: int,
    stop: int,
    overrides: FitOverrides = NO_OVERRIDES,
) -> FitState:
    """Return the state after the steps in `range(start, stop)`, at one patch size."""
    model = state.model
    sample_batch = model.encoder.make_sampler(
        model.chart, data.pixels, model.mean, model.spread, config.batch
    )

    def run_step(step: Array, train_state: TrainState) -> TrainState:
        pixel_key, patch_key = jax.random.split(jax.random.fold_in(key, step))
        return apply_train_step(
            train_state,
            *sample_batch(step, pixel_key),
            pixel_weight=config.pixel_weight,
            extra_loss=lambda weights: compute_extra_loss(weights, model, data.patches, patch_key),
        )[0]

    initial = TrainState(
        weights=model.weights,
        loss_params=state.loss_params,
        opt_state=state.opt_state,
        learning_rate=None,
        network=model.network,
        loss=overrides.loss or config.pixel_loss,
        optimizer=_make_optimizer(config, overrides),
    )
    final = jax.lax.fori_loop(start, stop, run_step, initial)
    model = dataclasses.replace(model, weights=final.weights)
    return FitState(model, final.loss_params, final.opt_state)


def _run_scheduled_steps(
    state: FitState,
    data: TrainingData,
    key: Array,
    config: FitConfig,
    steps: range,
    overrides: FitOverrides,
) -> FitState:
    """Return the state after `steps`, each at the patch size that the schedule assigns to it."""
    for stage_steps, patches in schedule_patches(data.patches, config.steps):
        start, stop = max(stage_steps.start, steps.start), min(stage_steps.stop, steps.stop)
        if start < stop:
            stage_data = data._replace(patches=patches)
            state = run_train_steps(state, stage_data, key, config, start, stop, overrides)
    return state


@functools.partial(jax.jit, static_argnames="config")
def _run_fit(
    data: TrainingData, key: Array, config: FitConfig, overrides: FitOverrides
) -> PatternModel:
    state = init_fit_state(data, key, config, overrides)
    return _run_scheduled_steps(state, data, key, config, range(config.steps), overrides).model


def _resolve_config(data: TrainingData, config: Config | FitConfig | None) -> FitConfig:
    """Return the `FitConfig` to fit `data` with. Raises InputError if `config` contradicts it."""
    if config is None:
        return data.config or FAST.fit
    if isinstance(config, FitConfig):
        return config
    if not isinstance(config, Config):
        raise InputError(f"config is {config!r}; expected a Config, such as FAST")
    patch_weight = data.patches.config.weight if data.patches else 0.0
    if (config.fit.encoder, config.patch.weight) != (data.encoder_name, patch_weight):
        raise InputError(
            f"config has fit.encoder={config.fit.encoder} and patch.weight={config.patch.weight}, "
            f"but problem has {data.encoder_name} and {patch_weight}; pass config to prepare too"
        )
    return config.fit


def fit(
    problem: TrainingData,
    key: Array,
    config: Config | FitConfig | None = None,
    *,
    network: nn.Module | None = None,
    loss: PixelLoss | None = None,
    optimizer: Optimizer | None = None,
    learning_rate: ArrayLike | None = None,
) -> PatternModel:
    """Fit a pattern model in one compiled program. Works under `jit` and `vmap`.

    Args:
        problem: The training data, from `prepare`. It determines the encoder and the patch loss.
        key: Seeds the initial weights and the sampling on the device.
        config: The settings, or their `fit` field. By default, those that `prepare` was given.
        network: A Flax module from (N, D) features to (N, C) standardized colors. A subclass of
            `PatternNetwork` receives `NetworkInputs` instead.
        loss: The pixel loss: a function of (N, C) standardized (predicted, target) colors.
        optimizer: An optax optimizer, or a function such as `optax.adam`, which receives the
            learning rate schedule.
        learning_rate: Replaces `fit.learning_rate`. It may be traced.

    Raises:
        InputError: An argument is invalid, or `config` contradicts `problem`.
    """
    overrides = FitOverrides(network, loss, optimizer, learning_rate)
    return _run_fit(problem, key, _resolve_config(problem, config), overrides)


def iterate_training(
    state: FitState,
    start: int,
    data: TrainingData,
    key: Array,
    config: FitConfig,
    overrides: FitOverrides = NO_OVERRIDES,
) -> Iterator[tuple[FitState, int]]:
    """Run the steps of `fit` from index `start`. Yield (state, completed step count) per interval.

    Raises:
        InputError: If training diverges.
    """

    def run_steps(state: FitState, steps: range) -> tuple[FitState, Any]:
        state = _run_scheduled_steps(state, data, key, config, steps, overrides)
        return state, select_monitored_weights(state.model)

    setting_name = name_learning_rate(overrides)
    return iterate_intervals(run_steps, state, range(start, config.steps), setting_name)


def name_learning_rate(overrides: FitOverrides) -> str:
    """Return the name of the setting that a divergence error should tell the user to lower."""
    has_own_rate = isinstance(overrides.optimizer, optax.GradientTransformation)
    return "the learning rate of optimizer" if has_own_rate else "fit.learning_rate"


@functools.partial(jax.jit, static_argnames="config")
def _fit_stacked(
    data: TrainingData, seeds: Array, config: FitConfig, overrides: FitOverrides
) -> PatternModel:
    """Map a fit over the leading axis of `data.charts`, `seeds` and any learning rates."""

    def fit_trial(charts: tuple[Chart, ...], seed: Array, overrides: FitOverrides) -> PatternModel:
        return _run_fit(data._replace(charts=charts), jax.random.key(seed), config, overrides)

    return jax.vmap(fit_trial)(data.charts, seeds, overrides)


def fit_batched(
    data: TrainingData,
    trials: Sequence[tuple[Chart, int]],
    config: FitConfig,
    chunk: int,
    *,
    network: nn.Module | None = None,
    loss: PixelLoss | None = None,
    optimizer: Optimizer | None = None,
    learning_rates: Sequence[float] | None = None,
    allow_divergence: bool = False,
) -> Iterator[PatternModel]:
    """Yield a model for each (chart, seed) of `trials`, fitting at most `chunk` at a time.

    `learning_rates` has one rate per trial. `network`, `loss` and `optimizer` are as in `fit`.

    Raises:
        InputError: If a fit diverges, unless `allow_divergence` is true.
    """
    rates = [None] * len(trials) if learning_rates is None else map(np.float32, learning_rates)
    rows = list(zip(trials, rates, strict=True))
    # Use the fewest batches that `chunk` allows, and the smallest `batch_size` for that count.
    # The last batch is padded to `batch_size`, so that all batches share one compilation.
    batch_size = math.ceil(len(rows) / math.ceil(len(rows) / chunk))
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        padding = [batch[0]] * (batch_size - len(batch))
        # Stack the rows into one whose leaves have a leading batch axis.
        (charts, seeds), rate = jax.tree.map(lambda *leaves: np.stack(leaves), *batch, *padding)
        overrides = FitOverrides(network, loss, optimizer, rate)
        models = _fit_stacked(data._replace(charts=(charts,)), seeds, config, overrides)
        models = jax.device_get(models)
        if not allow_divergence and has_diverged(select_monitored_weights(models)):
            raise make_divergence_error(config.steps, name_learning_rate(overrides))
        for index in range(len(batch)):
            yield jax.tree.map(lambda leaf, index=index: leaf[index], models)
