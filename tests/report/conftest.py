import time

import pytest

from rig.episode.labels import new_label
from tests.support.collection import (
    DAY_NS,
    MONDAY_NS,
    write_episode,
)


@pytest.fixture(autouse=True)
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def take(tmp_path):
    def write(day=0, hours=1, labels=(), **others):
        said = [new_label(*it, None) if isinstance(it, tuple) else it for it in labels]
        return write_episode(tmp_path, MONDAY_NS + day * DAY_NS, hours * 3600, said, **others)

    return write
