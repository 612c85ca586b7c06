"""What `rig export` chooses, refuses, hides and leaves behind."""

import json
import pickle
import re
import resource
import shutil
import signal
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import rig
from rig.catalog.selection import Selection
from rig.episode.labels import add_label, new_label
from rig.errors import RigError
from rig.exchange.export.options import Options
from rig.exchange.export.plan import make_plan
from rig.exchange.export.run import export_episode, merge, run_plan
from rig.exchange.export.staging import staged
from rig.jobs.mapper import Workers
from rig.streams import StreamSpec
from tests.exchange.test_export_formats import export, read_lerobot
from tests.support.exported import CAMERA, JOINTS, RIG, check_alignment, record, value_of
from tests.support.harness import is_gone, run_rig, wait_for

V3 = Options("lerobot-v3")
COMMAND = RIG["arm/command"]
DAMAGE = {"check": "structure", "cause": "damaged", "severity": "fail"}


def qa(verdict, score):
    return {"verdict": verdict, "score": {"value": score}, "profile": {"name": "strict", "gap": 2}}


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def chosen(data, options, **selection):
    return [row.id for row in make_plan(data, Selection.of(**selection), options).selected.usable]


def run_export(data, out, *more, **options):
    return run_rig("export", data, "--format", "lerobot-v3", "--out", out, *more, **options)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    data = tmp_path_factory.mktemp("mixed")
    takes = [
        {"operator": "Op-1", "qa": qa("pass", 0.7)},
        {
            "operator": "Op-2",
            "qa": qa("review", 0.9),
            "task": "Sort  blocks",
            "instruction": "sort",
        },
        {"qa": qa("fail", 0.1)},
        {"qa": qa("pass", 1), "labels": [("outcome", "failure")]},
        {"qa": qa("pass", 1), "labels": [("discarded", True)]},
        {"qa": qa("review", 1), "labels": [("review", "reject")]},
        {"qa": qa("pass", 1), "interrupted": "cut off"},
        {"qa": qa("fail", 0.2), "labels": [("review", "accept")], "rig": "cell-2"},
        {"qa": qa("pass", 1), "source": "policy"},
        {"qa": qa("pass", 1), "labels": [("outcome", "failure"), ("review", "accept")]},
        {"qa": qa("fail", 0) | {"findings": [DAMAGE]}, "labels": [("review", "accept")]},
    ]
    return data, [record(data, n, 0.3, **take).id for n, take in enumerate(takes)]


@pytest.mark.parametrize(
    ("selection", "wanted"),
    [
        ({}, [0, 7]),
        ({"unreviewed": True}, [0, 1, 7]),
        ({"task": ("sort blocks",), "unreviewed": True}, [1]),
        ({"operator": ("op-1", "op-2"), "unreviewed": True}, [0, 1]),
        ({"source": ("policy",)}, [8]),
        ({"rig": ("cell-2",)}, [7]),
        ({"outcome": ("failure",)}, [3, 9]),
        ({"verdict": ("fail",)}, [2, 7]),
        ({"verdict": ("pass",)}, [0]),
        ({"best": 0.3, "unreviewed": True}, [1]),
        ({"best": 0.5, "unreviewed": True}, [0, 1]),
        ({"all": True}, range(10)),
    ],
)
def test_selection(mixed, selection, wanted):
    assert chosen(mixed[0], V3, **selection) == [mixed[1][n] for n in wanted]
    plan = make_plan(mixed[0], Selection.of(**selection), V3)
    assert plan.selected.counts().total() == len(mixed[1]) - len(wanted)


def test_dates_copies_and_missing_scores(tmp_path):
    first, second = (record(tmp_path, n, 0.3, specs={"a/s": JOINTS}) for n in (0, 24 * 60))
    shutil.copytree(first.path, tmp_path / "backup")
    mcap, day = Options("mcap"), date.fromtimestamp(first.attrs["start_ns"] / 1e9)
    assert chosen(tmp_path, mcap) == [first.id, second.id]
    assert chosen(tmp_path, mcap, until=day) == [first.id]
    assert chosen(tmp_path, mcap, since=day + timedelta(days=1)) == [second.id]
    with pytest.raises(RigError, match="rig check"):
        make_plan(tmp_path, Selection(best=0.5), mcap)
    with pytest.raises(RigError, match=r"nothing to export.*another task"):
        make_plan(tmp_path, Selection(task=("fold",)), mcap)


def test_the_labels_of_every_copy_count(tmp_path):
    episode = record(data := tmp_path / "data", qa=qa("pass", 1))
    trimmed, reworded = (shutil.copytree(episode.path, data / name) for name in ("a", "b"))
    start_ns = episode.attrs["start_ns"]
    trim = {"start_ns": start_ns, "stop_ns": start_ns + 500_000_000}
    add_label(trimmed, new_label("trim", trim, "reviewer-a", stance="independent"))
    add_label(reworded, new_label("instruction", "stack them", "reviewer-b"))
    assert export(data, tmp_path / "mcap", "mcap")["hours"] == pytest.approx(0.5 / 3600)
    assert export(data, tmp_path / "out", "lerobot-v3")["rows"] == len(rig.Dataset(data)) == 15
    assert pq.read_table(tmp_path / "out/meta/tasks.parquet")["task"].to_pylist() == ["stack them"]


def test_a_flag_or_a_conflict_counts_as_awaiting_review(tmp_path):
    flagged, disputed, _ = (record(tmp_path / "data", n, 0.3, qa=qa("pass", 1)) for n in range(3))
    add_label(flagged.path, new_label("flag", {"check": "calibration"}, None))
    for by, grade in (("reviewer-a", 0), ("reviewer-b", 1)):
        add_label(disputed.path, new_label("grade", grade, by, over=[]))
    summary = export(tmp_path / "data", tmp_path / "usable", "mcap")
    assert (summary["exported"], summary["left_out"]) == (1, {"awaiting review": 2})
    summary = export(tmp_path / "data", tmp_path / "out", "mcap", Selection(unreviewed=True))
    assert (summary["exported"], summary["awaiting_review"]) == (3, 2)
    waits = [entry["awaiting_review"] for entry in manifest(tmp_path / "out")["episodes"]]
    assert waits == [True, True, False]


def test_a_standing_cause_is_named_with_the_way_to_settle_it(tmp_path):
    degrees = {"check": "joint_limits", "cause": "degrees", "severity": "review"}
    degrees |= {"text": "degrees given as radians", "remedy": "declare deg"}
    for minute in range(2):
        record(tmp_path / "data", minute, 0.3, qa={"verdict": "review", "findings": [degrees]})
    done = run_export(tmp_path / "data", tmp_path / "out", check=False)
    assert done.returncode == 1
    assert "awaiting review (2; --unreviewed)" in done.stderr
    assert re.search(r"degrees given as radians.*rig review.*at once", done.stderr)
    record(tmp_path / "data", 2, 0.3)
    assert "at once" in export(tmp_path / "data", tmp_path / "out", "mcap")["notes"][-1]
    assert "radians" not in (tmp_path / "out/manifest.json").read_text().replace("in radians", "")


@pytest.mark.parametrize("out", ["hf://datasets/a/b", "hf:/datasets/a/b", "s3://bucket/a"])
def test_an_address_is_no_folder(mixed, tmp_path, out):
    done = run_export(mixed[0], out, check=False, cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "--out must be on a disk" in done.stderr


def test_the_command_says_what_it_left_out(mixed, tmp_path):
    said = " ".join(run_export(mixed[0], tmp_path / "out", "--jobs", 2).stdout.split())
    reasons = {
        "awaiting review": (1, "--unreviewed"),
        "outcome is failure": (2, "--outcome failure"),
        "policy rollout": (1, "--source policy"),
        "verdict is fail": (1, "--verdict fail"),
        **dict.fromkeys(("discarded", "rejected in review", "interrupted"), (1, "--all")),
    }
    assert all(f"{reason} ({n}; {option})" in said for reason, (n, option) in reasons.items())
    assert "damaged (1)" in said
    printed = json.loads(run_export(mixed[0], tmp_path / "out", "--overwrite", "--json").stdout)
    assert printed["left_out"] == {reason: n for reason, (n, _) in reasons.items()} | {"damaged": 1}
    assert printed["left_out_options"] == {
        reason: option for reason, (_, option) in reasons.items()
    }
    listed = manifest(tmp_path / "out")
    assert [entry["id"] for entry in listed["episodes"]] == [mixed[1][n] for n in (0, 7)]
    assert listed["usable_hours"] == pytest.approx(0.6 / 3600)
    assert listed["qa_profiles"] == [{"name": "strict", "gap": 2}]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    for option, bad in [("--best", "50"), ("--size", "33x20"), ("--rate", "nan")]:
        assert "give " in run_export(mixed[0], tmp_path / "x", option, bad, check=False).stderr


def test_the_next_state_is_an_action_only_when_asked(tmp_path):
    specs = {name: spec for name, spec in RIG.items() if name != "arm/command"}
    record(data := tmp_path / "data", specs=specs)
    with pytest.raises(RigError, match=r"no recorded command.*--action next-state"):
        export(data, out := tmp_path / "out", "lerobot-v3")
    export(data, out := tmp_path / "out", "lerobot-v3", action=("next-state",))
    (read,) = read_lerobot(out)
    assert (read.action[:-1], read.top) == (read.state[1:], [*range(6, 35)])
    features = json.loads((out / "meta/info.json").read_text())["features"]
    assert features["action"]["source"] == "next-state"
    assert (features["action"]["names"], features["action"]["units"]) == (JOINTS.names, ["deg"] * 2)


def test_the_state_is_what_the_commands_drive(tmp_path):
    specs = {
        "left/state": JOINTS,
        "left/load": JOINTS.model_copy(update={"unit": "%"}),
        "right/state": JOINTS,
        "hand/state": StreamSpec(kind="gripper", rate_hz=30, role="state"),
        "left_leader/command": COMMAND,
        "right_leader/command": COMMAND,
        "idle_leader/state": JOINTS,
        "spare/color": CAMERA.model_copy(update={"optional": True}),
    }
    record(tmp_path / "data", specs=specs, reference=None)
    summary = export(tmp_path / "data", tmp_path / "out", "lerobot-v2.1")
    vectors = summary["layout"]["vectors"]
    assert vectors["state"]["streams"] == ["left/state", "right/state", "hand/state"]
    assert vectors["state"]["names"][1:3] == ["left.lift", "right.pan"]
    assert vectors["action"]["streams"] == ["left_leader/command", "right_leader/command"]
    assert any("spare/color is left out" in note for note in summary["notes"])
    columns = pq.read_schema(next(tmp_path.glob("out/data/*/*"))).names
    assert {"extra.left_load", "extra.idle_leader_state"} < set(columns)
    modality = json.loads((tmp_path / "out/meta/modality.json").read_text())
    assert modality["state"]["right_state"] == {"start": 2, "end": 4}


def test_unlike_rigs_are_named_and_can_be_made_alike(tmp_path):
    record(tmp_path, 0, 0.3)
    wide = CAMERA.model_copy(update={"width": 128, "height": 96})
    record(tmp_path, 1, 0.3, specs=RIG | {"top/color": wide}, rate_hz=15, rig="cell-2")
    with pytest.raises(RigError, match=r"(?s)cell-2.*30 Hz, against 15 Hz.*64x48, against.*128x96"):
        make_plan(tmp_path, Selection(), V3)
    alike = Options("lerobot-v3", rate_hz=15, sizes={"": (64, 48)})
    assert len(chosen(tmp_path, alike)) == 2
    record(tmp_path, 2, 0.3, specs=RIG | {"arm/state": JOINTS.model_copy(update={"unit": "rad"})})
    with pytest.raises(RigError, match=r"pan \[deg\].*against.*pan \[rad\]"):
        make_plan(tmp_path, Selection(), alike)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate_hz": 60}, "recorded at 30 Hz"),
        ({"streams": ("side",)}, "no stream 'side', only top/color"),
        ({"state": ("top/color",)}, "is an image"),
        ({"action": ("next-state", "arm/command")}, "cannot be combined"),
    ],
)
def test_impossible_options_are_refused(mixed, options, message):
    with pytest.raises(RigError, match=message):
        make_plan(mixed[0], Selection(), Options("lerobot-v3", **options))


def test_gaps_at_the_ends_are_cut_and_slow_cameras_marked(tmp_path):
    slow = CAMERA.model_copy(update={"rate_hz": 15})
    drops = {"top/color": [*range(9), *range(32, 40)]}
    record(tmp_path / "data", specs=RIG | {"wrist/color": slow}, drops=drops)
    summary = export(tmp_path / "data", tmp_path / "out", "lerobot-v3")
    (read,) = read_lerobot(tmp_path / "out")
    assert read.top == [*range(9, 32)]
    assert summary["cut_steps"] >= 6
    assert read.repeated == (np.diff(read.wrist, prepend=-1) == 0).tolist()
    assert summary["repeated_rows"] == 11


def test_bad_episodes_are_named_and_the_rest_exported(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    episodes = [record(data, minute) for minute in range(4)]
    shard = next(episodes[1].path.glob("data.zarr/streams/wrist/color/data/c*"))
    shard.chmod(0o644)
    shard.write_bytes(shard.read_bytes()[:1500])
    (episodes[2].path / "manifest.json").unlink()
    nan = record(
        data, 4, value=lambda spec, n: value_of(spec, n) * (np.nan if spec is COMMAND else 1)
    )
    done = run_export(data, out, "--json", check=False)
    assert done.returncode == 3
    bad = [episodes[1].id, episodes[2].id, nan.id]
    assert [failure["id"] for failure in json.loads(done.stdout)["failed"]] == bad
    assert all(name in done.stderr for name in bad)
    assert str(data) not in (out / "manifest.json").read_text()
    check_alignment([episodes[0], episodes[3]], read_lerobot(out))


def test_an_episode_may_be_exported_twice_and_out_of_order(tmp_path):
    episodes = [record(tmp_path / "data", minute) for minute in range(2)]
    plan = make_plan(tmp_path / "data", Selection(), V3)
    with staged(tmp_path / "out", overwrite=False) as staging:
        jobs = pickle.loads(pickle.dumps(plan.jobs(staging.work)))
        export_episode(jobs[0])  # a scheduler may retry
        results = {job.row.id: export_episode(job) for job in jobs[::-1]}
        merge(plan, pickle.loads(pickle.dumps(results)), staging)
    check_alignment(episodes, read_lerobot(tmp_path / "out"))


def test_nothing_is_overwritten_unasked(tmp_path):
    episode, out = record(data := tmp_path / "data"), tmp_path / "out"
    export(data, out, "mcap")
    plan = make_plan(data, Selection(), V3)
    with pytest.raises(RigError, match="--overwrite"):
        run_plan(plan, out, Workers(1))
    for precious in (data, tmp_path, episode.path / "out", out / "manifest.json"):
        with pytest.raises(RigError, match="--out"):
            run_plan(plan, precious, Workers(1), overwrite=True)
    (notes := out / "provenance/notes.txt").write_text("mine")
    with pytest.raises(RigError, match=r"holds provenance/notes\.txt"):
        run_plan(plan, out, Workers(1), overwrite=True)
    notes.unlink()
    assert manifest(out)["format"] == "mcap"
    run_plan(plan, out, Workers(1), overwrite=True)
    assert manifest(out)["format"] == "lerobot-v3"
    assert not list(out.glob("*.mcap"))


@pytest.mark.parametrize("form", ["lerobot-v3", "aloha-hdf5"])
def test_a_full_disk_ends_the_export(mixed, tmp_path, form):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    arguments = "export", mixed[0], "--format", form, "--out", tmp_path / "out", "--jobs", 1
    done = run_rig(*arguments, check=False, preexec_fn=small_files)
    assert done.returncode == 1
    assert "no room" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("sign", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_export_never_looks_finished(mixed, tmp_path, sign):
    export(mixed[0], out := tmp_path / "out", "mcap")
    arguments = ["--format=aloha-hdf5", f"--out={out}", "--overwrite", "--jobs=2", "--all"]
    command = [sys.executable, "-P", "-m", "rig", "export", mixed[0], "--size=1280x960", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: list(tmp_path.glob("*/work/*")), "the first episode")
        workers = psutil.Process(process.pid).children()
        process.send_signal(sign)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode
    wait_for(lambda: all(map(is_gone, workers)), "the workers' end")
    assert manifest(out)["format"] == "mcap"
    assert list(tmp_path.rglob("manifest.json")) == [out / "manifest.json"]
    assert len(list(tmp_path.glob("out.incomplete-*"))) == (sign == signal.SIGKILL)


def test_a_missing_library_names_its_extra(mixed, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.delitem(sys.modules, "rig.exchange.export.formats.aloha_hdf5", raising=False)
    with pytest.raises(RigError, match=r"needs h5py.*teleop-rig\[hdf5\]"):
        make_plan(mixed[0], Selection(), Options("aloha-hdf5"))
