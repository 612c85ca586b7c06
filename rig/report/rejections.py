"""Where the lost hours went. Each lost second has one cause."""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct

from rig.catalog.rubric import RUBRIC
from rig.catalog.status import Exclusion
from rig.report.groups import GroupedEpisode, group_by
from rig.report.stats import ratio
from rig.streams import device_of


class Rejection(Struct):
    cause: str
    kind: str
    episodes: int
    hours: float
    share: float | None
    commonest_place: str | None
    episodes_there: int
    remedy: str


class Cause(NamedTuple):
    kind: str
    title: str
    remedy: str
    device: str | None = None


_TRIMMED = Cause("trim", "Ends trimmed in review", "start and stop each take closer to the action")
_CAUSES = {  # the nearest to the root first: a take that fails a check is often discarded
    Exclusion.DAMAGED: Cause("check", "Damaged on the disk", "restore the episode from a copy"),
    Exclusion.INTERRUPTED: Cause(
        "interrupted",
        "Interrupted before the stop",
        "check the PC's power and disk space; the daemon's log says what ended each take",
    ),
    Exclusion.FAILED_CHECKS: Cause("check", "Failed the checks", "`rig check` names the fault"),
    Exclusion.REJECTED: Cause(
        "review", "Rejected with no reason given", "choose the reason in `rig review`"
    ),
    Exclusion.FAILURE: Cause("outcome", "Outcome was failure", RUBRIC["incomplete"].remedy),
    Exclusion.DISCARDED: Cause(
        "discarded",
        "Discarded by the operator",
        "ask what goes wrong; for false starts, move the pedal clear of the resting foot",
    ),
}


def cause_of(episode: GroupedEpisode) -> Cause:
    if episode.use != "lost":
        return _TRIMMED
    row, exclusions = episode.row, episode.exclusions
    if Exclusion.REJECTED in exclusions and (reason := RUBRIC.get(row.status.reason or "")):
        return Cause("review", *reason)
    exclusion = next(exclusion for exclusion in _CAUSES if exclusion in exclusions)
    failed = next((finding for finding in row.findings if finding.severity == "fail"), None)
    if exclusion == Exclusion.FAILED_CHECKS and failed:
        title = failed.check if failed.cause in failed.check else f"{failed.check} ({failed.cause})"
        return Cause("check", title, failed.remedy, next(map(device_of, failed.streams), None))
    return _CAUSES[exclusion]


def rejections(episodes: list[GroupedEpisode]) -> list[Rejection]:
    losses = [(cause_of(one), one) for one in episodes if one.use == "lost" or one.lost_s > 0]
    total_s, rows = sum(episode.lost_s for _, episode in losses), []
    for (kind, title), own in group_by(losses, lambda loss: loss[0][:2]).items():
        lost_s = sum(episode.lost_s for _, episode in own)
        places = Counter(" ".join(filter(None, (one.rig, cause.device))) for cause, one in own)
        ((place, count),) = places.most_common(1)
        ((remedy, _),) = Counter(cause.remedy for cause, _ in own).most_common(1)
        figures = len(own), lost_s / 3600, ratio(lost_s, total_s)
        rows.append(Rejection(title, kind, *figures, place or None, count, remedy))
    return sorted(rows, key=lambda row: (-row.hours, -row.episodes))
