"""The learning rate schedule and the interval driver."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tiny import jit_unoptimized

from npp_jax import PAPER, InputError
from npp_jax.model.driver import iterate_intervals
from npp_jax.model.training import make_learning_rate_schedule


@pytest.mark.parametrize("step_count", [7, 2000])
def test_exponential_decay_is_tenfold_in_50000_steps_for_any_step_count(step_count):
    steps = np.array([0, 500, 2000, 50_000])
    schedule = make_learning_rate_schedule(dataclasses.replace(PAPER.fit, steps=step_count))
    assert_allclose(jit_unoptimized(schedule)(steps), 5e-4 * 0.1 ** (steps / 5e4), rtol=1e-5)


@pytest.mark.parametrize(("start", "expected"), [(0, [10, 20, 25]), (13, [23, 25]), (25, [])])
def test_intervals_run_each_remaining_step_once(start, expected):
    def record_steps(history, steps):
        return [*history, *steps], np.zeros(())

    results = list(iterate_intervals(record_steps, [], range(start, 25), "rate"))
    assert results == [(list(range(start, stop)), stop) for stop in expected]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_divergence_raises_before_the_state_is_yielded(value):
    def run_steps(state, steps):
        return state, np.array([0, value if 15 in steps else 0])

    intervals = iterate_intervals(run_steps, "state", range(40), "fit.learning_rate")
    assert next(intervals) == ("state", 10)
    with pytest.raises(InputError, match=r"diverged before step 20; lower fit\.learning_rate"):
        next(intervals)
