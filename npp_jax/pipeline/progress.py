"""Progress callbacks, which receive a stage name and the fraction of the work done."""

from npp_jax.types import Progress


def ignore_progress(stage: str, fraction: float) -> None:
    """Discard a progress update."""


def scale_progress(progress: Progress, start: float, length: float) -> Progress:
    """Return a callback that maps fractions in [0, 1] to [start, start + length] of `progress`."""
    return lambda stage, fraction: progress(stage, start + length * fraction)
