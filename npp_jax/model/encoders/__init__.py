"""Coordinate encoders, by their value of `fit.encoder`."""

from npp_jax.model.encoders.base import Encoder
from npp_jax.model.encoders.harmonic import HarmonicEncoder
from npp_jax.model.encoders.phase import PhaseEncoder

ENCODERS: dict[str, type[Encoder]] = {"harmonics": HarmonicEncoder, "phases": PhaseEncoder}
