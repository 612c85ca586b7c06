"""`rig label`."""

import json
import shlex
import shutil

import numpy as np
import pytest

import rig
from rig.catalog.listing import list_episodes
from rig.catalog.relabel import Wanted, apply_labels, plan_labels
from rig.catalog.selection import Selection
from rig.episode.labels import add_label, new_label
from tests.catalog.test_selection import DAMAGE, labels, run
from tests.support.collection import MONDAY_NS, write_episode
from tests.support.exported import record, value_of
from tests.support.harness import run_rig

TYPO = {"task": "pick teh cup", "instruction": "pick teh cup"}


def listed(data):
    return json.loads(run("ls", data, "--json"))


def test_it_shows_asks_labels_every_copy_and_is_undone_by_the_command_it_prints(tmp_path):
    data = tmp_path / "my data"
    first = write_episode(
        data, labels=labels(("outcome", "success")), tags={"Light": "dim"}, **TYPO
    )
    write_episode(data, MONDAY_NS + 1, tags={"old": "1"}, **TYPO)
    write_episode(data, MONDAY_NS + 2)
    copy = shutil.copytree(first, data / "backup")
    before = listed(data)
    command = "label", data, "--task", "Pick teh cup", "--set-instruction", " pick  the cup"
    command += "--set-outcome", "FAILURE", "--set-tag", "light=bright", "--set-tag", "old="

    for answer in ("n\n", ""):
        refused = run_rig(*command, input=answer, check=False)
        assert refused.returncode == 1 and "--yes" in refused.stderr and listed(data) == before
    done = run_rig(*command, input="y\n")
    assert "'pick teh cup' -> 'pick the cup'" in done.stdout
    assert [(row["task"], row["outcome"], row["tags"]) for row in listed(data)] == [
        *[("pick the cup", "failure", {"light": "bright"})] * 2,
        ("pick", None, {}),
    ]
    status = rig.open_episode(copy).standing
    assert (status.outcome, status.claimed_outcome, status.audited_outcome) == (
        "failure",
        "success",
        None,
    )
    assert "nothing to change" in run("label", data, "--tag=light=bright", "--set-outcome=failure")

    run(*shlex.split(done.stdout.partition("to undo: rig ")[2]))
    assert [row | {"path": 0, "copies": 0} for row in listed(data)] == [
        row | {"path": 0, "copies": 0} for row in before
    ]


def test_accepting_many_overturns_nothing_that_was_not_named(tmp_path):
    kinds = [
        {"qa": {"verdict": "review"}},
        {"labels": labels(("review", "accept"), ("flag", {"text": "moved"}))},
        {"qa": {"verdict": "fail"}},
        {"labels": labels(("review", "reject"))},
        {"qa": {"verdict": "fail", "findings": [DAMAGE]}},
    ]
    ids = [write_episode(tmp_path, MONDAY_NS + n, **kind).name for n, kind in enumerate(kinds)]

    def usable_after(*options):
        run("label", tmp_path, "--accept", "--yes", *options)
        return [row["id"] for row in listed(tmp_path) if row["usable"]]

    assert usable_after() == ids[:2]
    assert usable_after("--verdict", "fail") == ids[:3]
    assert usable_after("--id", ids[3][-8:], "--id", ids[4]) == ids[:4]


def test_unreviewed_narrows_what_is_discarded(tmp_path):
    write_episode(tmp_path)
    waiting = write_episode(tmp_path, qa={"verdict": "review"})
    told = json.loads(run("label", tmp_path, "--unreviewed", "--discard", "--yes", "--json"))
    assert [episode["id"] for episode in told["episodes"]] == [waiting.name]
    assert [row["id"] for row in listed(tmp_path) if row["discarded"]] == [waiting.name]


def test_a_rejection_that_came_after_the_plan_is_not_overruled(tmp_path):
    path = write_episode(tmp_path, qa={"verdict": "review"})
    plan = plan_labels(list_episodes(tmp_path).episodes, Selection(), Wanted(accept=True))
    add_label(path, new_label("review", "reject", "reviewer-a"))
    apply_labels(plan, "reviewer-b", "action")
    status = rig.open_episode(path).standing
    assert status.conflicts == ["review"] and not status.usable


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "--set-instruction"),
        (["--discard", "--accept"], "one of"),
        (["--set-instruction", " "], "needs some text"),
        (["--set-tag", "dim"], "KEY=VALUE"),
        (["--discard", "--id", "deadbeef"], "no episode"),
        (["--undo", "deadbeef"], "no label"),
    ],
)
def test_a_mistake_changes_nothing(tmp_path, options, complaint):
    path = write_episode(tmp_path)
    done = run_rig("label", tmp_path, "--yes", *options, check=False)
    assert done.returncode and complaint in done.stderr and not rig.open_episode(path).labels


def test_idle_ends_are_trimmed_once_for_every_reader_and_a_still_take_is_left(tmp_path):
    def moves_from_2_to_4_s(spec, number):
        if spec.is_image:
            return value_of(spec, number)
        noise = 0.2 * (number % 2)
        return np.array([noise, 50 * np.clip(number / 100 - 0.2, 2, 4)])

    def still(spec, number):
        return value_of(spec, number) if spec.is_image else np.zeros(2)

    record(tmp_path, seconds=6, value=moves_from_2_to_4_s)
    record(tmp_path, minute=1, seconds=2, value=still)
    assert "0.00 to 6.00 s -> 1.7" in run("label", tmp_path, "--trim-idle", "--yes")
    assert [row["kept_s"] for row in listed(tmp_path)] == pytest.approx([2.75, 2], abs=0.1)
    assert len(rig.Dataset(tmp_path)) == pytest.approx(4.75 * 30, abs=3)
    assert "nothing to change" in run("label", tmp_path, "--trim-idle", "--yes")
