"""A server, headless Chromium, and a tab that is used as a person would use it."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000  # the first search may compile its kernels
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=PATIENCE_MS)

_IDS = "(root) => [...document.querySelectorAll(`${root} img`)].map((i) => Number(i.src.split('/').at(-2)))"


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=QUIET) as browser:
        yield browser


@contextmanager
def serving(database):
    """Run `cbirdb serve`, and give its origin."""
    command = [Path(sys.executable).with_name("cbirdb"), "serve", database, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().strip()
            assert link, "the server did not start"
            yield link.rstrip("/")
        finally:
            server.terminate()


class Page:
    """A new tab. On leaving, it must have logged no error and asked no other origin for anything."""

    def __init__(self, browser, origin, **device):
        self.origin, self.expected_statuses = origin, set()
        self._errors, self._urls = [], []
        self.tab = browser.new_page(**{"viewport": {"width": 1440, "height": 900}} | device)
        self.tab.set_default_timeout(PATIENCE_MS)
        self.at = self.tab.locator
        self.tab.on("pageerror", lambda error: self._errors.append(str(error)))
        self.tab.on("console", lambda line: line.type == "error" and self._errors.append(line.text))
        self.tab.on("request", lambda request: self._urls.append(request.url))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tab.context.close()
        expected = [f"status of {status}" for status in self.expected_statuses]
        assert not [error for error in self._errors if not any(text in error for text in expected)]
        ours = (f"{self.origin}/", f"blob:{self.origin}/", "data:")
        assert not [url for url in self._urls if not url.startswith(ours)]

    def visit(self, **state):
        self.tab.goto(f"{self.origin}/#{urlencode({name: json.dumps(each) for name, each in state.items()})}")
        self.settle()

    def settle(self):
        self.at("main[aria-busy=false]").wait_for()

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def enter(self, label, value):
        field = self.tab.get_by_label(label, exact=True)
        field.fill(str(value))
        field.press("Tab")

    def drag(self, points, finger=False):
        """Over the picture in the region dialog, through points in that picture's pixels."""
        first, *rest = self.at("#region svg").evaluate(
            """(node, points) => points
                .map(([x, y]) => new DOMPoint(x, y).matrixTransform(node.getScreenCTM()))
                .map(({x, y}) => ({x, y}))""",
            points,
        )
        if finger:
            screen = self.tab.context.new_cdp_session(self.tab)
            for kind, touches in [("Start", [first]), *(("Move", [point]) for point in rest), ("End", [])]:
                screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
            return
        self.tab.mouse.move(**first)
        self.tab.mouse.down()
        for point in rest:
            self.tab.mouse.move(**point)
        self.tab.mouse.up()

    def ids(self, root="#results"):
        return self.tab.evaluate(_IDS, root)

    def shows(self, ids):
        """Wait until the results are these images, in this order."""
        try:
            self.tab.wait_for_function(f"(ids) => String(({_IDS})('#results')) === String(ids)", arg=ids)
        finally:
            assert self.ids() == ids, self.at("#status").inner_text()
        self.settle()

    def shares(self):
        pairs = (text.rsplit(" ", 1) for text in self.at(".legend .plausible").all_inner_texts())
        return {label: int(share.strip("<>%")) / 100 for label, share in pairs}

    def bounds(self, selector):
        """Left, top, width and height of a line over a picture, in that picture's pixels."""
        return self.at(selector).evaluate(
            "(n) => (({x, y, width, height}) => [x, y, width, height])(n.getBBox())"
        )
