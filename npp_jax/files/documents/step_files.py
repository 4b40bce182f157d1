"""Steps as NPZ files. The checksums of the ZIP container detect damage."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from npp_jax.files.documents.steps import MASK_NAMES, Patch, Region, Step


def serialize_step(step: Step) -> bytes:
    """Return the contents of the file of `step`."""
    arrays: dict[str, np.ndarray] = {}
    regions = dict(step.toggles)
    if step.canvas is not None:
        arrays["canvas"] = step.canvas
    if step.margins is not None:
        arrays["margins"] = np.array(step.margins, np.int64)
    if step.expands_gray:
        arrays["expands_gray"] = np.array(True)
    if step.patch:
        regions["patch"], arrays["before"], arrays["after"] = step.patch
    for name, ((rows, columns), mask) in regions.items():
        bounds = columns.start, rows.start, columns.stop, rows.stop
        arrays[f"{name}_box"], arrays[f"{name}_bits"] = (
            np.array(bounds, np.int64),
            np.packbits(mask),
        )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compresslevel=1) as archive:
        for name, array in arrays.items():
            # Deflating a photograph takes seconds, and saves little.
            is_compressible = name.endswith("_bits") or (name == "before" and step.margins)
            archive.compression = zipfile.ZIP_DEFLATED if is_compressible else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def read_step(path: Path) -> Step:
    """Read the file of a step. A damaged file raises whatever NumPy or zipfile raises."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    patch = None
    if "patch_box" in arrays:
        patch = Patch(_unpack_region(arrays, "patch"), arrays["before"], arrays["after"])
    return Step(
        arrays.get("canvas"),
        tuple(arrays["margins"].tolist()) if "margins" in arrays else None,
        bool(arrays.get("expands_gray", False)),
        patch,
        {name: _unpack_region(arrays, name) for name in MASK_NAMES if f"{name}_box" in arrays},
    )


def _unpack_region(arrays: Mapping[str, np.ndarray], name: str) -> Region:
    left, top, right, bottom = arrays[f"{name}_box"].tolist()
    height, width = bottom - top, right - left
    bits = np.unpackbits(arrays[f"{name}_bits"])[: height * width]
    return Region(np.s_[top:bottom, left:right], bits.reshape(height, width).view(bool))
