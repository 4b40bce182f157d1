"""Usage: python benchmarks/flops.py [STAGE.FIELD=VALUE ...]

Times the stages of both presets on a synthetic image, once compiled, and prints a Markdown table.
A stage's limit is its matrix and convolution FLOPs divided by the FLOP/s of a large matrix product.
"""

import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from npp_jax.cli.process import run_main
from npp_jax.config import FAST, PAPER, Config, override
from npp_jax.geometry.chart import Chart
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.model.rendering import PatternModel
from npp_jax.model.training import (
    FitOverrides,
    TrainingData,
    fit,
    fit_batched,
    init_fit_state,
    run_train_steps,
)
from npp_jax.periodicity.alignment import WARP_FAMILY_COUNT, AlignmentSchedule, align_chart
from npp_jax.periodicity.autocorrelation import compute_autocorrelation
from npp_jax.periodicity.cross_validation import cross_validate_chart
from npp_jax.periodicity.features import FeatureMap, downsample_features, extract_features
from npp_jax.periodicity.perspective import compute_spectral_sharpness
from npp_jax.pipeline.paper.proposal import make_ranking_config, search_ring_lattices
from npp_jax.pipeline.paper.ranking_network import RankingMLP
from npp_jax.pipeline.training import make_training_data
from npp_jax.pretrained.vgg import Vgg
from npp_jax.runtime.compilation import cached_jit

# Page faults at the start of a call can cost as much as a step, so time several steps per call.
_RANKING_STEPS = 60
_FIT_STEPS = 10  # The number of steps that the training loop runs per call.
_SEED = 0


def measure_seconds(function: Callable[[], Any], repeats: int = 2) -> float:
    """Return the minimum duration of `repeats` calls, after one call that compiles."""
    durations = []
    for _ in range(1 + repeats):
        start_time = time.perf_counter()
        jax.block_until_ready(function())
        durations.append(time.perf_counter() - start_time)
    return min(durations[1:])


def measure_flop_rate() -> float:
    """Return the FLOP/s of a large matrix product."""
    rows, weights, product = jnp.ones((8192, 512)), jnp.ones((512, 512)), jax.jit(jnp.dot)
    return 2 * rows.size * 512 / measure_seconds(lambda: product(rows, weights), 20)


def count_network_flops(model: PatternModel, sample_count: int) -> int:
    """Count forward and backward FLOPs. No gradient is propagated to the encoded inputs."""
    layers = model.weights["params"]
    layers = layers.get("SnakeMLP_0", layers)  # The ranking network wraps its layers.
    kernels = [
        layers[f"Dense_{index}"]["kernel"] for index in range(len(layers.keys() - {"lighting"}))
    ]
    forward = sum(kernel.size for kernel in kernels)
    backward = sum(a.shape[1] * b.shape[1] for a, b in itertools.pairwise(kernels))
    return 2 * sample_count * (2 * forward + backward)


def count_vgg_flops(vgg: Vgg, side: int, blocks: int) -> int:
    return sum(
        2 * (side >> level) ** 2 * kernel.size
        for level, block in enumerate(vgg.blocks[:blocks])
        for kernel, _ in block
    )


def count_step_flops(model: PatternModel, data: TrainingData, config: Config) -> float:
    """Count the mean FLOPs of a training step.

    Each pair of patches takes two forward passes and one backward pass, and a fifth of the patches
    also go through LPIPS.
    """
    assert data.patches is not None
    vgg, patch = data.patches.vgg, data.patches.config
    contextual_flops = patch.neighbours * count_vgg_flops(vgg, patch.size, 3)
    lpips_flops = 0.2 * count_vgg_flops(vgg, patch.size, 5)
    network_flops = count_network_flops(model, config.fit.batch + patch.count * patch.size**2)
    return network_flops + 3 * patch.count * (contextual_flops + lpips_flops)


def list_search_stages(
    feature_map: FeatureMap, chart: Chart
) -> dict[str, tuple[Callable, tuple, int]]:
    """Return the function, arguments and loop count of each stage of the default search."""
    schedule = AlignmentSchedule(
        7, np.zeros(2, "f"), 9.0, 1.0, np.full(WARP_FAMILY_COUNT, 0.005, "f"), 0.45
    )
    tilts = np.zeros((24, 2), "f")
    return {
        "24 tilts": (
            jax.vmap(compute_spectral_sharpness, (None, 0)),
            (np.ones((512, 512), "f"), tilts),
            1,
        ),
        "every displacement": (
            compute_autocorrelation,
            (feature_map.features, feature_map.known),
            1,
        ),
        "7 steps of alignment": (align_chart.__wrapped__, (chart, *feature_map[1:3], schedule), 7),
        "1 held-out test": (
            cross_validate_chart.__wrapped__,
            (chart, downsample_features(feature_map)),
            1,
        ),
    }


def main(settings: Sequence[str]) -> int:
    os.environ.pop("NPP_JAX_TRACES", None)  # Startup time is not measured.
    config, key, flop_rate = override(PAPER, settings), jax.random.key(_SEED), measure_flop_rate()
    y, x = np.indices((512, 512))
    image = np.where(
        ((y % 36 < 6) | ((x + y // 36 * 24) % 48 < 6))[..., None], 0.9, [0.6, 0.3, 0.2]
    ).astype(np.float32)
    hole = (abs(x - 256) < 100) & (abs(y - 256) < 100)
    print(f"{jax.devices()[0].device_kind}, {flop_rate / 1e9:.0f} GFLOP/s in a matrix product\n")
    print("| Stage | Seconds | Against | Ratio |\n|---|---|---|---|")

    def print_row(
        stage: str, duration: float, reference_name: str, reference_duration: float
    ) -> None:
        reference = f"{reference_name}, {reference_duration:.3g} s"
        ratio = duration / reference_duration
        print(f"| {stage} | {duration:.3g} | {reference} | {ratio:.2f} |", flush=True)

    brick_chart = make_chart_from_displacements(np.array([[48, 0], [24, 36]]), hole.shape)
    for stage, (function, arguments, loop_count) in list_search_stages(
        extract_features(image, ~hole, hole), brick_chart
    ).items():
        # These stages have few matrix products, so use XLA's count of all operations.
        flop_count = loop_count * jax.jit(function).lower(*arguments).cost_analysis()["flops"]
        duration = measure_seconds(functools.partial(cached_jit(function), *arguments), 5)
        print_row(f"Default search: {stage}", duration, "its limit", flop_count / flop_rate)
    default_data = make_training_data((brick_chart,), image, ~hole, hole, FAST, 0)
    jitted_fit = cached_jit(fit)
    flop_count = count_network_flops(jitted_fit(default_data, key), FAST.fit.steps * FAST.fit.batch)
    print_row(
        "Default fit",
        measure_seconds(lambda: jitted_fit(default_data, key), 5),
        "its limit",
        flop_count / flop_rate,
    )

    print_row(
        "Ring search, 512 x 512",
        measure_seconds(lambda: search_ring_lattices(image, ~hole, config)),
        "the target",
        1,
    )
    charts = tuple(
        make_chart_from_displacements(basis, hole.shape)
        for basis in search_ring_lattices(image, ~hole, config)
    )
    trials = [(chart, _SEED) for chart in charts]

    ranking_config = make_ranking_config(config)
    short_fit_config = dataclasses.replace(ranking_config.fit, steps=_RANKING_STEPS)
    data = make_training_data(charts, image, ~hole, hole, ranking_config, 0)
    network = RankingMLP(config.proposal.widths, image.shape[-1])
    batched_duration = measure_seconds(
        lambda: list(fit_batched(data, trials, short_fit_config, len(trials), network=network)), 1
    )
    flops = count_network_flops(
        init_fit_state(data, key, short_fit_config, FitOverrides(network)).model,
        len(trials) * short_fit_config.steps * short_fit_config.batch,
    )
    stage = f"Ranking {len(trials)} candidates, {_RANKING_STEPS} of {config.proposal.steps} steps"
    print_row(stage, batched_duration, "its limit", flops / flop_rate)
    loop_duration = measure_seconds(
        lambda: [
            fit(data._replace(charts=(chart,)), key, short_fit_config, network=network)
            for chart in charts
        ],
        1,
    )
    print_row(stage, batched_duration, "a loop", loop_duration)

    sweep_data = make_training_data(charts, image, ~hole, hole, FAST, 0)
    batched_duration = measure_seconds(
        lambda: list(fit_batched(sweep_data, trials, FAST.fit, len(trials)))
    )
    loop_duration = measure_seconds(
        lambda: [fit(sweep_data._replace(charts=(chart,)), key, FAST.fit) for chart in charts]
    )
    print_row(f"Sweep of {len(trials)} default fits", batched_duration, "a loop", loop_duration)

    paper_data = make_training_data((brick_chart, *charts), image, ~hole, hole, config, 0)
    state = init_fit_state(paper_data, key, config.fit)
    jax.block_until_ready(run_train_steps(state, paper_data, key, config.fit, 0, 0))
    start_time = time.perf_counter()
    jax.block_until_ready(run_train_steps(state, paper_data, key, config.fit, 0, _FIT_STEPS))
    duration = (time.perf_counter() - start_time) / _FIT_STEPS
    print_row(
        "One step of the fit, patches of 64",
        duration,
        "its limit",
        count_step_flops(state.model, paper_data, config) / flop_rate,
    )
    return 0


if __name__ == "__main__":
    run_main(main)
