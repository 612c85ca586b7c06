"""The review page in a real Chromium."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

import rig
from rig.episode.labels import Span
from tests.support.exported import record
from tests.support.harness import number_of, run_rig, wait_for
from tests.support.review_page import VIDEOS
from tests.support.reviewed import LATE, Reviewer, finding, judged
from tests.support.reviewing import serving

DOUBLE_PRESS = """[true, false].forEach((shiftKey) => document.body.dispatchEvent(
  new KeyboardEvent('keydown', { key: 'a', shiftKey, bubbles: true })))"""


def test_a_real_so101_episode_plays_seeks_and_is_labelled_for_the_export(
    visit, shared_data, tmp_path
):
    data = tmp_path / "data"
    run_rig("import", shared_data / "lerobot/so101_fengnian_v21", "--data", data, check=False)
    *others, episode = sorted(
        map(rig.open_episode, data.glob("episodes/*/*")), key=lambda take: -take.duration_s
    )
    for other in others:
        shutil.rmtree(other.path)
    cameras = [name for name, stream in episode.streams.items() if stream.spec.is_image]
    with serving(data) as address:
        page = visit(address)
        page.at("dialog input").fill("reviewer-a")
        page.press("Enter")
        page.shows(episode)
        wait_for(lambda: min(page.video_times_s()) > 0.5, "the videos to play")
        decoded = f"{VIDEOS}.map((video) => video.getVideoPlaybackQuality().totalVideoFrames)"
        assert len(cameras) == 2 and min(page.page.evaluate(decoded)) > 5
        expect(page.at(".plot")).to_have_count(2)
        # Long answers would hold all the browser's connections on a rig with six cameras.
        video, rest = f"/api/episodes/{episode.id}/video", {"Range": "bytes=0-"}
        piece = Reviewer(address, "reviewer-a").send(video, headers=rest, stream=cameras[0])
        assert len(piece.body) == 1 << 20 < int(piece.headers["Content-Range"].split("/")[1])

        def assert_shows(step):
            for name, picture in zip(cameras, page.pictures(), strict=True):
                frame = int(episode.steps.index(name)[step])
                near = episode.streams[name][frame - 3 : frame + 4].astype(np.int16)
                errors = np.abs(near[:, ::2, ::2, 1] - picture[::2, ::2, 1]).mean(axis=(1, 2))
                assert errors.argmin() == 3 and errors[3] < 2, errors

        first = page.click_time(0.25)
        assert first == pytest.approx(len(episode.steps) / 4, abs=2)
        assert_shows(first)
        page.press("ArrowLeft")
        assert_shows(first := first - 1)
        page.press("i")
        last = page.click_time(0.4)
        assert_shows(last)
        page.press("o", "3")
        page.answer("e", "Drop the brick in the bin")
        page.saved("Drop the brick")

        page.page.reload()
        expect(page.at("h1")).to_have_text("Drop the brick in the bin")
        expect(page.at(".grades [aria-pressed=true]")).to_have_text("75%")
        page.shows(episode)
        page.press("r", "3")
        expect(page.at("#empty")).to_have_text("The queue is empty.")
        export = ("export", data, "--format", "lerobot-v3", "--out", tmp_path / "out")
        assert "rejected in review" in run_rig(*export, check=False).stderr
        page.page.reload()
        expect(page.at("#empty")).to_be_visible()
        page.press("z")
        page.shows(episode)
        page.press("s", "a")
        expect(page.at("#empty")).to_be_visible()
        page.page.close()

    run_rig(*export)
    rows = pq.read_table(next((tmp_path / "out/data").rglob("*.parquet")))
    samples = episode.steps.index("robot/state")[first : last + 1]
    assert np.allclose(
        rows["observation.state"].to_pylist(), episode.streams["robot/state"][samples]
    )
    assert len(rig.Dataset(data)) == len(rows)
    tasks = pq.read_table(tmp_path / "out/meta/tasks.parquet").to_pydict()
    assert ["Drop the brick in the bin"] in tasks.values()
    provenance = next((tmp_path / "out/provenance").iterdir()).read_text()
    assert json.loads(provenance)["grade"] == 0.75 and "reviewer-a" not in provenance


def test_uneven_cameras_keep_in_step_and_every_key_labels(visit, tmp_path):
    words = '<img src=x onerror="document.title=1"> & <b>bold</b>'
    episode = record(
        tmp_path, 0, 4, rates={"wrist/color": 24}, drops={"top/color": range(30, 45)},
        qa=judged(finding(start_s=2.5, text=words)), phases=["reach", "place"],
        task=words, instruction=words, operator=words,
    )  # fmt: skip
    late = [record(tmp_path, minute, qa=judged(LATE)) for minute in (1, 2)]
    cameras = [episode.streams[name] for name in ("top/color", "wrist/color")]
    with serving(tmp_path, "--reviewer", "reviewer-a", "--sample=0") as address:
        page = visit(address)
        page.shows(late[0])
        page.press("n")
        page.shows(late[1])
        page.page.evaluate(DOUBLE_PRESS)  # the second must not reach the next episode
        page.shows(episode)
        assert [rig.open_episode(take.path).review for take in (*late, episode)] == [
            "accept",
            "accept",
            None,
        ]
        expect(page.at("h1")).to_have_text(words)
        expect(page.at(".finding")).to_contain_text(words)
        assert page.at("img").count() == 0

        page.at(".span.review").click()
        assert page.step() == 75
        for keys in (["Home"], ["Shift+ArrowRight"] * 2, *[["ArrowRight"]] * 6, ["End"]):
            page.press(*keys)
            step = page.step()
            wanted = [
                stream.column("seq")[episode.steps.index(stream.name)[step]] for stream in cameras
            ]
            assert list(map(number_of, page.pictures())) == wanted
        page.click_time(0.26)
        expect(page.at(".notice")).to_have_text(["no frame at this moment", ""])

        def together_after_the_gap():
            starts_s = [(stream.t_ns[0] - episode.metadata.start_ns) / 1e9 for stream in cameras]
            t_s = np.add(page.video_times_s(), starts_s)
            if page.at("#play").inner_text() == "Play":
                page.press(" ")
            rates = page.page.evaluate(
                f"{VIDEOS}.map((video) => video.paused ? 0 : video.playbackRate)"
            )
            return 1.5 < t_s.min() < 3.9 and np.ptp(t_s) < 1 / 30 and min(rates) > 1.5

        page.press("+", "+")
        wait_for(together_after_the_gap, "both cameras to play on at twice the speed")

        page.press(
            "Home", "p", "1", "Shift+ArrowRight", "p", "2", "c", "Shift+ArrowRight", "c", "f"
        )
        page.saved("outcome failure")
        now = rig.open_episode(episode.path).standing
        one_ns, two_ns = episode.steps.t_ns[[30, 60]].tolist()
        assert [(phase.name, phase.start_ns) for phase in now.phases] == [
            ("reach", episode.steps.t_ns[0]),
            ("place", one_ns),
        ]
        assert now.recoveries == [Span(one_ns, two_ns)] and not now.usable
        page.press("x", "x")
        expect(page.at(".span.phase")).to_have_text(["reach"])
        page.press("z", "z", "z")
        expect(page.at("#state span")).to_have_text("awaiting review")
        expect(page.at(".span.phase, .span.recovery")).to_have_count(3)

        page.answer("/", "accepted stack")
        expect(page.at("#rows .row")).to_have_count(2)
        page.shows(late[1])
        page.page.close()
