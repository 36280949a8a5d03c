"""Cooks on a phone, with touches that are held and that overlap."""

from driving import (
    ON_ITS_SIDE,
    PHONE,
    await_countdown,
    button,
    check_fits_its_width,
    download,
    expect,
    screenshot,
    start,
    visit,
)


class Fingers:
    def __init__(self, page):
        self.page = page
        self.session = page.context.new_cdp_session(page)

    def hold(self, *buttons):
        """Each button is a cook and a name. Fingers that are down already stay down."""
        points = []
        for finger, (cook, name) in enumerate(buttons):
            pad = self.page.get_by_role("group", name=f"{cook}'s buttons")
            box = button(pad, name).bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            points.append({"id": finger, "x": x, "y": y})
        self.send("touchStart", points)

    def lift(self):
        self.send("touchEnd", [])

    def send(self, kind, points):
        self.session.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points}
        )


def sees(page, words):
    expect(page.locator("#cooks")).to_contain_text(words)


def check_all_is_in_view(page):
    check_fits_its_width(page)
    kitchen = page.locator("canvas").bounding_box()
    assert kitchen["height"] > 200
    for part in (
        page.locator("canvas"),
        button(page, "Stop"),
        *page.locator(".pad button").all(),
    ):
        expect(part).to_be_in_viewport(ratio=0.99)
    for box in (part.bounding_box() for part in page.locator(".pad button").all()):
        is_beside = (
            box["x"] + box["width"] <= kitchen["x"]
            or box["x"] >= kitchen["x"] + kitchen["width"]
        )
        assert is_beside or box["y"] >= kitchen["y"] + kitchen["height"]


def tap_once(page):
    start(page, "coordination_ring", seconds=3, Blue="You", Green="ring")
    await_countdown(page)
    fingers = Fingers(page)
    fingers.hold(("Blue", "Right"))
    fingers.lift()
    record = download(page)
    assert (len(record["actions"]), len(record["states"])) == (18, 19)
    assert [blue for blue, _ in record["actions"] if blue != "stay"] == ["east"]


def hold_a_direction_and_use(page):
    start(page, "cramped_room", seconds=120, Blue="You", Green="Stays put")
    await_countdown(page)
    check_all_is_in_view(page)
    screenshot(page, "cooking-phone")
    fingers = Fingers(page)
    fingers.hold(("Blue", "Right"))
    sees(page, "Blue is at 3, 2")
    fingers.lift()
    fingers.hold(("Blue", "Left"))
    sees(page, "Blue is at 1, 2")
    fingers.lift()

    fingers.hold(("Blue", "Down"))
    sees(page, "Blue is at 1, 2, faces south")
    fingers.hold(("Blue", "Down"), ("Blue", "Use"))
    sees(page, "faces south and holds dish")
    fingers.lift()

    page.set_viewport_size(ON_ITS_SIDE)
    check_all_is_in_view(page)
    screenshot(page, "cooking-phone-on-its-side")


def play_as_two(page):
    for name, size in (("phone", PHONE), ("phone-on-its-side", ON_ITS_SIDE)):
        page.set_viewport_size(size)
        start(page, "cramped_room", seconds=120, Blue="You", Green="You")
        await_countdown(page)
        check_all_is_in_view(page)
        screenshot(page, f"two-cooks-{name}")
        fingers = Fingers(page)
        fingers.hold(("Blue", "Right"), ("Green", "Left"))
        sees(page, "Blue is at 3, 2")
        sees(page, "Green is at 1, 1")
        fingers.lift()
        button(page, "Stop").tap()


visit(
    tap_once,
    hold_a_direction_and_use,
    play_as_two,
    viewport=PHONE,
    has_touch=True,
    is_mobile=True,
)
