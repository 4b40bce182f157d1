"""Fixed-size batching."""

import numpy as np
import pytest

from npp_jax.runtime.batching import map_batched


@pytest.mark.parametrize("row_count", [0, 3, 4, 9])
def test_batches_have_one_shape_and_match_an_unbatched_call(row_count):
    first, second = np.random.default_rng(0).random((2, row_count, 2))
    shapes = set()

    def subtract_rows(a, b):
        shapes.update([a.shape, b.shape])
        return a - b

    np.testing.assert_array_equal(map_batched(subtract_rows, 4, first, second), first - second)
    assert shapes == {(4, 2)}
