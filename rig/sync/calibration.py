"""Sends a rig's calibrations and checks along, for reports on the whole fleet. One way only."""

from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from typing import Any

from rig.daemon.calibration.records import FOLDER
from rig.errors import DamagedError
from rig.storage import durable
from rig.sync.destination import Destination
from rig.sync.rate_limiter import FILE_BYTES, RateLimiter


def send_calibrations(
    data: Path, destination: Destination[Any], limiter: RateLimiter, verify: bool
) -> None:
    top, series, unlike = destination.top, defaultdict(list), []
    for path in sorted((data / FOLDER).glob("*/[0-9]*.*")):
        series[path.parent, path.suffix].append(str(path.relative_to(data)))
    for names in series.values():
        # They are sent in order, so the newest that is there vouches for those before it.
        unsent = [*takewhile(lambda name: not (top / name).exists(), reversed(names))][::-1]
        for name in names if verify else unsent:
            content = (data / name).read_bytes()
            limiter.spend(FILE_BYTES + len(content))
            if name in unsent or not (top / name).exists():
                destination.write(top / name, content, durable.READ_ONLY)
            elif destination.read_small(top / name) != content:
                unlike.append(name)
    if unlike:
        raise DamagedError(f"{data / unlike[0]} differs from its copy; replace the damaged one")
