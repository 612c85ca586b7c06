"""Recorded and usable hours, in all and for each day, rig, operator, task and source."""

from operator import attrgetter

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict

from rig.report.groups import KEYS, GroupedEpisode, days_before, group_by, last_weeks
from rig.report.stats import ratio

LEAST_YIELD = 0.7


class Totals(Struct, kw_only=True):
    episodes: int
    usable_episodes: int
    recorded_hours: float
    usable_hours: float
    awaiting_review_hours: float
    rollout_hours: float
    lost_hours: float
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


def totals(episodes: list[GroupedEpisode]) -> Totals:
    """What awaits review is no loss yet, and a rollout is no failed demonstration."""
    by_use = group_by(episodes, attrgetter("use"))
    usable_s = sum([episode.row.kept_s for episode in by_use["usable"]])
    lost_s = sum([episode.lost_s for episode in episodes])
    return Totals(
        episodes=len(episodes),
        usable_episodes=len(by_use["usable"]),
        recorded_hours=sum([episode.row.duration_s for episode in episodes]) / 3600,
        usable_hours=usable_s / 3600,
        awaiting_review_hours=sum(one.row.kept_s for one in by_use["awaiting review"]) / 3600,
        rollout_hours=sum(episode.row.duration_s for episode in by_use["rollout"]) / 3600,
        lost_hours=lost_s / 3600,
        yield_=ratio(usable_s, usable_s + lost_s) if by_use["usable"] or by_use["lost"] else None,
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
    by, recent = {}, last_weeks(episodes)
    for key in ("day", "week", *KEYS[1:]):
        groups = group_by(episodes, attrgetter(key)).items()
        rows = by[key] = [Group(**{key: name}, **asdict(totals(own))) for name, own in groups]
        if key in ("day", "week"):
            rows.sort(key=lambda row: getattr(row, key) or "")
            continue
        rows.sort(key=lambda row: -row.recorded_hours)
        lately = group_by(recent, attrgetter(key))
        for row in rows:
            row.last_week = totals(own) if (own := lately[getattr(row, key)]) else None
    return by
