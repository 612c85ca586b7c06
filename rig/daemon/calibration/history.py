"""Drift over the days, as bars of text."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rig.calibration.results import CameraResult, worst
from rig.daemon.calibration.records import Check

_COLUMNS = 18  # the failure limit lies at two thirds
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def _cells(values: list[float], unit: str, warn: float, fail: float) -> list[str]:
    """Returns the largest value, and its bar."""
    if not values:
        return ["", ""]
    value, per_column = max(values), 1.5 * fail / _COLUMNS
    eighths = min(8 * _COLUMNS, max(1, round(8 * value / per_column)))
    cells = [_EIGHTHS[min(8, max(0, eighths - 8 * column))] for column in range(_COLUMNS)]
    for limit, mark in ((warn, "┊"), (fail, "│")):
        if cells[column := round(limit / per_column)] == " ":
            cells[column] = mark
    return [f"{value:5.2f} {unit}", "".join(cells)]


def history_rows(checks: Sequence[Check]) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
    """Yields each camera with its rows: one a day, with that day's largest drift."""
    days: dict[str, dict[str, list[CameraResult]]] = defaultdict(lambda: defaultdict(list))
    baselines = set()
    for check in checks:
        day = time.strftime("%Y-%m-%d", time.localtime(check.t_ns / 1e9))
        for camera, result in check.cameras.items():
            conclusive = days[name := f"{camera} of {check.rig}"][day]
            if result.verdict != "inconclusive":
                conclusive.append(result)
                if check.trigger == "baseline":
                    baselines.add((name, day))
    limits = checks[-1].limits
    for name, by_day in days.items():
        rows = []
        for day, results in by_day.items():
            mm = [result.displacement_mm or 0 for result in results]
            degrees = [result.rotation_deg or 0 for result in results]
            cells = _cells(mm, "mm", limits.warn_mm, limits.fail_mm)
            cells += _cells(degrees, "deg", limits.warn_deg, limits.fail_deg)
            notes = ["board moved"] * any(result.moved == "board" for result in results)
            notes += ["baseline"] * ((name, day) in baselines)
            verdict = worst(result.verdict for result in results)
            rows.append((day, *cells, verdict, ", ".join(notes)))
        yield name, rows
