"""One selection and one status, for `ls`, `report`, `export` and `rig.Dataset`."""

import json
import random
import shutil

import pytest
from click.testing import CliRunner

import rig
from rig.catalog.listing import list_episodes
from rig.catalog.selection import Selection, select
from rig.cli import rig as cli
from rig.episode.labels import add_label, new_label
from rig.errors import RigError
from tests.support.collection import DAY_NS, MONDAY_NS, finding, write_episode
from tests.support.exported import RIG, record
from tests.support.harness import run_rig

JOINTS_ONLY = {name: spec for name, spec in RIG.items() if not spec.is_image}
DAMAGE = finding("structure", "damaged", "arm/state", "restore it", "fail")
LATE_CAMERA = finding("measured_lag", "camera", "top/color", "measure the latency", "review")
ACCEPT = ("review", "accept")


def labels(*said):
    return [new_label(kind, value, "reviewer-a") for kind, value in said]


def usable(folder, **options):
    return [
        row.id for row in select(list_episodes(folder).episodes, Selection.of(**options)).usable
    ]


@pytest.mark.parametrize(
    ("episode", "reason", "option"),
    [
        ({"qa": {"verdict": "review"}}, "awaiting review", "--unreviewed"),
        ({"labels": labels(ACCEPT, ("flag", {}))}, "awaiting review", "--unreviewed"),
        ({"source": "policy"}, "policy rollout", "--source policy"),
        (
            {"labels": labels(("outcome", "failure"), ACCEPT)},
            "outcome is failure",
            "--outcome failure",
        ),
        ({"qa": {"verdict": "fail"}}, "verdict is fail", "--verdict fail"),
        ({"interrupted": "cut off"}, "interrupted", "--all"),
    ],
)
def test_what_stays_out_is_named_with_the_option_that_brings_it_in(
    tmp_path, episode, reason, option
):
    write_episode(tmp_path, **episode)
    assert f"0 of 1 usable, 0.0 minutes\nleft out: {reason} (1; {option})" in run("ls", tmp_path)
    assert "1 of 1 usable" in run("ls", tmp_path, *option.split())


def run(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_damage_is_never_overruled(tmp_path):
    path = write_episode(
        tmp_path, labels=labels(ACCEPT), qa={"verdict": "fail", "findings": [DAMAGE]}
    )
    assert not rig.open_episode(path).usable
    for options in ({}, {"all": True}, {"verdict": "fail"}, {"id": path.name, "unreviewed": True}):
        assert not usable(tmp_path, **options)


def test_a_standing_cause_is_named_with_the_way_to_settle_it(tmp_path):
    for _ in range(3):
        write_episode(tmp_path, qa={"verdict": "review", "findings": [LATE_CAMERA]})
    told = run("ls", tmp_path)
    assert "one cause holds back 3" in told and "measure the latency" in told and "Shift+A" in told


def test_filters(tmp_path):
    slip = labels(("mark", "Slip"))
    a = write_episode(tmp_path, tags={"ckpt": "80k", "arm": "left"}, labels=slip).name
    b = write_episode(tmp_path, MONDAY_NS + 3 * DAY_NS, tags={"ckpt": "40k"}, operator="Zoë").name
    undated = write_episode(tmp_path, 0).name
    for options, wanted in [
        ({}, [undated, a, b]),
        ({"id": [a, b[-8:].upper()]}, [a, b]),
        ({"tag": " CKPT = 80K"}, [a]),
        ({"tag": ["ckpt=80k", "ckpt=40k"]}, [a, b]),
        ({"tag": {"ckpt": "40k", "arm": "left"}}, []),
        ({"mark": "slip"}, [a]),
        ({"operator": "zoe\u0308"}, [b]),
        ({"since": "2026/11/4"}, [b]),
        ({"until": "20261103"}, [a]),
    ]:
        assert usable(tmp_path, **options) == wanted


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"id": "deadbeef"}, "no episode 'deadbeef'"),
        ({"tag": "80k"}, "KEY=VALUE"),
        ({"since": "01/02/2027"}, "YYYY-MM-DD"),
        ({"since": "2027-02-01", "until": "2027-01-01"}, "later than"),
        ({"best": "150%"}, "no share"),
        ({"outcome": "failed"}, "choose from success, failure"),
        ({"tasks": "pick"}, "no 'tasks'"),
    ],
)
def test_a_bad_selection_is_explained(tmp_path, options, complaint):
    write_episode(tmp_path)
    with pytest.raises(RigError, match=complaint):
        rig.Dataset(tmp_path, **options)


def test_a_corrected_instruction_is_the_task_everywhere(tmp_path):
    fix = ("instruction", "pick the cup")
    write_episode(tmp_path / "typed", task="pick the cup", instruction="pick the cup")
    write_episode(tmp_path / "configured", task="cup", instruction="pick the cup")
    for folder, task in (("typed", "pick the cup"), ("configured", "cup")):
        data = tmp_path / folder
        write_episode(data, task="pick teh cup", instruction="pick teh cup", labels=labels(fix))
        assert {row["task"] for row in json.loads(run("ls", data, "--json"))} == {task}
        assert [row["task"] for row in json.loads(run("report", data, "--json"))["by"]["task"]] == [
            task
        ]
        assert len(usable(data, task="Pick the cup")) == 2 and not usable(data, task="pick teh cup")


def random_label(chance, start_ns):
    trim = {"start_ns": start_ns + chance.randrange(3) * 10**8, "stop_ns": start_ns + 7 * 10**8}
    kind, value = chance.choice(
        [
            *[ACCEPT, ("trim", trim)] * 3,
            *[("review", "reject"), ("outcome", "failure"), ("outcome", "success")],
            *[("discarded", True), ("discarded", False), ("flag", {"text": "moved"})],
            ("instruction", "stack them"),
        ]
    )
    return new_label(kind, value, chance.choice(["reviewer-a", "reviewer-b"]))


@pytest.fixture(scope="module", params=range(2))
def labelled_at_random(request, tmp_path_factory):
    data, chance = tmp_path_factory.mktemp("data"), random.Random(request.param)
    for minute in range(40):
        verdict = chance.choice(["pass", "pass", "pass", "review", "fail", None])
        findings = [DAMAGE] * (verdict == "fail" and chance.random() < 0.3)
        qa = verdict and {"verdict": verdict, "findings": findings, "score": {"value": minute / 40}}
        episode = record(
            data, minute, 1.0, JOINTS_ONLY, qa=qa,
            source=chance.choice(["teleoperation"] * 4 + ["policy"]),
            interrupted=chance.choice([None] * 9 + ["cut off"]),
            tags={"batch": chance.choice("ab")},
        )  # fmt: skip
        copies = [episode.path]
        if chance.random() < 0.4:
            copies.append(shutil.copytree(episode.path, data / chance.choice("az") / episode.id))
        for _ in range(chance.randrange(4)):
            add_label(chance.choice(copies), random_label(chance, episode.metadata.start_ns))
    return data


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unreviewed": True},
        {"all": True},
        {"source": "policy", "unreviewed": True},
        {"tag": "batch=a", "verdict": "pass", "best": "50%"},
    ],
)
def test_all_agree_on_the_episodes_and_their_seconds(labelled_at_random, tmp_path, options):
    data = labelled_at_random
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
    listed = {
        row["id"]: row for row in json.loads(run("ls", data, "--json", *flags)) if row["usable"]
    }
    seconds = sum(row["kept_s"] for row in listed.values())
    assert 0 < len(listed) < 40 or options == {"all": True}

    report = json.loads(run("report", data, "--json", *flags))
    assert report["usable_episodes"] == len(listed)
    assert report["usable_hours"] * 3600 == pytest.approx(seconds)

    run_rig("export", data, "--format=aloha-hdf5", "--out", tmp_path / "out", "--jobs=1", *flags)
    exported = json.loads((tmp_path / "out/manifest.json").read_text())["episodes"]
    assert [episode["id"] for episode in exported] == list(listed)

    dataset = rig.Dataset(data, **options)
    located = [dataset.locate(item)[0].id for item in range(len(dataset))]
    for episode in exported:
        row = listed[episode["id"]]
        assert (
            located.count(row["id"])
            == episode["rows"]
            == pytest.approx(row["kept_s"] * 30, abs=1.01)
        )
        assert dataset[located.index(row["id"])]["instruction"] == row["instruction"]
        assert episode["instruction"] == row["instruction"]
    assert set(located) == set(listed)
