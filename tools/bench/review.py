"""How soon an episode plays in Chromium, and how soon the queue of a large collection is there.

python -m tools.bench.review RECORDED_DIR [--episodes 10000] [--keep DIR]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

from tests.support.collection import write_collection
from tests.support.reviewing import chromium, serving

# From the click on a row until every camera has put a second frame on the screen.
_PLAY_MS = """async (place) => {
  const row = document.querySelectorAll('.row[data-id]')[place], began_ms = performance.now();
  row.click();
  while (document.getElementById('episode').dataset.id !== row.dataset.id) {
    await new Promise((go) => setTimeout(go, 1));
  }
  await Promise.all([...document.querySelectorAll('video')].map(async (video) => {
    const next = () => new Promise((go) => video.requestVideoFrameCallback(go));
    do await next(); while (video.paused || !video.currentTime);
  }));
  return performance.now() - began_ms;
}"""
# The furthest that any two cameras are apart at each picture of the next two seconds.
_APART_MS = """async () => {
  const id = document.getElementById('episode').dataset.id, apart_ms = [];
  const { cameras } = await (await fetch(`api/episodes/${id}/playback${location.search}`)).json();
  for (const end_ms = performance.now() + 2000; performance.now() < end_ms; ) {
    await new Promise(requestAnimationFrame);
    const t_s = [...document.querySelectorAll('figure')].map(({ firstChild, dataset }) =>
      firstChild.currentTime + cameras.find(({ name }) => name === dataset.stream).t_s[0]);
    apart_ms.push(1000 * (Math.max(...t_s) - Math.min(...t_s)));
  }
  return apart_ms;
}"""
_QUEUE_MS = """async () => {
  while (!document.querySelector('.row')) await new Promise((go) => setTimeout(go, 1));
  return performance.now();
}"""
_REQUEST_MS = """async ([path, query]) => {
  const began_ms = performance.now();
  await (await fetch(`api/${path}${location.search}&reviewer=bench&${query}`)).json();
  return performance.now() - began_ms;
}"""


def show(what: str, times_ms: list[float]) -> None:
    print(f"{what:52} median {statistics.median(times_ms):5.0f} ms, worst {max(times_ms):5.0f} ms")


def playing(browser: Browser, folder: Path, runs: int) -> None:
    """A new server for each episode, so that no video is made beforehand."""
    first_ms, again_ms, apart_ms = [], [], []
    for run in range(runs):
        with serving(folder, "--reviewer", "bench") as address, browser.new_page() as page:
            # An empty queue keeps the page from opening an episode by itself.
            page.route(
                "**/api/queue*",
                lambda route: route.fulfill(json=route.fetch().json() | {"rows": []}),
            )
            page.goto(address)
            page.wait_for_selector("#empty")
            page.click("#show-all")
            page.wait_for_selector(".row[data-id]")
            page.unroute_all(behavior="wait")
            place = run % page.locator(".row[data-id]").count()
            first_ms.append(page.evaluate(_PLAY_MS, place))
            apart_ms += page.evaluate(_APART_MS)
            page.evaluate("document.getElementById('episode').dataset.id = ''")
            again_ms.append(page.evaluate(_PLAY_MS, place))
    show("click to all cameras playing, from the stored H.264", first_ms)
    show("the same, with its videos made in advance", again_ms)
    show("cameras apart while playing", apart_ms)


def queue(browser: Browser, folder: Path, runs: int) -> None:
    with serving(folder):  # catalogues it
        pass
    began_s = time.perf_counter()
    with serving(folder, "--reviewer", "bench") as address, browser.new_page() as page:
        show("`rig review` to its address", [(time.perf_counter() - began_s) * 1e3])
        times_ms = []
        for _ in range(runs):
            page.goto(address, wait_until="commit")
            times_ms.append(page.evaluate(_QUEUE_MS))
            page.wait_for_load_state("networkidle")
        show(f"page load to the queue, of {page.inner_text('#show-all')[4:]} episodes", times_ms)
        for what, request in {
            "the queue after a decision": ["queue", ""],
            "a search": ["episodes", "search=op+fail"],
        }.items():
            show(what, [page.evaluate(_REQUEST_MS, request) for _ in range(runs)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path, help="episodes with video; they are not changed")
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--keep", type=Path, help="where the collection is, or is to be written")
    options = parser.parse_args()
    program = shutil.which("chromium") or parser.error("chromium is not on the PATH")
    with tempfile.TemporaryDirectory() as scratch, chromium(program) as browser:
        playing(browser, options.recorded, options.runs)
        data = options.keep or Path(scratch, "data")
        if not data.exists():
            write_collection(data, options.episodes)
        queue(browser, data, options.runs)


if __name__ == "__main__":
    main()
