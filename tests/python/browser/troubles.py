"""Meets a server that stalls or is full, and a store that changes. The server has room for one game."""

import os
import shutil
import signal
import sys

from driving import button, choose, chosen, expect, start, visit

SERVER = int(sys.argv[2])


def lose_the_chosen_agent(page):
    shutil.copytree("agents/ring", "agents/guest")
    choose(page, "coordination_ring", Green="guest")
    shutil.rmtree("agents/guest")
    expect(page.locator("#notice")).to_have_text(
        "guest is no longer available, so ring is chosen instead."
    )
    expect(chosen(page, "Green cook")).to_have_text("ring")

    choose(page, "cramped_room")
    shutil.copy("cramped_room.policy", "agents/broken/model.policy")
    expect(page.locator("#notice")).to_have_text(
        "broken is new, and takes the place of Acts at random."
    )


def see_a_refusal_go_with_its_cause(page):
    alert = page.get_by_role("alert")
    shutil.copytree("agents/ring", "agents/guest")
    start(page, "cramped_room", Green="guest (coordination_ring)")
    expect(alert).to_contain_text("guest cannot play here")
    shutil.copy("cramped_room.policy", "agents/guest/model.policy")
    expect(alert).to_have_text("")

    start(page, "cramped_room", Green="ring (coordination_ring)")
    expect(alert).to_contain_text("ring cannot play here")
    choose(page, "cramped_room", Green="guest")
    expect(alert).to_have_text("")


def wait_for_a_place(page):
    rival = page.context.browser.new_page()
    rival.goto(page.url)
    start(rival, "coordination_ring", seconds=120, Blue="ring")
    expect(rival.locator("#clock")).to_contain_text("s left")
    button(page, "Start").click()
    expect(page.get_by_role("alert")).to_contain_text("limit of 1 games")
    rival.close()
    expect(page.get_by_role("alert")).to_have_text("")


def outlast_a_stall(page):
    def stall(message):
        os.kill(SERVER, signal.SIGSTOP)
        expect(page.get_by_role("alert")).to_contain_text(message)
        os.kill(SERVER, signal.SIGCONT)
        expect(page.get_by_role("alert")).to_have_text("")

    choose(page, "coordination_ring", seconds=120, Blue="ring")
    stall("The server does not answer.")
    button(page, "Start").click()
    expect(page.locator("#clock")).to_contain_text("s left")
    stall("The server has stalled.")
    expect(page.locator("#clock")).not_to_have_text(page.locator("#clock").inner_text())
    expect(button(page, "Stop")).to_be_visible()


def lose_the_server(page):
    expect(page.get_by_role("alert")).to_have_text("")
    start(page, "coordination_ring", seconds=120, Blue="ring")
    expect(page.locator("#clock")).to_contain_text("s left")
    os.kill(SERVER, signal.SIGKILL)
    expect(page.locator("#clock")).to_have_text("Stopped")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")


visit(
    lose_the_chosen_agent,
    see_a_refusal_go_with_its_cause,
    wait_for_a_place,
    outlast_a_stall,
    lose_the_server,
    tolerated="ERR_CONNECTION",
)
