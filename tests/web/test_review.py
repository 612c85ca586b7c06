"""The server of `rig review`: its queue, its labels, its videos, and whom it refuses."""

import asyncio
import io
import json
import shutil
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import av
import numpy as np
import psutil
import pytest

import rig
from rig.episode.labels import add_label, new_label
from rig.streams import StreamSpec
from rig.web import videos
from tests.support.exported import JOINTS, record
from tests.support.harness import number_of, run_rig
from tests.support.review_page import kinds, status
from tests.support.reviewed import LATE, SMALL, Refused, Reviewer, finding, judged
from tests.support.reviewing import serving


class Served:
    def __init__(self, data, address):
        self.data, self.address = data, address
        self.a, self.b, self.c = (Reviewer(address, f"reviewer-{letter}") for letter in "abc")

    def add(self, minute=0, **options):
        episode = record(self.data, minute, **{"specs": SMALL, "qa": judged()} | options)
        self.a.queue()
        return episode


def server_with(*options):
    @pytest.fixture(scope="module")
    def server(tmp_path_factory):
        data = tmp_path_factory.mktemp("data")
        with serving(data, *options) as address:
            yield Served(data, address)

    return server


_plain, _blind = server_with("--sample=100", "--blind=0"), server_with("--sample=0", "--blind=100")


@pytest.fixture
def plain(_plain):
    yield _plain
    shutil.rmtree(_plain.data / "episodes", ignore_errors=True)


@pytest.fixture
def blind(_blind):
    yield _blind
    shutil.rmtree(_blind.data / "episodes", ignore_errors=True)


def test_the_queue_holds_the_flagged_and_groups_only_what_one_decision_may_settle(plain):
    late = [plain.add(minute, qa=judged(LATE)) for minute in (0, 1, 2)]
    alone = [
        plain.add(3, qa=judged(LATE, finding())),
        plain.add(4, qa=judged(LATE), labels=[("outcome", "failure")]),
        plain.add(5, qa=judged(LATE), rig="cell-2"),
        plain.add(6, interrupted="the power failed"),
        plain.add(7, qa=judged(finding("frozen", "picture", "fail"))),
    ]
    passing = plain.add(8)
    plain.add(9, qa=judged(LATE), labels=[("discarded", True)])
    ids = [episode.id for episode in late]
    before = [
        ("together", *ids),
        *(("flagged", episode.id) for episode in alone),
        ("sample", passing.id),
    ]
    assert plain.a.queue() == before

    group = plain.a.ask("queue")["rows"][0]["group"]
    meanwhile = plain.b.say(late[2], "review", "reject", reason="picture")
    done = plain.a.act(late[0], {"kind": "review", "value": "accept"}, group=group)
    assert (done["changed"], done["left_out"]) == (2, 1)
    assert [status(episode).review for episode in (*late, alone[1])] == [
        "accept",
        "accept",
        "reject",
        None,
    ]
    # Nobody has watched them, so they audit nothing and can still be sampled.
    assert (status(late[0]).audited_outcome, status(late[0]).reviews) == (None, [])
    assert plain.a.why(late[0]) == "sample"
    assert plain.a.undo(meanwhile)["changed"] == 0
    plain.a.undo(done), plain.b.undo(meanwhile)
    assert plain.a.queue() == before


def test_drift_sends_accepted_episodes_back_together(plain):
    episodes = [plain.add(minute, qa=judged(finding())) for minute in (0, 1)]
    drift = {"check": "calibration", "cause": "drift", "streams": ["top/color"], "text": "moved"}
    for episode in episodes:
        plain.a.say(episode, "review", "accept")
        add_label(episode.path, new_label("flag", drift, None))
    (row,) = plain.a.ask("queue", scan=True)["rows"]
    edit = {"kind": "review", "value": "reject", "reason": "calibration"}
    plain.a.act(episodes[0], edit, group=row["group"])
    assert row["why"] == "together" and plain.a.queue() == []
    assert [status(episode).reason for episode in episodes] == ["calibration"] * 2


def test_two_reviewers_at_once_lose_no_label_and_their_conflict_returns(plain):
    episode = plain.add()
    seen = plain.a.open(episode)["seen"]
    assert plain.b.ask("queue")["open_by"] == {episode.id: "reviewer-a"}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(plain.a.say, episode, "review", "accept", seen)
        second = pool.submit(plain.b.say, episode, "review", "reject", seen, reason="collision")
    first.result(), second.result()
    assert plain.c.why(episode) == "conflict" and not status(episode).usable
    rivals = plain.c.open(episode)["conflicts"]["review"]
    assert {rival["by"] for rival in rivals} == {"reviewer-a", "reviewer-b"}
    plain.c.say(episode, "review", "accept")
    assert plain.c.queue() == [] and status(episode).usable and len(status(episode).reviews) == 2


def test_a_blind_reviewer_is_told_nothing_of_the_first_review(blind):
    episode = blind.add(qa=judged(finding()), operator="op-1")
    blind.a.say(episode, "instruction", "zebra")
    blind.a.say(episode, "grade", 0.75)
    blind.a.say(episode, "phases", add=[{"name": "okapi", "start_s": 0.5}])
    blind.a.say(episode, "trim", start_s=0.123)
    blind.a.say(episode, "review", "reject", reason="intrusion")
    assert (blind.a.why(episode), blind.b.why(episode)) == (None, "second")
    told = json.dumps(
        [blind.b.open(episode), blind.b.ask("episodes"), blind.b.ask("queue")["rows"]]
    )
    for secret in (
        "zebra",
        "okapi",
        "0.75",
        "0.123",
        "reject",
        "intrusion",
        "reviewer-a",
        "success",
    ):
        assert secret not in told
    for query in ("zebra", "okapi", "rejected", "not usable", "reviewer-a"):
        assert [who.ask("episodes", search=query)["total"] for who in (blind.a, blind.b)] == [1, 0]
    assert Reviewer(blind.address, " Reviewer-A ").why(episode) is None

    with pytest.raises(Refused, match="outcome first"):
        blind.b.say(episode, "review", "accept")
    assert blind.b.say(episode, "outcome", "failure")["episode"]["blind"]
    done = blind.b.say(episode, "review", "reject", reason="incomplete")
    assert done["episode"]["instruction"] == "zebra" and list(done["episode"]["conflicts"]) == [
        "outcome"
    ]
    views = [(view.by, view.decision, view.outcome) for view in status(episode).reviews]
    assert views == [("reviewer-a", "reject", "success"), ("reviewer-b", "reject", "failure")]
    assert blind.c.why(episode) == "conflict" and status(episode).audited_outcome is None

    blind.b.undo(done)  # and decides again, now knowing the first review
    blind.b.say(episode, "review", "reject", reason="intrusion")
    assert [view.by for view in status(episode).reviews] == ["reviewer-a"]


def test_labels_go_to_every_copy_in_the_folder(plain):
    episode = plain.add()
    copy = shutil.copytree(episode.path, episode.path.parent / "copy")
    assert plain.a.queue() == [("sample", episode.id)]
    plain.a.say(episode, "review", "reject", reason="data")
    assert rig.open_episode(copy).labels == rig.open_episode(episode.path).labels
    assert plain.a.queue() == [] and not rig.open_episode(copy).usable


@pytest.mark.parametrize("name", ["00-backup", "later"])  # listed before and after the original
def test_opposite_decisions_on_two_copies_reach_the_queue_and_stay_there(plain, name):
    episode = plain.add()
    copy = shutil.copytree(episode.path, episode.path.parent / name)
    add_label(episode.path, new_label("review", "accept", "reviewer-a"))
    add_label(copy, new_label("review", "reject", "reviewer-b", reason="data"))
    assert plain.c.queue() == [("conflict", episode.id)]
    plain.c.say(episode, "grade", 0.5)
    assert plain.c.queue() == [("conflict", episode.id)]


def test_an_action_counts_once_however_often_and_late_it_arrives(plain):
    episode = plain.add()
    done = plain.a.say(episode, "review", "accept")
    decision = rig.open_episode(episode.path).labels[-1]
    for crashed in (False, True):
        if crashed:  # between the outcome and the decision
            (episode.path / f"labels/{decision.id}.json").unlink()
        assert plain.a.ask("actions", done["action"])["changed"] == 1
        assert kinds(episode) == ["outcome", "review"]
    late = done["action"] | {"id": str(uuid.uuid4()), "edit": {"kind": "grade", "value": 1}}
    plain.a.undo({"action": late})
    assert plain.a.ask("actions", late)["changed"] == 0 and status(episode).grade is None


def test_labelling_a_whole_list_leaves_out_what_would_be_overruled_unseen(blind):
    free, withheld, disputed = (blind.add(minute) for minute in range(3))
    blind.b.say(withheld, "review", "reject", reason="data")
    for by, decision in (("reviewer-b", "accept"), ("reviewer-c", "reject")):
        add_label(disputed.path, new_label("review", decision, by, over=[]))
    blind.a.queue()
    group = blind.a.ask("group", kind="review")
    assert (list(group["episodes"]), group["blind"], group["conflicting"]) == ([free.id], 1, 1)


def test_bad_labels_are_refused_with_their_cause_and_write_nothing(plain):
    episode = plain.add()
    for edit, cause in [
        ({"kind": "review", "value": "reject"}, "has a reason"),
        ({"kind": "review", "value": "accept", "reason": "data"}, "has a reason"),
        ({"kind": "grade", "value": 1.5}, "<= 1"),
        ({"kind": "grade", "value": float("nan")}, "malformed"),
        ({"kind": "instruction", "value": " "}, "empty"),
        ({"kind": "instruction", "value": "a\x1b[2Jb"}, "control"),
        ({"kind": "instruction", "value": "a" * 2001}, "2000"),
        ({"kind": "trim", "start_s": 0.6, "stop_s": 0.5}, "end after it begins"),
        ({"kind": "trim", "start_s": 0.5, "stop_s": 0.51}, "three steps"),
        ({"kind": "phases", "add": [{"name": "late", "start_s": 7}]}, "past the end"),
        ({"kind": "settle", "label": "none"}, "no such label"),
        ({"kind": "discarded", "value": True}, "discarded"),
    ]:
        with pytest.raises(Refused, match=cause):
            plain.a.act(episode, edit)
    with pytest.raises(Refused, match="many episodes"):
        plain.a.act(episode, {"kind": "trim", "start_s": 0.2}, group={episode.id: 0})
    assert plain.a.send("/api/actions", b"{\xff").status == 400
    with pytest.raises(Refused, match="empty"):
        Reviewer(plain.address, "").say(episode, "review", "accept", [])
    assert len(rig.open_episode(episode.path).labels) == 1


def test_only_the_page_with_the_token_is_served_and_only_on_loopback(plain):
    episode, port = plain.add(), int(plain.a.host.split(":")[1])
    action = {"id": str(uuid.uuid4()), "episode": episode.id, "edit": {"kind": "grade", "value": 1}}
    video = f"/api/episodes/{episode.id}/video"
    for path, body in [("/", None), (video, None), ("/api/actions", action)]:
        for wrong in (
            {"token": ""},
            {"token": "guessé"},
            {"headers": {"Host": f"rebound.invalid:{port}"}},
            {"headers": {"Host": f"localhost.invalid:{port}"}},
            {"headers": {"Origin": f"http://127.0.0.1:{port + 1}"}},
            {"headers": {"Origin": "null"}},
        ):
            assert plain.a.send(path, body, **wrong).status == 403, wrong
    assert status(episode).grade is None
    page = plain.a.send("/", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"})
    assert page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert plain.a.send("/static/..%2Fserver.py").status == 404
    assert plain.a.send("/static/../api/queue", token="").status == 404
    listening = [
        link.laddr for link in psutil.net_connections() if link.status == psutil.CONN_LISTEN
    ]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]


def video_of(reviewer, episode, stream):
    response = reviewer.send(f"/api/episodes/{episode.id}/video", stream=stream)
    assert (response.status, response.headers["Content-Type"]) == (200, "video/mp4")
    with av.open(io.BytesIO(response.body)) as container:
        frames = [
            (frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)
        ]
    return response.body, *zip(*frames, strict=True)


@pytest.mark.parametrize("color", ["h264", "lossless"])
def test_a_video_holds_each_frame_at_its_true_time(plain, color):
    episode = plain.add(color=color, rates={"top/color": 28.3}, drops={"top/color": (9, 20, 21)})
    stream = episode.streams["top/color"]
    body, t_s, frames = video_of(plain.a, episode, "top/color")
    assert list(map(number_of, frames)) == stream.column("seq").tolist()
    assert t_s == pytest.approx((stream.t_ns - stream.t_ns[0]) / 1e9, abs=2e-5)
    if color == "h264":  # the stored bytes, without their start codes
        packets = stream.encoded(0, len(stream))
        assert all(packet.rpartition(b"\0\0\1")[2] in body for packet in packets)
    path, headers = f"/api/episodes/{episode.id}/video", {"Range": "bytes=100-299"}
    part = plain.a.send(path, headers=headers, stream="top/color")
    assert (part.status, part.body) == (206, body[100:300])
    for unmet in (f"bytes={len(body)}-", "bytes=9-3", "frames=1-2"):
        assert plain.a.send(path, headers={"Range": unmet}, stream="top/color").status == 416


def test_depth_is_red_when_near_blue_when_far_and_black_without_a_reading(plain):
    spec = StreamSpec(kind="depth", width=48, height=15, rate_hz=30, scale_m=1e-3, role="state")
    thirds = np.tile(np.repeat(np.uint16([400, 1200, 0]), 16), (15, 1))
    episode = plain.add(specs={"top/depth": spec}, value=lambda *_: thirds)
    near, far, hole = video_of(plain.a, episode, "top/depth")[2][3][8, 8::16].astype(int)
    assert (near.argmax(), far.argmax()) == (0, 2) and hole.max() < 10
    (camera,) = plain.a.ask(f"episodes/{episode.id}/playback")["cameras"]
    assert camera["range_m"] == pytest.approx([0.4, 1.2])


def test_a_long_curve_is_thinned_but_keeps_its_spike_and_its_gap(plain):
    def value(spec, number):
        return np.array([90.0 * (number == 2345), np.nan])

    specs, drops = {"arm/state": JOINTS}, {"arm/state": range(1020, 1120)}
    episode = plain.add(seconds=40, specs=specs, drops=drops, value=value)
    curve = plain.a.ask(f"episodes/{episode.id}/plots")["curves"]["arm/state"]
    pan, lift = curve["values"]
    assert len(pan) == 3000 and set(lift) == {None}
    assert curve["t_s"][pan.index(90)] == pytest.approx(23.25, abs=0.03)
    assert curve["gaps_s"] == [pytest.approx([9.991, 11.001])]


def test_damage_is_named_and_the_episode_can_still_be_rejected(plain):
    episode, unreadable = plain.add(), plain.add(1)
    for stream in SMALL:
        next(episode.path.glob(f"data.zarr/streams/{stream}/data/c.*")).unlink()
    (unreadable.path / "qa.json").write_text("{")
    with pytest.raises(Refused, match="is missing; restore"):
        plain.a.ask(f"episodes/{episode.id}/video", stream="top/color")
    assert "is missing" in plain.a.ask(f"episodes/{episode.id}/plots")["errors"][0]
    assert "qa.json is damaged" in plain.a.ask("queue", scan=True)["damaged"][0]
    assert plain.a.say(episode, "review", "reject", reason="data")["episode"]["unusable"]


def test_the_oldest_videos_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(videos, "KEPT_BYTES", 1)
    monkeypatch.setattr(videos, "KEPT_VIDEOS", 2)
    a, b, c = (record(tmp_path, minute, 0.1, SMALL) for minute in range(3))

    async def watch():
        with closing(videos.Videos()) as kept:
            paths = [await kept.path(episode, "top/color") for episode in (a, b, a, c)]
            return [path.exists() for path in paths]

    assert asyncio.run(watch()) == [True, False, True, True]


def test_a_video_is_given_up_only_when_nobody_waits_for_it(tmp_path, monkeypatch):
    episode, real, made = record(tmp_path, specs=SMALL), videos.packets, []
    begun, go_on = threading.Event(), threading.Event()

    def held_up(*arguments):
        for packet in real(*arguments):
            yield packet
            made.append(packet)
            begun.set()
            go_on.wait()

    async def ask_twice(leaving):
        for state in (made, begun, go_on):
            state.clear()
        with closing(videos.Videos()) as kept:
            asked = [asyncio.create_task(kept.path(episode, "top/color")) for _ in range(2)]
            await asyncio.to_thread(begun.wait)
            for task in asked[:leaving]:
                task.cancel()
            await asyncio.wait(asked[:leaving])
            go_on.set()
            await asyncio.wait(asked)
            kept._pool.shutdown()
            return len(made), len(list(tmp_path.glob("*/*.mp4")))

    monkeypatch.setattr(videos, "packets", held_up)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert asyncio.run(ask_twice(leaving=2)) == (1, 0)
    assert asyncio.run(ask_twice(leaving=1)) == (len(episode.streams["top/color"]), 1)


def test_a_taken_port_is_a_clear_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_rig("review", tmp_path, "--port", taken.getsockname()[1], check=False)
    assert done.returncode == 1 and "choose another --port" in done.stderr
