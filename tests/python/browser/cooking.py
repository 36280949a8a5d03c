"""Cooks with a keyboard."""

import shutil

from driving import (
    MARKUP,
    await_countdown,
    button,
    choose,
    chosen,
    download,
    expect,
    screenshot,
    start,
    visit,
)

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


def serve_a_soup_and_stop(page):
    expect(page.get_by_text("Under the old rules")).to_be_visible()
    start(page, "cramped_room", seconds=120, Blue="You", Green="Stays put")
    expect(page.locator("#banner")).to_have_text("3")
    expect(page.locator("#marks")).to_have_text("You")
    await_countdown(page)
    expect(page.locator("#cooks")).to_contain_text("Blue is at 1, 2")
    press(page, [("ArrowUp", "1, 1, faces north"), *ONION * 3, *DISH])
    expect(page.locator("#cooks")).to_contain_text("A soup is ready")
    screenshot(page, "cooking-laptop")
    press(page, SERVE)
    expect(page.locator("#score")).to_have_text("20")

    # Each frame replaces the label, so it is found and measured in one script.
    measure = "part => document.querySelector(part).getBoundingClientRect().toJSON()"
    kitchen, mark = (page.evaluate(measure, part) for part in ("canvas", "#marks span"))
    # The cook stands in the fourth of five columns.
    middle = mark["x"] + mark["width"] / 2 - kitchen["x"]
    assert abs(middle / kitchen["width"] - 3.5 / 5) < 0.02

    button(page, "Stop").click()
    expect(page.locator("#clock")).to_have_text("Stopped")
    expect(button(page, "Start")).to_be_enabled()


def double_click_and_meet_a_locked_form(page):
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    choose(page, "cramped_room", seconds=120, Blue="You", Green="Stays put")
    button(page, "Start").dblclick()
    await_countdown(page)
    assert len(sockets) == 1 and not sockets[0].is_closed()
    for label in ("Environment", "Blue cook", "Green cook", "Seconds", "Rules"):
        expect(page.get_by_label(label).first).to_be_disabled()
    button(page, "Stop").click()

    # Enter starts the game from a field, whose value the arrows would otherwise change.
    page.get_by_label("Seconds").press("Enter")
    await_countdown(page)
    page.get_by_label("Environment").click(force=True)
    press(page, [("ArrowUp", "1, 1, faces north"), ("ArrowDown", "1, 2, faces south")])
    expect(chosen(page, "Environment")).to_have_text("cramped_room")
    expect(page.get_by_label("Seconds")).to_have_value("120")


def come_back_to_the_same_partner(page):
    for other in ("MountainCar-v0", "forced_coordination"):
        choose(page, "coordination_ring")
        expect(chosen(page, "Green cook")).to_have_text("ring")
        choose(page, other)
    choose(page, "coordination_ring", Blue="ring", Green="You")
    choose(page, "cramped_room", Green="Stays put")
    choose(page, "coordination_ring")
    expect(chosen(page, "Blue cook")).to_have_text("ring")
    expect(chosen(page, "Green cook")).to_have_text("You")


def keep_the_download_through_a_refusal(page):
    shutil.copytree("agents/ring", f"agents/{MARKUP}")
    start(page, "coordination_ring", seconds=1, Blue="ring", Green=MARKUP)
    expect(page.locator("#clock")).to_have_text("Finished")
    # That layout has the size of the agent's own.
    start(
        page, "forced_coordination", Blue="You", Green=f"{MARKUP} (coordination_ring)"
    )
    expect(page.get_by_role("alert")).to_contain_text(
        f"{MARKUP} cannot play here: it was trained for the layout coordination_ring, "
        "and not for forced_coordination"
    )
    expect(page.locator("#unavailable")).to_contain_text(
        "broken cannot play: it is damaged"
    )
    assert "`" not in page.locator("body").inner_text()
    expect(page.locator("img")).to_have_count(0)
    assert download(page)["seats"] == [{"agent": "ring"}, {"agent": MARKUP}]

    start(page, "cramped_room", seconds=120, Green="Stays put")
    expect(page.locator("#download")).to_be_hidden()


visit(
    serve_a_soup_and_stop,
    double_click_and_meet_a_locked_form,
    come_back_to_the_same_partner,
    keep_the_download_through_a_refusal,
)
