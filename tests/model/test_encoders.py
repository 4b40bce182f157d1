"""Both coordinate encoders, against NumPy and laws."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tiny import HOLE, jit_unoptimized

from npp_jax import FAST, PAPER
from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.imaging.resampling import make_pixel_grid
from npp_jax.model.encoders import ENCODERS
from npp_jax.model.encoders.harmonic import HarmonicEncoder
from npp_jax.model.encoders.phase import PhaseEncoder

# With integer periods, the pixel grid would alias each harmonic to others of equal amplitude.
LATTICE = np.array([[21.37, 1.71], [-4.23, 17.89]])
CHART = make_chart_from_displacements(LATTICE, HOLE.shape)
POINTS = np.random.default_rng(0).uniform(0, 60, (40, 2)).astype("f")
FREQUENCIES, AMPLITUDES = np.array([[2, -1], [0, 1], [1, 3]]), np.array([0.2, 0.1, 0.05])


def compute_phases(points):
    return 2 * np.pi * points @ np.linalg.inv(LATTICE) @ FREQUENCIES.T


@pytest.fixture(scope="module")
def harmonic_encoder():
    """The encoder of an image that is a sum of three harmonics."""
    image = 0.5 + np.cos(compute_phases(make_pixel_grid(HOLE.shape)) + np.arange(3)) @ AMPLITUDES
    pixels = HarmonicEncoder.prepare_pixels(image[..., None].astype("f"), ~HOLE, HOLE, 0)
    config = dataclasses.replace(FAST.fit, harmonics=3)
    return jit_unoptimized(lambda pixels: HarmonicEncoder.create((CHART,), pixels, None, config))(
        pixels
    )[0]


@pytest.fixture(scope="module")
def encode(harmonic_encoder):
    encode_points = jit_unoptimized(lambda points: harmonic_encoder.encode(CHART, points))
    return lambda points: jax.device_get(encode_points(np.float32(points)))


def test_harmonic_encoder_recovers_frequencies_and_amplitudes(harmonic_encoder):
    assert_array_equal(harmonic_encoder.frequencies, FREQUENCIES)
    assert_allclose(harmonic_encoder.scales, np.sqrt(AMPLITUDES / AMPLITUDES[0]), atol=0.03)


def test_harmonic_features_are_scaled_sines_and_cosines(harmonic_encoder, encode):
    phases, scales = compute_phases(POINTS), np.asarray(harmonic_encoder.scales)
    expected = np.hstack([np.sin(phases) * scales, np.cos(phases) * scales])
    assert_allclose(encode(POINTS).periodic, expected, atol=1e-3)


def test_only_periodic_features_are_invariant_under_a_lattice_shift(encode):
    original, shifted = encode(POINTS), encode(POINTS + np.array([2, 1]) @ LATTICE)
    assert_allclose(shifted.periodic, original.periodic, atol=1e-3)
    assert np.abs(shifted.position - original.position).max(1).min() > 0.05
    assert np.abs(shifted.lighting - original.lighting).max(1).min() > 0.5


def test_position_features_vanish_far_from_the_data(encode):
    assert not encode(POINTS + 1000).position.any()


@pytest.mark.parametrize("name", ENCODERS)
def test_training_pixels_do_not_depend_on_pixels_of_zero_weight(name):
    image = np.random.default_rng(0).random((*HOLE.shape, 3), np.float32)
    first, second = (
        ENCODERS[name].prepare_pixels(variant, np.float32(~HOLE), HOLE, 0)
        for variant in (image, image * ~HOLE[..., None])
    )
    jax.tree.map(assert_array_equal, first, second)


def test_phase_encoder_matches_the_published_warping_and_positional_encoding():
    shape, lattices = (60, 80), np.array([[[14, 2], [-3, 11]], [[9, 0], [5, 17]]], float)
    charts = tuple(make_chart_from_displacements(lattice, shape) for lattice in lattices)
    pixels = PhaseEncoder.prepare_pixels(np.ones((*shape, 1)), np.ones(shape), np.zeros(shape), 0)

    @jit_unoptimized
    def encode_points(pixels, key):
        encoder, _, _ = PhaseEncoder.create(charts, pixels, key, PAPER.fit)
        return encoder.frequencies, encoder.encode(charts[0], POINTS)

    frequencies, inputs = jax.device_get(encode_points(pixels, jax.random.key(0)))
    assert len(frequencies) == 10 and 4 < frequencies.std() < 20

    def encode_positionally(values):
        sinusoids = [function(f * values) for function in (np.sin, np.cos) for f in frequencies]
        return np.hstack([values, *sinusoids])

    def encode_lattice(lattice):
        angles = []
        for offset, (step, other) in itertools.product(PAPER.fit.offsets, (lattice, lattice[::-1])):
            normal = np.array([-other[1], other[0]]) / np.hypot(*other)
            direction, period = normal * np.sign(normal @ step), abs(normal @ step) + offset
            angles.append(2 * np.pi * (POINTS @ direction % period) / period)
        return encode_positionally(np.vstack([np.sin(angles), np.cos(angles)]).T)

    position = encode_positionally((POINTS + 0.5) / [40, 30] - 1)
    assert_allclose(inputs.position, position, atol=1e-4)
    assert_allclose(inputs.periodic, encode_lattice(lattices[0]), atol=2e-3)
    assert_allclose(
        inputs.secondary[0], np.hstack([encode_lattice(lattices[1]), position]), atol=2e-3
    )
    assert inputs.secondary[0].shape[1] == 462
