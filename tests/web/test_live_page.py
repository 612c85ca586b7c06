"""The live page in Chromium, on a real daemon."""

import os
import signal

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from rig.control.client import ask
from rig.tap import Subscriber
from tests.emulators.jpeg import END_MARKER, logitech_jpeg
from tests.support import standard
from tests.support.emulated_cameras import environment
from tests.support.harness import number_of, run_rig, wait_for
from tests.support.live_page import LivePage, browser_suspended
from tests.support.reviewing import PageServer

RED, GREEN, BLUE, MAGENTA = (200, 40, 40), (40, 200, 40), (40, 40, 200), (255, 0, 255)
SLOW_MOTION = "addEventListener('play', ({ target }) => (target.playbackRate = 0.07), true)"
MARKUP = "Put <b>it</b> & <img src=x> away"
TASKS = f"""
[tasks.pick]
instruction = "{MARKUP}"
target = 5
phases = ["reach"]
coverage.side = ["left"]

[tasks.wipe]
instruction = "Wipe the table"
"""


def camera(name, form="rgb"):
    return f"""
[devices.{name}]
driver = "tap"
streams.color = {{ kind = "color", format = "{form}", width = 160, height = 120, rate_hz = 10 }}
"""


class Scene:
    """A plain colour that can be changed, with noise so that no check finds it frozen."""

    def __init__(self, rgb):
        self.rgb = rgb

    def __call__(self, number):
        noise = np.random.default_rng(number).integers(-3, 4, (120, 160, 3))
        return (noise + self.rgb).clip(0, 255).astype(np.uint8)


def calm_rig(make_rig, devices):
    return make_rig(devices, rig="rate_hz = 10")


def test_a_day_by_key_mouse_and_touch(make_rig, watch):
    rig = calm_rig(make_rig, camera("top") + TASKS)
    feed = rig.feed("top/color", 10, Scene(RED))
    live = watch(rig, has_touch=True)
    live.reads("#word", "READY")
    live.button("Log in").tap()
    live.page.keyboard.type("Ann d\n")  # neither the space nor the d is a command
    live.reads("#break", "break in 90 min")
    live.press("t")
    live.press("1")
    expect(live.at("#instruction")).to_have_text(MARKUP)
    live.reads("#scene", "Next scene: side left")
    live.reads("#count", "0 / 5")

    live.button("Start").tap()
    live.button("Next phase").click()
    live.reads("#toasts", "Phase: reach")
    live.press("i")
    live.button("End intervention").tap()
    live.reads("#timer", "0:0")
    feed.paused = True
    live.reads("#word", "FAULT")
    feed.paused = False
    live.is_live("top/color")
    live.press(" ")
    live.reads("#verdict", "Last take: FAIL · success")
    cause = next(found for found in rig.ls()[0]["findings"] if found["severity"] == "fail")
    live.reads("#verdict", f"{cause['text']} → {cause['remedy']}")
    live.button("Was a failure").click()
    live.reads("#verdict", "failure")
    live.press("d")
    live.reads("#verdict", "discarded")
    live.button("Undo discard").tap()
    expect(live.at("#verdict")).not_to_contain_text("discarded")

    live.press("l")
    rig.begin()  # as a pedal does: the dialog must not swallow the key that stops it
    expect(live.at("dialog")).to_have_count(0)
    live.button("Discard").click()
    live.reads("#verdict", "discarded")
    first, second = rig.ls()
    assert (first["outcome"], first["discarded"], first["task"]) == ("failure", False, "pick")
    assert set(first["marks"]) == {"reach", "intervention", "intervention_end"}
    assert (second["discarded"], second["operator"], second["task"]) == (True, "Ann d", "pick")

    rig.ask("compare", policies=["act-80k", "pi0"], rounds=7)
    live.reads("#count", "1 / 7 rounds")
    expect(live.at("body")).not_to_contain_text(rig.ask("next_policy"))


def test_a_take_that_is_still_being_saved_is_the_last_one(make_rig, watch):
    rig = calm_rig(make_rig, camera("top"))
    rig.feed("top/color", 10, Scene(RED))
    rig.take(0.3)
    live = watch(rig)
    live.reads("#verdict", "success")
    live.press("t")
    live.page.keyboard.type("Stack the cups\n")
    live.reads("#instruction", "Stack the cups")
    live.start()
    recorder = psutil.Process(rig.pid("recorder"))
    recorder.suspend()
    try:
        live.press(" ")
        live.reads("#verdict", "no verdict yet")
        live.press("d")
    finally:
        recorder.resume()
    live.reads("#verdict", "discarded")
    takes = [(take["instruction"], take["discarded"]) for take in rig.ls()]
    assert takes == [(None, False), ("Stack the cups", True)]


def test_every_format_depth_and_joints_are_shown(make_rig, watch):
    forms = "rgb", "bgr", "gray", "mjpeg"
    rig = calm_rig(make_rig, "".join(camera(form, form) for form in forms) + standard.devices(10))
    scene = Scene(RED)
    rig.feed("rgb/color", 10, scene)
    rig.feed("bgr/color", 10, lambda number: scene(number)[..., ::-1])
    rig.feed("gray/color", 10, lambda number: scene(number)[..., 0])
    rig.feed(
        "mjpeg/color",
        10,
        lambda number: logitech_jpeg(scene(number)[..., ::-1].copy()).removesuffix(END_MARKER),
    )
    depth = np.full((120, 160), 500, np.uint16)
    depth[:20], depth[-20:] = 2000, 0
    rig.feed("top/depth", 10, lambda number: depth + number % 2 * (depth > 0).astype(np.uint16))
    rig.feed("arm/state", 100, lambda _: [0.25, float("nan")])
    rig.feed("arm/command", 100, lambda _: [0.5, -1])
    live = watch(rig)
    for form in forms:
        live.shows(f"{form}/color", [200] * 3 if form == "gray" else RED)
    live.shows("top/depth", (122, 4, 3))  # the end of the Turbo colour map
    expect(live.tile("top/depth")).to_contain_text("red 0.50 m, blue 2.00 m")
    expect(live.tile("top/color")).to_contain_text("No picture")
    expect(live.at('[data-joint="arm/state/pan"] > span')).to_have_text(
        ["pan rad", "0.250", "0.500"]
    )
    live.reads('[data-joint="arm/state/lift"]', "NaN")

    for width, height in (1366, 650), (1024, 700), (768, 950):  # a laptop, and a tablet both ways
        live.page.set_viewport_size({"width": width, "height": height})
        for part in live.at("figure, #buttons button, #tools button, #headline, #count").all():
            expect(part).to_be_in_viewport(ratio=0.99)

    scene.rgb = 255 + 3, 100, 100
    expect(live.tile("rgb/color")).to_contain_text("clipped 100%")
    live.press("h")
    for form in forms:
        live.shows(f"{form}/color", MAGENTA)
    live.press("e")
    expect(live.tile("top/depth")).to_be_hidden()


def test_one_to_one_shows_each_pixel_on_a_dense_screen(make_rig, watch):
    rig = make_rig(standard.devices(10), rig="rate_hz = 10")
    rig.feed("top/color", 10, lambda number: standard.color(0xA5C0 + number % 2))
    live = watch(rig, device_scale_factor=2)
    live.tile("top/color").click()
    live.reads("#camera", "no controls")
    live.press("z")
    assert live.picture("top/color").shape[:2] == pytest.approx((120, 160), abs=2)
    wait_for(lambda: number_of(live.picture("top/color")) >> 1 == 0xA5C0 >> 1)


def test_no_old_picture_passes_for_live_and_the_page_recovers(make_rig, watch):
    rig = calm_rig(make_rig, camera("top") + camera("side"))
    scene = Scene(RED)
    top, _ = rig.feed("top/color", 10, scene), rig.feed("side/color", 10, Scene(BLUE))
    live = watch(rig)
    live.is_live("top/color")
    top.paused = True
    live.is_stale("top/color")
    live.reads("#alerts", "top/color is down")
    live.is_live("side/color")
    top.paused, top.shift_ns = False, -(10**9)  # it arrives, but is a second old
    wait_for(lambda: rig.status()["streams"]["top/color"]["up"])
    live.is_stale("top/color")
    top.shift_ns = 0
    live.is_live("top/color")

    with live.server.suspended():
        live.is_stale("side/color")
        live.reads("#alerts", "The server does not answer")
    live.is_live("side/color")

    rig.stop(kill=True)
    live.reads("#word", "OFF")
    live.reads("#alerts", "no rig is running")
    live.is_stale("top/color")
    expect(live.button("Start")).to_be_disabled()
    rig.config.write_text(rig.config.read_text().replace("devices.side", "devices.new"))
    scene.rgb = GREEN
    rig.start()
    live.shows("top/color", GREEN)
    expect(live.at("figcaption b")).to_have_text(["top", "new"])


def test_a_frozen_camera_is_not_live(make_rig, watch):
    rig = make_rig('[devices.cam]\ndriver = "sim"\nwidth = 160\nheight = 120\ndepth = false')
    live = watch(rig)
    live.is_live("cam/color")
    rig.ask("inject", device="cam", fault={"kind": "freeze"})
    expect(live.tile("cam/color")).to_contain_text("Not live: frozen")
    rig.ask("inject", device="cam", fault={"kind": "clear"})
    live.is_live("cam/color")


def test_neither_an_open_nor_a_suspended_page_costs_a_sample(make_rig, watch):
    rig = make_rig(standard.devices())
    feeds = standard.feed_all(rig)
    live = watch(rig)
    live.is_live("top/color")
    rig.begin()
    began_s = rig.status()["take"]["elapsed_s"]
    rig.record_until(began_s + 1)
    with browser_suspended():
        rig.record_until(rig.status()["take"]["elapsed_s"] + 2)
    live.is_live("top/color")
    with live.server.suspended():
        rig.record_until(rig.status()["take"]["elapsed_s"] + 1)
    for numbers in standard.assert_as_published(rig.end(), feeds).values():
        assert len(numbers) > 100 and set(np.diff(numbers)) == {1}

    server = psutil.Process(live.server.process.pid)
    live.page.close()
    wait_for(lambda: not server.cpu_percent(1), "a second without any processor time")


def pre_roll_is(rig, rgb):
    with Subscriber(rig.config) as subscriber:
        pixels = [np.asarray(kept.data)[0, 0] for kept in subscriber.read("top/color")]
    return pixels and abs(np.subtract(pixels, rgb)).max() < 10


def test_the_overlay_and_the_replay(make_rig, watch):
    rig = calm_rig(make_rig, camera("top") + TASKS)
    scene = Scene(RED)
    rig.feed("top/color", 10, scene)
    live = watch(rig)

    def take(rgb, task, outcome="success"):
        scene.rgb = rgb
        wait_for(lambda: pre_roll_is(rig, rgb))
        rig.begin(task=task)
        rig.record_until(1)
        return rig.end(outcome=outcome)

    rig.ask("task", id="pick")
    live.press("v")
    live.reads("#overlaid", "no good take yet")
    good = take(RED, "pick")
    run_rig("label", rig.data, "--id", good.id, "--accept", "--yes")  # whatever the load made of it
    other = take(GREEN, "wipe")
    take((200, 200, 40), "pick", "failure")
    scene.rgb = BLUE
    live.reads("#overlaid", good.id[-8:])
    live.shows("top/color", np.mean([RED, BLUE], axis=0))
    live.button("Difference").click()
    live.shows("top/color", (160, 0, 160))
    live.press("Shift+V")
    live.at("dialog input").fill("WIPE the")
    live.press("Enter")
    expect(live.at("dialog .option")).to_have_count(2)
    live.button(other.id[-8:]).click()
    live.shows("top/color", (0, 160, 160))
    live.press("v")
    live.shows("top/color", BLUE)

    live.page.evaluate(SLOW_MOTION)
    live.press("r")
    live.shows("top/color", (200, 200, 40))
    expect(live.tile("top/color")).to_contain_text("Replay")
    live.page.evaluate("document.querySelector('video').playbackRate = 1")
    live.shows("top/color", BLUE)
    live.press("r")
    rig.begin()
    expect(live.at("video")).to_have_count(0)


def test_a_camera_is_adjusted_locked_turned_and_saved(make_rig, watch, tmp_path):
    path = tmp_path / "dev/v4l/by-id/usb-Emulated_Webcam_A1-video-index0"
    table = f'[devices.cam]\ndriver = "emulated-uvc"\nhost = "{tmp_path}"\npath = "{path}"\n'
    table += "width = 64\nheight = 48\nrate_hz = 100\nfocus = 10   # the table\n\n# The end.\n"
    rig = make_rig(table, env=(drivers := environment(tmp_path)))
    live = watch(rig, env=os.environ | drivers)

    def control(name):
        return live.page.get_by_role("group", name=name, exact=True)

    def settings():
        controls = rig.ask("controls", device="cam")
        return {name: controls[name]["setting"] for name in controls}

    live.tile("cam/color").click()
    control("white balance").get_by_role("button", name="lock").click()
    expect(control("white balance").get_by_role("button", name="lock")).to_be_disabled()
    live.page.get_by_label("exposure value").fill("5000")
    live.press("Enter")
    live.reads("#toasts", "3 to 2047")
    expect(live.page.get_by_label("exposure value")).to_have_value("583")
    live.page.get_by_label("exposure value").fill("80")
    live.press("Enter")
    expect(live.page.get_by_label("gain value")).to_have_value("0")
    live.page.get_by_label("focus slider").fill("510")
    control("power line frequency").get_by_role("button", name="50").click()
    wanted = {"exposure": 80, "gain": 0, "white_balance": 2892, "focus": 130}
    wanted["power_line_frequency"] = 50
    wait_for(lambda: settings() == wanted)
    live.button("Save to the config").click()
    live.reads("#toasts", "saved in the config")
    live.is_live("cam/color")
    live.button("90°").click()
    expect(live.tile("cam/color").locator("canvas")).to_have_attribute("width", "48")
    live.is_live("cam/color")
    text = rig.config.read_text()
    assert "focus = 130   # the table\n" in text and text.endswith("rotation = 90\n\n# The end.\n")

    live.start()
    expect(live.page.get_by_label("exposure value")).to_be_disabled()
    rig.record_until(0.3)
    stream = rig.end().streams["cam/color"]
    assert (stream.attrs["info"]["controls"], stream[0].shape) == (wanted, (64, 48, 3))


def test_the_demo_offers_the_page_and_its_calibration_check(tmp_path, open_tab):
    demo = PageServer("demo", "--live", "--data", tmp_path)
    try:
        live = LivePage(open_tab(demo.address))
        live.reads("#instruction", "Pick up the block")
        live.press("e")
        ask(tmp_path / "demo.toml", "inject", device="overhead", fault={"kind": "bump", "mm": 6})
        live.press("c")
        expect(live.at("#check")).to_contain_text("Calibration check: fail", timeout=90_000)
        expect(live.at("#check img")).to_have_js_property("naturalWidth", 2 * 640)
        live.press("Escape")
        live.button("Override").click()
        live.page.keyboard.type("a trial\n")
        live.reads("#alerts", "overridden: a trial")
        live.page.close()
    finally:
        demo.stop(signal.SIGINT)
