"""Helpers of the camera tests."""

import time
from contextlib import closing

from rig.driver import Facts, Reading
from rig.drivers.realsense import RealSense
from rig.drivers.uvc import Uvc


def device(folder, driver, **table):
    return {"realsense": RealSense, "uvc": Uvc}[driver].from_table(table, folder)


class Taken:
    """What a driver has yielded, by channel."""

    def __init__(self):
        self.readings = {"color": [], "depth": []}
        self.facts = {}

    def more(self, source, count=None, channel="color"):
        """Reads `count` more samples of a channel, or until the driver raises."""
        goal = len(self.readings[channel]) + (count or 10**9)
        deadline = time.monotonic() + 20
        for item in source:
            if isinstance(item, Facts):
                self.facts[item.channel] = self.facts.get(item.channel, {}) | item.info
            elif isinstance(item, Reading):
                assert item.channel in self.facts, "a sample came before its facts"
                self.readings[item.channel].append(item)
            if len(self.readings[channel]) >= goal:
                return self
            assert time.monotonic() < deadline
        raise AssertionError("the driver ended without an error")

    def numbers(self, channel="color"):
        return [reading.device_seq for reading in self.readings[channel]]


def take(driver, count=None, channel="color"):
    with closing(driver.read()) as source:
        return Taken().more(source, count, channel)
