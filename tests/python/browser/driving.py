"""Drives a page in Chromium. Each script here runs in the folder that holds its files."""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 390, "height": 664}
ON_ITS_SIDE = {"width": 750, "height": 342}
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def opened(address, tolerated=None, **context):
    """Fails at the end on any error, dialog or request to another place."""
    surprises = []

    def hear(message):
        if not (tolerated and tolerated in message.text):
            surprises.append(message.text)

    def see(request):
        if not request.url.removeprefix("blob:").startswith((address, "data:")):
            surprises.append(request.url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(**{"viewport": LAPTOP, **context})
        page.on("pageerror", surprises.append)
        page.on("dialog", surprises.append)
        page.on("console", hear)
        page.on("request", see)
        page.goto(address)
        yield page
    assert not surprises, surprises


def visit(*scenarios, **options):
    """Plays each scenario on a fresh load of the server's page."""
    with opened(sys.argv[1], **options) as page:
        for scenario in scenarios:
            page.reload()
            scenario(page)


def screenshot(page, name, **options):
    page.screenshot(path=Path(os.environ["SCREENSHOTS"]) / f"{name}.png", **options)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, place, seconds=None, **cooks):
    page.get_by_label("Environment").select_option(label=place)
    if seconds:
        page.get_by_label("Seconds").fill(str(seconds))
    for colour, label in cooks.items():
        page.get_by_label(f"{colour} cook").select_option(label=label)


def start(page, place, **choices):
    choose(page, place, **choices)
    button(page, "Start").click()


def await_countdown(page):
    expect(page.locator("#banner")).to_have_text("1")
    expect(page.locator("#banner")).to_be_hidden()


def chosen(page, label):
    return page.get_by_label(label).locator("option:checked")


def download(page):
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download this game").click()
    return json.loads(Path(saved.value.path()).read_text())


def check_fits_its_width(page):
    width = page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
