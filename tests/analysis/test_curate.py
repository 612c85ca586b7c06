"""`rig curate`, and what follows from its scores."""

import json
import re

import numpy as np
import pytest

from rig.analysis.curation.episodes import from_rows
from rig.analysis.curation.run import curate
from rig.catalog.listing import list_episodes
from rig.catalog.selection import Selection
from rig.episode.labels import Span, add_label, new_label
from rig.jobs.mapper import Workers
from rig.web.review.filters import Filters
from rig.web.review.folder import ReviewFolder
from rig.web.review.queue import Shares
from tests.analysis.test_ranking import SOUND, spoiled
from tests.support.demonstrations import RATE_HZ, deliver, fetch, store
from tests.support.harness import run_rig

ODD_NAME = "<b>cy</b>"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Of one task, ana's 30 with a hesitant one last, and 10 each of two others; 3 of another."""
    folder = tmp_path_factory.mktemp("data")
    takes = [(one, "ana") for one in (*SOUND[:29], spoiled("hesitant"))]
    takes += [(fetch(seed, start_spread=0.15), "Ben") for seed in range(100, 110)]
    takes += [(fetch(seed, side=-1), ODD_NAME) for seed in range(110, 120)]
    for minute, (take, operator) in enumerate(takes):
        store(folder, minute, take, operator=operator, tags={"Lot": str(minute % 2)})
    for minute in (60, 61, 62):
        qa = {"verdict": "pass", "score": {"value": minute / 100}}
        store(folder, minute, SOUND[0], task="wipe", instruction="wipe", operator="ana", qa=qa)
    return folder


def curated(*arguments):
    return json.loads(run_rig("curate", *arguments, "--json").stdout)


def usable(folder, *options):
    listed = json.loads(run_rig("ls", folder, "--json", *options).stdout)
    return [episode["id"] for episode in listed if episode["usable"]]


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def flags(found):
    return {group["name"]: group["flags"] for group in found["groups"] if not group["note"]}


def test_it_scores_episodes_flags_batches_and_changes_nothing(data):
    before, found = files(data), curated(data)
    assert files(data) == before
    worst = found["episodes"][0]
    assert (worst["id"], worst["reasons"]) == (list_episodes(data).episodes[29].id, ["hesitant"])
    assert [one["score"] is None for one in found["episodes"]] == [False] * 50 + [True] * 3
    assert found["tasks"][1]["note"].startswith("too little data")
    assert found["by"] == "operator"
    assert flags(found)["Ben"] == ["narrow"]
    assert "divergent" in flags(found)[ODD_NAME]
    other_way, _, ben = (found["groups"][at] for at in (0, 2, 1))
    assert re.match(r"its start pose spreads [12]\d%", ben["findings"][0]["text"])
    assert other_way["divergence"]["at_s"] < 2  # before the obstacle
    assert curated(data) == found  # from the cache


def test_batches_by_a_tag_and_against_a_baseline(data):
    assert flags(curated(data, "--by", "lot")) == {"0": [], "1": []}
    found = curated(data, "--baseline", "ANA", "--task", "stack")
    assert flags(found).keys() == {"Ben", ODD_NAME}
    assert flags(found)["Ben"] == ["narrow"]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--by", "shift"], "give --by one of source, operator, rig, day, lot"),
        (["--baseline", "dan"], "there is no batch 'dan'; choose from ana, Ben"),
        (["--trusted", "operator=dan"], "--trusted matches 0 of the episodes"),
        (["--operator", "dan"], "can be scored: another operator"),
    ],
)
def test_a_wrong_name_is_explained(data, options, says):
    done = run_rig("curate", data, *options, check=False)
    assert done.returncode == 1
    assert says in done.stderr


def test_best_keeps_the_top_of_each_task_by_these_scores(data):
    scored = [one["id"] for one in curated(data)["episodes"] if one["score"] is not None]
    small_task = [row.id for row in list_episodes(data).episodes[-2:]]
    kept = usable(data, "--best", "60%")
    assert sorted(kept) == sorted(scored[20:] + small_task)


def test_the_worst_wait_for_review_until_decided_or_trimmed(tmp_path):
    episodes = [store(tmp_path, minute, take) for minute, take in enumerate(SOUND[:12])]
    bad = [store(tmp_path, 20 + at, spoiled(kind)) for at, kind in enumerate(["late", "hesitant"])]

    def waiting():
        folder = ReviewFolder(tmp_path, list_episodes(tmp_path), Selection(), Shares(0, 0))
        return {row.id: row.faults for row in folder.queue("eve", Filters(), 99).rows}

    assert waiting() == {}
    assert "`rig review` now lists" in run_rig("curate", tmp_path).stdout
    assert list(waiting()) == [episode.id for episode in bad]
    assert waiting()[bad[1].id][0].startswith("hesitant: it stands still")
    assert len(usable(tmp_path)) == len(episodes) + 2
    add_label(bad[0].path, new_label("review", "accept", "eve", stance="independent"))
    start_ns, stop_ns = bad[1].kept_ns
    add_label(bad[1].path, new_label("trim", Span(start_ns + 55 * 10**8, stop_ns), "eve"))
    assert waiting() == {}
    found = curated(tmp_path)
    assert "hesitant" not in next(e["reasons"] for e in found["episodes"] if e["id"] == bad[1].id)
    assert found["tasks"][0]["trusted"] == 1


def test_both_pages_have_the_ranking_and_the_maps(data, tmp_path):
    for command in ("curate", "report"):
        page = run_rig(command, data, "--html", "-").stdout
        for part in ("hesitant: it stands", "Start poses of Ben", "Grasp points of ana"):
            assert part in page
        assert "Paths by operator" in page
        assert "Next: start from other poses" in page
        assert ODD_NAME not in page
        assert "&lt;b&gt;cy" in page


def test_one_place_for_the_object_shows_in_the_grasp_and_the_first_picture(tmp_path):
    random = np.random.default_rng(0)
    for minute in range(40):
        is_narrow, picture = minute >= 30, np.full((48, 64, 3), 60 + minute, np.uint8)
        top, left = (15, 20) if is_narrow else random.integers(0, [32, 48])
        picture[top : top + 16, left : left + 16] = 220
        take = fetch(minute, object_spread=0.1 if is_narrow else 1)
        store(tmp_path, minute, take, picture, rig=f"cell-{is_narrow:d}")
    found, _ = curate(from_rows(list_episodes(tmp_path).episodes, Workers(1)))
    wide, narrow = ({one.of for one in batch.spreads if one.is_narrow} for batch in found.groups)
    assert wide == set()
    assert narrow - {"approach direction"} == {"grasp point", "first picture"}


def test_a_delivery_is_batched_by_dataset_and_read_again_when_it_changes(tmp_path):
    deliver(tmp_path / "acme.zarr", SOUND)
    offset = [(state, action + 0.3) for state, action in map(fetch, range(50, 62))]
    deliver(tmp_path / "best.zarr", offset)
    found = curated(tmp_path, "--rate", RATE_HZ, "--baseline", "acme.zarr")
    assert found["by"] == "source"
    assert "harmful" in flags(found)["best.zarr"]
    harm = found["groups"][1]["harm"]
    assert 0 < harm["interval"][0] < harm["change"] < harm["interval"][1]
    deliver(tmp_path / "best.zarr", [*map(fetch, range(50, 61)), spoiled("jerky")])
    found = curated(tmp_path, "--rate", RATE_HZ)
    assert flags(found) == {"acme.zarr": [], "best.zarr": []}
    assert found["episodes"][0]["reasons"] == ["jerky"]


def test_a_damaged_episode_is_named_and_the_others_are_scored(tmp_path):
    episodes = [store(tmp_path, minute, take) for minute, take in enumerate(SOUND[:10])]
    shard = next(episodes[3].path.glob("data.zarr/streams/arm/state/data/c*"))
    shard.chmod(0o644)
    shard.write_bytes(shard.read_bytes()[:100])
    done = run_rig("curate", tmp_path, "--json", check=False)
    assert done.returncode == 3
    assert f"{episodes[3].id} was not scored" in done.stderr
    assert sum(one["score"] > 0 for one in json.loads(done.stdout)["episodes"]) == 9
