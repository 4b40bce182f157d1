"""Parsing and validation of settings, and their reference in docs/settings.md."""

import dataclasses
import re
from pathlib import Path

import pytest

from npp_jax.config import FAST, PAPER, override
from npp_jax.errors import InputError

ROOT = Path(__file__).parents[1]


def read_documented_settings():
    """Return the (name, fast value, paper value) of each row in docs/settings.md."""
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    rows = (line.split("|")[1:4] for line in text.splitlines() if line.startswith("| `"))
    return [tuple(cell.strip(" `") for cell in row) for row in rows]


def test_reference_lists_every_field_once():
    stages = dataclasses.asdict(FAST)
    expected = [f"{stage}.{field}" for stage, fields in stages.items() for field in fields]
    assert sorted(name for name, _, _ in read_documented_settings()) == sorted(expected)


def test_documented_values_reproduce_both_presets():
    rows = read_documented_settings()
    assert override(PAPER, [f"{name}={fast}" for name, fast, _ in rows]) == FAST
    assert override(FAST, [f"{name}={paper or fast}" for name, fast, paper in rows]) == PAPER


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [("pixel_weight", "2", 2.0), ("widths", "16", (16,)), ("offsets", "0, -0.5", (0, -0.5))],
)
def test_value_is_converted_to_the_field_type(field, text, expected):
    value = getattr(override(FAST, [f"fit.{field}={text}"]).fit, field)
    assert value == expected and type(value) is type(expected)


def test_validation_runs_after_all_settings_and_the_last_value_wins():
    settings = ["fit.periodicities=0", "fit.steps=0", "fit.encoder=phases", "fit.steps=7"]
    fit_config = override(FAST, settings).fit
    assert (fit_config.periodicities, fit_config.steps) == (0, 7)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("fit.stepz=3", "'fit.stepz'; expected one of search.geometry"),
        ("fit.steps=1.5", "fit.steps is '1.5'; expected a value like 200"),
        ("fit.steps=0", "fit.steps is 0; expected at least 1"),
        ("fill.mlp=yes", "fill.mlp is 'yes'"),
        ("fill.copies=129", "fill.copies is 129; expected 1 to 128"),
        ("fit.widths=8,0", "fit.widths is (8, 0); expected positive integers"),
        ("fit.activation=relu", "'relu'; expected one of snake, sine"),
        ("fit.periodicities=2", "expected 1 unless fit.encoder=phases"),
        ("fit.offsets=()", "fit.offsets is ()"),
        ("proposal.shrink=3", "proposal.shrink is 3; expected one of 1, 2, 4, 8"),
        ("patch.count=3", "patch.count is 3; expected an even number"),
        ("generator.gram_blocks=6,1", "generator.gram_blocks is 6"),
    ],
)
def test_error_names_the_invalid_setting_and_value(setting, message):
    with pytest.raises(InputError, match=re.escape(message)):
        override(FAST, [setting])
