"""What one run of a command costs."""

import subprocess
import sys
from typing import NamedTuple

RIG = (sys.executable, "-P", "-m", "rig")
# A child's peak memory starts at its parent's, so a bare interpreter stands between the two.
_WATCH = """
import os, sys, time
began_s = time.perf_counter()
mute = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=mute)
_, status, used = os.wait4(child, 0)
print(time.perf_counter() - began_s, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    """Its children's too."""
    peak_mb: float
    """Of its largest process."""


def cost(*command: object) -> Cost:
    """Ends the benchmark if the command fails."""
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-S", "-c", _WATCH, *words], capture_output=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr.decode()}")
    return Cost(*map(float, done.stdout.split()))
