"""Copies of an episode in one folder, which were labelled or judged apart."""

import shutil

import pytest

import rig
from rig.catalog.listing import list_episodes
from rig.episode.labels import add_label, new_label
from rig.storage import checksummed
from tests.support import stored
from tests.support.collection import finding


@pytest.fixture(params=["backup", "later"])  # listed before and after the original
def pair(request, tmp_path):
    episode = stored.write_episode(tmp_path)
    return episode.path, shutil.copytree(episode.path, tmp_path / request.param)


def judge(path, verdict, cause="lost"):
    findings = [finding("structure", cause, "top/color", "mend it", "fail")] * (verdict == "fail")
    (path / "qa.json").write_bytes(checksummed.dumps({"verdict": verdict, "findings": findings}))


def only(folder):
    (entry,) = list_episodes(folder).episodes
    return entry


def test_a_stale_copy_does_not_undo_a_restore(pair, tmp_path):
    discard = new_label("discarded", True, None)
    for path in pair:
        add_label(path, discard)
    assert not only(tmp_path).status.usable
    add_label(pair[0], new_label("discarded", False, None))
    assert only(tmp_path).status.usable


def test_a_trim_of_one_copy_and_an_acceptance_of_the_other_both_count(pair, tmp_path):
    for path in pair:
        judge(path, "fail")
    kept = {"start_ns": stored.START_NS, "stop_ns": stored.START_NS + 150_000_000}
    add_label(pair[0], new_label("trim", kept, "reviewer-a"))
    add_label(pair[1], new_label("review", "accept", "reviewer-b"))
    assert [item["arm/state"][0] for item in rig.Dataset(tmp_path)] == [0, 1, 2, 3, 4]


def test_opposite_decisions_on_two_copies_conflict(pair, tmp_path):
    add_label(pair[0], new_label("review", "accept", "reviewer-a"))
    add_label(pair[1], new_label("review", "reject", "reviewer-b", reason="data"))
    assert only(tmp_path).status.unusable == ["rejected in review", "awaiting review"]


def test_the_worse_verdict_counts_unless_it_is_of_damage_to_that_copy(pair, tmp_path):
    judge(pair[0], "pass")
    judge(pair[1], "fail")
    assert only(tmp_path).status.unusable == ["verdict is fail"]
    judge(pair[1], "fail", "damaged")
    assert only(tmp_path).status.usable and only(tmp_path).path == str(pair[0])
