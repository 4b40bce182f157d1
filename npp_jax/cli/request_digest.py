"""The digest of all that determines a result: the content of its inputs, and the settings."""

import dataclasses
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from npp_jax.cli.options import Options
from npp_jax.errors import InputError
from npp_jax.files.provenance import compute_digest


def compute_request_digest(
    options: Options, input_paths: Mapping[str, Path], displacements: Any = None
) -> str:
    """Return a digest that does not depend on the name or location of any file.

    Args:
        options: The options of the run.
        input_paths: The input files other than those of --paint, by role.
        displacements: The lattices that `options.displacements` gives or names.

    Raises:
        InputError: An input cannot be read.
    """
    config = options.config
    # Every field counts unless it is cleared here, so that a new flag cannot be forgotten.
    settings = dataclasses.asdict(options) | {
        "task": options.task.module,
        "image_path": None,
        "paired_paths": None,
        "model_path": None,
        "output_paths": None,
        "overwrite": None,
        "debug": None,
        "displacements": displacements,
        "checkpoint_directory": options.checkpoint_directory is not None,
        "config": dataclasses.replace(config, weights=type(config.weights)()),
        "paints": [
            paint._replace(
                reference_path=_digest_file(Path(paint.reference_path)),
                mask_path=paint.mask_path and _digest_file(Path(paint.mask_path)),
            )
            for paint in options.paints
        ],
    }
    inputs = {role: _digest_file(path) for role, path in input_paths.items()}
    return compute_digest(repr((settings, inputs)).encode())


def _digest_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
