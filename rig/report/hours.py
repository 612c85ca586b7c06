"""Recorded and usable hours, in all and for each day, rig, operator, task and source."""

from operator import attrgetter

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict

from rig.report.groups import KEYS, GroupedEpisode, days_before, group_by, last_weeks
from rig.report.rejections import Rejection, rejections
from rig.report.stats import ratio

LEAST_YIELD = 0.7


class Totals(Struct, kw_only=True):
    episodes: int
    usable_episodes: int
    judged_episodes: int
    """Those that the yield is of."""
    imported_episodes: int
    recorded_hours: float
    usable_hours: float
    awaiting_review_hours: float
    rollout_hours: float
    lost_hours: float
    rig_fault_hours: float
    """The part of the lost hours that is due to the rig."""
    yield_: float | None = field(name="yield")

    @property
    def is_low(self) -> bool:
        return self.yield_ is not None and self.yield_ < LEAST_YIELD - 1e-9


class LastWeek(Totals):
    first_day: str
    last_day: str


class Group(Totals):
    """The totals of the episodes that share the names that are set."""

    day: str | UnsetType | None = UNSET
    week: str | UnsetType | None = UNSET
    rig: str | UnsetType | None = UNSET
    operator: str | UnsetType | None = UNSET
    task: str | UnsetType | None = UNSET
    source: str | UnsetType | None = UNSET
    last_week: Totals | UnsetType | None = UNSET
    causes: list[Rejection] | UnsetType = UNSET
    """Of an operator's lost hours."""


def totals(episodes: list[GroupedEpisode], of_an_operator: bool = False) -> Totals:
    """What awaits review is no loss yet, and a rollout is no failed demonstration.

    Nor is an operator's yield lowered by the faults of the rig.
    """
    by_use = group_by(episodes, attrgetter("use"))
    usable_s = sum([episode.row.kept_s for episode in by_use["usable"]])
    losses = [episode for episode in episodes if episode.cause]
    of_the_rig = [episode for episode in losses if episode.is_lost_to_the_rig]
    excused = of_the_rig if of_an_operator else []
    judged = len(by_use["usable"]) + len(by_use["lost"]) - len(excused)
    lost_s, rig_s, excused_s = (
        sum(one.lost_s for one in own) for own in (losses, of_the_rig, excused)
    )
    return Totals(
        episodes=len(episodes),
        usable_episodes=len(by_use["usable"]),
        judged_episodes=judged,
        imported_episodes=sum([episode.row.origin == "imported" for episode in episodes]),
        recorded_hours=sum([episode.row.duration_s for episode in episodes]) / 3600,
        usable_hours=usable_s / 3600,
        awaiting_review_hours=sum(one.row.kept_s for one in by_use["awaiting review"]) / 3600,
        rollout_hours=sum(episode.row.duration_s for episode in by_use["rollout"]) / 3600,
        lost_hours=lost_s / 3600,
        rig_fault_hours=rig_s / 3600,
        yield_=ratio(usable_s, usable_s + (lost_s - excused_s)) if judged else None,
    )


def last_week(episodes: list[GroupedEpisode]) -> LastWeek | None:
    if not (recent := last_weeks(episodes)):
        return None
    last_day = str(recent[-1].day)
    return LastWeek(days_before(last_day, 6), last_day, **asdict(totals(recent)))


def finest_groups(episodes: list[GroupedEpisode]) -> list[Group]:
    """Returns a row for each day, rig, operator, task and source that occur together."""
    return [
        Group(**dict(zip(KEYS, names, strict=True)), **asdict(totals(own)))
        for names, own in group_by(episodes, attrgetter(*KEYS)).items()
    ]


def groups_by_key(episodes: list[GroupedEpisode]) -> dict[str, list[Group]]:
    by: dict[str, list[Group]] = {}
    for key in ("day", "week"):
        groups = sorted(group_by(episodes, attrgetter(key)).items(), key=lambda pair: pair[0] or "")
        by[key] = [Group(**{key: name}, **asdict(totals(own))) for name, own in groups]
    recent = last_weeks(episodes)
    for key in KEYS[1:]:
        by[key], lately, is_operator = [], group_by(recent, attrgetter(key)), key == "operator"
        for name, own in group_by(episodes, attrgetter(key)).items():
            row = Group(**{key: name}, **asdict(totals(own, is_operator)))
            row.last_week = totals(lately[name], is_operator) if lately[name] else None
            row.causes = rejections(own) if is_operator else UNSET
            by[key].append(row)
        by[key].sort(key=lambda row: -row.recorded_hours)
    return by
