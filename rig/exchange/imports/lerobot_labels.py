"""What a LeRobot episode's rows say of it: tasks, subtasks, interventions and success."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rig.episode.labels import INTERVENTION, INTERVENTION_END
from rig.errors import RigError
from rig.exchange import lerobot_tables as tables
from rig.exchange.imports.lerobot_pictures import Rows
from rig.exchange.imports.take import Mark, Take, ranges, text_of
from rig.exchange.inside import inside
from rig.exchange.lerobot_source import whole_number

_SUCCESS = re.compile(r"(.*\.)?((is|episode)_)?success(ful)?")
_INTERVENTION = re.compile(r"(.*\.)?(is_)?intervention")
_INSTRUCTION = re.compile(r"(.*\.)?(task|prompt|(language_)?instruction|task_description)")
_MAX_CHANGES = 1000


class _Texts(NamedTuple):
    """A table of tasks or subtasks."""

    by_index: dict[int, str]
    by_place: list[str]


def _texts(root: Path, kind: str, is_v3: bool) -> _Texts:
    names = f"meta/{kind}s.parquet", f"meta/{kind}s.jsonl"
    for name in names if is_v3 else names[::-1]:
        if (path := inside(root, name)).exists():
            return _read_texts(path, kind, path.stat().st_mtime_ns)
    return _Texts({}, [])


@lru_cache(maxsize=4)
def _read_texts(path: Path, kind: str, changed_ns: int) -> _Texts:
    """Cached, as each of 100,000 episodes may have its own task."""
    texts = _Texts({}, [])
    for place, row in enumerate(tables.read_records(path)):
        # In Parquet the text is the index of a pandas table, under whatever name that had.
        candidates = row.get(kind), row.get("__index_level_0__"), *row.values()
        text = next((value for value in candidates if isinstance(value, str)), "")
        index = whole_number(row.get(f"{kind}_index"))
        texts.by_index[place if index is None else index] = text
        texts.by_place.extend([text] if path.suffix == ".parquet" else [])
    return texts


def _looked_up(take: Take, rows: Rows, key: str, kind: str) -> list[str] | None:
    """Returns each row's text, by a column of indices."""
    if key not in rows.table.column_names:
        return None
    if (indices := tables.whole_numbers(rows.table[key])) is None:
        return None
    texts, found = _texts(rows.dataset.root, kind, rows.dataset.is_v3), {}
    for index in np.unique(indices).tolist():
        # LeRobot v3.0 takes the row at that place, whatever index the row itself has.
        placed = texts.by_place[index] if 0 <= index < len(texts.by_place) else None
        found[index] = placed or texts.by_index.get(index, "")
        if placed and texts.by_index.get(index, placed) != placed:
            take.inconsistent(
                f"meta/{kind}s is out of order: LeRobot gives its rows {placed!r}, as is kept, "
                f"and their {key} names {texts.by_index[index]!r}"
            )
    unlisted = [index for index in found if index not in texts.by_index and not found[index]]
    if unlisted and kind == "task":
        take.missing.append(f"meta/tasks lacks the {key} of its rows: {ranges(unlisted)}")
    return [found[index] for index in indices.tolist()]


def strings_of(column: tables.Table) -> list[str] | None:
    """Returns each row's text, if that is what the column holds."""
    if not re.fullmatch(r"(\w*list<\w+: )?(large_)?string.*", str(column.type)):
        return None
    cells = column.to_pylist()
    return ["; ".join(map(text_of, cell if isinstance(cell, list) else [cell])) for cell in cells]


def add_labels(take: Take, rows: Rows) -> set[str]:
    """Returns the columns that have become labels, and are no streams."""
    used = {"task_index", "subtask_index"}
    with take.reading("its task"):
        used |= _add_tasks(take, rows)
    with take.reading("its subtasks"):
        if not take.phases:
            _add_phases(take, rows, _looked_up(take, rows, "subtask_index", "subtask") or [])
        if not take.phases and "language_persistent" in rows.table.column_names:
            _add_language_subtasks(take, rows)
    for key, value in rows.where.entry.items():
        if _SUCCESS.fullmatch(key) and value in (True, False, "success", "failure"):
            take.outcome = "success" if value in (True, "success") else "failure"
    for key in rows.table.column_names:
        is_success, is_intervention = _SUCCESS.fullmatch(key), _INTERVENTION.fullmatch(key)
        if (is_success or is_intervention) and (
            flags := tables.scalars(rows.table[key])
        ) is not None:
            if is_intervention:
                _add_interventions(take, rows, flags > 0)
            elif (flags > 0).any():  # all false may only mean never filled in
                take.outcome = "success"
    return used


def _add_tasks(take: Take, rows: Rows) -> set[str]:
    said = rows.where.entry.get("tasks")
    listed = [
        text for task in (said if isinstance(said, list) else [said]) if (text := text_of(task))
    ]
    take.set_task("; ".join(listed))
    by_row, used = _looked_up(take, rows, "task_index", "task"), set()
    for key in rows.table.column_names:
        texts = strings_of(rows.table[key])
        if texts is None and key.startswith("annotation."):  # GR00T's: indices of tasks
            with suppress(RigError):
                texts = _looked_up(Take(0), rows, key, "task")
        if texts and any(texts) and _INSTRUCTION.fullmatch(key) and not any(by_row or ()):
            by_row = texts
        if texts and any(texts) and (texts == by_row or len(set(texts)) == 1):
            used.add(key)
            take.tags |= {} if texts == by_row else {key: texts[0]}
    if by_row and (tasks := [task for task in dict.fromkeys(by_row) if task]):
        take.set_task("; ".join(tasks))
        if listed and not set(map(str.strip, tasks)) <= set(listed):
            take.overruled(f"its rows say {tasks!r:.200}, and it is listed with {listed!r:.200}")
        if len(tasks) > 1:
            _add_phases(take, rows, by_row)
            take.phases_are_tasks = bool(take.phases)
    return used


def _add_phases(take: Take, rows: Rows, by_row: Sequence[str]) -> None:
    runs = [
        (name, next(places)) for name, places in groupby(range(len(by_row)), by_row.__getitem__)
    ]
    if len(runs) > _MAX_CHANGES:
        take.inconsistent(
            f"its task changes {len(runs) - 1} times, so the rows' tasks are not kept"
        )
        return
    take.marks += [Mark(name, int(rows.timing.t_ns[row])) for name, row in runs if name]
    take.phases = [name for name in dict.fromkeys(by_row) if name]


def _add_language_subtasks(take: Take, rows: Rows) -> None:
    """Each row repeats the episode's list of texts, each with the time from which it holds."""
    by_row, listed = (
        np.full(len(rows.times_s), "", object),
        rows.table["language_persistent"][0].as_py(),
    )
    subtasks = [
        (said["timestamp"], text_of(said.get("content")))
        for said in (listed if isinstance(listed, list) else ())
        if isinstance(said, dict) and said.get("style") == "subtask"
        if isinstance(said.get("timestamp"), float)
    ]
    for from_s, text in sorted(subtasks):
        by_row[rows.times_s >= from_s] = text
    _add_phases(take, rows, by_row.tolist())


def _add_interventions(take: Take, rows: Rows, is_human: np.typing.NDArray[np.bool_]) -> None:
    t_ns = rows.timing.t_ns
    edges_ns = np.append(t_ns, t_ns[-1] + int(1e9 / take.rate_hz) - 1)
    changes = np.flatnonzero(np.diff(is_human, prepend=False, append=False))
    if len(changes) > _MAX_CHANGES:
        take.notes.append(f"its {len(changes) // 2} interventions are too many to be marked")
        return
    labels = INTERVENTION, INTERVENTION_END
    take.marks += [Mark(labels[at % 2], int(edges_ns[row])) for at, row in enumerate(changes)]
