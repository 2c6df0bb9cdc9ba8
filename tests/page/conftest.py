import shutil

import loopback
import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="session")
def server(binary):
    with loopback.daemon(binary) as server:
        yield server


@pytest.fixture
def visit(browser):
    """Opens a daemon's page, which must raise no error and ask nothing of any other address."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    faults = []

    def note_request(request, home):
        if not request.url.removeprefix("blob:").startswith(home):
            faults.append(request.url)

    def open_page(server):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: note_request(request, server.url))
        page.goto(server.url)
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture
def page(visit, server):
    return visit(server)


@pytest.fixture
def screenshot(binary):
    return lambda page, name: page.screenshot(path=binary.parent / f"screenshots/{name}.png")
