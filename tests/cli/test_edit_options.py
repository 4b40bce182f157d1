"""The flags of --task=edit that place the paint."""

import numpy as np
import pytest
import scenes
from numpy.testing import assert_array_equal
from PIL import Image

from npp_jax import FAST, Paint, edit, override
from npp_jax.main import main

GRAVEL = scenes.add_sensor_noise(scenes.render_gravel((96, 96)))
REGION = scenes.make_box_mask(GRAVEL.shape, 30, 8, 60, 80)


@pytest.mark.parametrize(
    ("flags", "fields", "options"),
    [
        (["--nofollow_surface"], {}, {"follow_surface": False}),
        (
            ["--corners=30,40,66,40,85,85,10,85", "--texture_scale=2", "--texture_rotation=-30"],
            {"texture_scale": 2, "texture_rotation": -30},
            {"corners": [[30, 40], [66, 40], [85, 85], [10, 85]]},
        ),
    ],
)
def test_flags_match_the_library_arguments(flags, fields, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(GRAVEL).save("gravel.png")
    Image.fromarray(REGION).save("mask.png")
    paths = ["--image=gravel.png", "--mask=mask.png", "--paint=gravel.png", "--output=out.png"]
    assert main(["--task=edit", "--set=search.geometry=none", *paths, *flags]) == 0
    config = override(FAST, ["search.geometry=none"])
    expected = edit(GRAVEL, [Paint(REGION, GRAVEL, **fields)], config=config, **options).image
    assert_array_equal(np.array(Image.open("out.png")), expected)
