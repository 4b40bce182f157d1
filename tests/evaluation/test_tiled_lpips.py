"""LPIPS in tiles, which bounds its memory."""

import numpy as np
import pytest
import tiny

from npp_jax.evaluation import tiled_lpips
from npp_jax.evaluation.metrics import MetricAccumulator
from npp_jax.pretrained.distances import compute_lpips
from npp_jax.pretrained.vgg import build_vgg


@pytest.mark.parametrize("shape", [(19, 427), (427, 19)])
def test_tiled_score_equals_the_untiled_score(shape, monkeypatch):
    vgg, input_sides = build_vgg(tiny.make_vgg_arrays()), []
    result, truth = np.random.default_rng(0).random((2, *shape, 3), np.float32)
    compute_maps = tiled_lpips._compute_lpips_maps

    def record_input_side(vgg, images, targets):
        input_sides.append(max(images.shape))
        return compute_maps(vgg, images, targets)

    monkeypatch.setattr(tiled_lpips, "_TILE_SIDE", 224)
    monkeypatch.setattr(tiled_lpips, "_compute_lpips_maps", record_input_side)
    accumulator = MetricAccumulator(["lpips"], vgg, None)
    accumulator.add(result, truth)
    expected = float(tiny.jit_unoptimized(compute_lpips)(vgg, result[None], truth[None])[0])
    assert accumulator.compute_evaluation().overall["whole_lpips"] == pytest.approx(expected, 1e-5)
    assert input_sides == [320, 299]
