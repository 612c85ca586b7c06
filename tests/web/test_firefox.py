"""The review page in Debian's Firefox, driven over WebDriver BiDi."""

import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.exported import record
from tests.support.harness import need, number_of, wait_for
from tests.support.review_page import ReviewPage, kinds
from tests.support.reviewed import finding, judged

# Playwright would emulate these, with a command that this Firefox lacks.
MEDIA_FEATURES = ("color_scheme", "contrast", "forced_colors", "reduced_motion")


def test_firefox_plays_seeks_and_labels(serve, tmp_path):
    need(program := shutil.which("firefox-esr") or shutil.which("firefox"), "needs Firefox")
    episode = record(tmp_path, 0, 4, qa=judged(finding(start_s=2.5)))
    options = {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}}
    with (
        sync_playwright() as playwright,
        playwright.firefox.launch(executable_path=program, **options) as firefox,
    ):
        page = ReviewPage(firefox.new_page(**dict.fromkeys(MEDIA_FEATURES, "null")))
        page.page.goto(serve().address)
        page.shows(episode)
        wait_for(lambda: min(page.video_times_s()) > 0.5, "the videos to play")
        page.press("Home", "g")
        assert page.step() == 75
        wanted = [
            episode.streams[name].column("seq")[episode.steps.index(name)[75]]
            for name in ("top/color", "wrist/color")
        ]
        assert list(map(number_of, page.pictures())) == wanted
        page.press("p")
        page.page.keyboard.type("lift arm")
        page.press("Enter", "a")
        expect(page.at("#empty")).to_be_visible()
    assert kinds(episode) == ["phases", "outcome", "review"]
