"""Whom and what the report blames, and how it shows imports, small amounts and targets."""

import csv
import io
import json
import re
import shutil
from collections import Counter

import pytest
from pytest import approx

from rig.catalog.listing import list_episodes
from rig.episode.labels import Flag, add_label, new_label
from rig.report.page import to_html
from rig.report.tables import duration_text
from rig.report.terminal import to_text
from rig.storage.location import locate
from tests.support.collection import DAY_NS, MONDAY_NS, finding, review, streams, write_episode
from tests.support.harness import run_rig
from tests.support.reports import LOST, built, flagged, report_of
from tests.support.syncing import sync

FAILURE, DISCARDED = ("outcome", "failure"), ("discarded", True)


def doubted(check, cause, stream):
    return {"verdict": "review", "findings": [finding(check, cause, stream, "mend it", "review")]}


def test_a_cameras_faults_turn_the_rig_red_and_not_its_operator(take, tmp_path):
    for number in range(20):
        take(qa=LOST if number < 12 else None, labels=[DISCARDED] * (number < 6))
        take(labels=[FAILURE] * (number < 8), rig="cell-2", operator="op-2")
        take(rig="cell-2", operator="op-3")
    report = report_of(tmp_path)
    assert [text.partition(" for ")[2] for _, text in flagged(report, "yield")[1:]] == [
        "rig cell-1 (40.0%)",
        "operator op-2 (60.0%)",
    ]
    first, second, third = sorted(report["by"]["operator"], key=lambda row: row["operator"])
    assert (first["yield"], first["rig_fault_hours"], second["rig_fault_hours"]) == (1, 12, 0)
    causes = [
        [(cause["due_to"], cause["cause"], cause["hours"]) for cause in row["causes"]]
        for row in (first, second, third)
    ]
    assert causes == [
        [("rig", "dropped_frames (lost)", 12)],
        [("operator", "Outcome was failure", 8)],
        [],
    ]
    assert re.search(
        r"op-1 +rig +dropped_frames \(lost\) .* cell-1 wrist", to_text(built(tmp_path))
    )
    assert "op-1: 12.00 h due to the rig (dropped_frames (lost))" in to_html(built(tmp_path))


def test_one_failure_among_a_rigs_faults_says_nothing_of_the_operator(take, tmp_path):
    for _ in range(10):
        take(qa=LOST), take(operator="op-2", hours=10)
    take(labels=[FAILURE])
    assert not any("operator" in text for _, text in flagged(report_of(tmp_path), "yield"))


MOVED = new_label("flag", Flag("calibration", "drift", ("top/color",)), None)
FLICKER = doubted("flicker", "flicker", "top/color")
FROZEN = doubted("frozen", "joints", "arm/state")


def rejected(reason):
    return review("reviewer-a", "reject", "success", reason)


@pytest.mark.parametrize(
    ("qa", "labels", "due_to", "place"),
    [
        (LOST, rejected("data"), "rig", "cell-1 wrist"),
        (FLICKER, rejected("picture"), "rig", "cell-1 top"),
        (FLICKER, rejected(None), "rig", "cell-1 top"),
        (FLICKER, [DISCARDED], "rig", "cell-1 top"),
        (LOST, [MOVED, *rejected("calibration")], "rig", "cell-1 top"),
        (None, [MOVED, *rejected(None)], "rig", "cell-1 top"),
        (FROZEN, rejected("picture"), "rig", "cell-1"),
        (FLICKER, rejected("collision"), "operator", "cell-1"),
        (FLICKER, [FAILURE], "operator", "cell-1"),
        (doubted("measured_lag", "camera", "top/color"), [DISCARDED], "operator", "cell-1"),
        (doubted("joint_limits", "range", "arm/state"), rejected(None), "operator", "cell-1 arm"),
    ],
)
def test_a_loss_keeps_its_device(take, tmp_path, qa, labels, due_to, place):
    take(qa=qa, labels=labels)
    (row,) = report_of(tmp_path)["rejections"]
    assert (row["due_to"], row["commonest_place"], row["places"]) == (due_to, place, {place: 1})


def test_imports_go_by_their_dataset_and_those_without_a_day_are_noted(take, tmp_path):
    take()
    nameless = dict.fromkeys(("rig", "operator", "source"))
    for _ in range(10):
        source = {"origin": "imported", "imported_from": {"path": "/deliveries/vendor/"}}
        write_episode(tmp_path, 0, **nameless, **source)
        take(labels=[FAILURE], hours=0.01, **nameless, **source)
    report = report_of(tmp_path)
    for key in nameless:
        assert "import vendor" in [row[key] for row in report["by"][key]]
    assert [text for _, text in flagged(report, "yield")] == [
        "Last week's yield is under 70% for source import vendor (0.0%)"
    ]
    text = to_text(built(tmp_path))
    assert "in no day or week: 10." in text and not re.search("^  - ", text, re.MULTILINE)
    assert "which these plots leave out: 10." in to_html(built(tmp_path))
    assert "in none of these figures: 10." in to_text(built(tmp_path, since="2026-01-01"))


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0"), (3.6, "3.6 s"), (59.99, "1.0 min"), (750, "12.5 min"), (3599, "1.00 h")],
)
def test_small_amounts_are_seconds_or_minutes(take, tmp_path, seconds, text):
    take(hours=seconds / 3600)
    assert duration_text(seconds / 3600) == text
    for shown in (to_text(built(tmp_path)), to_html(built(tmp_path))):
        assert text in shown and not re.search(r"\b0\.00\d", shown)


def test_a_task_far_short_of_its_target_is_flagged(take, tmp_path):
    for number in range(5):
        take(number, target=10, qa=FLICKER if number else None)
        take(number, task="fold", target=10, labels=[FAILURE] * (number > 2))
        take(number, task="fold", target=10, source="policy")
    expected = [("amber", "Under half of the target: fold (3 of 10)")]
    assert flagged(report_of(tmp_path), "target") == expected
    assert flagged(report_of(tmp_path, since="2026-11-06"), "target") == expected


def test_several_weeks_of_two_rigs_on_s3(bucket, tmp_path):
    """Each rig syncs its own folder. The second one's wrist camera fails in the last week."""
    expected = Counter()
    for day in range(0, 28, 4):
        for number, rig in enumerate(("cell-1", "cell-2")):
            qa = LOST if rig == "cell-2" and day >= 20 else FLICKER if day == 8 else None
            start_ns, setup = (
                MONDAY_NS + day * DAY_NS + number,
                {"arm/state": streams()["arm/state"]},
            )
            write_episode(tmp_path / rig, start_ns, 1800, qa=qa, setup=setup, rig=rig)
            expected[day // 7] += 0 if qa else 0.5
    for rig in ("cell-1", "cell-2"):
        assert not any(result.error for result in sync(tmp_path / rig, bucket.url))
        shutil.copytree(tmp_path / rig, tmp_path / "all", dirs_exist_ok=True)

    def on_s3(*options):
        return run_rig("report", bucket.url, *options).stdout

    report = json.loads(on_s3("--json"))
    assert report | {"folder": ""} == report_of(tmp_path / "all") | {"folder": ""}
    assert [row["usable_hours"] for row in report["by"]["week"]] == approx([*expected.values()])
    assert (report["awaiting_review_hours"], report["by"]["operator"][0]["yield"]) == (1, 1)
    assert report["rejections"][0]["commonest_place"] == "cell-2 wrist"
    assert flagged(report, "yield")[0][0] == "red"

    # A review at the destination shows in the next report, which reads only that episode again.
    waiting = next(row for row in list_episodes(bucket.url).episodes if row.verdict == "review")
    add_label(locate(waiting.path), new_label("review", "accept", "reviewer-a"))
    since = len(bucket.requests())
    weeks = on_s3("--since", "2026-11-09", "--until", "2026-11-15", "--csv", "-", "--table", "week")
    (week,) = csv.DictReader(io.StringIO(weeks))
    assert (week["usable_hours"], week["awaiting_review_hours"]) == ("1.5", "0.5")
    assert all(waiting.id in key for _, key, _ in bucket.requests()[since:] if key)
