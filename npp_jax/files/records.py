"""JSON and CSV results, and the periodicity files that `--task=detect` writes."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from npp_jax.errors import InputError


def serialize_json(record: Mapping[str, Any]) -> bytes:
    """Return `record` as indented JSON. NaN and infinity raise `ValueError`."""
    return (json.dumps(record, indent=2, allow_nan=False) + "\n").encode()


def _escape_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and (
        value[:1] in ("\t", "\r", "\n") or value.lstrip()[:1] in tuple("=+-@")
    )
    return f"'{value}" if is_formula else value


def serialize_csv(rows: Sequence[Mapping[str, object]]) -> bytes:
    """Return `rows` as CSV, with a column for every key that occurs in any row.

    >>> serialize_csv([{"name": "=1+1", "score": -2}, {"rank": 3}]).decode().splitlines()
    ['name,score,rank', "'=1+1,-2,", ',,3']
    """
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(dict.fromkeys(column for row in rows for column in row)))
    writer.writeheader()
    writer.writerows(
        {column: _escape_formula(value) for column, value in row.items()} for row in rows
    )
    return buffer.getvalue().encode(errors="backslashreplace")


def read_periodicities(path: Path) -> list[Any]:
    """Return the lattices in a file from `--task=detect`: the best, then the other candidates.

    Raises:
        InputError: The file is unreadable, is not such a file, or records no lattice.
    """
    try:
        record = json.loads(path.read_bytes())
        best = record["displacements"]
        others = [candidate["displacements"] for candidate in record.get("candidates", [])]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: it is not valid JSON: {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f'{path}: expected a JSON object with a "displacements" key') from error
    if not best:
        raise InputError(f"{path}: it contains no displacements, because no lattice was found")
    lattices = [best, *(other for other in others if other and other != best)]
    try:
        return [np.asarray_chkfinite(lattice, float).tolist() for lattice in lattices]
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: displacements must be pairs of finite numbers") from error
