"""The model file, whose keys docs/research.md lists."""

import operator
import os
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from npp_jax.errors import InputError
from npp_jax.files.archive import read_archive, read_archive_kind, serialize_archive
from npp_jax.files.array_keys import get_arrays, restore_record
from npp_jax.geometry.chart import Chart
from npp_jax.imaging.resampling import PixelTransform
from npp_jax.model.driver import has_diverged
from npp_jax.model.encoders import ENCODERS
from npp_jax.model.image_model import ImageModel, SurfaceModel, convert_to_image_model
from npp_jax.model.network import describe_network, restore_network
from npp_jax.model.rendering import PatternModel
from npp_jax.runtime.atomic_write import write_atomically

_KIND, _VERSION = "model", 1
_MAX_PIXEL_COUNT = 2**32  # Of the image that a model was fitted to.
_ENCODER_KEYS = {encoder_type: key for key, encoder_type in ENCODERS.items()}


def _get_surface_arrays(surface: SurfaceModel) -> dict[str, Any]:
    model = surface.model
    charts = (model.chart, *model.encoder.secondary_charts)
    return {
        "charts": {str(index): get_arrays(chart) for index, chart in enumerate(charts)},
        _ENCODER_KEYS[type(model.encoder)]: get_arrays(model.encoder),
        "weights": model.weights,
        "mean": model.mean,
        "spread": model.spread,
        "region": surface.region,
        "corner": surface.transform.offset,
        "scale": surface.transform.scale,
    }


def _restore_surface(arrays: dict[str, Any], architecture: dict[str, Any]) -> SurfaceModel:
    chart, *secondary_charts = (
        restore_record(Chart, arrays["charts"][str(index)])
        for index in range(len(arrays["charts"]))
    )
    (encoder_key,) = arrays.keys() & ENCODERS
    encoder = restore_record(ENCODERS[encoder_key], arrays[encoder_key])
    model = PatternModel(
        chart=chart,
        encoder=encoder._replace(secondary_charts=tuple(secondary_charts)),
        weights=arrays["weights"],
        mean=arrays["mean"],
        spread=arrays["spread"],
        network=restore_network(architecture),
    )
    return SurfaceModel(model, arrays["region"], PixelTransform(arrays["scale"], arrays["corner"]))


def serialize_model(model: ImageModel) -> bytes:
    """Return the content of the model file."""
    networks = [describe_network(surface.model.network) for surface in model.surfaces]
    arrays = {
        str(index): _get_surface_arrays(surface) for index, surface in enumerate(model.surfaces)
    }
    return serialize_archive(
        _KIND, _VERSION, {"size": model.size, "networks": networks}, flatten_dict(arrays, sep="/")
    )


def save_model(
    path: str | os.PathLike[str], model: ImageModel | PatternModel, *, overwrite: bool = False
) -> None:
    """Write `model`, such as `Completion.model` or the result of `fit`, to `path` atomically.

    A model file or an empty file at `path` is replaced. Any other file needs `overwrite`.

    Raises:
        InputError: If `model` is not one fitted model, has a custom network or has diverged, or
            the file must be kept or cannot be written.
    """
    path = Path(path)
    if model is None:
        raise InputError(f"{path}: model is None; a completion has a model only if it has a period")
    if isinstance(model, PatternModel) and np.ndim(model.mean) == 1:
        model = convert_to_image_model(model)
    if not isinstance(model, ImageModel):
        raise InputError(
            f"{path}: model has type {type(model).__name__}; expected one fitted model, "
            "without a batch axis"
        )
    content = serialize_model(model)
    if has_diverged([surface.model.weights for surface in model.surfaces]):
        raise InputError(f"{path}: the fit of model diverged, so load_model would reject the file")
    has_content = os.path.isfile(path) and path.stat().st_size > 0
    if has_content and not overwrite and read_archive_kind(path) != _KIND:
        raise InputError(f"{path}: it exists and is not a model; pass overwrite=True to replace it")
    write_atomically(path, content)


def _validate_model(model: ImageModel) -> None:
    """Raise an exception for values that no fit produces, which matters without a checksum."""
    width, height = model.size
    if min(width, height) < 1 or width * height > _MAX_PIXEL_COUNT:
        raise ValueError(f"size is {width}x{height}")
    if len({surface.model.mean.shape for surface in model.surfaces}) != 1:
        raise ValueError("expected surfaces with one channel count")
    for surface in model.surfaces:
        if has_diverged(surface.model.weights):
            raise ValueError("weights are out of range")
        region, (scale, offset) = surface.region, surface.transform
        if region.dtype != bool or region.ndim != 2 or not scale.shape == offset.shape == (2,):
            raise ValueError("region, scale or corner has the wrong type")
        if scale.min() <= 0 or np.min(surface.model.chart.frame[1]) <= 0:
            raise ValueError("scale or frame is not positive")
        # Inconsistent shapes raise only on evaluation.
        ImageModel(model.size, (surface,)).render((2, 2))


def load_model(path: str | os.PathLike[str]) -> ImageModel:
    """Read a file that `save_model` wrote. Nothing in it is executed.

    Raises:
        InputError: If the file is missing, damaged, or from a later version.
    """
    metadata, flat_arrays = read_archive(Path(path), _KIND, _VERSION, ("size", "networks"))
    try:
        arrays = unflatten_dict(flat_arrays, sep="/")
        width, height = map(operator.index, metadata["size"])
        surfaces = tuple(
            _restore_surface(arrays[str(index)], architecture)
            for index, architecture in enumerate(metadata["networks"])
        )
        model = ImageModel((width, height), surfaces)
        _validate_model(model)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path}: this model is damaged, or needs a later npp_jax ({cause})"
        ) from error
    return model
