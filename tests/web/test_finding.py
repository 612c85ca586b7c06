"""In a real Chromium: the search, the filters, and labelling all that they select."""

import shutil

from playwright.sync_api import expect

from rig.catalog.listing import list_episodes
from rig.episode.labels import new_label
from tests.support import collection
from tests.support.exported import record
from tests.support.harness import run_rig
from tests.support.review_page import kinds, status
from tests.support.reviewed import SMALL, Reviewer, finding, flagged, judged


def finds(page, words, *episodes):
    page.at("#search").fill(words)
    shown = "(rows) => rows.map((row) => row.dataset.id)"
    wanted = [episode.id for episode in episodes]
    page.page.wait_for_function(
        f"(wanted) => ({shown})([...document.querySelectorAll('.row')]).join() === wanted.join()",
        arg=wanted,
    )


def test_the_search_knows_the_words_that_the_page_shows(visit, serve, tmp_path):
    def add(minute, **options):
        return record(tmp_path, minute, specs=SMALL, **options)

    failed = add(0, operator="op-2", labels=[("outcome", "failure")])
    scene = add(1, operator="op-2", prompt={"text": "the mug (blue) on the left"})
    rejected = add(2, operator="op-1", instruction="把杯子放好")
    # Written last, with a clock that starts at zero.
    imported = add(-30_000_000, origin="imported", imported_from={"path": "/sets/kitchen_v21"})
    address = serve("--blind=100").address
    Reviewer(address, "ann").say(rejected, "review", "reject", reason="collision")
    page = visit(address)
    page.at("#show-all").click()
    expect(page.at(".row")).to_have_count(4)
    for words, *episodes in [
        ("op-2 failed", failed),
        ("Not usable", rejected, failed),
        ("imported", imported),
        ("mug, blue", scene),
        ("kitchen", imported),
        ("ann", rejected),
        ("op-2 usable", scene),
        ("杯子", rejected),
        ("op-2 flibber",),
    ]:
        finds(page, words, *episodes)
    expect(page.at(".hint")).to_contain_text("no episode has a word that begins with “flibber”")

    second = visit(address.replace("reviewer=ann", "reviewer=bob"))
    for words in ("rejected", "op-1 accepted"):  # which of them is true must not show
        second.at("#search").fill(words)
        expect(second.at(".hint.info")).to_contain_text("1 episode left out")
        expect(second.at(".row")).to_have_count(0)
    finds(second, "op-2 failed", failed)
    expect(second.at(".hint")).to_have_count(0)

    page.page.evaluate("(id) => { location.hash = id }", scene.id)
    page.shows(scene)
    page.page.evaluate("location.hash = 'nothing'")
    page.says("has no episode nothing")
    assert page.page.url.endswith(scene.id)


def test_a_new_import_is_the_newest_and_shows_no_date_of_1970(visit, serve, shared_data, tmp_path):
    collection.write_episode(tmp_path)
    run_rig("import", shared_data / "joints_only/sandrini_v30", "--data", tmp_path, "--jobs=1")
    page = visit(serve().address)
    page.at("#show-all").click()
    expect(page.at(".row .dim").first).to_contain_text("sandrini_v30")
    page.at(".row").first.click()
    expect(page.at("#facts")).to_contain_text("imported · sandrini_v30")
    assert "1970" not in page.at("#facts").inner_text().rpartition("·")[0]


def test_a_list_of_a_thousand_is_filtered_labelled_at_once_and_undone(visit, serve, tmp_path):
    for number in range(1000):
        outcome = new_label("outcome", "success" if number % 5 else "failure", None)
        start_ns = collection.MONDAY_NS + number * 10**11
        collection.write_episode(tmp_path, start_ns, labels=[outcome], operator=f"op-{number % 2}")

    def rejected():
        return [row for row in list_episodes(tmp_path).episodes if row.status.review]

    page = visit(serve().address)
    page.click("All 1000")
    for left in (900, 400):
        page.click(f"{left} more…")
    expect(page.at(".row")).to_have_count(1000)
    page.page.get_by_label("operator").select_option("op-1")
    page.page.get_by_label("outcome").select_option("failure")
    page.click("Label all 100…")
    page.click("Reject…")
    page.click("Task not completed")
    expect(page.at("dialog")).to_contain_text("100 episodes, unseen: rejected")
    late = collection.write_episode(tmp_path, labels=[outcome], operator="op-1")
    page.click("Label 100 episodes")
    page.says("for 100 episodes")
    assert {(row.operator, row.status.outcome) for row in rejected()} == {("op-1", "failure")}
    assert len(rejected()) == 100
    shutil.rmtree(late)
    page.at("#undo button").click()
    page.says("Undone: rejected · Task not completed, for 100 episodes")
    assert rejected() == []


def test_the_command_takes_the_selection_and_tells_what_acceptance_cannot_do(
    visit, serve, tmp_path
):
    damage = judged(finding("structure", "damaged", "fail"))
    (failure,) = flagged(tmp_path, 1, 0, labels=[("outcome", "failure")])
    (damaged,) = flagged(tmp_path, 1, 1, qa=damage)
    (spoilt,) = flagged(tmp_path, 1, 2, qa=judged(finding("frozen", "picture", "fail")))
    (unchecked,) = flagged(tmp_path, 1, 3, qa=None)
    (other,) = flagged(tmp_path, 1, 4, rig="cell-2")
    page = visit(serve("--rig", "Cell-1").address)
    expect(page.at("#selection")).to_have_text("Only --rig cell-1")
    expect(page.at("#rows h3")).to_have_text(["Flagged3", "Never checked1"])
    for episode, note in [
        (failure, "Even if accepted, it stays out of exports: outcome is failure"),
        (damaged, "Even if accepted, it stays out of exports: damaged"),
        (spoilt, "Accepting puts it in exports"),
        (unchecked, "never checked"),
    ]:
        page.shows(episode)
        expect(page.at("#details")).to_contain_text(note)
        page.press("a")
    expect(page.at("#empty")).to_have_text("The queue is empty.")
    usable = [status(episode).usable for episode in (failure, damaged, spoilt, unchecked)]
    assert usable == [False, False, True, True] and kinds(other) == []
