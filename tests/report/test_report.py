"""`rig report` on small collections whose answers can be worked out by hand."""

import csv
import io
import json
import math
import os
import shutil
from dataclasses import asdict

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from rig.calibration.camera import Intrinsics
from rig.calibration.results import CameraResult
from rig.catalog.rubric import RUBRIC
from rig.cli.report import TABLES
from rig.daemon.calibration import records
from rig.episode.labels import add_label, new_label
from rig.report.page import to_html
from rig.report.tables import tables
from rig.report.terminal import to_text
from rig.streams import StreamSpec
from tests.support import stored
from tests.support.collection import (
    DAY_NS,
    JOINTS,
    MONDAY_NS,
    finding,
    review,
    streams,
    write_collection,
    write_episode,
)
from tests.support.exported import record
from tests.support.harness import need, run_rig
from tests.support.reports import LOST, built, flagged, report_of


def test_hours_and_where_they_were_lost(take, tmp_path):
    trim = {"start_ns": MONDAY_NS, "stop_ns": MONDAY_NS + 7 * 3600 * 10**9}
    shutil.copytree(take(0, 8, [("trim", trim)]), tmp_path / "copy")
    take(0, 2, review("reviewer-a", "accept", "success"), qa=LOST, operator="OP-1 ")
    take(1, 6, [("discarded", True)], qa=LOST, rig="cell-2", operator="op-2")
    take(1, 5, review("reviewer-a", "reject", "success", "occluded"), task="fold")
    take(1, 4, [("outcome", "failure")], source="simulation")
    take(1, 3, interrupted="power")
    take(8, 2, [("discarded", True)])
    report = json.loads(run_rig("report", tmp_path, "--json").stdout)
    assert [report[key] for key in ("recorded_hours", "usable_hours", "yield")] == [30, 9, 0.3]
    assert (report["episodes"], report["usable_episodes"], report["copies"]) == (7, 2, 1)
    assert {
        key: {
            row[key].lower().strip(): (row["recorded_hours"], row["usable_hours"]) for row in rows
        }
        for key, rows in report["by"].items()
    } == {
        "day": {"2026-11-02": (10, 9), "2026-11-03": (18, 0), "2026-11-10": (2, 0)},
        "week": {"2026-11-02": (28, 9), "2026-11-09": (2, 0)},
        "rig": {"cell-1": (24, 9), "cell-2": (6, 0)},
        "operator": {"op-1": (24, 9), "op-2": (6, 0)},
        "task": {"pick": (25, 9), "fold": (5, 0)},
        "source": {"teleoperation": (26, 9), "simulation": (4, 0)},
    }
    assert [(it["kind"], it["hours"]) for it in report["rejections"]] == [
        ("check", 6),
        ("review", 5),
        ("outcome", 4),
        ("interrupted", 3),
        ("discarded", 2),
        ("trim", 1),
    ]
    check, rejected = report["rejections"][:2]
    assert (check["commonest_place"], check["remedy"]) == ("cell-2 wrist", "replug")
    assert (rejected["cause"], rejected["remedy"]) == RUBRIC["occluded"]
    assert report_of(tmp_path, since="2026-11-03", until="2026-11-09")["recorded_hours"] == 18


def test_what_awaits_review_and_rollouts_lower_no_yield(take, tmp_path):
    degrees = finding("joint_limits", "degrees", "arm/state", "publish radians", "review")
    for _ in range(10):
        take(qa={"verdict": "review", "findings": [degrees]})
        take(hours=2, labels=[("outcome", "failure")], source="policy")
    report = report_of(tmp_path)
    assert (report["usable_hours"], report["yield"], report["rejections"]) == (0, None, [])
    ((level, advice),) = flagged(report, "review")
    assert level == "amber" and "publish radians" in advice and "10 of the episodes" in advice

    take(hours=4), take(qa=LOST)
    report = report_of(tmp_path)
    parts = ("recorded", "usable", "awaiting_review", "rollout", "lost")
    assert [report[f"{part}_hours"] for part in parts] == [35, 4, 10, 20, 1]
    assert report["yield"] == report["by"]["rig"][0]["last_week"]["yield"] == 0.8
    assert not flagged(report, "yield") and "awaiting review" in to_text(built(tmp_path)).lower()
    assert report_of(tmp_path, unreviewed=True)["usable_hours"] == 14
    rollouts = run_rig("report", tmp_path, "--source", "policy", "--outcome", "failure", "--json")
    assert json.loads(rollouts.stdout)["usable_hours"] == 20


def test_the_rest_of_a_best_share_is_not_lost(take, tmp_path):
    for hours in (1, 2, 3, 4):
        take(hours=hours, qa={"score": {"value": 1 / hours}})
    report = report_of(tmp_path, best="50%")
    assert (report["usable_hours"], report["yield"]) == (3, 1)


def test_a_corrected_instruction_is_one_task(take, tmp_path):
    take(task="pick the cup", instruction="pick the cup")
    take(task="pikc the cup", instruction="pikc the cup", labels=[("instruction", "pick the cup")])
    report = report_of(tmp_path)
    assert [(row["task"], row["episodes"]) for row in report["by"]["task"]] == [("pick the cup", 2)]
    assert [row["task"] for row in report["coverage"]["by_task"]] == ["pick the cup"]


@pytest.mark.parametrize(
    ("stated", "peak", "joints", "is_red"),
    [
        ("rad", 1.5, 2, False),
        ("rad", 90, 2, True),
        ("deg", 90, 2, False),
        ("deg", 1.5, 2, True),
        ("rad", 1.5, 7, False),
        ("rad", 90, 7, True),
        ("unknown", 1.5, 2, False),
        ("unknown", 90, 2, True),
        ("deg", 0, 2, False),
    ],
)
def test_unknown_units_are_judged_by_their_values(tmp_path, stated, peak, joints, is_red):
    def record_arm(stream, unit, peak, count, **attrs):
        names = list("abcdefg"[:count])
        spec = StreamSpec(kind="joints", names=names, unit=unit, rate_hz=30, role="state")
        record(
            tmp_path, specs={stream: spec}, value=lambda *_: np.full(count, peak, float), **attrs
        )

    record_arm("arm/state", stated, 90 if stated == "deg" else 1, 2)
    record_arm("robot/state", "unknown", peak, joints, rig="cell-2", robot="other")
    expected = [("red", "Sources disagree on unit")] * is_red
    assert flagged(report_of(tmp_path), "disagreements") == expected


def test_days_are_local(take, tmp_path):
    take()  # at 08:00 UTC
    report = json.loads(
        run_rig("report", tmp_path, "--json", env=os.environ | {"TZ": "HST10"}).stdout
    )
    assert [it["day"] for it in report["by"]["day"]] == ["2026-11-01"]


def test_the_usable_hours_are_those_that_export_writes(tmp_path):
    data = tmp_path / "data"
    trimmed, _, rejected, damaged = (stored.write_episode(data, first=20 * n) for n in range(4))
    start_ns = trimmed.attrs["start_ns"]
    add_label(
        trimmed.path, new_label("trim", {"start_ns": start_ns, "stop_ns": start_ns + 10**8}, None)
    )
    shutil.copytree(rejected.path, data / "a copy from before")
    add_label(rejected.path, new_label("review", "reject", "reviewer-a"))
    (damaged.path / "manifest.json").unlink()
    (rejected.path / "qa.json").unlink()
    (data / "a copy from before/qa.json").unlink()
    told = run_rig("report", data, "--json", check=False)
    out = run_rig(
        "export",
        data,
        "--format",
        "mcap",
        "--out",
        tmp_path / "out",
        "--json",
        "--jobs",
        1,
        check=False,
    )
    assert (told.returncode, out.returncode) == (1, 3)
    assert damaged.id in told.stderr and damaged.id in out.stderr
    report, exported = json.loads(told.stdout), json.loads(out.stdout)
    assert report["usable_hours"] == approx(exported["usable_hours"]) == approx(0.5 / 3600)
    assert report["usable_episodes"] == exported["exported"] == 2
    assert flagged(report, "damaged") and flagged(report, "unchecked")


def test_the_flag_of_a_week_under_70_percent(take, tmp_path):
    take(0, 100)
    take(1, 7)
    take(7, 3, qa=LOST)
    assert report_of(tmp_path)["last_week"]["yield"] == 0.7
    assert not flagged(report_of(tmp_path), "yield")
    take(7, 0.001, qa=LOST)
    assert flagged(report_of(tmp_path), "yield") == [
        ("red", "Yield is 69.9% in the week to 2026-11-09, under 70%")
    ]
    take(21, 100)
    for _ in range(10):
        take(21, qa=LOST, rig="cell-2")
    assert flagged(report_of(tmp_path), "yield") == [
        ("red", "Last week's yield is under 70% for rig cell-2 (0.0%)"),
        ("amber", "Yield was under 70% in the week of 2026-11-09"),
    ]


@pytest.mark.parametrize(
    ("before", "now", "level"),
    [(9, 2, "healthy"), (0, 3, "watch"), (0, 5, "watch"), (5, 6, "red"), (6, 6, "watch")],
)
def test_interventions(take, tmp_path, before, now, level):
    for day, count in ((0, before), (60, now)):
        for number in range(10):
            marks = [("mark", "intervention")] * count * (number == 0)
            take(day, 1, [*marks, ("mark", "slip")], source="policy")
            take(day)
    report = report_of(tmp_path)
    rows = {row["source"]: row for row in report["interventions"]["by_source"]}
    assert (rows["policy"]["last_week"]["per_episode"], rows["policy"]["level"]) == (
        now / 10,
        level,
    )
    assert rows["teleoperation"]["level"] == "healthy"
    expected = {"healthy": [], "watch": ["amber"], "red": ["red"]}[level]
    assert [it[0] for it in flagged(report, "interventions")] == expected


@pytest.mark.parametrize(("marks", "level"), [((1, 3), "red"), ((3, 1), "watch")])
def test_interventions_in_a_first_week(take, tmp_path, marks, level):
    for day, count in enumerate(marks):
        take(day, 1, [("mark", "intervention")] * count)
    assert report_of(tmp_path)["interventions"]["by_source"][0]["level"] == level


def test_jerk_tells_fatigue_from_a_harder_task_late_in_the_block(take, tmp_path):
    for minutes in range(0, 90, 3):
        rising = {"score": {"jerk_per_s2": 50 * 1.3 ** (minutes / 60)}}
        take(qa=rising, minutes_into_block=minutes)
        task, usual = ("pick", 40) if minutes < 45 else ("fold", 200)
        steady = {"score": {"jerk_per_s2": usual + minutes % 2}}
        take(qa=steady, minutes_into_block=minutes, operator="op-2", task=task)
    take(qa={"score": {"jerk_per_s2": math.nan}}, minutes_into_block=1)
    report = report_of(tmp_path)
    tired, steady = report["jerk"]["by_operator"]
    assert (tired["rise_per_hour"], steady["rise_per_hour"]) == approx((0.3, 0), abs=0.005)
    assert (tired["tiring"], steady["tiring"]) == (True, False)
    assert [it["episodes"] for it in report["jerk"]["by_minute"]] == [10] * 6
    assert "op-1 (+30%)" in flagged(report, "jerk")[0][1]


def test_drift_of_several_data_folders(tmp_path):
    for rig, history in (
        ("a", [("pass", 1), ("fail", 6), ("inconclusive", 40)]),
        ("b", [("warn", 4), ("pass", 0.5)]),
    ):
        write_episode(tmp_path / rig, rig=rig)
        for day, (verdict, mm) in enumerate(history):
            cameras = {"top/color": CameraResult(verdict, displacement_mm=mm)}
            check = records.Check(cameras, t_ns=MONDAY_NS + day * DAY_NS, rig=rig)
            records.write(tmp_path / rig, check)
    (tmp_path / "b/calibration/checks/000009-0.json").write_text("{")
    report = report_of(tmp_path)
    assert [(it["rig"], it["checks"], it["worst_mm"], it["verdict"]) for it in report["drift"]] == [
        ("a", 3, 6, "fail"),
        ("b", 2, 4, "pass"),
    ]
    assert flagged(report, "drift") == [
        ("red", "The last calibration check failed for a top/color")
    ]
    assert "000009-0.json" in report["damaged"][0]["reason"]
    assert report_of(tmp_path) == report
    assert report_of(tmp_path / "a" / "episodes")["drift"] == report["drift"][:1]


def test_coverage(take, tmp_path):
    def scene(thing, light, recovery=False, **others):
        prompt = {"cell": {"object": thing, "light": light}, "recovery": recovery}
        take(coverage={"object": ["cup", "pen"], "light": ["on", "off"]}, prompt=prompt, **others)

    for number in range(6):
        scene("cup", "on", number < 2, labels=[("outcome", "success")])
    for _ in range(4):
        scene("cup", "off")
    scene("pen", "on", labels=[("recoveries", [{"start_ns": 1, "stop_ns": 2}])])
    scene("pen", "off", source="policy")
    scene("pen", "off", labels=[("outcome", "failure")])
    scene("pen", "off", labels=[("outcome", "failure"), ("discarded", True)])
    take(1)
    (task,) = report_of(tmp_path)["coverage"]["by_task"]
    assert [(it["usable"], it["thin"]) for it in task["cells"]] == [(6, 0), (4, 0), (1, 1), (0, 1)]
    assert (task["in_no_cell"], task["failure_share"], task["recovery_share"]) == (1, 1 / 7, 3 / 12)


def test_agreement_and_the_audit(take, tmp_path):
    table = {("accept", "accept"): 20, ("accept", "reject"): 5}
    table |= {("reject", "accept"): 10, ("reject", "reject"): 15}
    decisions = [pair for pair, count in table.items() for _ in range(count)]
    for number, (a, b) in enumerate(decisions):
        claimed = new_label("outcome", "success", None)
        seen = ["failure" if number < last else "success" for last in (4, 6)]
        reviews = []
        for by, decision, outcome, at_s in (
            ("reviewer-a", a, seen[0], 4),
            ("reviewer-b", b, seen[1], 6),
        ):
            starts = {"reach": MONDAY_NS, "grasp": MONDAY_NS + at_s * 360 * 10**9}
            phases = [{"name": name, "start_ns": t_ns} for name, t_ns in starts.items()]
            labels = review(by, decision, outcome, phases=phases if number < 3 else [])
            written_ns = claimed.written_ns + 1 + (number + at_s // 2) % 2  # either may be first
            reviews += [replace(it, over=[claimed.id], written_ns=written_ns) for it in labels]
        take(labels=[claimed, *reviews])
    informed = new_label("review", "reject", "reviewer-b", stance="informed")
    take(labels=[new_label("review", "accept", "reviewer-a"), informed])
    report = report_of(tmp_path)
    found = {
        key: (it["value"], it["n"]) for key, it in report["agreement"].items() if key != "by_pair"
    }
    assert found == {
        "kappa": approx((0.4, 50)),
        "decision": (0.7, 50),
        "success": (0.96, 50),
        "phase_overlap": approx((8 / 12, 3)),
    }
    # The two takes on which the reviewers differ audit nothing.
    assert [report["audit"][key] for key in ("value", "n", "false_successes")] == [44 / 48, 48, 4]
    assert [it["topic"] for it in report["flags"] if it["level"] == "red"][-2:] == [
        "agreement",
        "audit",
    ]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"focal_px": 615, "fps": 29.97}, set()),
        ({"joints": [f"{it}.pos" for it in JOINTS]}, set()),
        ({"unit": "deg"}, {"unit"}),
        ({"joints": JOINTS[::-1]}, {"joint order"}),
        ({"joints": JOINTS[:3]}, {"joint names"}),
        ({"fps": 15}, {"rate"}),
        ({"focal_px": 650}, {"intrinsics"}),
    ],
)
def test_sources_that_disagree(take, tmp_path, other, expected):
    take()
    take(1)
    take(setup=streams(**other), rig=None, imported_from={"path": "/deliveries/vendor"})
    rows = report_of(tmp_path)["disagreements"]
    assert {row["what"] for row in rows} == expected
    for row in rows:
        found = [(it["sources"], it["episodes"]) for it in row["variants"]]
        assert found == [(["cell-1"], 2), (["import vendor"], 1)]


def test_a_calibrated_lens_outranks_what_the_device_states(take, tmp_path):
    take()
    lens = Intrinsics.from_device(
        streams(focal_px=700)["top/color"]["info"]["intrinsics"]
        | {"model": "none", "coeffs": [0] * 5}
    )
    take(1, rig="cell-2", calibration={"cameras": {"top/color": {"intrinsics": asdict(lens)}}})
    (row,) = report_of(tmp_path)["disagreements"]
    assert (row["of"], row["variants"][1]["value"][:6]) == ("top/color", "fx 700")


def test_arms_are_compared_whatever_their_streams_are_called(take, tmp_path):
    take()
    take(setup={"robot/state": streams("deg", JOINTS[::-1])["arm/state"]}, rig="cell-2")
    assert flagged(report_of(tmp_path), "disagreements") == [
        ("red", "Sources disagree on unit, joint order")
    ]


def test_nothing_undated_and_huge(take, tmp_path):
    assert [report_of(tmp_path)[key] for key in ("recorded_hours", "yield", "flags")] == [
        0,
        None,
        [],
    ]
    write_episode(tmp_path, 0, rig=None, task=None, operator=None, source=None, origin="imported")
    report = report_of(tmp_path)
    assert report["by"]["day"][0]["day"] is None and not report["interventions"]["by_source"]
    take(hours=0, coverage={factor: list("0123456789") for factor in "abcd"})
    take(4000)
    assert len(to_html(built(tmp_path))) < 100_000
    assert report_of(tmp_path)["coverage"]["by_task"][0]["thin_cells"] == 10_000
    assert tuple(tables(built(tmp_path))) == TABLES


def test_users_text_stays_text_in_a_spreadsheet_and_a_terminal(take, tmp_path):
    names = {
        "=1+1": "'=1+1",
        " @a": "' @a",
        "+a;-b": "'+a;'-b",
        "\t=1": "\\t=1",
        'Zoë, "a"': 'Zoë, "a"',
    }
    names["\x1b[2J\nRED"] = "\\x1b[2J\\nRED"
    for day, name in enumerate(names):
        take(day, operator=name)
    run_rig("report", tmp_path, "--csv", sheet := tmp_path / "new" / "hours.csv")
    rows = list(csv.DictReader(io.StringIO(sheet.read_text("utf-8-sig"))))
    assert [row["operator"] for row in rows] == list(names.values())
    assert sum(float(row["usable_hours"]) for row in rows) == 6
    assert "\x1b[2J" not in to_text(built(tmp_path))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--json", "--csv", "-"], "its own file"),
        (["--table", "day"], "add --csv"),
        (["--since", "2027-01-02", "--until", "2027-01-01"], "later than"),
        (["--html", "/dev/null/page.html"], "cannot be written"),
    ],
)
def test_refusals(tmp_path, arguments, words):
    done = run_rig("report", tmp_path, *arguments, check=False)
    assert done.returncode and words in done.stderr


def test_the_page_in_chromium(take, tmp_path):
    from tests.support.reviewing import chromium

    need(program := shutil.which("chromium"), "needs chromium")
    write_collection(tmp_path, 120)
    text = '"></title></svg><img src=x.png><script>document.title=1</script>'
    named = dict.fromkeys(("rig", "operator", "task", "source"), text)
    take(**named, coverage={text: [text], "b": [text]}, setup=streams(text))
    run_rig("report", tmp_path, "--html", path := tmp_path / "page.html")
    with chromium(program) as browser:
        page, asked = browser.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert asked == [path.as_uri()] and not page.locator("img, script").count()
        assert page.get_by_role("cell", name=text, exact=True).count() >= 4
        assert (
            page.locator(".tile b").first.inner_text()
            == f"{report_of(tmp_path)['usable_hours']:.2f} h"
        )
        assert page.get_by_role("img").count() == 5
        for width_px in (1200, 380):
            page.set_viewport_size({"width": width_px, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width_px
