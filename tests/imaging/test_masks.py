"""Mask binarization, dilation and distance maps."""

import numpy as np
import pytest

from npp_jax.errors import InputError
from npp_jax.imaging.binarization import binarize_mask
from npp_jax.imaging.masks import compute_interior_distance, dilate_mask

HOLE = np.zeros((24, 32), bool)
HOLE[5:14, 20:29] = True
IMAGE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


def make_mask(inside, outside, dtype=np.uint8):
    return np.where(HOLE[..., None], inside, outside).astype(dtype)


HOLE_ENCODINGS = {
    "boolean": HOLE,
    "nested lists": HOLE.tolist(),
    "0 and 1": HOLE.astype(np.uint8),
    "0 and 255": make_mask(255, 0),
    "16-bit": make_mask(65535, 0, np.uint16),
    "8-bit values in 16": make_mask(255, 0, np.uint16),
    "int64": make_mask(7, 0, np.int64),
    "-1 on 0": make_mask(-1, 0, np.int32),
    "1 on -1": make_mask(1, -1, np.int8),
    "float": make_mask(0.25, 0, np.float32),
    "background of 1": make_mask(255, 1),
    "red on black": make_mask([255, 0, 0], 0),
    "dark blue on black": make_mask([0, 0, 90], 0),
    "opaque alpha": make_mask([255, 255, 255, 255], [0, 0, 0, 255]),
    "alpha with rounding noise": np.dstack([make_mask(255, 0), 254 + IMAGE[..., 0] % 2]),
    "black strokes on a layer": make_mask([0, 0, 0, 255], [255, 255, 255, 0]),
    "faint strokes on a layer": make_mask([9, 200, 9, 60], 0),
    "gray strokes on a layer": make_mask([0, 255], 0),
    "erased part of an image": np.dstack([IMAGE, make_mask(0, 255)]),
    "half-erased part of an image": np.dstack([IMAGE, make_mask(150, 255)]),
}


@pytest.mark.parametrize("encoding", HOLE_ENCODINGS)
def test_every_mask_encoding_selects_the_same_hole(encoding):
    mask = binarize_mask(HOLE_ENCODINGS[encoding])
    assert mask.dtype == bool
    np.testing.assert_array_equal(mask, HOLE)


@pytest.mark.parametrize("value", [1, 128, 255])
def test_uniform_nonzero_mask_selects_everything(value):
    assert binarize_mask(np.full((4, 4), value, np.uint8)).all()


@pytest.mark.parametrize("pixel", [[0], [0, 0, 0, 255], [255, 255, 255, 0]])
def test_black_or_transparent_mask_selects_nothing(pixel):
    assert not binarize_mask(np.full((4, 4, len(pixel)), pixel, np.uint8)).any()


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros(5), r"\(5,\)"),
        (np.zeros((3, 20, 20)), r"\(3, 20, 20\)"),
        (np.zeros((0, 4)), r"\(0, 4\)"),
        ([["a"]], "numeric"),
        ([[np.nan, 1]], "NaN"),
    ],
)
def test_invalid_mask_raises_input_error(mask, message):
    with pytest.raises(InputError, match=message):
        binarize_mask(mask)


@pytest.mark.parametrize("radius", [0, 1, 5, 100])
def test_dilation_matches_brute_force_distances(radius):
    mask = HOLE.copy()
    mask[20, 1] = True
    original = mask.copy()
    offsets = np.indices(mask.shape)[..., None] - np.argwhere(mask).T[:, None, None]
    expected = (offsets**2).sum(0).min(-1) <= radius**2
    np.testing.assert_array_equal(dilate_mask(mask, radius), expected)
    np.testing.assert_array_equal(mask, original)


def test_dilation_of_an_empty_mask_is_empty():
    assert not dilate_mask(np.zeros((4, 4), bool), 9).any()


def test_negative_dilation_radius_raises_input_error():
    with pytest.raises(InputError, match="-1"):
        dilate_mask(HOLE, -1)


def test_interior_distance_treats_the_image_border_as_outside():
    mask = np.ones((9, 12), bool)
    mask[:, 10:] = False
    y, x = np.indices(mask.shape)
    expected = np.min([y + 1, 9 - y, x + 1, 10 - x], 0).clip(0)
    np.testing.assert_allclose(compute_interior_distance(mask), expected, atol=1e-4)
