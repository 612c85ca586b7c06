"""How far reviewers agree with each other, and operators' labels with reviewers."""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import asdict

from rig.catalog.status import Review
from rig.report.groups import GroupedEpisode, group_by
from rig.report.stats import Span, cohens_kappa, overlap, ratio, wilson_interval

KAPPA_TARGET, SUCCESS_TARGET, AUDIT_TARGET = 0.8, 0.9, 0.95
_LEAST_SAMPLE = 30
Level = Literal["red", "amber", "good"]


class Measure(Struct, kw_only=True):
    value: float | None
    n: int
    target: float | None = None
    interval: tuple[float, float] | None = None

    @classmethod
    def share_of(cls, hits: list[bool], target: float | None = None) -> Self:
        count, interval = len(hits), wilson_interval(sum(hits), len(hits))
        return cls(value=ratio(sum(hits), count), n=count, target=target, interval=interval)

    @property
    def level(self) -> Level | None:
        if self.value is None or self.target is None:
            return None
        if self.value >= self.target:
            return "good"
        return "red" if self.n >= _LEAST_SAMPLE else "amber"


class Measures(Struct, kw_only=True):
    kappa: Measure
    decision: Measure
    success: Measure
    phase_overlap: Measure


class PairAgreement(Measures):
    first: str
    second: str


class Agreement(Measures):
    by_pair: list[PairAgreement]


class OperatorAudit(Measure):
    operator: str | None


class Audit(Measure):
    false_successes: int = 0
    by_operator: list[OperatorAudit] = []


def _spans(review: Review) -> list[Span]:
    return [(phase.name, phase.start_ns, phase.stop_ns) for phase in review.phases]


def _between(pairs: list[list[Review]]) -> Measures:
    decisions = [(a.decision, b.decision) for a, b in pairs]
    outcomes = [a.outcome == b.outcome for a, b in pairs if a.outcome and b.outcome]
    overlaps = [overlap(_spans(a), _spans(b)) for a, b in pairs if a.phases and b.phases]
    known = [share for share in overlaps if share is not None]
    return Measures(
        kappa=Measure(value=cohens_kappa(decisions), n=len(pairs), target=KAPPA_TARGET),
        decision=Measure.share_of([a == b for a, b in decisions]),
        success=Measure.share_of(outcomes, SUCCESS_TARGET),
        phase_overlap=Measure(value=ratio(sum(known), len(known)), n=len(known)),
    )


def agreement(episodes: list[GroupedEpisode]) -> Agreement:
    """Compares each episode's first two blind reviews."""
    # Each person keeps one side of the table, whoever came first.
    pairs = [
        sorted(reviews[:2], key=lambda review: review.by or "")
        for episode in episodes
        if len(reviews := episode.row.status.reviews) > 1
    ]
    by_names = group_by(pairs, lambda pair: (pair[0].by or "", pair[1].by or ""))
    rows = [PairAgreement(*two, **asdict(_between(by_names[two]))) for two in sorted(by_names)]
    return Agreement(rows, **asdict(_between(pairs)))


def _accuracy(episodes: list[GroupedEpisode]) -> Measure:
    statuses = (episode.row.status for episode in episodes)
    hits = [status.claimed_outcome == status.audited_outcome for status in statuses]
    return Measure.share_of(hits, AUDIT_TARGET)


def audit(episodes: list[GroupedEpisode]) -> Audit:
    """Compares operators' outcomes with those of reviewers who watched the episode."""
    audited, false_successes = [], 0
    for episode in episodes:
        outcomes = episode.row.status.claimed_outcome, episode.row.status.audited_outcome
        audited += [episode] * all(outcomes)
        false_successes += outcomes == ("success", "failure")
    by_operator = group_by(audited, lambda episode: episode.operator)
    rows = [OperatorAudit(name, **asdict(_accuracy(own))) for name, own in by_operator.items()]
    rows.sort(key=lambda row: row.value or 0)
    return Audit(false_successes, rows, **asdict(_accuracy(audited)))
