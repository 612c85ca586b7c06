"""Which scenes each task has, and how many of its takes fail or recover."""

import itertools
from collections import Counter, defaultdict

from rig.report.groups import Row, Take
from rig.report.stats import ratio

THIN_SHARE = 0.5
"""Of the mean count of a task's cells."""


def _cells(factors: dict[str, list[str]], usable: list[Take]) -> list[Row]:
    if not (factors and all(factors.values())):
        return []
    filled = Counter(tuple(map(take.entry.cell.get, factors)) for take in usable)
    counts = {values: filled[values] for values in itertools.product(*factors.values())}
    least = max(1, THIN_SHARE * sum(counts.values()) / len(counts))
    return [
        {"cell": dict(zip(factors, values, strict=True)), "usable": count, "thin": count < least}
        for values, count in counts.items()
    ]


def _mix(takes: list[Take]) -> Row:
    entries = [take.entry for take in takes]
    kept = [it for it in entries if not it.status.discarded]
    usable = [take.entry for take in takes if take.use == "usable"]
    failures = sum(it.status.outcome == "failure" for it in kept)
    labelled = sum(it.status.outcome is not None for it in kept)
    recoveries = sum(bool(it.recovery or it.status.recoveries) for it in usable)
    return {
        "usable": len(usable),
        "with_outcome": labelled,
        "failures": failures,
        "failure_share": ratio(failures, labelled),
        "recoveries": recoveries,
        "recovery_share": ratio(recoveries, len(usable)),
    }


def coverage(takes: list[Take]) -> Row:
    """Of demonstrations, as the operator's count is: a policy's take fills no cell."""
    shown = [take for take in takes if take.source != "policy"]
    tasks = defaultdict(list)
    for take in shown:
        tasks[take.task].append(take)
    rows: list[Row] = []
    for task, own in tasks.items():
        plans = (it.entry for it in reversed(own) if it.entry.coverage or it.entry.target)
        plan = next(plans, own[-1].entry)
        factors = plan.coverage
        usable = [take for take in own if take.use == "usable"]
        cells = _cells(factors, usable)
        outside = len(usable) - sum(cell["usable"] for cell in cells) if cells else None
        thin = sum(it["thin"] for it in cells) if cells else None
        rows.append(
            {"task": task, "target": plan.target, **_mix(own), "factors": factors}
            | {"thin_cells": thin, "in_no_cell": outside, "cells": cells}
        )
    return _mix(shown) | {"by_task": sorted(rows, key=lambda row: -row["usable"])}
