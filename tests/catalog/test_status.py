"""What labels come to, and which episodes they leave in the queue."""

import itertools
import shutil
from pathlib import Path

import pytest

import rig
from rig.catalog.status import Phase, status_of
from rig.episode.labels import Span, add_label, new_label
from rig.episode.metadata import EpisodeMetadata
from rig.episode.qa import QaResult
from tests.support.stored import write_episode

S = 10**9
ATTRS = {"start_ns": 0, "stop_ns": 10 * S, "interrupted": None, "phases": ["reach", "place"]}


def standing(labels, verdict, attrs):
    metadata = EpisodeMetadata(id="take", rate_hz=30, **attrs)
    return status_of(labels, verdict and QaResult(verdict=verdict), metadata)


def said(kind, value, by, *over, **fields):
    return new_label(kind, value, by, over=[label.id for label in over], **fields)


@pytest.mark.parametrize(
    ("labels", "verdict", "interrupted", "unusable"),
    [
        ([], "pass", None, []),
        ([], "review", None, ["awaiting review"]),
        ([], None, None, ["never checked"]),
        ([("review", "accept")], "review", None, []),
        ([("review", "accept")], "fail", "crash", []),
        ([("review", "accept"), ("flag", {"text": "moved"})], "pass", None, ["awaiting review"]),
        ([("outcome", "failure")], "fail", "crash",
         ["interrupted", "outcome is failure", "verdict is fail"]),
        ([("outcome", "failure"), ("review", "accept")], "fail", "crash", ["outcome is failure"]),
        ([("discarded", True), ("review", "accept")], "pass", None, ["discarded"]),
        ([("discarded", True), ("discarded", False)], "pass", None, []),
        ([("review", "reject")], "pass", None, ["rejected in review"]),
    ],
)  # fmt: skip
def test_usable(labels, verdict, interrupted, unusable):
    labels = [said(*label, "op-1") for label in labels]
    now = standing(labels, verdict, ATTRS | {"interrupted": interrupted})
    assert (now.unusable, now.usable) == (unusable, not unusable)


def test_undoing_a_label_brings_back_what_it_overruled():
    claim = said("outcome", "success", "op-1")
    fix = said("outcome", "failure", "reviewer-a", claim, stance="independent")
    now = standing([claim, fix], "pass", ATTRS)
    assert (now.outcome, now.claimed_outcome, now.audited_outcome) == (
        "failure",
        "success",
        "failure",
    )
    undone = [claim, fix, said("undo", [fix.id], "reviewer-a")]
    assert standing(undone, "pass", ATTRS) == standing([claim], "pass", ATTRS)


def test_the_cautious_side_of_a_conflict_counts_in_whatever_order_the_clocks_put_it():
    rivals = [said("review", "accept", "reviewer-a"), said("review", "reject", "reviewer-b")]
    for labels in itertools.permutations(rivals):
        now = standing(list(labels), "pass", ATTRS)
        assert now.conflicts == ["review"] and now.awaiting_review and not now.usable
    ruling = said("review", "accept", "reviewer-b", *rivals, stance="informed")
    for labels in itertools.permutations([rivals[0], ruling]):
        now = standing([rivals[1], *labels], "pass", ATTRS)
        assert now.usable and not now.awaiting_review
        # Giving in afterwards is no agreement.
        assert {review.by: review.decision for review in now.reviews} == {
            "reviewer-a": "accept",
            "reviewer-b": "reject",
        }


@pytest.mark.parametrize(("apart_s", "conflicts"), [(0.9, []), (1.1, ["trim", "phases"])])
def test_times_within_a_second_agree(apart_s, conflicts):
    labels = []
    for by, t_ns in (("reviewer-a", S), ("reviewer-b", S + int(apart_s * S))):
        labels.append(said("trim", {"start_ns": t_ns, "stop_ns": 9 * S}, by))
        labels.append(said("phases", [{"name": "reach", "start_ns": t_ns}], by))
    assert standing(labels, "pass", ATTRS).conflicts == conflicts


def test_phases_are_the_operators_marks_until_a_reviewer_gives_others():
    marks = [("reach", S), ("intervention", 2 * S), ("place", 4 * S)]
    labels = [new_label("mark", name, "op-1", t_ns=t_ns) for name, t_ns in marks]
    assert standing(labels, "pass", ATTRS).phases == [
        Phase("reach", S, 4 * S),
        Phase("place", 4 * S, 10 * S),
    ]
    assert standing([*labels, said("phases", [], "reviewer-a")], "pass", ATTRS).phases == []


@pytest.mark.parametrize(
    ("marks", "spans"),
    [
        ("+1 -2 +4 -10", [(1, 2), (4, 10)]),
        ("-2 +1", [(1, 2)]),
        ("+3", [(3, 3)]),
        ("+1 +4 -5 -6", [(1, 1), (4, 5)]),
        ("+ -5", [(0, 0)]),
        ("-5", []),
    ],
)
def test_interventions_are_paired_marks(marks, spans):
    names = {"+": "intervention", "-": "intervention_end"}
    labels = [
        new_label("mark", names[sign], "op-1", t_ns=int("".join(at_s)) * S if at_s else None)
        for sign, *at_s in marks.split()
    ]
    status = standing(labels, "pass", ATTRS)
    assert status.interventions == [Span(start * S, stop * S) for start, stop in spans]
    assert status.corrections == [Span(a * S, b * S) for a, b in spans if a < b]


def test_a_reviewer_corrects_the_interventions_and_a_trim_cuts_them():
    labels = [
        new_label("mark", "intervention", "op-1", t_ns=S),
        said("interventions", [Span(8 * S, 9 * S), Span(2 * S, 4 * S), Span(3 * S, 6 * S)], "a"),
        said("trim", Span(0, 5 * S), "a"),
    ]
    status = standing(labels, "pass", ATTRS)
    assert status.interventions == [Span(2 * S, 6 * S), Span(8 * S, 9 * S)]
    assert status.corrections == [Span(2 * S, 5 * S)]


def test_a_flag_reopens_an_accepted_episode_until_a_decision_answers_it(tmp_path):
    path, waits = write_episode(tmp_path, 3).path, []
    for kind, value in (("review", "accept"), ("flag", {"text": "moved"}), ("review", "accept")):
        add_label(path, new_label(kind, value, "reviewer-a"))
        waits.append(rig.open_episode(path).standing.awaiting_review)
    assert waits == [False, True, False]


def test_copies_that_were_labelled_apart_conflict_once_their_labels_are_merged(tmp_path):
    here = write_episode(tmp_path / "here", 3).path
    there = shutil.copytree(here, tmp_path / "there")
    for path, by, words in ((here, "reviewer-a", "lift it"), (there, "reviewer-b", "push it")):
        add_label(path, new_label("instruction", words, by))
        add_label(path, new_label("review", "accept", by))
    add_label(there, new_label("outcome", "failure", "op-1"))
    shutil.copytree(there / "labels", here / "labels", dirs_exist_ok=True, copy_function=_if_new)
    merged = rig.open_episode(here).standing
    assert merged.conflicts == ["instruction"] and merged.outcome == "failure"
    add_label(here, new_label("instruction", "lift it", "reviewer-b"))
    assert not rig.open_episode(here).standing.awaiting_review


def _if_new(source, target):
    return Path(target).exists() or shutil.copy(source, target)
