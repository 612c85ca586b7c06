"""The checks' results as plain JSON, for the callers that have not moved to `verdict` yet."""
# mypy: ignore-errors

from typing import Any

import msgspec

from rig.episode.qa import QaResult
from rig.quality import verdict
from rig.quality.check import CheckResult
from rig.quality.check import check as _check


def _plain(result):
    return msgspec.json.decode(msgspec.json.encode(result))


def _qa(result):
    return {key: value for key, value in _plain(result).items() if key not in ("id", "path")}


def judge(episode: Any, profile: Any = None, verify: bool = True) -> Any:
    return _plain(verdict.judge(episode, profile, verify))


def check(path: Any, profile: Any = None, save: bool = False) -> Any:
    return _plain(_check(path, profile, save))


def save_qa(episode: Any, qa: Any) -> None:
    verdict.save_qa(episode, msgspec.convert(qa, QaResult))


def unreadable_qa(reason: str) -> dict[str, Any]:
    return _qa(CheckResult.unreadable("", "", *reason.rsplit("; ", 1)))


def unchecked_qa(reason: str) -> dict[str, Any]:
    return _qa(CheckResult.not_checked("", "", reason))
