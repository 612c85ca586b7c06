"""Hypothesis on every parser of our own. `count` is the number of inputs for each."""

import contextlib
import shutil
import tempfile
from functools import partial
from pathlib import Path

import hypothesis
import numpy as np
from hypothesis import strategies as st

import rig
from rig.episode.seal import seal
from rig.errors import DamagedError
from tests.faults import fuzz_devices, fuzz_sockets
from tests.support.harness import number_of
from tests.support.stored import SPECS, values, write_take

_FRAMES = 13
# Which file, where in it, how many bytes go, and what comes in their place.
_SPLICES = st.tuples(
    st.integers(0, len(SPECS)),
    st.floats(0, 1),
    st.sampled_from([0, 1, 512, 1 << 30]),
    st.binary(max_size=3) | st.just(bytes(512)),
)


def _recover(journal, splices):
    """Sealing a damaged open take returns no wrong sample, and hides no loss."""
    with tempfile.TemporaryDirectory(dir=journal.parents[2]) as data:
        folder = shutil.copytree(journal.parent, Path(data, "open"))
        files = [folder / journal.name, *sorted(folder.rglob("c.*"))]
        for which, share, gone_bytes, new in splices:
            content = files[which].read_bytes()
            place = round(share * len(content))
            files[which].write_bytes(content[:place] + new + content[place + gone_bytes :])
        stored_bytes = sum(path.stat().st_size for path in files[1:])
        try:
            path = seal(files[0])
        except DamagedError:
            kept = Path(data, "unreadable").rglob("c.*")
            assert sum(path.stat().st_size for path in kept) == stored_bytes
            return
        if path is None:
            assert not stored_bytes
            return
        episode, read = rig.open_episode(path), 0
        for name, stream in episode.streams.items():
            for number in range(len(stream)):
                with contextlib.suppress(DamagedError):
                    sample, read = stream[number], read + 1
                    if name == "top/color":
                        assert number_of(sample) == number
                    else:
                        assert np.array_equal(sample, values(number)[name])
        counted = sum(stream.lost["recorder"] for stream in episode.streams.values())
        told = episode.interrupted or episode.store.damage()
        assert told or read + counted == len(SPECS) * _FRAMES


def fuzz(folder, seed, count=2000):
    def run(check, inputs, examples=count):
        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=examples,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
            report_multiple_bugs=False,
        )
        @hypothesis.given(inputs)
        def holds(case):
            check(case)

        holds()

    yield from fuzz_devices.trials(folder, run)
    recover = partial(_recover, write_take(folder / "cut", _FRAMES))
    splices = st.lists(_SPLICES, min_size=1, max_size=3)
    yield "recovery", partial(run, recover, splices, max(1, count // 4))
    yield from fuzz_sockets.trials(folder, run)
