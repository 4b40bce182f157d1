"""Checkpoints: the training state of one fit, in a file named by a hash of the fit's inputs.

Version 1 stores the arrays under the keys "0", "1", ... in the order of `_list_state_arrays`. The
file name does not depend on `METHOD_REVISION`, so a run finds and reports an outdated checkpoint.
"""

import contextlib
import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from npp_jax.config import Config
from npp_jax.errors import InputError
from npp_jax.files.archive import read_archive, read_archive_metadata, serialize_archive
from npp_jax.files.array_keys import get_arrays, restore_record
from npp_jax.geometry.chart import WARP_MODES, Chart
from npp_jax.model.driver import has_diverged
from npp_jax.model.objective import TrainingData
from npp_jax.model.training import METHOD_REVISION, FitState
from npp_jax.runtime.atomic_write import write_atomically

_KIND, _VERSION = "checkpoint", 1
_METADATA_KEYS = ("steps", "method_revision", "is_legacy")
_CHART_SHAPES = {  # In file order.
    "frame": (2, 2),
    "warp": (WARP_MODES, WARP_MODES, 2),
    "homography": (3, 3),
    "repeats": (2,),
    "folds": (),
}
# The settings text that `compute_checkpoint_name` hashes before the arrays. Any edit changes every
# file name, so existing checkpoints would no longer be found.
_HASHED_SETTINGS_TEMPLATE = (
    "1 (FitConfig(encoder={fit.encoder!r}, harmonics={fit.harmonics!r}, "
    "periodicities={fit.periodicities!r}, offsets={fit.offsets!r}, "
    "frequencies={fit.frequencies!r}, widths={fit.widths!r}, skip={fit.skip!r}, "
    "second_widths={fit.second_widths!r}, activation={fit.activation!r}, "
    "pixel_loss={fit.pixel_loss!r}, pixel_weight={fit.pixel_weight!r}, steps={fit.steps!r}, "
    "batch={fit.batch!r}, learning_rate={fit.learning_rate!r}, decay={fit.decay!r}, "
    "beta2={fit.beta2!r}, weight_decay={fit.weight_decay!r}), "
    "PatchConfig(weight={patch.weight!r}, size={patch.size!r}, count={patch.count!r}, "
    "neighbours={patch.neighbours!r}, sampling={patch.sampling!r}, loss={patch.loss!r}, "
    "loss_weight={patch.loss_weight!r}, own_loss={patch.own_loss!r}, "
    "own_weight={patch.own_weight!r}, halve_every={patch.halve_every!r}), {seed!r})"
)


class LegacyCheckpoint(NamedTuple):
    """The checkpoint of a fit that release 0.1.0 started."""

    path: Path
    step_count: int
    charts: tuple[Chart, ...]  # Those that the model encodes, best first.


def _is_legacy(path: Path) -> bool:
    metadata = read_archive_metadata(path)
    return "steps" in metadata and metadata.get("is_legacy", "method_revision" not in metadata)


def _restore_charts(arrays: dict[str, np.ndarray]) -> tuple[Chart, ...]:
    """Return the charts with which the `arrays` of a checkpoint start."""
    charts = []
    for start in range(0, len(arrays), len(_CHART_SHAPES)):
        fields = {key: arrays.get(str(i), ()) for i, key in enumerate(_CHART_SHAPES, start)}
        if {key: np.shape(array) for key, array in fields.items()} != _CHART_SHAPES:
            break
        charts.append(restore_record(Chart, fields))
    return tuple(charts)


def list_legacy_checkpoints(directory: Path) -> list[LegacyCheckpoint]:
    """Return the legacy checkpoints in `directory`, oldest first. A damaged one has no charts."""
    checkpoints = []
    paths = filter(_is_legacy, directory.glob("*.checkpoint"))
    for path in sorted(paths, key=lambda path: path.stat().st_mtime):
        checkpoint = LegacyCheckpoint(path, 0, ())
        with contextlib.suppress(InputError, TypeError, ValueError):
            metadata, arrays = read_archive(path, _KIND, _VERSION, _METADATA_KEYS)
            checkpoint = LegacyCheckpoint(path, int(metadata["steps"]), _restore_charts(arrays))
        checkpoints.append(checkpoint)
    return checkpoints


def _list_arrays(*records: object) -> list[Any]:
    """Return the arrays of each of `records`, in the order of `get_arrays`."""
    return [array for record in records for array in get_arrays(record).values()]


def _list_state_arrays(state: FitState) -> list[Any]:
    """Return the leaves of `state` in file order. Weights are sorted by their keys."""
    # `optax.adamw` chains three transformations: Adam, weight decay (stateless) and the schedule.
    model, (adam_state, _, schedule_state) = state.model, state.opt_state
    return jax.tree.leaves(
        [
            _list_arrays(model.chart, *model.encoder.secondary_charts, model.encoder),
            [model.weights, model.mean, model.spread, state.loss_params],
            [adam_state.count, adam_state.mu, adam_state.nu, schedule_state.count],
        ]
    )


def compute_checkpoint_name(data: TrainingData, config: Config, seed: int) -> str:
    """Return a file name that hashes every input of a fit, so that fits can share a directory."""
    settings = _HASHED_SETTINGS_TEMPLATE.format(fit=config.fit, patch=config.patch, seed=seed)
    digest, arrays = hashlib.sha256(settings.encode()), _list_arrays(*data.charts, data.pixels)
    if patches := data.patches:
        arrays += jax.tree.leaves(
            [_list_arrays(patches.image), patches.vgg.blocks, patches.vgg.lpips_weights]
        )
    for array in map(np.asarray, arrays):
        digest.update(str(array.shape).encode() + array.tobytes())
    return f"{digest.hexdigest()[:24]}.checkpoint"


def save_checkpoint(path: Path, state: FitState, step_count: int) -> None:
    """Write the `state` after `step_count` steps to `path` atomically."""
    arrays = {str(index): array for index, array in enumerate(_list_state_arrays(state))}
    metadata = {"steps": step_count, "method_revision": METHOD_REVISION}
    if _is_legacy(path):  # It must still be found after another interruption.
        metadata["is_legacy"] = True
    write_atomically(path, serialize_archive(_KIND, _VERSION, metadata, arrays))


def load_checkpoint(path: Path, initial_state: FitState) -> tuple[FitState, int]:
    """Return the saved state and its step count, or `initial_state` and 0 if there is no file.

    Raises:
        InputError: If the file is damaged, has other shapes than `initial_state`, or is from
            another revision of the training method. The file is not modified.
    """
    if not path.exists():
        return initial_state, 0
    try:
        metadata, arrays = read_archive(path, _KIND, _VERSION, _METADATA_KEYS)
    except InputError as error:
        raise InputError(f"{error}; delete it to start this fit again") from error
    if (revision := metadata.get("method_revision", 1)) != METHOD_REVISION:
        raise InputError(
            f"{path}: it is from revision {revision!r} of the training method, which revision "
            f"{METHOD_REVISION} cannot resume; the file is kept: finish it with the npp_jax that "
            "wrote it, or use another checkpoint directory"
        )
    expected_types = {
        str(index): (array.shape, array.dtype)
        for index, array in enumerate(_list_state_arrays(initial_state))
    }
    types = {key: (array.shape, array.dtype) for key, array in arrays.items()}
    if types != expected_types or not isinstance(metadata.get("steps"), int):
        raise InputError(f"{path}: it does not belong to this fit; delete it to start again")
    # Replace each leaf by its pytree index, and list those indices in file order. Their argsort is
    # the inverse permutation: the file index of each leaf, in pytree order.
    treedef: Any = jax.tree.structure(initial_state)
    pytree_indices = _list_state_arrays(treedef.unflatten(range(treedef.num_leaves)))
    leaves = [arrays[str(file_index)] for file_index in np.argsort(pytree_indices)]
    state = treedef.unflatten(leaves)
    if metadata["steps"] != int(state.opt_state[0].count) or has_diverged(state.model.weights):
        raise InputError(
            f"{path}: this checkpoint is damaged (its step count or weights are out of range); "
            "delete it to start this fit again"
        )
    return jax.device_put(state), metadata["steps"]
