"""A disk that refuses calls, fills up or stands still."""

import contextlib
import errno
import itertools
import os
import random
import time
from functools import partial

import numpy as np
import psutil
import pytest

from rig import open_episode
from rig.errors import RigError
from tests.faults.witness import PATIENCE_S, Witness, devices_of
from tests.support.disks import LoopDisk
from tests.support.harness import wait_for

_DISK_ALERTS = {"interrupted", "take_lost", "unjudged", "disk"}


def _alerts(rig):
    return {alert["check"] for alert in rig.status()["alerts"]}


def _mends_itself(witness, processes):
    witness.settle()
    witness.audit()
    assert witness.processes() == processes, "a process was restarted"


def _take_with_error(witness, call, error, lasting, seconds):
    """A start, a mark, a stop and a discard. Each is done as answered, or the operator is told."""
    witness.settle()
    rig, shim, processes = witness.rig, witness.shim, witness.processes()
    shim.strike(call, error, lasting)
    try:
        take, stopped, stop_ns = witness.begin(), None, None
        with contextlib.suppress(RigError):
            rig.ask("mark", label="slip")
            wait_for(lambda: (rig.status()["take"] or {}).get("elapsed_s", seconds) >= seconds)
            stop_ns = time.time_ns()
            stopped = witness.believe(rig.ask("stop"))
        if stopped and not stopped["interrupted"] and stopped["verdict"]:
            assert (stopped["outcome"], stopped["marks"]) == ("success", ["slip"])
            del witness.promised[witness.path_of(take[0])]["discarded"]
            try:
                assert witness.believe(rig.ask("discard"))["discarded"]
            except RigError as refusal:
                assert os.strerror(error) in str(refusal)
        else:
            wait_for(lambda: _alerts(rig) & _DISK_ALERTS, f"an alert of {shim.struck}")
    finally:
        shim.mend()
    _mends_itself(witness, processes)
    cut_ns = min(filter(None, (stop_ns, shim.page.struck_ns)))
    return witness.assert_little_lost(*take, cut_ns) | {"struck": shim.struck}


def io_errors(folder, seed, count=None):
    """Fails call 1, 2, ... of a take until one gets through; or `count` calls, spread evenly."""
    with Witness(folder, devices_of("top/color", "arm/state")) as witness:
        witness.take(0.1)  # so that the first trial is like the others
        _take_with_error(witness, 1 << 40, errno.EIO, False, 0.1)
        calls, chance = witness.shim.page.calls, random.Random(seed)
        for error, lasting in (errno.EIO, False), (errno.ENOSPC, True):
            spread = (int((n + chance.random()) * calls / count) + 1 for n in range(count or 0))
            for call in spread if count else itertools.count(1):
                name = f"{errno.errorcode[error]} {'from' if lasting else 'at'} call {call}"
                yield name, partial(_take_with_error, witness, call, error, lasting, 0.1)
                if not count and call >= calls and not witness.shim.struck:
                    break
        yield "every saved take, at the end", partial(witness.audit, everything=True)


def _use_up_bytes(disk):
    with (disk.path / "filler").open("wb", buffering=0) as filler:
        for size_bytes in 1 << 20, 4096:
            with contextlib.suppress(OSError):
                while filler.write(bytes(size_bytes)):
                    pass


def _use_up_inodes(disk):
    with contextlib.suppress(OSError):
        for number in itertools.count():
            (disk.path / f"filler{number}").touch()


def _running_out(witness, disk, exhaust, words, after_s):
    witness.settle()
    rig, processes, take = witness.rig, witness.processes(), witness.begin()
    rig.record_until(after_s)
    try:
        cut_ns = time.time_ns()
        exhaust(disk)
        wait_for(lambda: not rig.status()["take"], "the take to be stopped")
        wait_for(lambda: _alerts(rig) & {"interrupted", "take_lost"}, "the operator to be told")
        # So small a disk has had a warning of that name all along.
        wait_for(lambda: (rig.alert("disk") or {}).get("blocks"), "takes to be refused")
        with pytest.raises(RigError, match=words):
            rig.ask("start")
    finally:
        for filler in disk.path.glob("filler*"):
            filler.unlink()
    _mends_itself(witness, processes)
    assert open_episode(witness.path_of(take[0])).interrupted
    assert not witness.take(0.1)["interrupted"]
    return witness.assert_little_lost(*take, cut_ns)


def full_disk(folder, seed, count=15):
    ways = [
        ("down to the reserve", lambda disk: disk.fill(leaving_bytes=15_000_000), "reserve"),
        ("no byte left", _use_up_bytes, "reserve"),
        ("no inode left", _use_up_inodes, "inodes"),
    ]
    chance = random.Random(seed)
    with (
        LoopDisk(folder, size_mb=40 + 6 * count, inodes=600 + 600 * count) as disk,
        Witness(folder, data=disk.path / "data") as witness,
    ):
        for name, exhaust, words in itertools.islice(itertools.cycle(ways), count):
            after_s = chance.uniform(1.1, 1.5)
            yield name, partial(_running_out, witness, disk, exhaust, words, after_s)
        yield "every saved take, at the end", partial(witness.audit, everything=True)


def _short_freeze(witness, disk, after_s):
    take_id, _ = witness.begin()
    witness.rig.record_until(after_s)
    with disk.frozen():
        witness.rig.record_until(witness.rig.status()["take"]["elapsed_s"] + 2)
    assert not witness.believe(witness.rig.ask("stop"))["interrupted"]
    witness.audit()  # which allows a stopped take no missing sample
    streams = open_episode(witness.path_of(take_id)).streams.values()
    assert not any(count for stream in streams for count in stream.lost.values())


def _long_freeze(folder, disk, seconds, noise_hz):
    """Noise does not compress, so it fills the backlog: at 30 Hz, in about 15 s."""
    size = f"width = 640, height = 480, rate_hz = {noise_hz}, scale_m = 0.001"
    devices = f'[devices.top]\ndriver = "tap"\nstreams.noise = {{ kind = "depth", {size} }}'
    noise = np.random.default_rng(0).integers(0, 65536, (480, 640), np.uint16)
    folder.mkdir()
    witness = Witness(folder, devices, disk.path / folder.name)
    witness.rig.log_path = disk.path / "daemon.log"  # as on a PC with one disk
    with witness:
        rig, feed = witness.rig, witness.rig.feed("top/noise", noise_hz, lambda n: noise ^ n % 9999)
        recorder, peak_bytes = psutil.Process(rig.pid("recorder")), 0
        witness.begin()
        rig.record_until(0.5)
        usual_bytes = recorder.memory_info().rss

        def watch(condition):
            nonlocal peak_bytes
            peak_bytes = max(peak_bytes, recorder.memory_info().rss)
            return condition

        with disk.frozen():
            frozen_s = time.monotonic()
            wait_for(lambda: watch(rig.alert("disk_stalled")), "an alert of the stall")
            alert_s = time.monotonic() - frozen_s
            wait_for(lambda: watch(time.monotonic() > frozen_s + seconds), timeout_s=seconds + 1)
            overloaded = "overload" in _alerts(rig)
            stopping = witness.later(rig.ask, "stop")
            wait_for(lambda: not rig.status()["take"])
            with pytest.raises(RigError, match="disk"):  # each take would have a backlog of its own
                rig.ask("start")
            assert not stopping.done(), "it said that the take was saved"
        wait_for(lambda: watch(stopping.done()), "the take to be saved", PATIENCE_S)
        wait_for(lambda: not rig.alert("disk_stalled"), "the alert to end")
        episode = rig.open(stopping.result())
        stream, stop_ns = episode.streams["top/noise"], episode.attrs["stop_ns"]
        first_ns, lost = stream.t_ns[0], sum(stream.lost.values())
        assert len(stream) + lost == sum(first_ns <= t <= stop_ns for t in list(feed.sent.values()))
        assert overloaded == bool(lost) == (noise.nbytes * noise_hz * seconds > 300e6)
        assert not (lost and episode.usable) and not episode.store.damage()
        grown_mb = (peak_bytes - usual_bytes) / 1e6
        assert grown_mb < 400, f"it grew by {grown_mb} MB"
    return {"alert_s": alert_s, "grown_mb": grown_mb, "counted_as_lost": lost}


def frozen_disk(folder, seed, count=5, long_s=30, noise_hz=30):
    """`count` freezes of 2 s, and a long one."""
    chance = random.Random(seed)
    with LoopDisk(folder, size_mb=600 + 10 * count) as disk:
        with Witness(folder, data=disk.path / "data") as witness:
            for _ in range(count):
                yield "2 s", partial(_short_freeze, witness, disk, chance.uniform(0, 0.5))
        yield f"{long_s} s", partial(_long_freeze, folder / "long", disk, long_s, noise_hz)
