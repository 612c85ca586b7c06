import gc
import os
import signal
from pathlib import Path

import pytest

from tests.support.harness import Rig, need
from tests.support.s3 import bucket, s3_server  # noqa: F401 (fixtures)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
os.environ["RIG_MUTE"] = "1"  # no daemon or doctor of a test uses the loudspeaker
os.environ["RIG_ROS2_PORT"] = ""  # `rig init` looks for no ROS bridge but a test's own
# A shell's background job ignores SIGINT, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    need(SHARED_DATA.is_dir(), "needs the real recordings in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def make_rig(tmp_path):
    """`make_rig(devices_toml, rig="extra = keys")` gives a real daemon that is ready."""
    rigs = []

    def make(devices, rig="", start=True, **options):
        made = Rig(tmp_path / f"rig{len(rigs)}", devices, rig, **options)
        rigs.append(made)
        return made.start() if start else made

    yield make
    for made in rigs:
        made.close()


@pytest.fixture(autouse=True)
def _thaw():
    """A command that runs in this process freezes the collector, which Hypothesis asks."""
    yield
    gc.unfreeze()
