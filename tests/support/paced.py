"""Runs `sim` and `replay` on a clock that moves only when they sleep."""

from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from rig.config import load_device
from rig.driver import Reading
from rig.drivers.simulated import pacer

EPOCH_NS = 5_000_000_000_000


class Clock:
    def __init__(self, at_s):
        self.now_ns = EPOCH_NS + round(at_s * 1e9)

    def monotonic_ns(self):
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += round(seconds * 1e9)


class Player:
    def __init__(self, device, readings, clock):
        self.device, self.readings, self.clock = device, readings, clock
        self.facts, self.longest_silence_s = {}, 0

    def play(self, seconds):
        """The samples of each channel, with their times since the epoch."""
        got, end_ns = defaultdict(list), self.clock.now_ns + seconds * 1e9
        while (before_ns := self.clock.now_ns) < end_ns:
            item = next(self.readings)
            silence_s = (self.clock.now_ns - before_ns) / 1e9
            self.longest_silence_s = max(self.longest_silence_s, silence_s)
            if isinstance(item, Reading) and self.clock.now_ns < end_ns:
                sample = SimpleNamespace(value=item.value, seq=item.device_seq)
                sample.t_s = (item.mono_ns - EPOCH_NS) / 1e9
                sample.delay_ms = (self.clock.now_ns - item.mono_ns) / 1e6
                got[item.channel].append(sample)
            elif item is not None and not isinstance(item, Reading):
                self.facts[item.channel] = item.info
        return got


@contextmanager
def player(from_s=0, **table):
    clock, device = Clock(from_s), load_device(table, Path.cwd())
    device.joined(EPOCH_NS)
    with patch.object(pacer, "time", clock), closing(device.read()) as readings:
        yield Player(device, readings, clock)


def play(seconds, **table):
    with player(**table) as playing:
        return playing.play(seconds)
