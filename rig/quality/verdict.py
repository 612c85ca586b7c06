"""Applies the rules to a stored episode, keeps the root causes, and gives the verdict."""

import logging
import traceback
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from rig.episode.hold import held
from rig.episode.metadata import EpisodeMetadata
from rig.episode.names import QA
from rig.episode.qa import Baselines, QaResult, Score, StoredFinding, Unknown, Verdict
from rig.episode.reader import EpisodeReader
from rig.errors import DamagedError, StorageError
from rig.quality.findings import Fault, Finding, Measure, root_causes
from rig.quality.limits import Profile
from rig.quality.rules import Rule, Scope, rules_of
from rig.quality.rules.whole_take import damaged
from rig.quality.score import score
from rig.quality.signals import TakeSignals
from rig.quality.summary import Comparison, TakeSummary, summarize
from rig.quality.trace import stored_trace
from rig.storage import checksummed
from rig.storage.location import replace_file

log = logging.getLogger(__name__)


@dataclass
class RuleOutput:
    """All that some rules said, echoes included."""

    optional: Collection[str] = ()
    """The streams whose faults are only notes."""
    findings: list[Finding] = field(default_factory=list)
    unknown: list[Unknown] = field(default_factory=list)
    measures: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    errors: dict[str, str] = field(default_factory=dict)
    """By check."""

    def apply(self, rules: Iterable[Rule], subject: TakeSignals | Comparison) -> None:
        for check, _, function in rules:
            with self.guarded(check):
                for said in list(function(subject)):
                    self._add(said)

    @contextmanager
    def guarded(self, check: str) -> Iterator[None]:
        """An error in one rule costs only that rule's answer."""
        try:
            with np.errstate(all="ignore"):  # publishers may send NaN
                yield
        except DamagedError as error:
            self.findings.append(damaged(error.what, error.remedy))
        except StorageError:  # no verdict may rest on a file that could not be fetched
            raise
        except Exception as error:
            self.errors[check] = traceback.format_exc()
            self.unknown.append(Unknown(check, (), f"the check broke: {error!r}"))

    def _add(self, said: Finding | Unknown | Measure) -> None:
        if isinstance(said, Measure):
            self.measures[said.name][said.stream] = round(float(said.value), 2)
        elif isinstance(said, Unknown):
            self.unknown.append(said)
        else:
            is_optional = said.streams and all(name in self.optional for name in said.streams)
            self.findings.append(said.but("note") if is_optional else said)


def verdict_of(findings: list[StoredFinding]) -> Verdict:
    found = {finding.severity for finding in findings}
    return "fail" if "fail" in found else "review" if "review" in found else "pass"


@dataclass
class Assessment:
    """What an episode says by itself, before it is compared with others. It can be pickled."""

    metadata: EpisodeMetadata
    profile: Profile
    output: RuleOutput
    summary: TakeSummary = field(default_factory=TakeSummary)
    score: Score | None = None

    def result(self, baselines: Baselines) -> QaResult:
        output = deepcopy(self.output)
        output.apply(rules_of(Scope.COMPARISON), Comparison(self.summary, baselines, self.profile))
        for check, trace in output.errors.items():
            log.error("the check %s broke on %s\n%s", check, self.metadata.id, trace)
            fault = Fault(check, "broken", "review", "look at the take, and report the error")
            output.findings.append(Finding(fault=fault, what=f"the check {check} broke", value=1))
        duration_s = (self.metadata.stop_ns - self.metadata.start_ns) / 1e9
        findings = [finding.stored(duration_s) for finding in root_causes(output.findings)]
        return QaResult(
            verdict=verdict_of(findings),
            findings=findings,
            unknown=output.unknown,
            measures=dict(output.measures),
            score=self.score,
            profile=self.profile.model_dump(),
            baselines=baselines,
        )


def assess(
    episode: EpisodeReader, profile: Profile | None = None, verify: bool = True
) -> Assessment:
    """By default the profile is the one that the take was recorded with.

    `verify` reads every byte. Without it only what the rules read is held against its checksum.
    """
    metadata, traces = episode.metadata, {}
    profile = profile or Profile.model_validate(metadata.profile)
    damage = list(map(DamagedError, episode.store.damage())) if verify else []
    for name, stream in episode.streams.items():
        try:
            traces[name] = stored_trace(stream, metadata.start_ns)
        except DamagedError as error:
            damage = damage or [error]
    try:
        episode.labels  # noqa: B018  (reading checks them)
    except DamagedError as error:
        damage.append(error)
    signals = TakeSignals(traces, 0, episode.duration_s, profile, metadata, episode)
    output = RuleOutput({name for name, trace in traces.items() if trace.spec.optional})
    output.apply(rules_of(Scope.RECENT, Scope.HISTORY, Scope.TAKE), signals)
    assessment = Assessment(metadata, profile, output)
    with output.guarded("view"):
        assessment.summary = summarize(signals)
    if damage:
        files = " ".join(error.what for error in damage)
        streams = tuple(name for name in episode.streams if f"/{name}/" in files)
        what = f"{'is' if streams else 'the episode is'} damaged: {damage[0].what}"
        output.findings.append(damaged(what, damage[0].remedy, streams, len(damage)))
    else:
        with output.guarded("score"):
            assessment.score = score(episode, signals)
    return assessment


def judge(episode: EpisodeReader, profile: Profile | None = None, verify: bool = True) -> QaResult:
    """Returns the content of `qa.json`, by the baselines that the episode carries."""
    baselines = episode.metadata.baselines
    if episode.metadata.imported_from:  # it got those of its delivery after it was sealed
        with suppress(DamagedError):
            baselines = episode.qa.baselines if episode.qa else baselines
    return assess(episode, profile, verify).result(baselines)


def save_qa(episode: EpisodeReader, qa: QaResult) -> None:
    with held(episode.path):
        replace_file(episode.path / QA, checksummed.dumps(qa))
