"""A fit that diverges raises, even if its values stay finite."""

import pytest
from tiny import HOLE, LATTICE, WALL

from npp_jax import FAST, InputError
from npp_jax.config import override
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.pipeline.crop import make_working_crop
from npp_jax.pipeline.training import SurfaceTrainer

PHASE_SETTINGS = ["fit.encoder=phases", "fit.widths=64,64", "fit.steps=20", "fit.frequencies=1"]


@pytest.mark.parametrize(
    "settings",
    [[], ["fit.weight_decay=0"], ["fit.weight_decay=0", *PHASE_SETTINGS]],
    ids=["constant", "unbounded", "saturated"],
)
def test_diverged_fit_raises(settings):
    config = override(FAST, ["fit.learning_rate=1", *settings])
    crop = make_working_crop(WALL, ~HOLE, ~HOLE, (slice(0, 96), slice(0, 128)), HOLE)
    chart = make_chart_from_displacements(LATTICE, HOLE.shape)
    with pytest.raises(InputError, match=r"diverged.*lower fit\.learning_rate"):
        SurfaceTrainer(config).fit_and_render(crop, chart, crop.source, HOLE)
