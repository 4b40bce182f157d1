"""Compilation of the later stages on a spare core, concurrently with the first pattern search."""

import numpy as np

from npp_jax.config import FAST
from npp_jax.geometry.chart import map_to_pattern, map_to_pixels
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.inpainting.warp_fill import inpaint_with_warps
from npp_jax.periodicity.features import extract_features
from npp_jax.periodicity.search import align_nonrigid
from npp_jax.pipeline.crop import make_working_crop
from npp_jax.pipeline.training import SurfaceTrainer
from npp_jax.runtime.compilation import compile_only


def precompile_stages(with_fit: bool) -> None:
    """Compile alignment, the chart maps and, if `with_fit`, training and the MRF, on dummy inputs.

    Call it on a dedicated thread: it sets `compile_only` for the rest of the current context.
    """
    compile_only.set(True)
    known = np.ones((32, 32), bool)
    crop = make_working_crop(np.ones((32, 32, 3)), known, known, np.s_[0:32, 0:32], known)
    chart = make_chart_from_displacements(8 * np.eye(2), known.shape)
    map_to_pattern(chart, np.zeros(2))
    align_nonrigid(chart, extract_features(crop.image, known, known), np.zeros(2), 1.0)
    if with_fit:
        SurfaceTrainer(FAST).fit_and_render(crop, chart, known, known)
    map_to_pixels(chart, np.zeros(2))
    if with_fit:
        # A small fill compiles the MRF solver, whose shapes do not depend on the image.
        hole = np.pad(np.ones((16, 16), bool), 24)
        image = np.random.default_rng(0).random((*hole.shape, 3), np.float32)
        inpaint_with_warps(image, ~hole, ~hole, hole)
