"""Drift over the days, as bars of text."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rig.daemon.calibration.records import Entry
from rig.daemon.calibration.state import worst

_COLUMNS = 18  # the failure limit lies at two thirds
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def _bar(value: float, warn: float, fail: float) -> str:
    per_column = 1.5 * fail / _COLUMNS
    eighths = min(8 * _COLUMNS, max(1, round(8 * value / per_column)))
    cells = [_EIGHTHS[min(8, max(0, eighths - 8 * column))] for column in range(_COLUMNS)]
    for limit, mark in ((warn, "┊"), (fail, "│")):
        if cells[column := round(limit / per_column)] == " ":
            cells[column] = mark
    return "".join(cells)


def history_rows(checks: Sequence[Entry]) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
    """For each camera, a row for each day with that day's largest drift."""
    days: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for check in checks:
        day = time.strftime("%Y-%m-%d", time.localtime(check["t_ns"] / 1e9))
        for name, result in check["cameras"].items():
            days[f"{name} of {check['rig']}"][day].append(result | {"trigger": check["trigger"]})
    limits = checks[-1]["limits"]
    for name, by_day in days.items():
        rows = []
        for day, results in by_day.items():
            measured = [it for it in results if it["verdict"] != "inconclusive"]
            cells = [day]
            for key, unit in (("displacement_mm", "mm"), ("rotation_deg", "deg")):
                most = max((it[key] for it in measured), default=None)
                bounds = limits[f"warn_{unit}"], limits[f"fail_{unit}"]
                cells += ["", ""] if most is None else [f"{most:5.2f} {unit}", _bar(most, *bounds)]
            notes = ["board moved"] * any(it["moved"] == "board" for it in measured)
            notes += ["baseline"] * any(it["trigger"] == "baseline" for it in measured)
            rows.append((*cells, worst(measured), ", ".join(notes)))
        yield name, rows
