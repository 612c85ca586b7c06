"""In a real Chromium: no key or click records what the reviewer did not mean."""

import pytest
from playwright.sync_api import expect

from tests.support.review_page import kinds, status
from tests.support.reviewed import LATE, Reviewer, flagged, judged

# The page's own clock times the second key, however busy the machine is.
_KEY_AFTER = """async ([first, wait_ms, second]) => {
  const press = (key) =>
    document.body.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true }));
  const shown = () => document.getElementById('episode').dataset.id, before = shown();
  press(first);
  if (wait_ms !== null) await new Promise((go) => setTimeout(go, wait_ms));
  else await new Promise((go) => new MutationObserver(() => shown() !== before && go())
    .observe(document.getElementById('episode'), { attributes: true }));
  press(second);
}"""


def test_what_is_typed_after_p_is_the_name_of_the_phase(visit, serve, tmp_path):
    first, second = flagged(tmp_path, 2)
    page = visit(serve().address)
    page.shows(first)
    for at_s, name in enumerate(["reach", "lift arm", "1st grasp"]):
        page.seek(at_s)
        page.press("p")
        page.page.keyboard.type(f"{name}\n")
    page.saved("1st grasp")
    assert [phase.name for phase in status(first).phases] == ["reach", "lift arm", "1st grasp"]
    assert (kinds(first), kinds(second)) == (["phases"] * 3, [])


def test_a_key_soon_after_a_decision_is_for_that_episode_or_is_refused_aloud(
    visit, serve, tmp_path
):
    episodes = flagged(tmp_path, 6)
    page = visit(serve().address)
    for episode, wait_ms in zip(episodes, (100, 300), strict=False):
        page.shows(episode)
        page.page.evaluate(_KEY_AFTER, ["a", wait_ms, "3"])
    page.shows(episodes[2])
    page.page.evaluate(_KEY_AFTER, ["a", 300, "e"])
    page.page.wait_for_timeout(600)  # the page would have moved on by now
    page.page.keyboard.type("sort the parts\n")
    page.shows(episodes[3])
    page.page.evaluate(_KEY_AFTER, ["a", None, "3"])
    page.says("Ignored, and not saved")
    page.shows(episodes[4])
    page.page.evaluate(_KEY_AFTER, ["a", None, "e"])
    page.page.wait_for_timeout(600)
    page.page.keyboard.type("a far reach 3\n")
    page.shows(episodes[5])
    page.settled()
    assert [status(episode).grade for episode in episodes] == [0.75, 0.75, *[None] * 4]
    assert [status(episode).instruction for episode in episodes[2:4]] == ["sort the parts", "stack"]
    assert (kinds(episodes[4]), kinds(episodes[5])) == (["outcome", "review"], [])


def test_a_doubled_acceptance_does_not_settle_the_conflict_that_it_uncovers(visit, serve, tmp_path):
    episodes = flagged(tmp_path, 3)
    server = serve("--blind=100")
    for episode in episodes:
        Reviewer(server.address, "bob").say(episode, "review", "reject", reason="collision")
    page = visit(server.address)
    for episode, wait_ms in zip(episodes, (0, 300, 900), strict=True):
        page.at(f".row[data-id='{episode.id}']").click()
        page.shows(episode)
        page.press("s")
        page.page.evaluate(_KEY_AFTER, ["a", wait_ms, "a"])
        expect(page.at(".conflict")).to_contain_text("bob: rejected")
        page.settled()
        assert status(episode).conflicts == ["review"] and not status(episode).usable
    page.shows(episodes[2])  # and once there has been time to read it, A does settle it
    page.press("a")
    page.shows(episodes[0])
    assert status(episodes[2]).usable


def test_the_buttons_never_move_and_a_double_click_counts_once(visit, serve, tmp_path):
    first, second = flagged(tmp_path, 2, labels=[("outcome", "failure")])
    page = visit(serve().address)
    page.shows(first)
    place = page.at(".accept").bounding_box()
    page.at(".accept").dblclick(delay=120)
    page.shows(second)
    page.at(".reject").dblclick()
    page.at(".option").nth(3).dblclick()
    expect(page.at("#empty")).to_have_text("The queue is empty.")
    assert page.at(".accept").bounding_box() == place
    assert kinds(first) == kinds(second) == ["outcome", "review"]
    assert (status(first).outcome, status(second).reason) == ("failure", "hesitant")


def test_an_address_from_the_address_bar_signs_nobody_in(visit, serve, tmp_path):
    _, episode = flagged(tmp_path, 2)
    owner = visit(f"{serve('--blind=100').address}#{episode.id}")
    owner.shows(episode)
    owner.press("3")
    owner.saved("grade 75%")
    assert "ann" not in owner.page.url.replace(owner.page.evaluate("localStorage.token"), "")
    for profile in ("colleague", ""):  # also at the same PC
        colleague = visit(owner.page.url, profile=profile)
        expect(colleague.at("dialog input")).to_have_value("")
        colleague.page.keyboard.type("Bob\n")
        colleague.shows(episode)
        expect(colleague.at("#state")).to_contain_text("Blind review")
        expect(colleague.at("#history")).to_have_count(0)
    owner.page.reload()
    expect(owner.at("#reviewer")).to_have_text("ann")


@pytest.fixture
def stale_tab(visit):
    """Gives a tab that hears of no change by itself, as in the moment before it asks."""

    def stale_tab(address, episode):
        page = visit(address)
        page.shows(episode)
        page.page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")
        page.page.wait_for_timeout(100)
        return page

    return stale_tab


def test_a_second_tab_adds_to_the_timeline_and_replaces_nothing_unseen(stale_tab, serve, tmp_path):
    (episode,) = flagged(tmp_path)
    address = serve().address
    first, second, third = (stale_tab(address, episode) for _ in range(3))
    for at_s, (tab, name, trim) in enumerate([(first, "reach", "i"), (second, "lift", "o")], 1):
        tab.seek(at_s)
        tab.answer("p", name)
        tab.press(trim)
        tab.saved("trim")
    assert [phase.name for phase in status(episode).phases] == ["reach", "lift"]
    assert list(status(episode).kept_ns) == episode.steps.t_ns[[30, 60]].tolist()
    first.answer("e", "from the first tab")
    first.saved("first tab")
    third.answer("e", "from the third tab")
    third.says("Not saved: instruction “from the third tab”")
    expect(third.at("h1")).to_have_text("from the first tab")
    third.click("Try again")
    third.saved("third tab")


def test_a_conflict_that_another_has_settled_goes_and_cannot_be_reopened(
    visit, stale_tab, serve, tmp_path
):
    (episode,) = flagged(tmp_path)
    address = serve().address
    bob, cy, dee = (Reviewer(address, name) for name in ("bob", "cy", "dee"))
    seen = bob.open(episode)["seen"]
    bob.say(episode, "review", "accept", seen)
    cy.say(episode, "review", "reject", seen, reason="data")
    address += f"#{episode.id}"
    watching, stale = visit(address), stale_tab(address, episode)
    expect(watching.at(".conflict")).to_be_visible()
    dee.say(episode, "review", "reject", reason="data")
    stale.click("bob: accepted")
    stale.says("has been settled")
    for tab in (watching, stale):
        expect(tab.at(".conflict")).to_have_count(0)
    watching.says("New here, by dee")
    assert (status(episode).review, status(episode).conflicts) == ("reject", [])


def test_a_half_marked_recovery_is_neither_dropped_nor_taken_for_another_label(
    visit, serve, tmp_path
):
    episode, _ = flagged(tmp_path, 2)
    page = visit(serve().address)
    page.shows(episode)
    page.seek(0)
    page.answer("p", "reach")
    page.saved("reach")
    for key in ("z", "x", "Escape"):
        page.press("c")
        expect(page.at("#recovery")).to_have_attribute("aria-pressed", "true")
        page.press(key)
        page.says("Given up: the half-marked recovery")
    page.press("c", "a", "j", "r")
    page.says("The recovery is half marked")
    page.press("Shift+ArrowRight", "c")
    page.saved("recovery 0.00 to 1.00 s")
    assert kinds(episode) == ["phases", "recoveries"]


def test_after_a_group_come_the_flagged_and_its_label_undoes_it_all(visit, serve, tmp_path):
    late, (alone,) = flagged(tmp_path, 3, qa=judged(LATE)), flagged(tmp_path, first=3)
    page = visit(serve("--sample=100").address)
    page.shows(late[0])
    page.press("Shift+A", "Shift+A")
    page.says("Saved: accepted, for 3 episodes")
    page.shows(alone)
    page.page.evaluate("(id) => { location.hash = id }", late[1].id[-8:])
    page.shows(late[1])
    page.click("Undo all")
    page.says("Undone: accepted, for 3 episodes")
    assert [kinds(episode) for episode in late] == [[]] * 3
