"""Where an episode stands, given its labels: the one definition of usable. Needs no NumPy."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any, NamedTuple

Label = dict[str, Any]
Span = dict[str, Any]
"""`start_ns` and `stop_ns`; a phase has its `name` too."""

OPINIONS = ("review", "outcome", "grade", "instruction", "trim", "phases", "recoveries")
"""The kinds of label that have one value at a time, so that people can disagree on it."""
SAME_MOMENT_NS = 10**9
"""Two people never choose the same frame. Times this close do not conflict."""
WATCHED = ("independent", "informed")
"""The stances of a reviewer who saw this very episode, rather than another of its group."""
_CAUTIOUS = {"review": "reject", "outcome": "failure"}


class EpisodeStatus(NamedTuple):
    """All values are plain JSON."""

    unusable: list[str]
    """Every reason why it is not usable, the weightiest first."""
    discarded: bool
    review: str | None
    reason: str | None
    """A key of the rubric, if rejected."""
    outcome: str | None
    claimed_outcome: str | None
    """What the operator said, whatever reviewers made of it."""
    audited_outcome: str | None
    """What reviewers who watched it say, if they agree."""
    grade: float | None
    instruction: str | None
    kept_ns: list[int]
    phases: list[Span]
    recoveries: list[Span]
    flags: list[dict[str, Any]]
    """The values of `flag` labels that no decision has answered."""
    conflicts: list[str]
    awaiting_review: bool
    """Flagged and undecided, or in conflict. The queue adds its sample to these."""
    reviews: list[dict[str, Any]]
    """Each reviewer's own view, formed without seeing another's; the earliest first."""
    reviewers: list[str | None]
    """Who has watched and labelled it, decided or not."""
    watched_by: list[str | None]
    """Those of them who have decided."""

    @property
    def usable(self) -> bool:
        return not self.unusable


def in_force(labels: Iterable[Label]) -> list[Label]:
    """Without the labels that were undone, and without the `undo` labels."""
    labels = list(labels)
    undone = {target for it in labels if it["kind"] == "undo" for target in it["value"]}
    return [it for it in labels if it["kind"] != "undo" and it["id"] not in undone]


def stance(label: Label) -> str | None:
    """How a reviewer came to it: `independent`, `informed` or `together`. None outside review."""
    return label.get("stance") or ("independent" if label["kind"] == "review" else None)


def rivals(live: list[Label], kind: str) -> list[Label]:
    """The labels of a kind that nobody has overruled, oldest first."""
    labels = [it for it in live if it["kind"] == kind]
    overruled = {target for it in labels for target in it.get("over", ())}
    last_word = {it["by"] or it["id"]: it for it in labels}
    return [it for it in labels if it["id"] not in overruled and it in last_word.values()]


def _agree(a: Any, b: Any, key: str = "") -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_agree, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_agree(a[name], b[name], name) for name in a)
    return bool(abs(a - b) <= SAME_MOMENT_NS if key.endswith("_ns") else a == b)


def _prevailing(labels: list[Label]) -> Label:
    """Until a conflict is settled, the cautious side counts, or else the latest."""
    cautious = [it for it in labels if it["value"] == _CAUTIOUS.get(it["kind"])]
    return (cautious or labels or [{}])[-1]


def _phases(starts: list[dict[str, Any]], stop_ns: int) -> list[Span]:
    """Each lasts until the next begins."""
    ordered = sorted(starts, key=lambda it: it["start_ns"])
    stops_ns = [*(it["start_ns"] for it in ordered[1:]), stop_ns]
    return [it | {"stop_ns": end_ns} for it, end_ns in zip(ordered, stops_ns, strict=False)]


def _reviews(live: list[Label], stop_ns: int) -> list[dict[str, Any]]:
    own: dict[str | None, dict[str, Label]] = {}
    for label in live:
        if stance(label) == "independent":
            own.setdefault(label["by"], {})[label["kind"]] = label
    return [
        {
            "by": by,
            "decision": said["review"]["value"],
            "reason": said["review"].get("reason"),
            **{kind: said.get(kind, {}).get("value") for kind in ("outcome", "grade")},
            "phases": _phases(said.get("phases", {}).get("value", []), stop_ns),
        }
        for by, said in own.items()
        if "review" in said
    ]


def _last(labels: Iterable[Label], kind: str) -> Any:
    return next((it["value"] for it in reversed(list(labels)) if it["kind"] == kind), None)


def standing(labels: list[Label], verdict: str | None, attrs: Mapping[str, Any]) -> EpisodeStatus:
    """`labels` are all of the episode's, oldest first."""
    live = in_force(labels)
    open_to = {kind: rivals(live, kind) for kind in {it["kind"] for it in live} & {*OPINIONS}}
    conflicts = [
        kind
        for kind in OPINIONS
        if not all(
            _agree(a["value"], b["value"]) for a, b in combinations(open_to.get(kind, ()), 2)
        )
    ]
    said = {kind: _prevailing(open_to.get(kind, [])) for kind in OPINIONS}
    value: dict[str, Any] = {kind: label.get("value") for kind, label in said.items()}
    discarded, interrupted = bool(_last(live, "discarded")), attrs.get("interrupted") is not None
    accepted = value["review"] == "accept"
    faults = {
        "discarded": discarded,
        "rejected in review": value["review"] == "reject",
        "interrupted": interrupted and not accepted,
        "outcome is failure": value["outcome"] == "failure" and not accepted,
        "verdict is fail": verdict == "fail" and not accepted,
    }
    decisions = [it for it in live if it["kind"] == "review"]
    answered = {target for it in decisions for target in it.get("over", ())}
    raised = [] if faults["rejected in review"] else [it for it in live if it["kind"] == "flag"]
    flags = [it["value"] for it in raised if it["id"] not in answered]
    undecided = not decisions and (interrupted or verdict in ("review", "fail"))
    audited = "outcome" not in conflicts and any(map(stance, open_to.get("outcome", ())))
    marked = [
        {"name": it["value"], "start_ns": it["t_ns"]}
        for it in live
        if it["kind"] == "mark" and "t_ns" in it and it["value"] in (attrs.get("phases") or ())
    ]
    kept = value["trim"] or attrs
    return EpisodeStatus(
        unusable=[fault for fault, holds in faults.items() if holds],
        discarded=discarded,
        review=value["review"],
        reason=said["review"].get("reason"),
        outcome=value["outcome"],
        claimed_outcome=_last((it for it in live if not stance(it)), "outcome"),
        audited_outcome=value["outcome"] if audited else None,
        grade=value["grade"],
        instruction=value["instruction"] or attrs.get("instruction"),
        kept_ns=[kept["start_ns"], kept["stop_ns"]],
        phases=_phases(marked if value["phases"] is None else value["phases"], attrs["stop_ns"]),
        recoveries=value["recoveries"] or [],
        flags=flags,
        conflicts=conflicts,
        awaiting_review=not discarded and bool(undecided or flags or conflicts),
        reviews=_reviews(live, attrs["stop_ns"]),
        reviewers=list(dict.fromkeys(it["by"] for it in live if stance(it) in WATCHED)),
        watched_by=list(dict.fromkeys(it["by"] for it in decisions if stance(it) in WATCHED)),
    )
