"""Uses the page at an address in Chromium, in the folder of a store. Leaves screenshots there."""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
# From the first cook's start in cramped_room.
ONION = [
    ("ArrowLeft", "1, 1, faces west and holds nothing"),
    ("Space", "1, 1, faces west and holds onion"),
    ("ArrowRight", "2, 1, faces east"),
    ("ArrowUp", "2, 1, faces north"),
    ("Space", "2, 1, faces north and holds nothing"),
]
DISH = [
    ("ArrowLeft", "1, 1, faces west"),
    ("ArrowDown", "1, 2, faces south"),
    ("Space", "1, 2, faces south and holds dish"),
    ("KeyD", "2, 2, faces east"),
    ("KeyW", "2, 1, faces north"),
]
SERVE = [
    ("Space", "2, 1, faces north and holds soup"),
    ("ArrowDown", "2, 2, faces south"),
    ("ArrowRight", "3, 2, faces east"),
    ("ArrowDown", "3, 2, faces south"),
    ("Space", "3, 2, faces south and holds nothing"),
]


def press(page, keys):
    for key, outcome in keys:
        page.keyboard.press(key)
        expect(page.locator("#cooks")).to_contain_text(f"Blue is at {outcome}")


def start(page, place, **choices):
    page.get_by_label("Environment").select_option(label=place)
    for colour, label in choices.items():
        page.get_by_label(f"{colour} cook").select_option(label=label)
    page.get_by_role("button", name="Start").click()


def download(page):
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download this game").click()
    return json.loads(Path(saved.value.path()).read_text())


def serve_a_soup(page):
    page.get_by_label("Seconds").fill("120")
    start(page, "cramped_room", Blue="You", Green="Stays put")
    expect(page.locator("#cooks")).to_contain_text("Blue is at 1, 2")
    press(page, [("ArrowUp", "1, 1, faces north"), *ONION * 3, *DISH])
    expect(page.locator("#cooks")).to_contain_text("A soup is ready")
    page.screenshot(path="laptop.png")
    press(page, SERVE)
    expect(page.locator("#score")).to_have_text("20")
    page.get_by_role("button", name="Stop").click()


def meet_a_new_agent(page):
    shutil.copytree("agents/ring", f"agents/{MARKUP}")
    page.get_by_label("Seconds").fill("2")
    # It has the size of forced_coordination.
    start(page, "forced_coordination", Green=f"{MARKUP} (coordination_ring)")
    expect(page.get_by_role("alert")).to_contain_text(
        f"`{MARKUP}` cannot play here: it was trained for the layout coordination_ring, "
        "and not for forced_coordination"
    )
    expect(page.locator("#unavailable")).to_contain_text(
        "broken cannot play: it is damaged"
    )
    expect(page.locator("img")).to_have_count(0)


def play_on_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 740})
    page.get_by_label("Seconds").fill("6")
    start(page, "coordination_ring", Blue="You", Green=MARKUP)
    page.get_by_role("button", name="Right").click()
    expect(page.locator("#cooks")).to_contain_text(
        "faces east and holds nothing. Green"
    )
    page.screenshot(path="phone.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    record = download(page)
    assert record["seats"] == ["keyboard", {"agent": MARKUP}]
    assert (len(record["actions"]), len(record["states"])) == (36, 37)
    assert [blue for blue, _ in record["actions"] if blue != "stay"] == ["east"]


def watch_a_task(page):
    page.set_viewport_size({"width": 1366, "height": 768})
    start(page, "MountainCar-v0")
    record = download(page)
    page.screenshot(path="task.png")
    assert record["score"] == -len(record["actions"]) > -200


expect.set_options(timeout=30_000)
with sync_playwright() as playwright:
    address, surprises = sys.argv[1], []
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.on("pageerror", surprises.append)
    page.on("dialog", surprises.append)
    page.on("console", lambda message: surprises.append(message.text))
    page.on("request", lambda sent: address in sent.url or surprises.append(sent.url))
    page.goto(address)
    for visit in (serve_a_soup, meet_a_new_agent, play_on_a_phone, watch_a_task):
        visit(page)
    assert not surprises, surprises
