"""Fixed-size batches, so that a jitted function compiles once for any number of rows."""

from collections.abc import Callable

import jax
import numpy as np


def map_batched(
    function: Callable[..., jax.Array], batch_size: int, *arrays: np.ndarray
) -> np.ndarray:
    """Apply a row-wise `function` to equal-length `arrays` in zero-padded batches of rows."""
    row_count = len(arrays[0])

    def get_batch(array: np.ndarray, start: int) -> np.ndarray:
        rows = array[start : start + batch_size]
        padding = np.zeros((batch_size - len(rows), *rows.shape[1:]), rows.dtype)
        return np.concatenate([rows, padding]) if len(padding) else rows

    starts = range(0, max(row_count, 1), batch_size)  # One batch gives an empty result its shape.
    results = [function(*(get_batch(array, start) for array in arrays)) for start in starts]
    return np.concatenate(results)[:row_count]
