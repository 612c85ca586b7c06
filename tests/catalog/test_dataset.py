import subprocess
import sys

import pytest

import rig
from rig.episode.labels import add_label, new_label
from rig.errors import RigError
from tests.exchange.test_import_bags import write_bag
from tests.support.foreign import imported
from tests.support.harness import number_of
from tests.support.stored import write_episode

WINDOWS = {"top/color": [-2, -1, 0], "arm/state": range(4)}


def test_windows_stop_at_the_ends_of_episodes_and_trims(tmp_path):
    write_episode(tmp_path)
    second = write_episode(tmp_path, first=100)
    span = {"start_ns": int(second.steps.t_ns[2]), "stop_ns": int(second.steps.t_ns[8])}
    add_label(second.path, new_label("trim", span, None))
    dataset = rig.Dataset(tmp_path, ["top/depth"], windows=WINDOWS)
    places = [(n, low, high) for low, high in ((0, 11), (102, 108)) for n in range(low, high + 1)]
    for item, (number, low, high) in zip(dataset, places, strict=True):
        assert item["top/depth"][0, 0] == number
        got = {"top/color": map(number_of, item["top/color"]), "arm/state": item["arm/state"][:, 0]}
        for name, offsets in WINDOWS.items():
            wanted = [number + offset for offset in offsets]
            assert list(got[name]) == [min(max(it, low), high) for it in wanted]
            assert item[f"{name}_is_pad"].tolist() == [not low <= it <= high for it in wanted]


def test_an_invalid_step_is_padding_and_time_is_not_closed_up(tmp_path):
    imported(write_bag(tmp_path / "a.bag", "ros1", [*range(10), *range(11, 24)]), tmp_path / "data")
    dataset = rig.Dataset(tmp_path / "data", usable_only=False, windows={"top/color": range(-2, 3)})
    for item, numbers, padded in ((9, [7, 8, 9, 9, 11], 3), (10, [9, 11, 11, 12, 13], 1)):
        assert list(map(number_of, dataset[item]["top/color"])) == numbers
        assert dataset[item]["top/color_is_pad"].nonzero()[0].tolist() == [padded]


@pytest.mark.parametrize("windows", [{"arm/state": []}, {"arm/state": [0.1]}, {"leg/state": [0]}])
def test_a_bad_window_is_explained(tmp_path, windows):
    write_episode(tmp_path)
    with pytest.raises(RigError, match=next(iter(windows))):
        rig.Dataset(tmp_path, windows=windows)


def test_reading_windows_imports_no_torch(tmp_path):
    write_episode(tmp_path)
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    script = (
        "import rig; print(len(rig.Dataset('.', windows={'top/color': [0, 1]})[0]['top/color']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"2\n"
