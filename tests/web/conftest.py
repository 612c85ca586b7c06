import shutil
from contextlib import ExitStack

import pytest

from tests.support.harness import need
from tests.support.live_page import LivePage
from tests.support.review_page import ReviewPage
from tests.support.reviewing import PageServer, chromium


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "needs chromium")
    with chromium(shutil.which("chromium")) as browser:
        yield browser


@pytest.fixture
def open_tab(browser):
    """`open_tab(address)` gives a Playwright page. Tabs of one `profile` share their storage.

    The test fails on a script's error, a breach of the page's policy, or a request to elsewhere.
    """
    trouble, profiles = [], {}

    def note_message(message):
        if not message.text.startswith(("Failed to load", "WebSocket connection")):
            trouble.append(message.text)

    def open_tab(address, profile="", width=1366, height=650, **device):
        if profile not in profiles:
            profiles[profile] = stack.enter_context(browser.new_context(**device))
            profiles[profile].set_default_timeout(30_000)
        page, home = profiles[profile].new_page(), address.partition("?")[0]
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("console", note_message)
        page.on("request", lambda request: home in request.url or trouble.append(request.url))
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield open_tab
    assert not trouble


@pytest.fixture
def visit(open_tab):
    return lambda address, **options: ReviewPage(open_tab(address, **options))


@pytest.fixture
def serve(tmp_path):
    """`serve(*options)` starts `rig review` on `tmp_path`, by default without audits."""
    with ExitStack() as stack:

        def serve(*options, folder=tmp_path):
            server = PageServer(
                "review", folder, "--sample=0", "--blind=0", "--reviewer=ann", *options
            )
            stack.callback(server.stop)
            return server

        yield serve


@pytest.fixture
def watch(open_tab):
    """`watch(rig)` starts `rig live` and opens its page, which then has the `server`."""
    with ExitStack() as stack:

        def watch(rig, env=None, **options):
            server = PageServer("live", "--config", rig.config, env=env)
            stack.callback(server.stop)
            live = LivePage(open_tab(server.address, **options))
            live.server = server
            stack.callback(live.page.close)
            return live

        yield watch
