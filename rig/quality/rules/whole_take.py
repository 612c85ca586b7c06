"""Rules on the take as a whole: `structure` and `episode_length`."""

from dataclasses import replace

from rig.episode.qa import Unknown
from rig.quality.findings import Fault, Finding, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.signals import TakeSignals

_LEAST_TAKES = 20
_MAD_TO_SIGMA, _LEAST_SIGMA_S = 1.4826, 0.1

DAMAGED = Fault(
    "structure", "damaged", "fail", "restore the episode from a copy, and check the disk", "files"
)
INCOMPLETE = Fault(
    "structure", "incomplete", "review", "get the whole dataset, or use the episode as it is",
    "parts",
)  # fmt: skip
_OF_SOURCES = (
    Fault("structure", "unreadable", "fail", "ask for a sound copy, or do without that stream"),
    Fault("structure", "unsupported", "review", "convert that stream, or do without it"),
    Fault("structure", "inconsistent", "review", "look at the episode, and tell its supplier"),
    Fault("structure", "stale_metadata", "note", "none is needed here; other readers may go by it"),
)
EMPTY = Fault(
    "structure", "missing", "fail", "check the device and its cable", "samples", explains={"gap"}
)
FORGOTTEN = Fault(
    "episode_length", "forgotten", "review",
    "trim or discard it; for longer takes, raise max_take_minutes", "s",
)  # fmt: skip
SHORT = Fault("episode_length", "short", "review", "check that it holds one whole attempt", "s")
LONG = replace(SHORT, cause="long")


def damaged(what: str, remedy: str = "", streams: tuple[str, ...] = (), count: int = 1) -> Finding:
    fault = replace(DAMAGED, remedy=remedy or DAMAGED.remedy)
    return Finding(fault=fault, streams=streams, what=what, value=count)


@rule("structure", Scope.TAKE)
def parts_that_the_source_lacks(signals: TakeSignals) -> RuleResults:
    source = signals.metadata.imported_from
    for lack in source.missing if source else ():
        yield Finding(fault=INCOMPLETE, what=lack, value=1)
    faults = {fault.cause: fault for fault in _OF_SOURCES}
    for found in source.faults if source else ():
        fault = replace(faults[found.cause], remedy=found.remedy or faults[found.cause].remedy)
        yield Finding(fault=fault, what=found.text, value=1)


@rule("structure", Scope.TAKE)
def streams_unlike_their_declaration(signals: TakeSignals) -> RuleResults:
    if not (episode := signals.episode):
        return
    for name, trace in signals.traces.items():
        stream = episode.streams[name]
        shape = tuple(episode.store.metadata(f"streams/{name}/data")["shape"])
        if shape != (len(stream), *trace.spec.shape):
            yield damaged(f"has the shape {shape}, unlike its declaration", streams=(name,))
        elif not len(stream) and trace.spec.rate_hz and not trace.spec.optional:
            fault, what = EMPTY, "has no samples"
            if stream.lost["rejected"]:
                fault = replace(EMPTY, remedy="correct its declaration")
                what = "sent only samples that do not fit the config"
            yield Finding(fault=fault, streams=(name,), what=what, value=0, limit=1)


@rule("episode_length", Scope.TAKE)
def episode_length(signals: TakeSignals) -> RuleResults:
    length_s, usual = signals.to_s, signals.baselines.length
    if signals.metadata.forgotten:
        what, limit_s = "the take was stopped at its maximum length", signals.metadata.max_take_s
        yield Finding(fault=FORGOTTEN, what=what, value=length_s, limit=limit_s or 0)
    elif length_s < (limit_s := signals.profile.shortest_take_s):
        what = f"the take is too short to hold an attempt, at {length_s:.2f} s"
        yield Finding(fault=SHORT, what=what, value=length_s, limit=limit_s)
    elif not usual or usual.takes < _LEAST_TAKES:
        yield Unknown("episode_length", (), f"the task has fewer than {_LEAST_TAKES} takes")
    else:
        reach_s = signals.profile.length_mads * max(_MAD_TO_SIGMA * usual.mad_s, _LEAST_SIGMA_S)
        limit_s = min(max(length_s, usual.median_s - reach_s), usual.median_s + reach_s)
        if limit_s != length_s:
            fault = LONG if length_s > limit_s else SHORT
            what = f"the take is {fault.cause}, at {length_s:.1f} s against the usual "
            what += f"{usual.median_s:.1f} s"
            yield Finding(fault=fault, what=what, value=length_s, limit=limit_s)
