"""Archives: safetensors files of named arrays and versioned JSON metadata, with no code."""

import contextlib
import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from npp_jax.errors import InputError

_METADATA_KEY = "npp_jax"
_PARSE_ERRORS = (
    OSError,
    SafetensorError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)


def _compute_checksum(metadata: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    """Return the SHA-256 of `metadata` and of each array's name, dtype, shape and bytes."""
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode() + array.tobytes())
    return digest.hexdigest()


def _parse_metadata(file: safe_open) -> dict[str, Any]:
    return json.loads((file.metadata() or {})[_METADATA_KEY])


def serialize_archive(
    kind: str, version: int, metadata: dict[str, Any], arrays: Mapping[str, ArrayLike]
) -> bytes:
    """Return the content of an archive. `kind`, `version` and a checksum join `metadata`."""
    tensors = {name: np.array(array, order="C") for name, array in arrays.items()}
    metadata = {"kind": kind, "version": version, **metadata}
    metadata["checksum"] = _compute_checksum(metadata, tensors)
    return save(tensors, {_METADATA_KEY: json.dumps(metadata)})


def read_archive_metadata(path: Path) -> dict[str, Any]:
    """Return the unverified metadata in the header of an archive; empty for any other file."""
    with contextlib.suppress(*_PARSE_ERRORS), safe_open(path, "np") as file:
        return dict(_parse_metadata(file))
    return {}


def read_archive_kind(path: Path) -> str | None:
    """Return the kind that the header of an archive states, or None for any other file."""
    return read_archive_metadata(path).get("kind")


def read_archive(
    path: Path, kind: str, version: int, keys: Collection[str] | None = None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the metadata and the arrays of an archive, and verify its checksum if it has one.

    Args:
        keys: The metadata keys that `version` allows, besides those of every archive. Rejecting
            others keeps a damaged "checksum" key from disabling the verification.

    Raises:
        InputError: If the file is missing, damaged, of another `kind`, or newer than `version`.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, "np") as file:
            metadata, names = _parse_metadata(file), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        file_kind, is_newer = metadata["kind"], metadata["version"] > version
    except _PARSE_ERRORS as error:
        raise InputError(f"{path}: it is not a {kind} file, or it is damaged") from error
    if file_kind != kind:
        raise InputError(f"{path}: it holds a {repr(file_kind).strip("'")}, not a {kind}")
    if is_newer:
        raise InputError(
            f"{path}: it is a version {metadata['version']} {kind}; upgrade npp_jax to read it"
        )
    if "checksum" in metadata and metadata.pop("checksum") != _compute_checksum(metadata, arrays):
        raise InputError(f"{path}: this {kind} is damaged (its checksum does not match)")
    if keys is not None and (unknown := metadata.keys() - {"kind", "version", *keys}):
        raise InputError(f"{path}: this {kind} is damaged (unknown key {min(unknown)!r})")
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"{path}: this {kind} is damaged (array {name!r} is not finite)")
    return metadata, arrays
