"""Runs the rules, keeps the root causes, and gives the verdict."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rig.episode.hold import held
from rig.episode.names import QA
from rig.episode.reader import EpisodeReader
from rig.errors import DamagedError, StorageError
from rig.quality import desync, gripper, joints, losses, pictures, whole_take
from rig.quality.evidence import TakeSignals, stored_trace
from rig.quality.findings import SEVERITIES, Finding, Measure, RuleResults, Unknown
from rig.quality.limits import Profile
from rig.quality.score import score
from rig.storage import checksummed
from rig.storage.location import Location, replace_file
from rig.streams import device_of

log = logging.getLogger(__name__)
Rule = Callable[[TakeSignals], RuleResults]

LIVE_RULES: list[tuple[str, Rule]] = [
    ("monotonic", losses.monotonic),
    ("dropped_frames", losses.dropped_frames),
    ("black_frames", pictures.black_frames),
    ("frozen", pictures.frozen_pictures),
    ("frozen", joints.frozen_joints),
    ("desync", desync.desync),
    ("joint_limits", joints.joint_limits),
    ("gripper", gripper.gripper),
    ("flicker", pictures.flicker),
    ("stereo", pictures.stereo),
]
WHOLE_TAKE_RULES: list[tuple[str, Rule]] = [
    ("structure", whole_take.structure),
    ("episode_length", whole_take.episode_length),
    ("action", joints.action),
    ("measured_lag", whole_take.measured_lag),
]

# A root cause, and what it also sets off in the same stream at the same time.
_ECHOES = {
    "missing": {"gap"},
    "black": {"picture", "repeats", "exposure", "camera"},
    "picture": {"camera"},
    "joints": {"stuck", "copy", "camera", "servo"},
    "gap": {"skew", "camera", "servo", "stuck"},
    "slow": {"skew"},
    "delay": {"lost_publisher", "skew", "camera", "servo"},
    "clock": {"camera", "servo"},
    "wild": {"gap", "skew"},
    "degrees": {"range"},
}
_SAME_TIME_S = 0.5


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    unknown: list[Unknown] = field(default_factory=list)
    measures: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    errors: dict[str, Exception] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        found = {finding.severity for finding in self.findings}
        return "fail" if "fail" in found else "review" if "review" in found else "pass"


def _coincide(a: Finding, b: Finding) -> bool:
    return max(a.span_s[0], b.span_s[0]) <= min(a.span_s[1], b.span_s[1]) + _SAME_TIME_S


def _devices(streams: Iterable[str]) -> set[str]:
    return set(map(device_of, streams))


def _is_echo(finding: Finding, root: Finding) -> bool:
    shared = set(root.streams) & {*finding.streams, *finding.against}
    return bool(
        shared and finding.cause in _ECHOES.get(root.cause, ()) and _coincide(root, finding)
    )


def _are_twins(a: Finding, b: Finding) -> bool:
    alike = (a.check, a.cause, _devices(a.streams)) == (b.check, b.cause, _devices(b.streams))
    return alike and bool(a.streams) and _coincide(a, b)


def root_causes(findings: list[Finding]) -> list[Finding]:
    """Worst first, without echoes, and one finding where a device's streams share a fault."""
    kept: list[Finding] = []
    roots = [finding for finding in findings if finding.severity != "note"]
    for finding in sorted(findings, key=lambda it: -SEVERITIES.index(it.severity)):
        if any(_is_echo(finding, root) for root in roots):
            continue
        if twin := next((it for it in kept if _are_twins(it, finding)), None):
            streams = tuple(dict.fromkeys(twin.streams + finding.streams))
            kept[kept.index(twin)] = replace(twin, streams=streams)
        else:
            kept.append(finding)
    return kept


def apply_rules(evidence: TakeSignals, rules: list[tuple[str, Rule]]) -> Judgement:
    """An error in one rule costs only that rule's answer."""
    result = Judgement()
    optional = {name for name, trace in evidence.traces.items() if trace.spec.optional}
    for check, rule in rules:
        try:
            with np.errstate(all="ignore"):  # publishers may send NaN
                said = list(rule(evidence))
        except DamagedError as error:
            said = [whole_take.damaged((), str(error), evidence.to_s)]
        except StorageError:  # no verdict may rest on a file that could not be fetched
            raise
        except Exception as error:
            result.errors[check] = error
            said = [Unknown(check, (), f"the check broke: {error!r}")]
        for item in said:
            if isinstance(item, Measure):
                result.measures[item.name][item.stream] = round(float(item.value), 2)
            elif isinstance(item, Unknown):
                result.unknown.append(item)
            elif item.streams and optional.issuperset(item.streams):
                result.findings.append(replace(item, severity="note"))
            else:
                result.findings.append(item)
    return result


def judge(
    episode: EpisodeReader, profile: Profile | None = None, verify: bool = True
) -> dict[str, Any]:
    """The content of `qa.json`; by default under the profile that the take was recorded with.

    `verify` reads every byte. Without it only what the rules read is held against its checksum.
    """
    profile = profile or Profile(**episode.attrs.get("profile", {}))
    baselines, duration_s = episode.attrs.get("baselines", {}), episode.duration_s
    damage, traces = episode.store.damage() if verify else [], {}
    for name, stream in episode.streams.items():
        try:
            traces[name] = stored_trace(stream, episode.attrs["start_ns"])
        except DamagedError as error:
            damage = damage or [str(error)]
    evidence = TakeSignals(traces, 0, duration_s, profile, baselines, episode.attrs, episode)
    result = apply_rules(evidence, LIVE_RULES + WHOLE_TAKE_RULES)
    try:
        episode.labels  # noqa: B018  (reading checks them)
    except DamagedError as error:
        damage.append(str(error))
    if damage:
        streams = tuple(it for it in episode.streams if any(f"/{it}/" in d for d in damage))
        what = f"{'is' if streams else 'the episode is'} damaged: {damage[0]}"
        result.findings.append(whole_take.damaged(streams, what, duration_s, len(damage)))
    ranking = None
    try:
        ranking = None if damage else score(episode, evidence)
    except StorageError:
        raise
    except Exception as error:
        result.errors["score"] = error
    for check, failure in result.errors.items():
        log.error("the check %s broke on %s", check, episode.id, exc_info=failure)
    result.findings = root_causes(result.findings)
    return {
        "verdict": result.verdict,
        "findings": [finding.to_json() for finding in result.findings],
        "unknown": [unknown._asdict() for unknown in result.unknown],
        "measures": dict(result.measures),
        "score": ranking,
        "profile": profile.model_dump(),
        "baselines": baselines,
    }


def unreadable_qa(reason: str) -> dict[str, Any]:
    """For an episode that does not even open."""
    finding = whole_take.damaged((), reason, 0)
    return {"verdict": "fail", "findings": [finding.to_json()], "unknown": []}


def unchecked_qa(reason: str) -> dict[str, Any]:
    """For an episode whose worker or storage gave out. It may be sound, so this is never saved."""
    what, remedy = f"it was not checked: {reason}", "check it again"
    finding = Finding(
        "structure", "unchecked", "review", (), (0, 0), 1, 0, "episodes", what, remedy
    )
    return {
        "verdict": "review",
        "findings": [finding.to_json()],
        "unknown": [],
        "unchecked": reason,
    }


def check(path: Location, profile: Profile | None = None, save: bool = False) -> dict[str, Any]:
    """One episode of `rig check`."""
    try:
        episode = EpisodeReader(path)
    except DamagedError as error:
        return {"id": path.name, "path": str(path), **unreadable_qa(str(error))}
    qa = judge(episode, profile)
    if save:
        save_qa(episode, qa | {"judged_ns": time.time_ns()})  # between copies, the later wins
    else:
        try:
            episode.qa  # noqa: B018  (reading checks it)
        except DamagedError as error:
            stored = unreadable_qa(str(error))
            qa |= {"verdict": stored["verdict"], "findings": stored["findings"] + qa["findings"]}
    return {"id": episode.id, "path": str(path), "start_ns": episode.attrs["start_ns"], **qa}


def save_qa(episode: EpisodeReader, qa: dict[str, Any]) -> None:
    with held(episode.path):
        replace_file(episode.path / QA, checksummed.dumps(qa))
