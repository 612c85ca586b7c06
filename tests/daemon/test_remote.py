"""A second PC: over the loopback interface, and across namespaces with a cable to cut."""

import os
import shutil
import signal
import socket
import stat
import sys
import time
from contextlib import ExitStack, contextmanager

import msgpack
import numpy as np
import psutil
import pytest
import zmq

from rig import tap
from rig.config import ConfigError, load_config
from rig.daemon.remote import protocol
from rig.daemon.remote.keys import load_host_keys
from rig.daemon.remote.offset import RoundTrips
from tests.support.harness import Rig, number_of, wait_for
from tests.support.network import running, two_pcs

HELLO, PONG, DATA = 0, 2, 3  # on the wire, which a second PC of another release speaks too
DEVICES = """
[devices.arm]
driver = "tap"
streams.state = { kind = "gripper", rate_hz = 100 }
[devices.hand]
driver = "tap"
streams.state = { kind = "gripper", rate_hz = 100, latency_ms = 7 }
[devices.top]
driver = "tap"
optional = true
streams.color = { kind = "color", width = 160, height = 120, rate_hz = 30 }
"""
DRIVER = '[devices.far]\ndriver = "sim"\npart = "arm"\n'


def remote_table(devices=("hand", "top"), address="127.0.0.1"):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return f'[remote]\naddress = "{address}"\nport = {port}\nhosts.vision.devices = {[*devices]}\n'


def keyed(make_rig, text, **options):
    rig = make_rig(text, start=False, **options)
    rig.cli("keys")
    return rig.start()


@contextmanager
def second_pc(rig, prefix=(), wall_ahead_ns=0, change=("", "")):
    """Set up as `rig keys` says. Yields its config and its process."""
    folder = rig.config.parent / "second"
    (folder / "keys").mkdir(parents=True, exist_ok=True)
    shutil.copy(rig.config.parent / "keys/vision.key", folder / "keys")
    config = folder / "rig.toml"
    config.write_text(rig.config.read_text().replace(*change))
    (folder / "sitecustomize.py").write_text(  # no namespace has a wall clock of its own
        f"import time\nreal = time.time_ns\ntime.time_ns = lambda: real() + {wall_ahead_ns}\n"
    )
    command = *prefix, sys.executable, "-P", "-m", "rig", "remote", "--config", config
    path = f"{folder}:{os.environ.get('PYTHONPATH', folder)}"
    with running(*command, env=os.environ | {"PYTHONPATH": path}) as process:
        wait_for(lambda: "vision" in rig.status()["hosts"], "the second PC to connect")
        yield config, process
    assert process.returncode == 0
    assert not tap.socket_folder(config).exists()


def stream(rig, name):
    return rig.status()["streams"][name]


def test_keys_are_private_kept_and_absent_from_the_config(tmp_path):
    rig, keys = Rig(tmp_path, DEVICES + remote_table()), tmp_path / "keys"
    text = rig.config.read_text()
    assert "run `rig keys`" in rig.cli("daemon", check=False).stderr
    rig.close()
    assert "rig remote vision" in rig.cli("keys").stdout
    made = {path: path.read_bytes() for path in (keys / "rig.secret", keys / "vision.key")}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (keys, *made)] == [0o700, 0o600, 0o600]
    assert "already admitted" in rig.cli("keys").stdout
    assert {path: path.read_bytes() for path in made} == made
    assert rig.config.read_text() == text

    (keys / "vision.key").chmod(0o644)
    assert "chmod 600" in rig.cli("remote", check=False).stderr
    assert "did you mean 'vision'" in rig.cli("remote", "visoin", check=False).stderr


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        (remote_table(["tpo"]), "did you mean 'top'"),
        (remote_table() + 'hosts.other.devices = ["top"]', "already on vision"),
        (remote_table(address="0.0.0.0"), "the address by which"),
        (remote_table() + 'secret = "x"', "unknown key"),
    ],
    ids=["misspelt", "twice", "wildcard", "secret"],
)
def test_mistakes_in_the_table(tmp_path, table, problem):
    with pytest.raises(ConfigError, match=problem):
        load_config(Rig(tmp_path, DEVICES + table).config)


def test_no_port_is_open_by_default(make_rig):
    daemon = psutil.Process(make_rig(DEVICES).process.pid)
    assert not [port for p in (daemon, *daemon.children()) for port in p.net_connections("inet")]


def test_the_quickest_round_trip_bounds_the_offset():
    trips, random, offset_ns = RoundTrips(), np.random.default_rng(1), 5 * 10**12
    for turn in range(200):
        offset_ns += 10**9 * (turn == 100)  # a suspend
        there_ns, back_ns = map(int, 50_000 + random.exponential([5e6, 1e6]))
        sent_ns = turn * 10**8
        trips.add(sent_ns, sent_ns + there_ns + offset_ns, sent_ns + there_ns + back_ns)
        assert abs(trips.best.offset_ns - offset_ns) <= trips.best.uncertainty_ns
    assert trips.best.uncertainty_ns < 1e6
    trips.expire(30 * 10**9)
    assert trips.best is None


def test_only_a_listed_key_gets_in_and_only_with_its_own_devices(make_rig):
    rig = keyed(make_rig, DEVICES + remote_table())
    config = load_config(rig.config)
    listed = load_host_keys(config.sections.remote.keys, "vision")
    hello = HELLO, 1, protocol.agreement(config, ["hand", "top"]), {}

    def talk(secret, until, age_ns=0):
        """Does all that a relay does, for `hand` and for the rig's own `arm`."""
        answers = seq = 0
        with zmq.Context() as context, context.socket(zmq.DEALER) as peer:
            peer.linger = peer.sndtimeo = 0
            if secret:
                peer.curve_secretkey, peer.curve_serverkey = secret, listed.rig_public
                peer.curve_publickey = zmq.curve_public(secret)
            peer.connect(config.sections.remote.endpoint)

            def turn():
                nonlocal answers, seq
                now_ns, wall_ns = time.monotonic_ns(), time.time_ns() - time.monotonic_ns()
                protocol.offer(peer, msgpack.packb(hello))
                if peer.poll(20):
                    answers, sent_ns = answers + 1, msgpack.unpackb(peer.recv())[2]
                    pong = PONG, 1, sent_ns, time.monotonic_ns(), wall_ns
                    protocol.offer(peer, msgpack.packb(pong))
                now_ns -= age_ns
                for name in ("hand/state", "arm/state"):
                    header = tap.pack(tap.SAMPLE, name, 1, seq, now_ns, *[None] * 4, "d", [1])
                    envelope = msgpack.packb((DATA, 1, 0, wall_ns))
                    protocol.offer(peer, envelope, header, bytes(8))
                seq += 1
                return seq > 10 and until()

            wait_for(turn)
        return answers

    assert talk(zmq.curve_keypair()[1], lambda: rig.alert("host_refused")) == 0
    assert talk(None, lambda: True) == 0
    assert (stream(rig, "hand/state")["received"], rig.status()["hosts"]) == (0, {})

    assert talk(listed.secret, lambda: "too late" in str(rig.status()["alerts"]), age_ns=10**9) > 0
    assert stream(rig, "hand/state")["received"] == 0
    assert talk(listed.secret, lambda: stream(rig, "hand/state")["received"] > 5) > 0
    assert "'arm/state', which is not of its devices" in rig.alert("host_stray")["text"]
    assert stream(rig, "arm/state")["received"] == 0
    assert rig.status()["processes"]["gateway"]["restarts"] == 0


def test_a_wrong_clock_is_measured_and_not_corrected(make_rig):
    rig, ahead_ns = keyed(make_rig, DEVICES + remote_table()), 80_000_000
    rig.feed("arm/state", 100, float)
    with second_pc(rig, wall_ahead_ns=ahead_ns) as (config, _), tap.Tap("hand", config) as hand:
        sent = []

        def publish():
            sent.append((time.time_ns(), time.monotonic_ns()))
            hand.publish("state", len(sent) - 1, mono_ns=sent[-1][1])
            return rig.status()

        wait_for(lambda: not any(alert["blocks"] for alert in publish()["alerts"]))
        rig.begin()
        wait_for(lambda: publish()["take"]["elapsed_s"] > 0.2)
        hand.mark("intervention")
        wait_for(lambda: publish()["take"]["elapsed_s"] > 0.6)
        assert "the clock of vision is +" in rig.cli("status").stdout
        status, episode = rig.status(), rig.end()
    for hosts in (status["hosts"], episode.attrs["hosts"]):
        assert hosts["vision"].keys() == {"devices", "offset_ns", "uncertainty_ns"}
        assert hosts["vision"]["devices"] == ["hand", "top"]
        error_ns = abs(hosts["vision"]["offset_ns"] - ahead_ns)
        assert error_ns - 50_000 < hosts["vision"]["uncertainty_ns"] < 20e6
    state = episode.streams["hand/state"]
    leads_ns = state.t_ns - [sent[int(number)][0] for number in state[:][:, 0]]
    assert np.median(leads_ns) == pytest.approx(ahead_ns - 7e6, abs=1e5)  # less latency_ms
    assert "intervention" in [label.value for label in episode.labels]


def test_what_is_wrong_there_is_said_here(make_rig):
    camera = '[devices.cam]\ndriver = "uvc"\npath = "absent"\n[clock]\nrequire = "ptp"\n'
    rig = keyed(make_rig, camera + 'socket = "absent"\n' + remote_table(["cam"]))
    assert rig.status()["processes"]["drivers"] == {}
    wait_for(lambda: "vision is not connected" in rig.alert("stream_down")["remedy"])
    with second_pc(rig, wall_ahead_ns=-50_000_000):
        wait_for(lambda: "second/absent" in rig.alert("stream_down")["remedy"])
        assert wait_for(lambda: rig.alert("host_clock"))["blocks"]
    with second_pc(rig, change=('"uvc"', '"uvc"\nwidth = 320')):
        wait_for(lambda: "other settings" in rig.alert("stream_down")["remedy"])


def test_a_cut_link_across_namespaces(make_rig):
    with two_pcs() as (here, there), ExitStack() as stack:
        table = remote_table(["hand", "top", "far"], here.address)
        rig = keyed(make_rig, DEVICES + DRIVER + table, prefix=here.prefix)
        rig.feed("arm/state", 100, float)
        # `far` runs there, on a monotonic clock that is a day ahead.
        shifted = "unshare", "-T", "--monotonic", 86_400, *there.prefix
        config, process = stack.enter_context(second_pc(rig, shifted))
        clock = f"--time=/proc/{psutil.Process(process.pid).children()[0].pid}/ns/time"
        program = (
            "import sys, time; from tests.support.harness import *\n"
            "Feed(sys.argv[1], 'top/color', 30, numbered_frame)\n"
            "Feed(sys.argv[1], 'hand/state', 100, float)\n"
        )
        stack.enter_context(running("nsenter", clock, sys.executable, "-c", program, config))
        wait_for(lambda: all(one["up"] for one in rig.status()["streams"].values()))
        rig.begin()
        rig.record_until(0.5)

        def cut_until(condition):
            # As a switch would: neither PC hears of it.
            for pc in (here, there):
                pc.run("tc qdisc add dev eth0 root pfifo limit 0")
            wait_for(condition)
            for pc in (here, there):
                pc.run("tc qdisc del dev eth0 root")
            mended_ns = time.time_ns()
            wait_for(lambda: not rig.alert("stream_down") and rig.status()["hosts"])
            return mended_ns

        cut_until(lambda: rig.alert("stream_down"))  # so short that TCP delivers what it held
        mended_ns = cut_until(lambda: not rig.status()["hosts"])
        gateway = rig.pid("gateway")
        os.kill(gateway, signal.SIGKILL)
        wait_for(lambda: rig.pid("gateway") not in (gateway, None) and rig.status()["hosts"])
        rig.record_until(rig.status()["take"]["elapsed_s"] + 0.7)
        episode = rig.end()

    host = episode.attrs["hosts"]["vision"]
    assert abs(host["offset_ns"]) - 50_000 < host["uncertainty_ns"]  # one wall clock
    local = episode.streams["arm/state"]
    assert set(np.diff(local[:][:, 0])) == {1}
    for name in ("hand/state", "top/color", "far/state"):
        far = episode.streams[name]
        assert far.lost["bus"] == (np.diff(far.column("seq")) - 1).sum() > 0
        ages_ns = far.column("arrival_ns") - far.t_ns
        assert ages_ns.min() > 0 and ages_ns.max() < 0.9e9
        assert far.t_ns[far.t_ns > mended_ns][0] - mended_ns < 2e9
    frames = episode.streams["top/color"]
    assert [number_of(frame) for frame in frames[:]] == list(frames.column("seq"))
