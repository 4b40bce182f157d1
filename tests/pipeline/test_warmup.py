"""Compilation ahead of the first fill."""

import contextvars
from unittest.mock import Mock

import jax
import numpy as np
import scenes

from npp_jax import complete
from npp_jax.inpainting import labeling
from npp_jax.pipeline.warmup import precompile_stages


def test_warmup_compiles_the_mrf_solver_with_the_types_of_a_fill(monkeypatch):
    monkeypatch.setattr(labeling, "solve_mrf", solve_mrf := Mock(wraps=labeling.solve_mrf))
    contextvars.copy_context().run(precompile_stages, True)
    warmed_up = [list(map(jax.typeof, call.args)) for call in solve_mrf.call_args_list]
    image = scenes.render_gravel().astype(np.float32)
    complete(image, scenes.make_box_mask(image.shape, 70, 90, 50, 60))
    assert list(map(jax.typeof, solve_mrf.call_args.args)) in warmed_up
