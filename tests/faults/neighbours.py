"""Other programs misbehave: the time service, a publisher, a client, or whoever sends SIGSTOP."""

import contextlib
import itertools
import json
import random
import socket
import time
from functools import partial

import msgpack
import numpy as np
import zmq

from rig import open_episode, tap
from rig.episode.layout import PRE_ROLL_NS
from rig.errors import RigError
from rig.tap import CONTROL_SOCKET
from tests.faults.witness import PATIENCE_S, Witness, devices_of
from tests.support import standard
from tests.support.harness import wait_for

_EVENTS = '\n[devices.box]\ndriver = "tap"\nstreams.events = { kind = "vector", names = ["n"] }\n'
_STEPS_S = (-3600, 0.3, 86400, -0.3, 5, -5, -86400, 3600)
_OF_TIME = {"monotonic", "desync", "dropped_frames"}


def _step(witness, step_ns):
    """The arm's publisher stamps by the wall clock, so it steps with the rig."""
    witness.shim.page.wall_step_ns += step_ns
    witness.feeds["arm/state"].shift_ns += step_ns


def _step_within_take(witness, step_ns, after_s):
    """Samples that the rig stamps keep their true spacing; a caller's own stamps are reported."""
    witness.settle()
    rig, sent_ns = witness.rig, []
    with tap.Tap("box", rig.config) as box:
        witness.begin()
        for until_s in after_s, after_s + 0.7:
            while rig.status()["take"]["elapsed_s"] < until_s:
                sent_ns.append(time.monotonic_ns())
                box.publish("events", [len(sent_ns)], mono_ns=sent_ns[-1])
                time.sleep(0.01)
            if until_s == after_s:
                _step(witness, step_ns)
        before_s = rig.status()["take"]["elapsed_s"]
        episode = rig.end()
    stream = episode.streams["box/events"]
    assert np.array_equal(np.diff(stream.t_ns[-len(sent_ns) :]), np.diff(sent_ns))
    assert abs(episode.attrs["wall_step_ns"] - step_ns) < 1e6
    assert before_s - 0.01 <= episode.duration_s < before_s + 4 and not episode.interrupted
    faulted = {
        name
        for finding in episode.findings
        if finding.severity != "note"
        for name in finding.streams
    }
    assert faulted == {"arm/state"}, episode.findings
    assert rig.status()["block"]["minutes_in"] < 30, "the step counted as work"

    rig.stop()  # "the last take" must not be the one that the clock says is newest
    assert episode.id in rig.cli("discard").stdout
    assert rig.start().ask("outcome", value="failure")["id"] == episode.id


def _await_samples(feed, count):
    before = len(feed.sent)
    wait_for(lambda: len(feed.sent) > before + count)


def _stamp_tomorrow(witness):
    """As a sample looks that was in flight when the clock went back."""
    feed = witness.feeds["arm/state"]
    feed.shift_ns += 86400 * 10**9
    _await_samples(feed, 2)
    feed.shift_ns -= 86400 * 10**9


def _between_takes(witness, disturb):
    """What precedes its pre-roll leaves no trace on a take, though the monitor holds it."""
    witness.settle()
    disturb(witness)
    rig, feed = witness.rig, witness.feeds["arm/state"]
    _await_samples(feed, 2)
    time.sleep(2 * PRE_ROLL_NS / 1e9)
    witness.begin()
    rig.record_until(0.3)
    wait_for(
        lambda: not any(alert["check"] in _OF_TIME for alert in rig.status()["alerts"]),
        "the take to be without an alert of time",
    )
    episode = rig.end()
    assert abs(episode.attrs["stop_ns"] - time.time_ns() - feed.shift_ns) < 4e9
    assert episode.steps.valid.all() and "wall_step_ns" not in episode.attrs
    standard.assert_as_published(episode, witness.feeds)


def clock_steps(folder, seed, count=8):
    """Only the rig's processes see the step: the machine's clock is never touched."""
    chance = random.Random(seed)
    with Witness(folder, devices_of("arm/state") + _EVENTS) as witness:
        witness.take(0.1)
        yield "a stamp from the future", partial(_between_takes, witness, _stamp_tomorrow)
        for step_s in itertools.islice(itertools.cycle(_STEPS_S), count):
            step_ns, after_s = round(step_s * 1e9), chance.uniform(0.1, 0.5)
            step = partial(_step, step_ns=step_ns)
            yield f"{step_s:+} s between takes", partial(_between_takes, witness, step)
            yield f"{step_s:+} s in a take", partial(_step_within_take, witness, step_ns, after_s)


def _disturbed_take(witness, disturb, after_s):
    """The standard streams lose nothing, whatever `disturb` does meanwhile."""
    witness.settle()
    processes, (take_id, _) = witness.processes(), witness.begin()
    witness.rig.record_until(after_s)
    with disturb(witness) as judge:
        assert not witness.believe(witness.rig.ask("stop"))["interrupted"]
    witness.audit()
    assert witness.processes() == processes, "a process was restarted"
    return judge and judge(open_episode(witness.path_of(take_id)))


@contextlib.contextmanager
def _flood(witness):
    rig, published = witness.rig, 0

    def accounted():
        stream = rig.status()["streams"]["box/events"]
        return stream["received"] + sum(stream["lost"].values())

    before, deadline_s = accounted(), time.monotonic() + PATIENCE_S
    with tap.Tap("box", rig.config) as box:
        while not rig.alert("flood"):
            assert time.monotonic() < deadline_s, "no alert of the flood"
            for _ in range(5000):
                box.publish("events", (published,))
                published += 1
        wait_for(lambda: accounted() == before + published, "every sample to be accounted for")

    def judge(episode):
        stream = episode.streams["box/events"]
        in_take = stream.column("sent_ns") >= episode.attrs["start_ns"]
        assert in_take.sum() + sum(stream.lost.values()) == published
        assert np.array_equal(stream[:][:, 0], stream.column("seq")) and stream.lost["rejected"]
        return {"published": published, "stored": len(stream)}

    yield judge


@contextlib.contextmanager
def _deaf_clients(witness):
    """They ask and never read, or connect and never ask."""
    rig, sockets = witness.rig, tap.socket_folder(witness.rig.config)
    daemon = witness.processes()["daemon"]
    usual = daemon.num_fds()
    with zmq.Context() as context, contextlib.ExitStack() as stack:
        viewer = stack.enter_context(context.socket(zmq.DEALER))
        viewer.linger, viewer.rcvhwm = 0, 1
        viewer.connect(f"ipc://{sockets / tap.VIEW_SOCKET}")
        for _ in range(500):
            viewer.send_multipart([b"", msgpack.packb(("top/color", 0))])
        for number in range(600):
            client = stack.enter_context(socket.socket(socket.AF_UNIX))
            client.connect(str(sockets / CONTROL_SOCKET))
            with contextlib.suppress(ConnectionError):
                client.sendall(
                    (json.dumps({"command": "status"}) + "\n").encode() * (number % 4 == 0)
                )
        for _ in range(3):  # turns of the daemon's loop, in which it closes the surplus
            rig.status()
        assert daemon.num_fds() < usual + 300, "idle clients can use up the daemon's descriptors"
        yield None


@contextlib.contextmanager
def _suspended(name, seconds, witness):
    process = witness.processes()[name]
    process.suspend()
    time.sleep(seconds)
    process.resume()
    yield None


def _start_during_stall(witness):
    """What is published between the start and the recorder's hearing of it belongs to the take."""
    witness.settle()
    rig, recorder = witness.rig, witness.processes()["recorder"]
    wait_for(lambda: not any(alert["blocks"] for alert in rig.status()["alerts"]))
    recorder.suspend()
    starting = witness.later(rig.ask, "start")
    time.sleep(1.5)
    recorder.resume()
    starting.result()
    assert not witness.believe(rig.ask("stop"))["interrupted"]
    witness.audit()


def _recorder_stays_stopped(witness):
    witness.settle()
    take = witness.begin()
    witness.rig.record_until(1.2)
    cut_ns = time.time_ns()
    witness.processes()["recorder"].suspend()
    assert wait_for(lambda: witness.rig.alert("recorder"))["blocks"]
    with contextlib.suppress(RigError):
        assert witness.believe(witness.rig.ask("stop"))["interrupted"]
    wait_for(lambda: witness.rig.alert("interrupted"))
    witness.settle()
    witness.audit()
    return witness.assert_little_lost(*take, cut_ns)


def neighbours(folder, seed, count=3, cases=None):
    """`count` rounds of every case."""
    chance = random.Random(seed)
    with Witness(folder, standard.devices() + _EVENTS) as witness:
        for _ in range(count):
            take = partial(_disturbed_take, witness, after_s=chance.uniform(0, 0.3))
            trials = {
                "a flooding publisher": partial(take, _flood),
                "clients that never read": partial(take, _deaf_clients),
                "a recorder stopped for 2 s": partial(take, partial(_suspended, "recorder", 2)),
                "a daemon stopped for 7 s": partial(take, partial(_suspended, "daemon", 7)),
                "a start while the recorder is stopped": partial(_start_during_stall, witness),
                "a recorder that stays stopped": partial(_recorder_stays_stopped, witness),
            }
            yield from ((name, trials[name]) for name in cases or trials)
