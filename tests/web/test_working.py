"""In a real browser: whole queues by one device, long takes, tunnels, and what is to be seen."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import rig
from rig.episode.labels import add_label, new_label
from tests.support.exported import CAMERA, JOINTS, record
from tests.support.harness import number_of, run_rig, wait_for
from tests.support.review_page import kinds, status
from tests.support.reviewed import LATE, finding, flagged, judged
from tests.support.reviewing import Tunnel

BOXES = "(elements) => elements.map((element) => element.getBoundingClientRect().toJSON())"


@pytest.fixture
def full_queue(serve, tmp_path):
    """Gives the address, without a name, and an episode of each part of the queue in its order."""
    conflict, blind = flagged(tmp_path, 2)
    for by, decision in (("bob", "accept"), ("cy", "reject")):
        add_label(conflict.path, new_label("review", decision, by, over=[]))
    add_label(blind.path, new_label("review", "accept", "bob"))
    episodes = [conflict, blind, *flagged(tmp_path, 2, 2, qa=judged(LATE))]
    episodes += flagged(tmp_path, 1, 4, phases=["reach"]) + flagged(tmp_path, 1, 5, qa=None)
    address = serve("--blind=100").address.removesuffix("&reviewer=ann")
    return address, episodes


def assert_worked(page, episodes):
    expect(page.at("#empty")).to_have_text("The queue is empty.")
    assert [status(episode).review for episode in episodes] == [*["accept"] * 4, "reject", "accept"]
    assert kinds(episodes[4]) == ["phases", "trim", "recoveries", "grade", "outcome", "review"]


def test_the_whole_queue_is_worked_by_mouse_alone(visit, full_queue):
    address, episodes = full_queue
    page = visit(address)
    page.click("Cancel")
    page.click("Sign in")
    page.click("I am")
    page.click("bob: accepted")
    page.shows(episodes[1])
    page.at(".accept").click()
    page.at("dialog").get_by_text("Success").click()
    page.click("Accept all")
    page.shows(episodes[4])
    for opener in ("Edit instruction", "Phase", "Reject", "Label all", "Keys"):
        page.click(opener)
        page.click("Cancel")
    page.click_time(0.1)
    for text in ("Phase", "reach", "Trim start", "Recovery"):
        page.click(text)
    page.click_time(0.6)
    for text in ("Recovery", "25%", "Reject", "Task not completed"):
        page.click(text)
    page.shows(episodes[5])
    page.at(".accept").click()
    assert_worked(page, episodes)


def test_the_whole_queue_is_worked_by_keyboard_alone(visit, full_queue):
    address, episodes = full_queue
    page = visit(address)
    expect(page.at("dialog")).to_be_visible()
    page.page.keyboard.type("ann\n")
    for place, keys in [
        (0, ["a"]),
        (1, ["s", "a"]),
        (2, ["Shift+A"]),
        (4, ["e", "Escape", "g", *"p1ic", "Shift+ArrowRight", *"c1r1"]),
    ]:
        page.shows(episodes[place])
        page.press(*keys)
    page.shows(episodes[5])
    for _ in range(60):  # the buttons are within reach too
        page.press("Tab")
        if page.at(".accept:focus").count():
            break
    page.press("Enter")
    assert_worked(page, episodes)


def test_a_ten_minute_take_is_exact_to_its_end_through_a_forwarded_port(visit, serve, tmp_path):
    specs = {"top/color": CAMERA, "arm/state": JOINTS.model_copy(update={"rate_hz": 30})}
    episode = record(tmp_path, 0, 600, specs, qa=judged(finding(start_s=590)))
    with Tunnel(serve()) as tunnel:
        tunnel.delay_s = 0.02
        page = visit(tunnel.address)
        page.shows(episode)
        wait_for(lambda: min(page.video_times_s()) > 0.2, "the video to play")
        page.press("g", "ArrowRight")
        step = page.step()
        assert step == 17701
        frame = episode.steps.index("top/color")[step]
        assert number_of(page.pictures()[0]) == number_of(episode.streams["top/color"][frame])
        pan = episode.steps[step]["arm/state"][0]
        expect(page.at(".joint span").first).to_have_text(f"{pan:.0f}")
        page.press("o", "a")
        expect(page.at("#empty")).to_be_visible()
        page.page.close()
    assert status(episode).kept_ns[1] == episode.steps.t_ns[step] and status(episode).usable


def test_the_26_joints_of_a_real_g1_fit_a_small_window_with_their_values(
    visit, serve, shared_data, tmp_path
):
    source, data = tmp_path / "g1", tmp_path / "data"
    for part in ("meta", "data"):  # and no videos
        shutil.copytree(shared_data / "lerobot/g1_v21" / part, source / part)
    run_rig("import", source, "--data", data, "--jobs=1")
    episode = rig.open_episode(min(data.glob("episodes/*/*")))
    page = visit(f"{serve(folder=data).address}#{episode.id}")
    expect(page.at(".legend > p:first-child b")).to_have_text(
        [f"robot/state {limb}" for limb in ("left", "right", "left hand", "right hand")]
    )
    expect(page.at("#cameras")).to_be_hidden()
    assert max(box["bottom"] for box in page.at(".plot").evaluate_all(BOXES)) <= 650
    for plot in page.at(".plot").all():
        colours = plot.locator(".joint").evaluate_all("(names) => names.map((p) => p.style.color)")
        assert len(set(colours)) == len(colours)
    page.seek(11)
    for selector, stream in (("span", "robot/state"), ("i", "robot/command")):
        expect(page.at(f".joint {selector}").first).not_to_have_text("none")
        shown = np.array(page.at(f".joint {selector}").all_inner_texts(), float)
        assert shown == pytest.approx(episode.steps[330][stream], abs=6e-4)


def test_scattered_losses_are_drawn_apart_and_nothing_hides_the_instruction(visit, serve, tmp_path):
    lost = finding("dropped_frames", "lost_device", "fail", 0.5, end_s=3.5)
    words = "Put the red block on the blue one, then return both arms to rest. " * 5
    drops = {"top/color": (21, 51, 52, 110)}
    (episode,) = flagged(tmp_path, qa=judged(lost), drops=drops, instruction=words)
    page = visit(serve().address)
    page.shows(episode)
    lane, *marks = page.at(".lane:has(.span), .span.fail").evaluate_all(BOXES)
    places_s = [(mark["x"] - lane["x"]) / lane["width"] * 4 for mark in marks]
    assert places_s == pytest.approx([0.47, 1.47, 3.43], abs=0.02)
    assert sum(mark["width"] for mark in marks) < lane["width"] / 10
    page.press("3", "Home", "o")
    page.says("Saved")
    title, messages = page.at("h1, #messages").evaluate_all(BOXES)
    assert title["right"] <= messages["left"] and messages["bottom"] <= 650
    page.press("e")
    assert page.at("textarea").evaluate("(field) => field.scrollHeight <= field.clientHeight")
