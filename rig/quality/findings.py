"""What a rule can say, and how echoes of one cause are told from the cause."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from rig.episode.qa import Severity, StoredFinding, Unknown
from rig.streams import device_of

_SAME_TIME_S = 0.5
_MOST_LISTED = 6


@dataclass(frozen=True, eq=False)
class Fault:
    """One thing that can be wrong with a take. A rule declares each that it finds."""

    check: str
    cause: str
    severity: Severity
    remedy: str
    unit: str = ""
    explains: Collection[str] = ()
    """The causes that it also sets off, in the same streams at the same time."""
    spreads: bool = False
    """Whether it sets them off in other streams too."""
    at_any_time: bool = False
    """Whether it does so before and after its own span too, as by spoiling a fit to the take."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    fault: Fault
    streams: tuple[str, ...] = ()
    what: str
    """The rest of a sentence that begins with the streams' name."""
    value: float
    limit: float = 0
    span_s: tuple[float, float] = (0, float("inf"))
    """By default the whole take."""
    against: tuple[str, ...] = ()
    """Streams that it was compared with, and that are not at fault."""
    standing: bool = False
    """The rig is known to be so, and a standing alert says it."""

    def but(self, severity: Severity) -> Finding:
        return replace(self, fault=replace(self.fault, severity=severity))

    def stored(self, duration_s: float) -> StoredFinding:
        named = self.streams if len(self.streams) == 1 else sorted(_devices(self.streams))
        end_s = duration_s if self.span_s[1] == float("inf") else self.span_s[1]
        return StoredFinding(
            check=self.fault.check,
            cause=self.fault.cause,
            severity=self.fault.severity,
            streams=(*self.streams, *(name for name in self.against if name not in self.streams)),
            start_s=round(float(self.span_s[0]), 3),
            end_s=round(float(end_s), 3),
            value=round(float(self.value), 3),
            limit=round(float(self.limit), 3),
            unit=self.fault.unit,
            text=f"{', '.join(named)} {self.what}".lstrip(),
            remedy=self.fault.remedy,
            standing=self.standing,
        )


class Measure(NamedTuple):
    """A figure worth keeping, whether or not it is over a limit."""

    name: str
    stream: str
    value: float


RuleResults = Iterator[Finding | Unknown | Measure]


def listed(words: Sequence[str]) -> str:
    """Returns "a, b and c", and counts the rest of a long list."""
    if len(words) > _MOST_LISTED + 1:
        words = [*words[:_MOST_LISTED], f"{len(words) - _MOST_LISTED} more"]
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _devices(streams: Iterable[str]) -> set[str]:
    return set(map(device_of, streams))


def _coincide(a: Finding, b: Finding) -> bool:
    return max(a.span_s[0], b.span_s[0]) <= min(a.span_s[1], b.span_s[1]) + _SAME_TIME_S


def _is_echo(finding: Finding, root: Finding) -> bool:
    reached = root.fault.spreads or set(root.streams) & {*finding.streams, *finding.against}
    in_time = root.fault.at_any_time or _coincide(root, finding)
    return bool(reached) and in_time and finding.fault.cause in root.fault.explains


def _are_twins(a: Finding, b: Finding) -> bool:
    alike = (a.fault.check, a.fault.cause) == (b.fault.check, b.fault.cause)
    same_devices = bool(a.streams) and _devices(a.streams) == _devices(b.streams)
    return alike and same_devices and _coincide(a, b)


def root_causes(findings: list[Finding]) -> list[Finding]:
    """Returns the worst first, without echoes, and one where a device's streams share a fault."""
    kept: list[Finding] = []
    roots = [finding for finding in findings if finding.fault.severity != "note"]
    mildest_first = get_args(Severity)
    for finding in sorted(findings, key=lambda found: -mildest_first.index(found.fault.severity)):
        if any(_is_echo(finding, root) for root in roots):
            continue
        if twin := next((other for other in kept if _are_twins(other, finding)), None):
            streams = tuple(dict.fromkeys(twin.streams + finding.streams))
            kept[kept.index(twin)] = replace(twin, streams=streams)
        else:
            kept.append(finding)
    return kept
