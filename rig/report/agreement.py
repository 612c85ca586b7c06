"""How far reviewers agree with each other, and operators' labels with reviewers."""

from collections import defaultdict
from collections.abc import Iterable

from rig.catalog.status import Review
from rig.report.groups import Row, Take
from rig.report.stats import Span, cohens_kappa, overlap, ratio, wilson_interval

KAPPA_TARGET, SUCCESS_TARGET, AUDIT_TARGET = 0.8, 0.9, 0.95


def _share(hits: list[bool], target: float | None = None) -> Row:
    interval = wilson_interval(sum(hits), len(hits))
    value = ratio(sum(hits), len(hits))
    return {"value": value, "n": len(hits), "interval": interval, "target": target}


def _spans(review: Review) -> list[Span]:
    return [(it.name, it.start_ns, it.stop_ns) for it in review.phases]


def _between(pairs: list[tuple[Review, Review]]) -> Row:
    decisions = [(a.decision, b.decision) for a, b in pairs]
    outcomes = [a.outcome == b.outcome for a, b in pairs if a.outcome and b.outcome]
    overlaps = [overlap(_spans(a), _spans(b)) for a, b in pairs if a.phases and b.phases]
    known = [it for it in overlaps if it is not None]
    return {
        "kappa": {"value": cohens_kappa(decisions), "n": len(pairs), "target": KAPPA_TARGET},
        "decision": _share([a == b for a, b in decisions]),
        "success": _share(outcomes, SUCCESS_TARGET),
        "phase_overlap": {"value": ratio(sum(known), len(known)), "n": len(known), "target": None},
    }


def agreement(takes: Iterable[Take]) -> Row:
    """Of each episode's first two blind reviews."""
    by_pair = defaultdict(list)
    for take in takes:
        if len(reviews := take.entry.status.reviews) > 1:
            # Each person keeps one side of the table, whoever came first.
            a, b = sorted(reviews[:2], key=lambda it: it.by or "")
            by_pair[a.by or "", b.by or ""].append((a, b))
    rows = [
        {"first": first, "second": second, **_between(pairs)}
        for (first, second), pairs in sorted(by_pair.items())
    ]
    return _between([pair for pairs in by_pair.values() for pair in pairs]) | {"by_pair": rows}


def audit(takes: Iterable[Take]) -> Row:
    """Operators' outcomes against those of reviewers who watched the take."""
    by_operator, false_successes = defaultdict(list), 0
    for take in takes:
        claimed, found = take.entry.status.claimed_outcome, take.entry.status.audited_outcome
        if claimed and found:
            by_operator[take.operator].append(claimed == found)
            false_successes += (claimed, found) == ("success", "failure")
    rows = [{"operator": name, **_share(hits, AUDIT_TARGET)} for name, hits in by_operator.items()]
    overall = _share([hit for hits in by_operator.values() for hit in hits], AUDIT_TARGET)
    rows.sort(key=lambda row: row["value"])
    return overall | {"false_successes": false_successes, "by_operator": rows}
