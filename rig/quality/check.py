"""The work of `rig check` on stored episodes."""

import dataclasses
import time
from contextlib import ExitStack
from functools import partial
from typing import Self

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from rig.episode.hold import held
from rig.episode.qa import QaResult
from rig.episode.reader import EpisodeReader
from rig.errors import DamagedError, RigError
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.quality.findings import Fault, Finding
from rig.quality.limits import Profile
from rig.quality.rules.whole_take import damaged
from rig.quality.verdict import judge, save_qa
from rig.storage.location import Location

_UNCHECKED = Fault("structure", "unchecked", "review", "check it again", "episodes")


class CheckResult(QaResult):
    """One episode of `rig check --json`."""

    id: str
    path: str
    start_ns: int | UnsetType = UNSET
    notes: list[str] | UnsetType = UNSET
    """What was left out or assumed, of another recorder's episode."""
    unchecked: str | UnsetType = UNSET
    """Why it could not be checked."""

    @classmethod
    def of(cls, name: str, path: Location, qa: QaResult) -> Self:
        return cls(name, str(path), **asdict(qa))

    @classmethod
    def unreadable(cls, name: str, path: Location, what: str, remedy: str = "") -> Self:
        """Returns the result of an episode that does not even open."""
        return cls(name, str(path), verdict="fail", findings=[damaged(what, remedy).stored(0)])

    @classmethod
    def not_checked(cls, name: str, path: Location, reason: str, remedy: str = "") -> Self:
        """Returns the result of one whose worker or storage gave out. It may well be sound."""
        fault = dataclasses.replace(_UNCHECKED, remedy=remedy or _UNCHECKED.remedy)
        finding = Finding(fault=fault, what=f"it was not checked: {reason}", value=1)
        reason = f"{reason}; {remedy}" if remedy else reason
        return cls(
            name, str(path), unchecked=reason, verdict="review", findings=[finding.stored(0)]
        )


def check(path: Location, profile: Profile | None = None, save: bool = False) -> CheckResult | None:
    """Returns None for an episode that has been freed or moved since it was listed."""
    with ExitStack() as holding:
        try:
            holding.enter_context(held(path))
        except RigError:
            return None
        try:
            episode = EpisodeReader(path)
        except DamagedError as error:
            return CheckResult.unreadable(path.name, path, error.what, error.remedy)
        qa = judge(episode, profile)
        if save:
            save_qa(episode, replace(qa, judged_ns=time.time_ns()))
        else:
            try:
                episode.qa  # noqa: B018  (reading checks it)
            except DamagedError as error:
                findings = [damaged(error.what, error.remedy).stored(0), *qa.findings]
                qa = replace(qa, verdict="fail", findings=findings)
    return replace(CheckResult.of(episode.id, path, qa), start_ns=episode.metadata.start_ns)


def check_episodes(
    paths: list[Location], profile: Profile | None, save: bool, workers: Workers
) -> list[CheckResult]:
    """Returns the results oldest first."""
    function = partial(check, profile=profile, save=save)
    done = workers.map(function, paths, lambda path: [path], light=True)
    results = [
        CheckResult.not_checked(path.name, path, result.reason)
        if isinstance(result, Failed)
        else result
        for path, result in zip(paths, done, strict=True)
        if result is not None
    ]
    return sorted(results, key=lambda result: result.start_ns or 0)
