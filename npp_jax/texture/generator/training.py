"""Joint training of the grouper, the decoder and the discriminator on one image."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax

from npp_jax.config import GeneratorConfig
from npp_jax.model.driver import iterate_intervals, make_divergence_error
from npp_jax.runtime.compilation import cached_jit
from npp_jax.texture.generator.data import GeneratorData
from npp_jax.texture.generator.losses import (
    TrainingExample,
    compute_reconstruction_loss,
    compute_synthesis_loss,
    sample_training_example,
)
from npp_jax.texture.generator.model import GeneratorParams, compute_groups, init_generator_params

# Scales the grouper's learning rate. At a higher rate, the L1 loss regroups the image by color.
_GROUPER_RATE_SCALE = 0.02
_MAX_LOSS_RATIO = 10  # A final loss above this multiple of the first one is a divergence.
_FINAL_STEP_COUNT = 10


def _make_optimizer(config: GeneratorConfig) -> optax.GradientTransformation:
    peak_rate, warmup_steps = config.learning_rate, min(20, config.steps - 1)
    schedule = optax.warmup_cosine_decay_schedule(
        peak_rate / 20, peak_rate, warmup_steps, config.steps, peak_rate / 50
    )
    is_grouper = GeneratorParams(True, decoder=False, phase_offsets=False, discriminator=False)
    return optax.chain(
        optax.flatten(optax.adam(schedule, b1=0.8, b2=0.99)),
        optax.masked(optax.scale(_GROUPER_RATE_SCALE), is_grouper),
    )


@cached_jit
def apply_generator_step(
    params: GeneratorParams,
    opt_state: Any,
    data: GeneratorData,
    batch: list[TrainingExample],
    config: GeneratorConfig,
) -> tuple[Any, Any, jax.Array]:
    """Return `params` and `opt_state` after one optimizer step, and the loss before it."""

    def compute_batch_loss(params: GeneratorParams) -> jax.Array:
        groups = compute_groups(params, data, config)

        def compute_example_loss(example: TrainingExample) -> jax.Array:
            arguments = params, groups, data, example, config
            return compute_reconstruction_loss(*arguments) + compute_synthesis_loss(*arguments)

        if len(batch) == 1:
            return compute_example_loss(batch[0])
        return jax.vmap(compute_example_loss)(
            jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *batch)
        ).mean()

    loss, gradients = jax.value_and_grad(compute_batch_loss)(params)
    updates, opt_state = _make_optimizer(config).update(gradients, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss


def iterate_generator_training(
    data: GeneratorData, config: GeneratorConfig
) -> Iterator[tuple[GeneratorParams, int]]:
    """Train from a fixed seed, yielding `(params, step)` periodically and after the last step.

    Raises:
        InputError: If training diverges.
    """
    rng = np.random.default_rng(0)
    params = init_generator_params(data, rng, config)
    opt_state = jax.jit(_make_optimizer(config).init)(params)
    losses, setting_name = [], "generator.learning_rate"

    # A Python loop, because on a CPU convolution gradients are much slower inside `lax.scan`.
    def run_steps(state: Any, steps: range) -> tuple[Any, GeneratorParams]:
        for _ in steps:
            batch = [sample_training_example(rng, data, config) for _ in range(config.batch)]
            *state, loss = apply_generator_step(state[0], state[1], data, batch, config=config)
            losses.append(loss)
        if steps.stop == config.steps:  # Earlier spikes can decay with the learning rate.
            final_loss = np.median(losses[-_FINAL_STEP_COUNT:])
            if final_loss > _MAX_LOSS_RATIO * losses[0]:
                raise make_divergence_error(config.steps, setting_name)
        return state, state[0]

    intervals = iterate_intervals(run_steps, (params, opt_state), range(config.steps), setting_name)
    return ((state[0], step_count) for state, step_count in intervals)
