"""A rig under a shim, and a record of all that was published to it and all that it promised."""

import contextlib
import hashlib
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
import psutil

from rig import open_episode
from rig.errors import NotRunningError, RigError
from tests.faults.shim import Shim
from tests.support import standard
from tests.support.harness import Rig, is_gone, wait_for

MOST_LOST_S = 1.0
PATIENCE_S = 90
_REMEMBERED_NS = 300 * 10**9


def _digest(episode):
    files = [episode / "manifest.json", *sorted((episode / "data.zarr").rglob("*"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).digest()


def devices_of(*streams):
    """The standard rig with only these streams, each of a device of its own."""
    declared = {line.split()[0]: line for line in standard.devices().splitlines() if line}
    return "".join(
        f'[devices.{device}]\ndriver = "tap"\n{declared[f"streams.{channel}"]}\n'
        for device, channel in (name.split("/") for name in streams)
    )


class Witness:
    def __init__(self, folder, devices=None, data=None, camera_hz=30):
        devices, data = devices or standard.devices(camera_hz), data or folder / "data"
        self.shim = Shim(folder, data)
        env = self.shim.env | {"RIG_MUTE": "1"}
        self.rig = Rig(folder / "rig", devices, "rate_hz = 5", data=data, env=env)
        self.later = ThreadPoolExecutor(1).submit
        self.saved = {}  # path: the digest of its sealed files
        self.promised = {}  # path: what the rig has said of its labels and verdict
        self.feeds, self._published_ns = {}, {}
        declared = tomllib.loads(devices)["devices"]
        for name in standard.VALUES:
            device, channel = name.split("/")
            if channel in declared.get(device, {}).get("streams", ()):
                self._published_ns[name] = {}
                rate_hz = camera_hz if name.startswith("top") else 100
                self.feeds[name] = self.rig.feed(name, rate_hz, partial(self._value, name))

    def _value(self, name, number):
        self._published_ns[name][number - 1] = time.time_ns()  # later than its stamp, under load
        return standard.VALUES[name](number)

    def __enter__(self):
        try:
            self.rig.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.shim.mend()
        self.kill("all")
        with contextlib.redirect_stdout(None):
            self.rig.close()

    def processes(self):
        """By name, without asking a daemon that may be unable to answer."""
        if not self.rig.process or self.rig.process.poll() is not None:
            return {}
        found = {"daemon": psutil.Process(self.rig.process.pid)}
        for child in found["daemon"].children():
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                found[child.cmdline()[6]] = child
        return found

    def kill(self, victim):
        """A process by its name, or "all". Fails if a child outlives the daemon."""
        processes = self.processes()
        for name, process in processes.items():
            if victim in (name, "all"):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        ending = [
            process for name, process in processes.items() if victim in (name, "all", "daemon")
        ]
        wait_for(lambda: all(map(is_gone, ending)), f"{victim} to end", PATIENCE_S)
        if processes and victim in ("all", "daemon"):
            self.rig.process.wait()

    def begin(self):
        """Returns the take's id and the time by which it had started."""

        def started():
            with contextlib.suppress(RigError):  # on a busy machine a stream may look down
                return self.rig.begin()

        return wait_for(started, "a take to start", PATIENCE_S), time.time_ns()

    def believe(self, summary):
        """Notes an answer of the daemon, which must hold from now on."""
        keys = (
            "outcome",
            "discarded",
            "interrupted",
            "marks",
            *["verdict"][: bool(summary["verdict"])],
        )
        self.promised[self.path_of(summary["id"])] = {key: summary[key] for key in keys}
        return summary

    def take(self, seconds):
        self.begin()
        self.rig.record_until(seconds)
        return self.believe(self.rig.ask("stop"))

    def path_of(self, take_id):
        day = f"{take_id[:4]}-{take_id[4:6]}-{take_id[6:8]}"
        return self.rig.data / "episodes" / day / take_id

    def is_ready(self):
        assert self.rig.process.poll() is None, self.rig.log
        with contextlib.suppress(NotRunningError):
            status = self.rig.status()
            stalled = any(alert["check"] == "recorder" for alert in status["alerts"])
            return status["state"] == "ready" and not stalled
        return False

    def settle(self):
        """Starts a daemon if there is none. Every take must then get sealed and judged unaided."""
        if self.rig.process.poll() is not None:
            self.rig.launch()
        wait_for(self.is_ready, "the rig to be ready", PATIENCE_S)
        wait_for(lambda: not any(self.rig.data.glob("open/*")), "every take's seal", PATIENCE_S)
        for path in self._episodes() - self.saved.keys():
            wait_for((path / "qa.json").exists, f"the verdict on {path.name}", PATIENCE_S)
        assert "Traceback" not in self.rig.log, self.rig.log

    def _episodes(self):
        return set(self.rig.data.glob("episodes/*/*"))

    def audit(self, everything=False):
        """Checks new episodes against what was published, and old ones against themselves."""
        episodes = self._episodes()
        missing = (self.saved.keys() | self.promised.keys()) - episodes
        assert not missing, f"saved takes are gone: {sorted(missing)}"
        for path in list(self.saved)[0 if everything else -2 :]:
            assert _digest(path) == self.saved[path], f"{path} has changed"
        for path in episodes - self.saved.keys():
            episode = open_episode(path)
            assert not episode.store.damage(), episode.store.damage()
            assert not (episode.interrupted and episode.usable), f"{path} passes for usable"
            standard.assert_as_published(episode, self.feeds)
            self.saved[path] = _digest(path)
            assert episode.interrupted or not self.lost_s(episode.id, 0, episode.attrs["stop_ns"])
        for path in list(self.promised)[0 if everything else -3 :]:
            now = msgspec.to_builtins(open_episode(path).summary())
            assert self.promised[path].items() <= now.items(), (self.promised[path], now)
        self._forget(time.time_ns() - _REMEMBERED_NS)

    def _forget(self, before_ns):
        for name, feed in self.feeds.items():
            for number in [n for n, t_ns in list(feed.sent.items()) if t_ns < before_ns]:
                del feed.sent[number], self._published_ns[name][number]

    def lost_s(self, take_id, began_ns, cut_ns):
        """How long before `cut_ns` the first sample that the take lacks was published."""
        path, first_lost_ns = self.path_of(take_id), cut_ns
        episode = open_episode(path) if path.exists() else None
        span = episode.attrs if episode else {"start_ns": began_ns}
        until_ns = span["stop_ns"] if episode and not episode.interrupted else cut_ns
        for name, feed in self.feeds.items():
            stored = set(episode.streams[name].t_ns.tolist()) if episode else ()
            for number, t_ns in list(feed.sent.items()):
                if span["start_ns"] <= t_ns <= until_ns and t_ns not in stored:
                    first_lost_ns = min(first_lost_ns, self._published_ns[name].get(number, cut_ns))
        return (cut_ns - first_lost_ns) / 1e9

    def assert_little_lost(self, take_id, began_ns, cut_ns):
        lost_s = self.lost_s(take_id, began_ns, cut_ns)
        assert lost_s <= MOST_LOST_S, f"take {take_id} lost its last {lost_s:.2f} s"
        return {"lost_s": lost_s}
