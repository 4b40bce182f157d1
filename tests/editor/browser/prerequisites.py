"""Locating Chromium, and the choice between skipping and failing without it."""

import os
import shutil
from pathlib import Path

import pytest

CHROMIUM_VARIABLE = "NPP_JAX_CHROMIUM"


def skip_unless_required(reason):
    """Skip the test or module, or fail it if `NPP_JAX_CHROMIUM` is set."""
    if os.environ.get(CHROMIUM_VARIABLE):
        pytest.fail(f"{CHROMIUM_VARIABLE} is set, but {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def find_chromium(playwright):
    path = (
        os.environ.get(CHROMIUM_VARIABLE)
        or shutil.which("chromium")
        or playwright.chromium.executable_path
    )
    if not Path(path).is_file():
        skip_unless_required(
            f"Chromium is not at {path}; install it or run `playwright install chromium`"
        )
    return path
