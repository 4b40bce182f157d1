"""The host loop that every long training run shares."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from npp_jax.errors import InputError

_INTERVAL_STEPS = 10
# Weights start near 1, and Adam moves each by about the learning rate per step.
_MAX_MAGNITUDE = 100


def has_diverged(values: Any) -> bool:
    """Return whether a pytree of weights has a value that is NaN or far too large."""
    leaves = map(np.asarray, jax.tree.leaves(values))
    return not all((np.abs(leaf) < _MAX_MAGNITUDE).all() for leaf in leaves)


def make_divergence_error(step_count: int, setting_name: str) -> InputError:
    """Return the error for a fit that has diverged within `step_count` steps."""
    return InputError(f"the fit diverged before step {step_count}; lower {setting_name}")


def iterate_intervals[State](
    run_steps: Callable[[State, range], tuple[State, Any]],
    state: State,
    steps: range,
    setting_name: str,
) -> Iterator[tuple[State, int]]:
    """Train in short intervals, and yield the state and the completed step count after each.

    Args:
        run_steps: Runs a range of steps from a state. Returns the new state, and the weights to
            check with `has_diverged`.
        state: The state before the first of `steps`.
        steps: The indices of the remaining steps.
        setting_name: The learning rate setting that the error message names.

    Raises:
        InputError: If training diverges. A diverged state is never yielded.
    """
    for start in steps[::_INTERVAL_STEPS]:
        stop = min(start + _INTERVAL_STEPS, steps.stop)
        state, monitored = run_steps(state, range(start, stop))
        if has_diverged(monitored):
            raise make_divergence_error(stop, setting_name)
        yield state, stop
