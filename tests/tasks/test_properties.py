"""Invariants that hold for any image size and mask, checked on seeded random inputs."""

import numpy as np
import pytest
import scenes

import npp_jax
from npp_jax import FAST, override
from npp_jax.errors import MaskPolarityError
from npp_jax.imaging.filters import blur_gaussian

FLAT_SEARCH = override(FAST, ["search.geometry=flat", "search.perspective=False"])
# The default search is several times slower, so half of the cases restrict it.
CASES = [
    pytest.param(0, (40, 40), FLAT_SEARCH, id="tiny-flat_search"),
    pytest.param(1, (30, 400), FAST, id="wide-default_search"),
    pytest.param(2, (200, 200), FAST, id="square-default_search"),
    pytest.param(3, (300, 90), FLAT_SEARCH, id="tall-flat_search"),
]


def make_random_input(seed, max_shape):
    """Return a noisy float lattice, and a mask with components of a random scale."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(16, max_shape))
    image = scenes.render_lattice(rng.normal(0, 4, (2, 2)) + 18 * np.eye(2), shape)
    image = (image + rng.normal(0, rng.choice([0.01, 0.5]), image.shape)).astype(np.float32)
    field = blur_gaussian(rng.normal(size=shape), rng.uniform(0.5, 16))
    # Both the mask and its complement must be large enough for every task to accept.
    return image, field > np.quantile(field, rng.uniform(0.3, 0.7))


@pytest.mark.parametrize(("seed", "max_shape", "config"), CASES)
@pytest.mark.parametrize("task", ["complete", "remove", "remove_shadow", "remap"])
def test_output_is_finite_and_unchanged_outside_the_mask(task, seed, max_shape, config):
    image, mask = make_random_input(seed, max_shape)
    result = getattr(npp_jax, task)(image, mask, config=config)
    assert np.isfinite(result.image).all()
    np.testing.assert_array_equal(result.image[~mask], image[~mask])


@pytest.mark.parametrize(("seed", "max_shape", "config"), CASES)
@pytest.mark.parametrize("task", ["complete", "tile", "synthesize", "classify"])
def test_excluded_pixels_have_no_effect(task, seed, max_shape, config):
    image, mask = make_random_input(seed, max_shape)
    if task in ("tile", "synthesize"):
        mask[: len(mask) // 4] = True  # Quilting rejects a mask that contains no whole patch.
    excluded = (mask if task == "complete" else ~mask)[..., None]
    options = {"size": (64, 48)} if task == "synthesize" else {}
    results = [
        getattr(npp_jax, task)(np.where(excluded, value, image), mask, config=config, **options)
        for value in np.float32([np.nan, 1e6])
    ]
    first, second = (result.score if task == "classify" else result.image for result in results)
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("task", ["complete", "tile", "synthesize", "classify"])
def test_mask_that_leaves_too_few_pixels_raises_mask_polarity_error(task):
    image, _ = make_random_input(0, (40, 40))
    source = scenes.make_box_mask(image.shape, 0, 0, 7, 7)
    with pytest.raises(MaskPolarityError, match="64"):
        getattr(npp_jax, task)(image, ~source if task == "complete" else source)
