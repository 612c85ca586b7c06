"""Builds reports in this process, and looks into them."""

import json

from msgspec import to_builtins

from rig.catalog.listing import list_episodes
from rig.catalog.selection import Selection
from rig.report.build import build_report
from rig.report.page import to_html
from rig.report.tables import tables, to_csv
from rig.report.terminal import to_text
from tests.support.collection import (
    finding,
)

LOST = {
    "verdict": "fail",
    "findings": [finding("dropped_frames", "lost", "wrist/color", "replug", "fail")],
}


def built(folder, **options):
    return build_report(folder, list_episodes(folder), Selection.of(**options))


def report_of(folder, **options):
    """Returns the report as JSON, once every form has been able to show it."""
    report = built(folder, **options)
    assert to_text(report) and to_html(report) and all(map(to_csv, tables(report).values()))
    return json.loads(json.dumps(to_builtins(report), allow_nan=False))


def flagged(report, topic):
    return [(it["level"], it["text"]) for it in report["flags"] if it["topic"] == topic]
