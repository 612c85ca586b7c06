"""What labels become in an export: corrections, columns and the dataset card."""

import json

import h5py
import numpy as np
import pytest
import zarr
from huggingface_hub import DatasetCard
from mcap.reader import make_reader

from rig.catalog.selection import Selection
from rig.episode.labels import PhaseStart, Span, add_label, new_label
from rig.errors import RigError
from tests.exchange.test_export_actions import exported
from tests.exchange.test_export_formats import export, numbers
from tests.support.exported import LEAD_NS, record, value_of
from tests.support.harness import run_rig
from tests.support.stored import START_NS

SPANS_S = (0.3, 0.702), (0.9, 1.436)
HUMAN = 5000


def spans():
    return [Span(*(START_NS + round(end_s * 1e9) for end_s in span)) for span in SPANS_S]


def rollout(data):
    """The commands that were sent during the two interventions are above HUMAN."""

    def value(spec, number):
        sent_ns = START_NS - LEAD_NS + 4 * 10**6 + number * 10**7
        is_human = any(span.start_ns <= sent_ns < span.stop_ns for span in spans())
        return value_of(spec, number) + (HUMAN if spec.role == "command" and is_human else 0)

    return record(data, 0, 2, value=value, source="policy", labels=[("interventions", spans())])


def steps_of(episode, start_s, stop_s):
    t_s = (episode.steps.t_ns - START_NS) / 1e9
    return np.flatnonzero((t_s >= start_s) & (t_s < stop_s))


@pytest.mark.parametrize(("lead_in_s", "starts_s"), [(0, [0.3, 0.9]), (0.25, [0.05, 0.702])])
def test_each_correction_is_an_episode_with_exactly_its_rows(tmp_path, lead_in_s, starts_s):
    episode = rollout(tmp_path / "data")
    record(tmp_path / "data", 1, 0.2, source="policy")
    summary, tables = exported(tmp_path, corrections=True, lead_in_s=lead_in_s)
    assert summary["left_out"] == {"no correction": 1}
    videos = sorted(tmp_path.glob("out/videos/*.top/*/*"))
    for table, video, span_s, start_s in zip(tables, videos, SPANS_S, starts_s, strict=True):
        steps = steps_of(episode, start_s, span_s[1])
        assert table["capture.t_ns"].tolist() == episode.steps.t_ns[steps].tolist()
        assert numbers(video) == episode.steps.index("top/color")[steps].tolist()
        is_human = np.isin(steps, steps_of(episode, *span_s))
        assert (table["intervention"] == is_human).all()
        assert ((table["action"][:, 0] > HUMAN) == is_human).all()
    entries = json.loads((tmp_path / "out/manifest.json").read_text())["episodes"]
    assert [(own["id"], own["correction"]) for own in entries] == [(episode.id, n) for n in (0, 1)]


def test_a_trim_cuts_corrections_and_an_append_follows_a_reviewer(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    episode = rollout(data)
    arguments = "export", data, "--out", out, "--corrections", "--lead-in", "0,5"
    run_rig(*arguments, "--format", "lerobot-v3")
    add_label(episode.path, new_label("trim", Span(START_NS + 8 * 10**8, START_NS + 10**9), "ann"))
    summary = json.loads(run_rig(*arguments, "--append", "--json").stdout)
    assert (summary["exported"], summary["removed"]) == (1, 1)
    assert (summary["rows"], summary["intervention_rows"]) == (6, 3)


def test_a_correction_too_short_for_rows_is_named_and_the_others_are_exported(tmp_path):
    blip = Span(START_NS + 10**7, START_NS + 2 * 10**7)
    episode = record(tmp_path / "data", labels=[("interventions", [blip, spans()[0]])])
    summary, _ = exported(tmp_path, corrections=True)
    ((failure,), count) = summary["failed"], summary["exported"]
    assert (failure["id"], count) == (episode.id, 1)
    assert "(correction 0)" in failure["reason"]
    with pytest.raises(RigError, match="give --corrections too"):
        exported(tmp_path, lead_in_s=1)


def test_corrections_in_mcap(tmp_path):
    rollout(tmp_path / "data")
    export(tmp_path / "data", tmp_path / "out", "mcap", corrections=True)
    for path, span in zip(sorted(tmp_path.glob("out/*.mcap")), spans(), strict=True):
        with path.open("rb") as file:
            times_ns = [message.log_time for *_, message in make_reader(file).iter_messages()]
        assert (times_ns[0], times_ns[-1]) == pytest.approx((span.start_ns, span.stop_ns), abs=1e7)


def test_columns_tell_apart_what_the_selection_mixes(tmp_path):
    data = tmp_path / "data"
    episode = rollout(data)
    record(data, 1, 0.2, source="teleoperation", labels=[("outcome", "failure")])
    record(data, 2, 0.2, source="teleoperation")
    assert not exported(tmp_path)[1][0].keys() & {"source", "success", "intervention"}

    everything = Selection(all=True)
    _, tables = exported(tmp_path, selection=everything, overwrite=True)
    kinds = [(set(table["source"]), set(table["success"])) for table in tables]
    assert kinds == [({1}, {True}), ({0}, {False}), ({0}, {True})]
    taken_over = [step for span_s in SPANS_S for step in steps_of(episode, *span_s)]
    columns = {key: np.concatenate([own[key] for own in tables]) for key in tables[0]}
    assert np.flatnonzero(columns["intervention"]).tolist() == taken_over
    features = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]
    assert features["source"]["convention"].startswith("0 teleoperation, 1 policy")

    export(data, tmp_path / "zarr", "diffusion-policy", everything)
    for key in ("source", "success", "intervention"):
        assert (
            zarr.open(tmp_path / "zarr/replay_buffer.zarr")[f"data/{key}"] == columns[key]
        ).all()
    export(data, tmp_path / "hdf5", "aloha-hdf5", everything)
    with h5py.File(tmp_path / "hdf5/episode_0.hdf5") as file:
        assert (file.attrs["source"], file.attrs["success"]) == ("policy", True)
        assert np.flatnonzero(file["intervention"][:]).tolist() == taken_over


@pytest.mark.parametrize("form", ["lerobot-v3", "lerobot-v2.1"])
def test_the_card_tells_contents_hours_and_quality(tmp_path, form):
    doubtful = {"check": "frozen", "cause": "picture", "severity": "review"}
    qa = {"verdict": "review", "findings": [doubtful], "score": {"value": 0.4}}
    task = "put <b>it</b> | [here](x)\n---"
    record(tmp_path / "data", 0, 4, drops={"top/color": [20, 21]}, operator="Ann")
    record(tmp_path / "data", 1, 2, qa=qa, labels=[("review", "accept", "Bo")], instruction=task)
    record(tmp_path / "data", 2, 0.2, labels=[("discarded", True)])
    exported(tmp_path, form)
    card = DatasetCard.load(tmp_path / "out/README.md")
    assert ("LeRobot" in card.data.tags, card.data.task_categories) == (True, ["robotics"])
    assert list((tmp_path / "out").glob(card.data.configs[0]["data_files"]))
    for line in (
        "| Episodes | 2 |",
        "| Length | 0.00 hours (0.1 minutes) |",
        "| Rows | 180 at 30 Hz |",
        r"| put \<b\>it\</b\> \| \[here\](x) --- | 1 |",
        "| action | pan (deg), lift (deg) |",
        "| Verdicts of the checks | pass: 1, review: 1 |",
        "| Checks that found a fault | frozen: 1 |",
        "| Rows in which a sample repeats | 2 (1.11%) |",
        "| Episodes left out | discarded: 1 |",
    ):
        assert line in card.text
    assert "Ann" not in card.text


@pytest.mark.parametrize("reworded", [False, True])
def test_each_row_of_an_import_keeps_its_task(tmp_path, reworded):
    starts = [PhaseStart(name, START_NS + n * 10**8) for n, name in enumerate(["a", "b", "a"])]
    labels = [("phases", starts), *[("instruction", "c")] * reworded]
    source = {"path": "theirs", "phases_are_tasks": True}
    record(tmp_path / "data", 0, 0.3, labels=labels, imported_from=source, instruction="a; b")
    _, (table,) = exported(tmp_path, "lerobot-v2.1")
    tasks = json.loads((tmp_path / "out/meta/episodes.jsonl").read_text())["tasks"]
    assert tasks == (["c"] if reworded else ["a", "b"])
    by_row = "".join(tasks[index] for index in table["task_index"])
    assert by_row == ("c" * 9 if reworded else "aaabbbaaa")
