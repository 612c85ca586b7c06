"""Runs a driver's `read()` by hand."""

import json
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from rig.config import load_device
from rig.driver import DeviceError, Facts, Reading


def device(driver, **keys):
    made = load_device({"driver": driver, **keys}, Path.cwd())
    made.streams()
    return made


class Driven:
    def __init__(self, driver):
        self.specs, self.items = driver.streams(), driver.read()
        self.readings, self.facts = defaultdict(list), defaultdict(dict)

    def until(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            item = next(self.items)
            if isinstance(item, Reading):
                assert (len(item.value),) == self.specs[item.channel].shape
                self.readings[item.channel].append(item)
            elif isinstance(item, Facts):
                self.facts[item.channel] |= json.loads(json.dumps(item.info))

    def take(self, count=1):
        """The last values by channel, after `count` more whole samples."""
        last = self.readings[list(self.specs)[-1]]
        wanted = len(last) + count
        self.until(lambda: len(last) == wanted)
        return {channel: list(self.readings[channel][-1].value) for channel in self.specs}

    def error(self):
        with pytest.raises(DeviceError) as caught:
            self.until(lambda: False)
        return caught.value

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.items.close()


def first_error(driver):
    with Driven(driver) as run:
        return run.error()


def assert_plays_back(live, player):
    """`player` gives what `live` gave: values, counters, facts and the spacing of the stamps."""
    with Driven(player) as played:
        assert "has ended" in str(played.error())
    assert player.origin == "replayed"
    assert played.facts == live.facts
    assert live.readings
    for channel, readings in live.readings.items():
        pairs = list(zip(readings, played.readings[channel], strict=False))
        assert len(pairs) == len(readings)
        assert all(a._replace(mono_ns=0) == b._replace(mono_ns=0) for a, b in pairs)
        assert len({b.mono_ns - a.mono_ns for a, b in pairs}) == 1


def flip_bit(reply):
    return reply[:-3] + bytes([reply[-3] ^ 4]) + reply[-2:]


@contextmanager
def at_100_hz(send):
    done = threading.Event()

    def run():
        for number in count():
            if done.wait(0.01):
                return
            send(number)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
