"""The page in headless Chromium. Any error in the browser's console fails the test."""

import os
import shutil
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright
from traffic import HOUR, port_scan
from werkzeug.serving import make_server

from tocsin.site import Site
from tocsin.web._app import create_app
from tocsin.web._worker import Worker

CHROMIUM = shutil.which("chromium")
PATIENCE = 120_000  # milliseconds; the first retraining may have to compile

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    # Chromium cannot start its sandbox as root.
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, chromium_sandbox=not as_root, args=["--disable-quic"]
        )


@pytest.fixture
def page(browser, site):
    with closing(Worker(site)) as worker:
        server = make_server("127.0.0.1", 0, None, threaded=True)
        server.app = create_app(worker, "secret", server.port)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        with closing(browser.new_context()) as context:
            context.set_default_timeout(PATIENCE)
            page, faults, origin = context.new_page(), [], f"http://127.0.0.1:{server.port}/"
            page.on("console", lambda it: it.type == "error" and faults.append(it.text))
            page.on("pageerror", faults.append)
            page.on("request", lambda it: it.url.startswith(origin) or faults.append(it.url))
            page.goto(f"{origin}?token=secret")
            yield page
        server.shutdown()
    assert faults == []


def press(page, key):
    """Press a key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def verdicts(site):
    with Site(site) as opened:
        return opened.verdicts.history().select("verdict", "revoked").rows()


def test_the_queue_is_worked_with_the_keyboard(page, site, markup):
    press(page, "2")
    expect(page.locator("#question")).to_contain_text(markup)
    for key in "bauS":
        press(page, key)
    page.keyboard.type("fbad bus")  # letters typed in the box are no verdicts
    press(page, "Enter")
    expect(page.locator("#question")).to_contain_text("Question 4 of 10")

    page.keyboard.press("Control+b")
    page.dispatch_event("body", "keydown", {"key": "b", "repeat": True})
    page.keyboard.press("?")
    expect(page.locator("#keys")).to_be_visible()
    page.keyboard.press("b")
    page.keyboard.press("Escape")
    press(page, "r")
    expect(page.locator(".news")).to_contain_text("2 verdicts in force. 1 incident closed")
    assert verdicts(site) == [("benign", False), ("attack", True), ("bad bus", False)]

    press(page, "3")
    page.get_by_label("Undo verdict 1").click()
    expect(page.locator(".news")).to_contain_text("1 verdict in force")


def test_an_incident_is_found_judged_and_reopened(page, markup):
    with page.expect_navigation():
        page.select_option("#direction", "internal")
    page.keyboard.type("/10.0.0.66")
    press(page, "Enter")
    expect(page.locator(".row")).to_have_count(1)
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.locator(".scopes")).to_contain_text("scan from 10.0.0.66")
    expect(page.locator(".flows")).to_contain_text(markup)
    page.get_by_role("button", name="Copy").click()
    assert "10.0.0.66" in page.evaluate("getSelection().toString()")
    press(page, "b")
    expect(page.locator("#heading")).to_contain_text("closed")
    press(page, "u")
    expect(page.locator("#heading")).not_to_contain_text("closed")


def test_a_new_incident_appears_without_disturbing_the_analyst(page, feed):
    page.keyboard.type("/half a thou")
    feed(port_scan(src="10.0.0.67", start=5 * HOUR))
    expect(page.locator(".row.fresh")).to_contain_text("10.0.0.67")
    expect(page.locator("#tabs .count")).to_have_text("4")
    page.keyboard.type("ght")
    expect(page.get_by_label("Search incidents")).to_have_value("half a thought")
