"""Every ablation's flag file trains the MLP, to other weights than the full method's."""

import dataclasses
import functools
from pathlib import Path

import jax
import numpy as np
import pytest
import tiny
from tiny import HOLE, LATTICE, WALL

from npp_jax import PAPER, fit, override
from npp_jax.cli.options import parse_options
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.model.training import init_fit_state
from npp_jax.pipeline.training import make_training_data

CONFIG_DIRECTORY = Path(__file__).parents[3] / "configs"
ABLATIONS = sorted(path.stem for path in CONFIG_DIRECTORY.glob("ablations/*.flags"))
PATCH_LOSS_ABLATIONS = {
    "patch_only",
    "pixel_random",
    "lpips_for_contextual",
    "contextual_for_lpips",
    "pixel_only",
}


def load_config(name):
    return parse_options(
        ["--image=a", "--output=b", f"--flagfile={CONFIG_DIRECTORY / name}.flags"]
    ).config


@functools.cache
def train_mlp(config):
    """Return the output layer's kernel, after asserting that every MLP layer was trained."""
    config = override(config, ["fit.weight_decay=0"])  # Decay changes weights with no gradient.
    charts = tuple(
        make_chart_from_displacements(multiple * LATTICE, HOLE.shape) for multiple in range(1, 6)
    )
    data = make_training_data(charts, WALL / np.float32(255), ~HOLE, HOLE, config, 0)
    if patches := data.patches:
        shallow_vgg = patches.vgg._replace(blocks=[block[:1] for block in patches.vgg.blocks])
        data = data._replace(patches=dataclasses.replace(patches, vgg=shallow_vgg))

    @tiny.jit_unoptimized
    def compute_weights(data, key):
        models = init_fit_state(data, key, config.fit).model, fit(data, key, config.fit)
        return [model.weights["params"] for model in models]

    initial, trained = jax.device_get(compute_weights(data, jax.random.key(0)))
    for index in range(len(config.fit.widths) + len(config.fit.second_widths) + 1):
        kernel = trained[f"Dense_{index}"]["kernel"]
        assert np.isfinite(kernel).all()
        assert np.abs(kernel - initial[f"Dense_{index}"]["kernel"]).max() > 1e-3
    return kernel


@pytest.fixture(scope="module")
def small_settings(tmp_path_factory):
    directory = tiny.write_vgg(tmp_path_factory.mktemp("weights"))
    return [*tiny.SETTINGS, "fit.steps=8", "fit.skip=0", f"weights.folder={directory}"]


def test_flag_files_are_distinct_and_the_full_method_is_the_preset():
    assert len({load_config(f"ablations/{name}") for name in ABLATIONS}) == len(ABLATIONS) == 13
    assert load_config("ablations/full") == PAPER
    assert load_config("reduced").proposal == PAPER.proposal


@pytest.mark.parametrize("name", [name for name in ABLATIONS if name != "full"])
def test_ablation_changes_the_trained_weights(name, small_settings):
    # Each ablation compiles again, so the part of the method that it does not change is disabled.
    if name in PATCH_LOSS_ABLATIONS:
        settings = [*small_settings, "fit.periodicities=0", "fit.second_widths=()"]
    else:
        settings = [*small_settings, "patch.weight=0"]
    full = train_mlp(override(PAPER, settings))
    ablated = train_mlp(override(load_config(f"ablations/{name}"), settings))
    assert not np.array_equal(ablated, full)


def test_patch_loss_alone_trains_the_default_mlp(small_settings):
    settings = [*small_settings, "fit.second_widths=()", "fit.pixel_weight=0"]
    assert train_mlp(override(load_config("perceptual"), settings)).any()
