"""Drives the editor's page as a user does. Points are (x, y) in image pixels unless named."""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .images import decode_image, encode_png
from .prerequisites import find_chromium, skip_unless_required
from .server_process import TIMEOUT_SECONDS

try:
    from playwright.sync_api import expect, sync_playwright
except ImportError:
    skip_unless_required("Playwright is not installed; run `pip install -e '.[dev]'`")

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)

WINDOW_SIZE = {"width": 900, "height": 600}  # Small, since Chromium draws in software.
# The page's CSP forbids the `eval` in Playwright's `wait_for_function`.
WAIT_UNTIL_IDLE = f"""() => new Promise((resolve, reject) => {{
    const stage = document.getElementById("stage");
    const checkState = () => {{
        if (stage.ariaBusy === "true") return;
        observer.disconnect();
        resolve(document.getElementById("error-message").textContent);
    }};
    const observer = new MutationObserver(checkState);
    observer.observe(stage, {{attributeFilter: ["aria-busy"]}});
    setTimeout(reject, {1000 * TIMEOUT_SECONDS}, new Error("the stage is still busy"));
    checkState();
}})"""
_RESET_CONTROLS = """() => {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    for (const id of ["tab-retouch", "tool-brush"]) document.getElementById(id).click();
    for (const input of document.querySelectorAll(".side-panel input, #auto-fill")) {
        input.value = input.defaultValue;
        input.checked = input.defaultChecked;
    }
}"""
_READ_VIEW = """() => {
    const stage = document.getElementById("stage");
    const {x, y} = stage.getBoundingClientRect();
    const {zoom, offsetX, offsetY} = stage.dataset;
    return [Number(zoom), x + Number(offsetX), y + Number(offsetY)];
}"""


class Download(NamedTuple):
    name: str
    data: bytes


class View(NamedTuple):
    """Maps an image point to the window, in CSS pixels."""

    zoom: float
    origin: np.ndarray

    def map_to_window(self, points):
        return self.origin + self.zoom * np.asarray(points)

    def map_to_image(self, points):
        return (np.asarray(points) - self.origin) / self.zoom


@contextlib.contextmanager
def launch_chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium(playwright)) as browser,
    ):
        yield browser


class EditorPage:
    """Each action waits until its result is drawn, unless its name begins with `start`."""

    def __init__(self, page, server):
        self.page, self._server = page, server
        self.console_errors, self.request_urls = [], []
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("console", self._record_message)
        page.on("pageerror", lambda error: self.console_errors.append(str(error)))
        page.on("request", lambda request: self.request_urls.append(request.url))
        page.on("dialog", lambda dialog: dialog.accept())  # The warning about unsent strokes.
        # Interception starts asynchronously, so a listener added just before a key would miss it.
        page.on("filechooser", lambda _: None)
        self.load_page()

    def _record_message(self, message):
        if message.type == "error":  # Includes failed requests and CSP violations.
            self.console_errors.append(f"{message.text} ({message.location['url']})")

    def load_page(self):
        self.page.goto("about:blank")  # A URL that differs only in its fragment loads nothing.
        self.page.goto(self._server.url)
        self.wait_until_idle()

    def reset_controls(self):
        """Restore the settings that opening another image keeps."""
        self.page.evaluate(_RESET_CONTROLS)

    def wait_until_idle(self):
        error_message = self.page.evaluate(WAIT_UNTIL_IDLE)
        assert not error_message, f"the page shows an error: {error_message}"

    def wait_for_document(self, name):
        expect(self.page.locator("#document-name")).to_have_text(name)
        self.wait_until_idle()

    def wait_for_frame(self):
        self.page.evaluate("() => new Promise(requestAnimationFrame)")

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def get_view(self):
        zoom, *origin = self.page.evaluate(_READ_VIEW)
        return View(zoom, np.array(origin))

    def click(self, name):
        self.get_button(name).click()
        self.wait_until_idle()

    def press(self, key):
        self.page.keyboard.press(key)
        self.wait_until_idle()

    def select_tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def set_auto_fill(self, is_enabled):
        self.page.get_by_label("Fill when a stroke ends").set_checked(is_enabled)

    def set_brush_size(self, diameter):
        self.page.get_by_role("slider", name="Brush size").fill(str(diameter))

    def choose_file(self, button, name, data):
        with self.page.expect_file_chooser() as chooser:
            button.click()
        chooser.value.set_files({"name": name, "mimeType": "", "buffer": data})

    def open_file(self, name, data):
        """Open a file through the dialog, and zoom to 100%."""
        button = self.page.get_by_role("button", name=re.compile("^Open( a photo)?$"))
        self.choose_file(button, name, data)
        self.wait_for_document(name)
        self.press("1")

    def open_image(self, pixels):
        self.open_file("wall.png", encode_png(pixels))

    def move_mouse(self, point):
        self.page.mouse.move(*self.get_view().map_to_window(point).tolist())

    def start_drag(self, points, button="left"):
        first, *others = self.get_view().map_to_window(points).tolist()
        self.page.mouse.move(*first)
        self.page.mouse.down(button=button)
        for point in others:
            self.page.mouse.move(*point)
        self.page.mouse.up(button=button)

    def drag(self, points, button="left"):
        self.start_drag(points, button)
        self.wait_until_idle()

    def select_box(self, box):
        self.page.keyboard.press("m")
        self.drag([box[:2], box[2:]])

    def download_file(self, button):
        with self.page.expect_download() as download:
            button.click()
        self.wait_until_idle()
        return Download(download.value.suggested_filename, Path(download.value.path()).read_bytes())

    def export_file(self, kind, suffix=None):
        self.page.keyboard.press("Control+s")
        self.page.get_by_role("radio", name=kind).check()
        if suffix:
            self.page.get_by_label("Format").select_option(suffix)
        return self.download_file(self.get_button("Download"))

    def export_pixels(self, kind="Image"):
        return decode_image(self.export_file(kind).data)

    def export_mask(self):
        return self.export_pixels("Mask") > 0

    def capture_box(self, box):
        """Return a screenshot of the (left, top, right, bottom) `box` of the image."""
        self.page.mouse.move(0, 0)  # Removes the brush outline and any tooltip.
        self.wait_until_idle()
        (left, top), (right, bottom) = self.get_view().map_to_window([box[:2], box[2:]]).tolist()
        clip = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        return decode_image(self.page.screenshot(clip=clip))[..., :3]

    def capture_image(self, shape):
        return self.capture_box((0, 0, shape[1], shape[0]))

    def assert_displays(self, pixels):
        np.testing.assert_array_equal(self.capture_image(pixels.shape), pixels)
