"""`Dataset.shuffled`."""

import pickle
import tracemalloc
from itertools import batched, pairwise

import numpy as np
import pytest

import rig
from rig.episode import h264
from rig.errors import RigError
from rig.streams import StreamSpec
from tests.support.exported import CAMERA, RIG, record

UNEVEN = RIG | {
    "side/color": CAMERA.model_copy(update={"rate_hz": 60, "width": 65, "height": 49}),
    "wrist/color": CAMERA.model_copy(update={"rate_hz": 15, "optional": True}),
    "top/depth": StreamSpec(kind="depth", width=8, height=6, rate_hz=30, scale_m=0.001),
}


def key_of(item):
    return tuple((name, np.asarray(value).tobytes()) for name, value in item.items())


@pytest.fixture(scope="module")
def long_takes(tmp_path_factory):
    data = tmp_path_factory.mktemp("long")
    for minute in range(0, 200, 20):
        record(data, minute, seconds=10)
    return data


@pytest.mark.parametrize("buffer_mb", [0.001, 0.3, 1024])
@pytest.mark.parametrize(
    "windows",
    [
        {"wrist/color": [0]},
        {
            "top/color": [0, -1],
            "wrist/color": [-7, 0, 3],
            "side/color": [-1],
            "arm/command": [0, 9],
        },
        {"arm/state": range(-2, 3)},
    ],
)
def test_it_gives_each_item_once_as_indexing_does(tmp_path, windows, buffer_mb):
    record(tmp_path, 0, 1.5, UNEVEN, drops={"top/color": [17, 18], "wrist/color": [9]})
    record(tmp_path, 2, 0.25, UNEVEN)
    streams = ["arm/state", "top/depth"] + ["top/color"] * ("wrist/color" in windows)
    dataset = rig.Dataset(tmp_path, streams, windows=windows)
    shuffled = dataset.shuffled(seed=1, buffer_mb=buffer_mb)
    indexed, drawn = list(map(key_of, dataset)), list(map(key_of, shuffled))
    assert sorted(drawn) == sorted(indexed) and drawn != indexed
    assert len(shuffled) == len(set(indexed)) == len(indexed) > 40


def order_of(items):
    return [float(item["arm/state"][0]) for item in items]


def test_the_seed_fixes_the_order_and_each_epoch_has_another(long_takes):
    dataset = rig.Dataset(long_takes, ["arm/state"])
    shuffled = dataset.shuffled(seed=3)
    copy = pickle.loads(pickle.dumps(shuffled))
    first, second = order_of(shuffled), order_of(shuffled)
    assert first != second and [first, second] == [order_of(copy), order_of(copy)]
    assert first != order_of(dataset.shuffled(seed=4))
    assert list(rig.Dataset(long_takes, task="none").shuffled()) == []
    with pytest.raises(RigError, match="buffer_mb"):
        dataset.shuffled(buffer_mb=0)


def test_batches_are_mixed_as_by_a_true_shuffle_and_frames_are_decoded_about_once(
    long_takes, monkeypatch
):
    dataset, decoded, i420 = rig.Dataset(long_takes), [], h264.Decoder.i420
    step_of = {value: step for step, value in enumerate(order_of(dataset))}
    monkeypatch.setattr(
        h264.Decoder, "i420", lambda self, packets: decoded.extend(packets) or i420(self, packets)
    )
    ours = [step_of[value] for value in order_of(dataset.shuffled(buffer_mb=6))]
    assert len(decoded) < 1.3 * 2 * len(dataset)

    def mixing(order):
        batches = [np.array(sorted(batch)) for batch in batched(order, 32, strict=False)][:-1]
        episodes = [len(set(batch // (len(dataset) / 10))) for batch in batches]
        neighbours = [sum(b - a < 5 for a, b in pairwise(batch)) for batch in batches]
        return np.mean(episodes), np.mean(neighbours)

    episodes, neighbours = mixing(ours)
    true_episodes, true_neighbours = mixing(np.random.default_rng(0).permutation(len(dataset)))
    assert episodes > 0.97 * true_episodes and neighbours <= true_neighbours
    assert abs(np.corrcoef(ours, range(len(ours)))[0, 1]) < 0.15


def test_the_frames_that_it_holds_fit_its_buffer(tmp_path):
    large = CAMERA.model_copy(update={"width": 320, "height": 240})
    record(tmp_path, seconds=10, specs=RIG | {"top/color": large, "wrist/color": large})
    shuffled = rig.Dataset(tmp_path, windows={"top/color": [-3, 0], "wrist/color": [0]}).shuffled(
        buffer_mb=12
    )
    tracemalloc.start()
    count = sum(1 for _ in shuffled)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == len(shuffled) and 4e6 < peak_bytes < 12e6
