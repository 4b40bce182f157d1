"""The text description of a chart."""

import re

import numpy as np
import pytest

from npp_jax.geometry.construction import make_chart_from_displacements
from npp_jax.geometry.grid_lines import describe_chart


@pytest.mark.parametrize("basis", [[[20, 0], [0, 20]], [[0, 20]]], ids=["lattice", "one-way"])
@pytest.mark.parametrize("y", [0, -40], ids=["near the horizon", "beyond the horizon"])
def test_description_quotes_a_resolved_period(basis, y):
    chart = make_chart_from_displacements(np.array(basis), (200, 200))
    chart.homography[2, 1] = 0.9
    periods = re.findall(r"\d+\.\d", describe_chart(chart, np.array([100.0, y])))
    assert len(periods) == len(basis) and min(map(float, periods)) >= 2


def test_description_keeps_a_period_that_is_unresolved_everywhere():
    chart = make_chart_from_displacements(np.array([[1.5, 0]]), (200, 200))
    assert describe_chart(chart, np.array([100.0, 100.0])) == "one-way pattern every 1.5 px"
