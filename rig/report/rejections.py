"""Where the lost hours went. Each lost second has one cause."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from rig.report.groups import GroupedEpisode, group_by
from rig.report.stats import ratio


class Rejection(Struct):
    cause: str
    kind: str
    due_to: Literal["rig", "operator"]
    episodes: int
    hours: float
    share: float | None
    places: dict[str, int]
    """The episodes by rig and device, the most first."""
    commonest_place: str | None
    episodes_there: int
    remedy: str


def rejections(episodes: list[GroupedEpisode]) -> list[Rejection]:
    losses = [(episode.cause, episode) for episode in episodes if episode.cause]
    total_s, rows = sum(episode.lost_s for _, episode in losses), []
    for own in group_by(losses, lambda loss: (loss[0].title, loss[0].is_of_the_rig)).values():
        cause, lost_s = own[-1][0], sum(episode.lost_s for _, episode in own)
        places = Counter(" ".join(filter(None, (one.rig, cause.device))) for cause, one in own)
        ((place, count),) = places.most_common(1)
        ((remedy, _),) = Counter(cause.remedy for cause, _ in own).most_common(1)
        rows.append(
            Rejection(
                cause.title,
                cause.kind,
                due_to="rig" if cause.is_of_the_rig else "operator",
                episodes=len(own),
                hours=lost_s / 3600,
                share=ratio(lost_s, total_s),
                places=dict(places.most_common()),
                commonest_place=place or None,
                episodes_there=count,
                remedy=remedy,
            )
        )
    return sorted(rows, key=lambda row: (-row.hours, -row.episodes))
