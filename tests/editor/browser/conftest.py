"""One server, one browser and one page for all the tests.

`tests/conftest.py` keeps this directory on one xdist worker. `driver` is imported inside the
fixtures, because it skips without Playwright, and a conftest module cannot.
"""

import contextlib
import os
from pathlib import Path
from unittest import mock

import pytest
import tiny

from .server_process import ServerProcess

# Collecting its doctests without Playwright would leave a partial module for the tests to import.
collect_ignore = ["driver.py"]
# Playwright's own browsers are in this directory, which `tests/conftest.py` later replaces.
_USER_CACHE_HOME = os.environ.get("XDG_CACHE_HOME", "")


@pytest.fixture(scope="package")
def browser():
    from .driver import launch_chromium

    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=_USER_CACHE_HOME):
            chromium = stack.enter_context(launch_chromium())
        yield chromium


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    """The server, which starts only if there is a browser."""
    directory = tmp_path_factory.mktemp("editor")
    arguments = [Path(__file__).with_name("launcher.py"), f"--weights={tiny.write_dino(directory)}"]
    process = ServerProcess(directory, arguments)
    process.start()
    yield process
    process.kill()


@pytest.fixture(scope="package")
def shared_editor(browser, server):
    """Loading the page takes as long as a typical test, so tests share it."""
    from .driver import WINDOW_SIZE, EditorPage

    return EditorPage(browser.new_page(viewport=WINDOW_SIZE, reduced_motion="reduce"), server)


@pytest.fixture
def editor(shared_editor, server, request):
    """The page with its default tool and tab. Errors and requests to other origins fail a test."""
    failure_count, log_offset = request.session.testsfailed, len(server.log_path.read_text())
    yield shared_editor
    console_errors, urls = shared_editor.console_errors.copy(), shared_editor.request_urls.copy()
    log = server.log_path.read_text()[log_offset:]
    if request.session.testsfailed > failure_count:
        shared_editor.load_page()  # A failed test may leave a dialog open or a job running.
    shared_editor.reset_controls()
    shared_editor.console_errors.clear()
    shared_editor.request_urls.clear()
    assert console_errors == []
    assert urls and all(url.removeprefix("blob:").startswith(f"{server.origin}/") for url in urls)
    assert "Traceback" not in log, log


@pytest.fixture
def cleared_storage(editor, server):
    """Delete all stored work, which leaves `editor` on the start screen."""
    if server.list_documents():
        server.delete_documents()
        editor.load_page()
