"""Watches policies play."""

import re

from driving import (
    LAPTOP,
    PHONE,
    button,
    check_fits_its_width,
    choose,
    download,
    expect,
    screenshot,
    start,
    visit,
)


def show_at_both_widths(page, name):
    for width, size in (("phone", PHONE), ("laptop", LAPTOP)):
        page.set_viewport_size(size)
        check_fits_its_width(page)
        screenshot(page, f"{name}-{width}", full_page=True)


def pause_step_and_replay(page):
    clock = page.locator("#clock")
    page.get_by_label("Seconds").fill("")
    start(page, "MountainCar-v0")
    button(page, "Pause").click()
    paused_at = int(clock.inner_text().removeprefix("Step "))
    record = download(page)
    assert record["score"] == -len(record["actions"]) > -200
    expect(clock).to_have_text(f"Step {paused_at}")
    expect(page.locator("#outcome")).to_be_empty()

    for name, step in (("Step", 1), ("Step", 2), ("Step back", 1)):
        button(page, name).click()
        expect(clock).to_have_text(f"Step {paused_at + step}")
    button(page, "Play").click()
    expect(page.locator("#outcome")).to_have_text("The car reached the flag.")
    expect(clock).to_have_text("Finished")
    button(page, "Replay").click()
    expect(clock).to_have_text(re.compile(r"Step \d+"))
    expect(clock).to_have_text("Finished")
    expect(page.locator("#score")).to_have_text(f"{record['score']:.0f}")


def read_a_mission(page):
    choose(page, "BabyAI-GoToObj-v0")
    agents = page.get_by_role("combobox", name="Agent").locator("option")
    expect(agents).to_have_text(["GoToObj-receiver"])
    button(page, "Start").click()
    mission = re.compile(r"The mission: go to (a|the) [a-z]+ (ball|box|key)\.")
    expect(page.locator("#caption")).to_have_text(mission)
    expect(page.locator("#goal")).to_contain_text("guides a nearly blind receiver")
    expect(page.locator("#key")).to_contain_text("the sender's latest message")
    show_at_both_widths(page, "talking")
    button(page, "Stop").click()


def read_an_outcome(page):
    start(page, "chemistry")
    expect(page.locator("#goal")).to_contain_text("the colour of its ring")
    expect(page.locator("#key")).to_contain_text("a cause to its effect")
    is_solved = download(page)["score"] == 1
    outcome = "Every object has" if is_solved else "The steps ran out"
    expect(page.locator("#outcome")).to_contain_text(outcome)
    assert ("5 of 5" in page.locator("#caption").inner_text()) == is_solved
    show_at_both_widths(page, "painting")


visit(pause_step_and_replay, read_a_mission, read_an_outcome)
