"""`kill -9` and power cuts, in every phase of a take's life."""

import contextlib
import itertools
import random
import time
from functools import partial

from rig.errors import RigError
from tests.faults.shim import NEVER
from tests.faults.witness import PATIENCE_S, Witness
from tests.support import standard
from tests.support.disks import LoopDisk
from tests.support.harness import wait_for

PHASES = ("starting", "recording", "sealing", "judging", "saved", "labelling", "recovering")
VICTIMS = ("daemon", "recorder", "driver", "all")
_DRIVER = '\n[devices.driver]\ndriver = "sim"\npart = "arm"\n'
_CALLS_TO_PUBLISH = 4  # create, write, sync and rename; the folder's sync follows


class Crashes:
    """Each phase leads the rig to a seeded moment and calls `crash`, which may end any process."""

    def __init__(self, witness):
        self._witness, self._rig, self._shim = witness, witness.rig, witness.shim
        witness.begin()
        self._rig.record_until(0.1)
        self._shim.strike(NEVER, within="open")
        witness.believe(self._rig.ask("stop"))
        self._calls_to_seal = self._shim.page.calls
        self._shim.mend()

    def trial(self, phase, crash, seed):
        self._witness.settle()
        self._crash, self._random = crash, random.Random(seed)
        try:
            cut = getattr(self, f"_{phase}")()
        finally:
            self._shim.mend()
        self._witness.settle()
        self._witness.audit()
        return cut and self._witness.assert_little_lost(*cut)

    def _record(self, least_s, most_s):
        take = self._witness.begin()
        self._rig.record_until(self._random.uniform(least_s, most_s))
        return take

    def _crash_in_call(self, most, within, command, **arguments):
        """Holds one of the command's calls on the disk, and crashes there. Returns the moment."""
        self._shim.strike(self._random.randint(1, most), within=within)
        answer = self._witness.later(self._rig.ask, command, **arguments)
        wait_for(lambda: self._shim.struck or answer.done(), "the call", PATIENCE_S)
        cut_ns = self._shim.page.struck_ns or time.time_ns()
        self._crash()
        self._shim.mend()
        with contextlib.suppress(RigError):
            self._witness.believe(answer.result())
        return cut_ns

    def _starting(self):
        self._rig.stop()
        self._rig.launch()
        wait_for(lambda: len(self._witness.processes()) > 1, "a child", PATIENCE_S)
        time.sleep(self._random.uniform(0, 0.5))
        self._crash()

    def _recording(self):
        take = self._witness.begin()
        if self._random.random() < 0.3:  # its last group of frames stays unfinished
            self._rig.record_until(0.45)
            self._witness.feeds["top/color"].paused = True
        self._rig.record_until(self._random.triangular(0, 2.4, 2))
        cut_ns = time.time_ns()
        self._crash()
        self._witness.feeds["top/color"].paused = False
        with contextlib.suppress(RigError):  # it goes on only if a driver was the victim
            self._witness.believe(self._rig.ask("stop"))
        return *take, cut_ns

    def _sealing(self):
        take = self._record(0.2, 1.5)
        return *take, self._crash_in_call(self._calls_to_seal, "open", "stop")

    def _judging(self):
        take = self._record(0.1, 0.3)
        return *take, self._crash_in_call(_CALLS_TO_PUBLISH + 3, "episodes", "stop")

    def _saved(self):
        saved = self._witness.take(self._random.uniform(0.1, 0.3))
        if self._random.random() < 0.5:
            self._witness.believe(self._rig.ask("discard", id=saved["id"]))
        self._crash()

    def _labelling(self):
        path = self._random.choice(list(self._witness.promised))
        promised = self._witness.promised[path] = self._witness.promised.pop(path)  # audited next
        command = "restore" if promised.pop("discarded", False) else "discard"
        within = f"{path.relative_to(self._rig.data)}/labels"
        self._crash_in_call(_CALLS_TO_PUBLISH + 1, within, command, id=path.name)

    def _recovering(self):
        take = self._record(1.1, 1.8)
        cut_ns = time.time_ns()
        self._witness.kill("all")
        self._shim.strike(self._random.randint(1, self._calls_to_seal), within="open")
        self._rig.launch()
        wait_for(lambda: self._shim.struck or self._witness.is_ready(), "the call", PATIENCE_S)
        self._crash()
        return *take, cut_ns


def _plan(cases, seed, count):
    """Every case equally often, in a seeded order; each with a seed of its own."""
    order = random.Random(seed).sample(cases, len(cases))
    for number, case in zip(range(count or len(cases)), itertools.cycle(order)):
        yield case, f"{seed} {number}"


def kills(folder, seed, count=200, cases=None, camera_hz=30):
    cases = cases or list(itertools.product(PHASES, VICTIMS))
    driven = any(victim == "driver" for _, victim in cases)
    with Witness(
        folder, standard.devices(camera_hz) + driven * _DRIVER, None, camera_hz
    ) as witness:

        def kill(victim):
            wait_for(lambda: victim in ("all", *witness.processes()), victim, PATIENCE_S)
            witness.kill(victim)

        crashes = Crashes(witness)
        for (phase, victim), own_seed in _plan(cases, seed, count):
            yield (
                f"{phase}, {victim}",
                partial(crashes.trial, phase, partial(kill, victim), own_seed),
            )
        yield "every saved take, at the end", partial(witness.audit, everything=True)


def assert_synced_in_order(calls):
    """ext4 makes more durable than it was asked to, and so hides a missing sync. This does not."""
    unsynced, journals = set(), set()

    def assert_synced(top):
        left = [path for path in unsynced if path.is_relative_to(top)]
        assert not left, f"{call} {path} before a sync of {left}"

    for call, path, *target in calls:
        if call == "write" and path.suffix == ".journal":
            if path in journals:  # it names the samples, so they come first
                assert_synced(path.parent)
            journals.add(path)
        if call == "rename":
            assert_synced(path)
        if call == "unlink" and path.suffix == ".journal":
            assert_synced(path.parent.with_name("episodes"))
        if call == "sync":
            unsynced.discard(path)
        elif call != "unlink":
            unsynced.add(path if call == "write" else (target or [path])[0].parent)
    assert journals
    assert_synced(min(journals).parent.with_name("episodes"))


def _traced_take(witness):
    witness.settle()
    witness.shim.trace()
    try:
        witness.take(0.8)
        witness.believe(witness.rig.ask("discard"))
        assert_synced_in_order(witness.shim.calls())
    finally:
        witness.shim.mend()
        witness.shim.page.tracing = False


def power_cuts(folder, seed, count=50, cases=PHASES, camera_hz=30, syncs=True):
    with (
        LoopDisk(folder, size_mb=100 + 10 * count) as disk,
        Witness(folder, data=disk.path / "data", camera_hz=camera_hz) as witness,
    ):

        def cut_power():
            disk.cut_power()
            witness.kill("all")
            disk.power_on()

        yield "the order of syncs", partial(_traced_take, witness)
        witness.shim.page.skip_syncs = not syncs
        crashes = Crashes(witness)
        for phase, own_seed in _plan(cases, seed, count):
            yield phase, partial(crashes.trial, phase, cut_power, own_seed)
        yield "every saved take, at the end", partial(witness.audit, everything=True)
