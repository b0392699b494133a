import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import Server

_QUIET = ("disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run")
_NO_GPU = ("disable-gpu", "disable-software-rasterizer")  # where there is none, its stand-in is costly

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    """Not for the whole session: Playwright holds the thread's event loop, which the `rig` fixtures need."""
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        (pytest.fail if os.environ.get("TEST_REQUIRE_SERVICES") else pytest.skip)("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--{flag}" for flag in _QUIET + _NO_GPU])


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Shared, since a start costs seconds. Each test keeps to names and services of its own."""
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def page(browser, server):
    """It fails its test on any console error, dialog or outside request. `page.faults` is there to forgive one."""
    context = browser.new_context(base_url=server.url, viewport={"width": 1360, "height": 900})
    page = context.new_page()
    page.set_default_timeout(30_000)
    faults = page.faults = []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
    page.on(
        "dialog",
        lambda dialog: (
            dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message) or dialog.dismiss()
        ),
    )
    yield page
    context.close()
    assert faults == []
