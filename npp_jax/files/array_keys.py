"""The names and the order under which version 1 files store the arrays of each record.

The keys and their order are part of the file formats. When a field is renamed, change only the
value that names it.
"""

from typing import Any

from npp_jax.geometry.chart import Chart
from npp_jax.model.encoders.harmonic import HarmonicEncoder
from npp_jax.model.encoders.phase import PhaseEncoder
from npp_jax.model.sampling import PaddedImage, PixelSamples

_FIELD_NAMES: dict[type, dict[str, str]] = {  # Key in the file: field of the record.
    Chart: {
        "frame": "frame",
        "warp": "warp",
        "homography": "homography",
        "repeats": "repeats",
        "folds": "folds",
    },
    HarmonicEncoder: {"frequencies": "frequencies", "scales": "scales", "nearness": "coverage"},
    PhaseEncoder: {"stretches": "period_ratios", "frequencies": "frequencies"},
    PixelSamples: {"points": "points", "colors": "colors"},
    PaddedImage: {
        "colors": "colors",
        "known": "known",
        "known_cumsum": "known_cumsum",
        "hole_cumsum": "hole_cumsum",
        "known_integral": "known_integral",
    },
}


def get_arrays(record: object) -> dict[str, Any]:
    """Return the arrays of `record` by their keys, in file order."""
    return {key: getattr(record, field) for key, field in _FIELD_NAMES[type(record)].items()}


def restore_record[Record](record_type: type[Record], arrays: dict[str, Any]) -> Record:
    """Invert `get_arrays`. A missing key takes its default, and an unknown key raises KeyError."""
    return record_type(**{_FIELD_NAMES[record_type][key]: array for key, array in arrays.items()})
