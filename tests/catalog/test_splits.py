"""The validation split, and the statistics that go with it."""

import json

import numpy as np
import pytest

import rig
from rig.catalog.listing import list_episodes
from rig.catalog.selection import Selection, select
from rig.errors import RigError
from tests.support.collection import MONDAY_NS, write_episode
from tests.support.exported import record
from tests.support.harness import run_rig


def side(data, split, **options):
    return select(list_episodes(data).episodes, Selection.of(split=split, **options)).usable


@pytest.mark.parametrize("by", ["episode", "operator", "scene"])
def test_new_episodes_move_no_old_one_and_no_group_is_on_both_sides(tmp_path, by):
    def add(numbers):
        for n in numbers:
            named = {"id": f"20270104-090000-{n:08x}", "operator": f"op-{n % 17}"}
            write_episode(tmp_path, MONDAY_NS + n, tags={"Scene": f"table {n % 19}"}, **named)

    def groups(rows):
        return {(row.id, row.operator, row.tags["Scene"])[column] for row in rows}

    column, options = ["episode", "operator", "scene"].index(by), {"validation": "30%"}
    add(range(60))
    before = side(tmp_path, "validation", split_by=by, **options)
    add(range(60, 200))
    held, train = (side(tmp_path, s, split_by=by, **options) for s in ("Validation", "train"))
    assert held[: len(before)] == before and len(held) + len(train) == 200
    assert 20 < len(held) < 100 and not groups(held) & groups(train)


def test_a_split_that_cannot_be_made_is_explained(tmp_path):
    write_episode(tmp_path, id="20270104-090000-00000001")
    with pytest.raises(RigError, match=r"no operator falls into the validation.*--validation"):
        side(tmp_path, "validation", split_by="operator", validation=0.001)
    with pytest.raises(RigError, match=r"00000001 has no scene.*--set-tag scene="):
        side(tmp_path, "train", split_by="scene")
    with pytest.raises(RigError, match="add --split train"):
        Selection.of(validation="20%")


def test_an_export_and_a_dataset_have_the_same_split_and_statistics(tmp_path):
    for minute in range(6):
        record(tmp_path / "data", minute, id=f"20270104-090000-{minute:08x}")
    options = "--split", "train", "--validation", "50%", "--format", "lerobot-v3"
    run_rig("export", tmp_path / "data", *options, "--out", tmp_path / "out")
    dataset = rig.Dataset(tmp_path / "data", split="train", validation=0.5)
    exported = json.loads((tmp_path / "out/manifest.json").read_text())["episodes"]
    assert [entry["id"] for entry in exported] == [path.name for path in dataset.paths]
    assert 0 < len(exported) < 6

    statistics = dataset.statistics()
    assert statistics.keys() == {"arm/state", "arm/command"}
    theirs = json.loads((tmp_path / "out/meta/stats.json").read_text())["action"]
    for key, values in statistics["arm/command"]._asdict().items():
        assert np.allclose(values, theirs[key]), key
