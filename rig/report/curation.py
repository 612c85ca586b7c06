"""The ranking, the batches and their maps, as a page or as a section of the report."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import numpy as np

from rig.analysis.curation.batches import Batch
from rig.analysis.curation.episodes import from_rows
from rig.analysis.curation.landmarks import GRASP, START
from rig.analysis.curation.maps import PATHS, Map
from rig.analysis.curation.run import UNNAMED, CuratedTask, curate
from rig.catalog.listing import Listing
from rig.catalog.selection import Selection, select
from rig.jobs.mapper import Workers
from rig.quality.ranking.reasons import REMEDIES
from rig.quality.series import Floats
from rig.report.markup import Content, Markup, tag
from rig.report.page_parts import document, note_of, pair, table_of
from rig.report.tables import COUNT, TWO_PLACES, Column, Table

_MOST_RANKED, _MOST_MAPPED, _COLOURS, _MOST_OTHERS = 200, 12, 6, 200
_MARGIN = 18


class _Plane:
    """A frame around all of a map's points, with one scale for both axes."""

    def __init__(self, drawn: Map, width: int, height: int) -> None:
        points = np.concatenate([own.reshape(-1, 2) for own in drawn.by_batch.values()])
        self._size, self._axes = np.array([width, height]), drawn.axes
        self._middle = (points.min(axis=0) + points.max(axis=0)) / 2
        self._scale = ((self._size - 2 * _MARGIN) / np.maximum(np.ptp(points, axis=0), 0.2)).min()

    def _placed(self, points: Floats) -> list[list[float]]:
        placed = self._size / 2 + (points - self._middle) * self._scale * [1, -1]
        return list(placed.tolist())

    def dots(self, points: Floats, style: str, radius: float = 2.6) -> list[Markup]:
        return [tag("circle", cx=x, cy=y, r=radius, cls=style) for x, y in self._placed(points)]

    def path(self, points: Floats, style: str) -> Markup:
        corners = " ".join(f"{x:.0f},{y:.0f}" for x, y in self._placed(points))
        return tag("polyline", points=corners, cls=f"path {style}")

    def figure(self, title: str, marks: Content, caption: Content) -> Markup:
        (width, height), (across, up) = self._size.tolist(), self._axes
        labels = [
            tag("text", f"{across} →", x=width - 6, y=height - 5, text_anchor="end"),
            tag("text", f"↑ {up}", x=6, y=13),
        ]
        box = f"0 0 {width} {height}"
        picture = tag("svg", marks, labels, viewBox=box, role="img", aria_label=title, cls="map")
        return tag("figure", tag("h3", title), picture, tag("figcaption", caption))


def _key(name: str, style: str) -> Markup:
    return tag("span", tag("i", cls=style), name)


def _shown(task: CuratedTask, most: int) -> list[Batch]:
    """Returns the flagged batches first, then the largest."""
    batches = task.groups or [Batch(name=UNNAMED, episodes=len(task.episodes))]
    return sorted(batches, key=lambda batch: (not batch.flags, -batch.episodes))[:most]


def _points(task: CuratedTask, landmark: str) -> Iterator[Markup]:
    drawn = task.maps[landmark]
    plane, everyone = _Plane(drawn, 260, 200), np.concatenate(list(drawn.by_batch.values()))
    behind = plane.dots(everyone[:: 1 + len(everyone) // _MOST_OTHERS], "lost", 2)
    for batch in _shown(task, _MOST_MAPPED):
        spread = next((one for one in batch.spreads if one.of == landmark), None)
        caption: Content = f"spreads {spread.ratio:.0%} as far as is usual" if spread else None
        if spread and spread.is_narrow:
            remedy = next(one.remedy for one in batch.findings if landmark in one.text)
            caption = tag("b", "narrow", cls="amber"), ": ", caption, f". Next: {remedy}."
        own = plane.dots(
            drawn.by_batch[batch.name], "amber" if spread and spread.is_narrow else "s0"
        )
        title = f"{landmark.capitalize()}s" + f" of {batch.name}" * bool(task.groups)
        yield plane.figure(title, [behind, own], caption)


def _paths(task: CuratedTask, by: str | None) -> Markup:
    drawn = task.maps[PATHS]
    plane = _Plane(drawn, 528, 380)
    marks, keys, next_steps = list[Markup](), list[Markup](), list[Markup]()
    batches = _shown(task, _COLOURS)
    for colour, batch in reversed(list(enumerate(batches))):  # the flagged on top
        paths, style = drawn.by_batch[batch.name], f"s{colour}"
        marks += [plane.path(path, style) for path in paths]
        marks += plane.dots(paths[:, 0], "ink", 1.8)
        if task.groups:
            keys.insert(0, _key(batch.name, style))
        if batch.divergence and batch.divergence.is_divergent:
            marks += plane.dots(drawn.partings[batch.name], "ring", 4)
            finding = next(one for one in batch.findings if one.flag == "divergent")
            next_steps.append(note_of(f"{batch.name}: {finding.text}. Next: {finding.remedy}."))
    keys += [_key("start", "ink"), *[_key("where the paths part", "ring")] * bool(next_steps)]
    figure = plane.figure(f"Paths by {by}" if by else "Paths", marks, keys)
    return tag("div", figure, next_steps)


def _ranking(task: CuratedTask) -> Content:
    rows = [
        SimpleNamespace(
            id=episode.id,
            group=episode.group,
            score=episode.score,
            why="; ".join(f"{one.kind}: {one.text}" for one in episode.findings)
            or episode.weakness
            or "rare, so it is kept up" * episode.rare,
        )
        for episode in task.episodes[:_MOST_RANKED]
    ]
    columns = [Column("id", "episode"), Column("score", "score", TWO_PLACES), Column("why", "why")]
    columns[1:1] = [Column("group", "batch")] * bool(task.groups)
    more = len(task.episodes) - len(rows)
    return (
        table_of(Table("Ranking, the worst first", columns, rows)),
        note_of(f"and {more:,} better ones, which `rig curate --json` has") if more else None,
    )


def _next_steps(task: CuratedTask) -> Markup:
    rows = [
        SimpleNamespace(kind=kind, count=count, remedy=remedy)
        for kind, remedy in REMEDIES.items()
        if (count := sum(kind in episode.reasons for episode in task.episodes))
    ]
    columns = [
        Column("kind", "reason"),
        Column("count", "episodes", COUNT),
        Column("remedy", "next"),
    ]
    return table_of(Table("Reasons", columns, rows), "No episode was given a reason.")


def _batches(task: CuratedTask, by: str | None) -> Markup:
    rows = [
        SimpleNamespace(
            name=batch.name,
            episodes=batch.episodes,
            score=batch.score,
            flagged=", ".join(batch.flags) or None,
            found="; ".join(one.text for one in batch.findings) or batch.note,
            remedy="; ".join(one.remedy for one in batch.findings) or None,
        )
        for batch in task.groups
    ]
    columns = [
        Column("name", by or ""),
        Column("episodes", "episodes", COUNT),
        Column("score", "median score", TWO_PLACES),
        Column("flagged", "flags", level=lambda row: row.flagged and "amber"),
        Column("found", "found", blank=""),
        Column("remedy", "next", blank=""),
    ]
    return table_of(Table("Batches", columns, rows))


def _tasks(by: str | None, tasks: Sequence[CuratedTask]) -> Iterator[Content]:
    for task in tasks:
        if task.maps:
            title = f"{task.summary.name or '(no task)'}: {task.summary.episodes:,} episodes"
            yield tag("h3", title, cls="task"), _ranking(task), _batches(task, by)
            yield pair(_paths(task, by), _next_steps(task))
            for landmark in (START, GRASP):
                if landmark in task.maps:
                    yield tag("div", _points(task, landmark), cls="maps")
    if any(task.maps for task in tasks):
        yield note_of(
            "A map shows the two directions in which the states spread most, each named after its "
            "main column; grey is the whole task. Scores compare only within a task."
        )
    columns = [Column("name", "task"), Column("episodes", "episodes", COUNT), Column("note", "why")]
    yield table_of(Table("Not judged", columns, [t.summary for t in tasks if t.summary.note]))


def report_section(listing: Listing, selection: Selection, workers: Workers) -> Content:
    gathered = from_rows(select(listing.episodes, selection).candidates, workers)
    curation, tasks = curate(gathered, draw=True)
    unread = f"Unreadable episodes, which `rig curate` names: {len(curation.unread):,}."
    return [*_tasks(curation.by, tasks), curation.unread and note_of(unread)] if tasks else None


def curation_page(path: str, by: str | None, tasks: Sequence[CuratedTask]) -> str:
    section = tag("section", _tasks(by, tasks), id="curation")
    return document(
        "Curation", tag("main", tag("h1", "Curation"), tag("p", path, cls="note"), section)
    )
