"""In a real Chromium: a label stays in view until it is saved or given up, and undo undoes."""

import os

from playwright.sync_api import expect

from tests.support.disks import LoopDisk
from tests.support.harness import wait_for
from tests.support.review_page import kinds, status
from tests.support.reviewed import Reviewer, flagged


def test_labels_outlast_a_stopped_server_and_its_restart(visit, serve, tmp_path):
    _, episode, last = flagged(tmp_path, 3)
    server = serve()
    page = visit(server.address)
    page.at(f".row[data-id='{episode.id}']").click()
    page.shows(episode)
    server.stop()
    page.answer("e", "Stack the red on the blue")
    page.press("f", "3")
    page.says("Not saved: instruction “Stack the red on the blue”")
    page.says("Not saved: grade 75%")
    page.at("#unsaved .box", has_text="failure").get_by_text("Give up").click()
    server.start()
    page.page.goto(server.address)  # in the same tab
    page.shows(episode)
    page.saved("grade 75%")
    assert kinds(episode) == ["instruction", "grade"]

    server.kill()
    page.press("a")
    page.says("Not saved: accepted")
    server.start()
    visit(server.address)  # in a new tab, which lets the old one in again
    page.shows(last)
    assert page.pictures() and status(episode).review == "accept"


def test_a_suspended_server_is_named_and_what_is_given_up_meanwhile_does_not_count(
    visit, serve, tmp_path
):
    (episode,) = flagged(tmp_path)
    server = serve()
    page = visit(server.address)
    page.shows(episode)
    with server.suspended():
        page.press("f", "2")
        page.says("Not saved: outcome failure")
        page.at("#unsaved .box", has_text="failure").get_by_text("Give up").click()
        page.says("The server has not answered")
    page.says("Saved: grade 50%")
    assert kinds(episode) == ["grade"] and status(episode).outcome == "success"


def test_a_refusal_outlasts_later_saves_and_a_reload(visit, serve, tmp_path):
    (episode,) = flagged(tmp_path)
    page = visit(serve().address)
    page.shows(episode)
    page.press("Home", "ArrowRight", "o", "3")
    page.says("Saved: grade 75%")
    page.says("under three steps")
    page.page.reload()
    page.says("Not saved: trim end")
    page.click("Give up")
    page.settled()
    assert kinds(episode) == ["grade"]


def test_a_blind_rejection_keeps_its_reason_and_asks_for_the_outcome(visit, serve, tmp_path):
    (episode,) = flagged(tmp_path)
    address = serve("--blind=100").address
    Reviewer(address, "bob").say(episode, "review", "accept")
    page = visit(address)
    page.shows(episode)
    page.press("r", "3")
    expect(page.at("dialog")).to_contain_text("Collision")
    page.press("f")
    page.saved("rejected")
    mine = status(episode).reviews[1]
    assert (mine.by, mine.reason, mine.outcome) == ("ann", "collision", "failure")


def test_on_a_full_disk_nothing_is_half_saved_and_the_label_waits_for_room(visit, serve, tmp_path):
    with LoopDisk(tmp_path, 16) as disk:
        first, second = flagged(disk.path / "data", 2)
        server = serve(folder=disk.path / "data")
        try:
            page = visit(server.address)
            page.shows(first)
            disk.fill(leaving_bytes=1 << 16)
            for number in range(os.statvfs(disk.path).f_bavail - 1):
                (disk.path / f"filler{number}").write_text("-")
            os.sync()
            page.press("a")  # there is room for the outcome's label, but not for the decision's
            page.says("Not saved: accepted")
            page.says("No space left")
            wait_for(
                lambda: len(list((first.path / "labels").iterdir())) == 1, "only the old label"
            )
            (disk.path / "filler").unlink()
            page.shows(second)
            assert kinds(first) == ["outcome", "review"]
        finally:
            server.stop()


def test_undo_takes_back_just_that_label_and_says_which(visit, serve, tmp_path):
    episode, following = flagged(tmp_path, 2)
    page = visit(serve().address)
    page.shows(episode)
    one_ns, two_ns, three_ns = episode.steps.t_ns[[30, 60, 90]].tolist()
    for at_s, keys in enumerate(["c", "ic", "c", "oc"]):
        page.seek(at_s)
        page.press(*keys)
        if at_s in (1, 2):
            page.answer("p", f"part {at_s}")
    page.saved("recovery 2.00")

    def undo(words):
        page.at("#history li.live", has_text=words).get_by_text("Undo").click()
        page.says(f"Undone: {words}")
        return status(episode)

    assert status(episode).kept_ns == (one_ns, three_ns)
    assert undo("trim start at 1.00 s").kept_ns == (episode.metadata.start_ns, three_ns)
    assert [phase.name for phase in undo("phase “part 1”").phases] == ["part 2"]
    assert [span.start_ns for span in undo("recovery 0.00 to 1.00 s").recoveries] == [two_ns]
    page.press("z", "z", "z")
    page.says("Undone: phase “part 2”")
    assert kinds(episode) == []

    page.press("1", "3", "3")
    page.saved("grade 75%")
    expect(page.at("#history button")).to_have_count(1)  # undoing 25% would change nothing
    page.page.wait_for_timeout(500)
    page.press("3")
    page.says("No change")
    page.press("z")
    page.says("Undone: grade 75%")
    assert status(episode).grade == 0.25

    page.press("a")
    page.shows(following)
    page.at("#undo button").click()
    page.says("Undone: accepted")
    page.shows(episode)
    assert kinds(episode) == ["grade"]
