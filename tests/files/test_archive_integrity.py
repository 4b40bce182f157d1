"""Corrupt model files and checkpoints, and the files that `save_model` may replace."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from tiny import HOLE, LATTICE, WALL

from npp_jax import FAST, InputError, load_model, save_model
from npp_jax.files.archive import read_archive, serialize_archive
from npp_jax.files.checkpoints import load_checkpoint, save_checkpoint
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.model.training import init_fit_state
from npp_jax.pipeline.training import make_training_data

MODEL_PATH = Path(__file__).parents[1] / "data/harmonics-v1.npp"


@pytest.fixture(scope="module")
def model():
    return load_model(MODEL_PATH)


@pytest.fixture(scope="module")
def state():
    charts = (make_chart_from_displacements(LATTICE, HOLE.shape),)
    data = make_training_data(charts, WALL / np.float32(255), ~HOLE, HOLE, FAST, 0)
    return init_fit_state(data, jax.random.key(0), FAST.fit)


def write_without_checksum(path, metadata, arrays):
    """Write an archive as release 0.1.0 did."""
    save_file(arrays, path, {"npp_jax": json.dumps(metadata)})


def flip_bits(path, seed=0, count=20):
    """Yield after each rewrite of `path` with one bit flipped in its array data."""
    content = path.read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    for index in np.random.default_rng(seed).integers(data_start, len(content), count):
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        yield


def test_flipped_bit_in_model_arrays_is_detected(model, tmp_path):
    save_model(path := tmp_path / "a.npp", model)
    for _ in flip_bits(path):
        with pytest.raises(InputError, match=r"a\.npp.*damaged"):
            load_model(path)


def test_flipped_bit_in_checkpoint_arrays_is_detected(state, tmp_path):
    save_checkpoint(path := tmp_path / "a.checkpoint", state, 0)
    for _ in flip_bits(path):
        with pytest.raises(InputError, match=r"a\.checkpoint.*damaged"):
            load_checkpoint(path, state)


@pytest.mark.parametrize(("old", "new"), [(b"[128, 96]", b"[129, 96]"), (b"checksum", b"checksun")])
def test_altered_header_is_detected(model, tmp_path, old, new):
    save_model(path := tmp_path / "a.npp", model)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("0/weights/params/Dense_0/kernel", np.nan),
        ("0/weights/params/Dense_0/kernel", 1e20),
        ("0/mean", np.inf),
        ("0/scale", 0),
        ("0/charts/0/frame", 0),
        ("size", [0, 96]),
        ("size", [10**12, 10**12]),
        ("size", [128.5, 96]),
    ],
)
def test_invalid_value_in_model_without_checksum_is_detected(tmp_path, key, value):
    metadata, arrays = read_archive(MODEL_PATH, "model", 1)
    if key in metadata:
        metadata[key] = value
    else:
        arrays[key] = np.full_like(arrays[key], value)
    write_without_checksum(tmp_path / "a.npp", metadata, arrays)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "a.npp")


@pytest.mark.parametrize("fault", ["nan", "dtype", "steps"])
def test_invalid_value_in_checkpoint_without_checksum_is_detected(state, tmp_path, fault):
    save_checkpoint(path := tmp_path / "a.checkpoint", state, 0)
    metadata, arrays = read_archive(path, "checkpoint", 1)
    if fault == "steps":
        metadata["steps"] = 10**9
    else:
        arrays["0"] = arrays["0"] * np.nan if fault == "nan" else arrays["0"].view(np.int32)
    write_without_checksum(path, metadata, arrays)
    with pytest.raises(InputError, match="delete it"):
        load_checkpoint(path, state)


def test_other_safetensors_metadata_is_ignored(model, tmp_path):
    save_model(path := tmp_path / "a.npp", model)
    with safe_open(path, "np") as file:
        metadata = file.metadata() | {"provenance": "text"}
    save_file(read_archive(path, "model", 1)[1], path, metadata)
    assert load_model(path).size == model.size


@pytest.mark.parametrize("content", [b"a photo", serialize_archive("checkpoint", 1, {}, {})])
def test_save_model_keeps_another_file_unless_overwrite_is_set(model, tmp_path, content):
    (path := tmp_path / "a.npp").write_bytes(content)
    with pytest.raises(InputError, match="overwrite=True"):
        save_model(path, model)
    assert path.read_bytes() == content
    save_model(path, model, overwrite=True)
    assert load_model(path).size == model.size


@pytest.mark.parametrize("is_empty", [True, False])
def test_save_model_replaces_a_model_or_an_empty_file(model, tmp_path, is_empty):
    (path := tmp_path / "a.npp").write_bytes(b"" if is_empty else MODEL_PATH.read_bytes())
    save_model(path, model._replace(size=(64, 48)))
    assert load_model(path).size == (64, 48)
