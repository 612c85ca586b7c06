"""`rig import`. It needs no running rig, and does not disturb one."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from rig.cli.batch import SOME_FAILED, jobs_option, scheduler_option, source_rate_option, working
from rig.cli.shared import json_option, print_json, print_table, say


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--data", required=True, metavar="DIR", type=Path, help="The data folder to add to.")
@source_rate_option
@jobs_option
@scheduler_option
@json_option
def import_(
    source: Path,
    data: Path,
    rate: float | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Add another recorder's data as episodes, and judge them.

    SOURCE is a LeRobot, ALOHA, Diffusion Policy or ROS recording, or a folder of them. The exit
    status is 3 if some episodes could not be read, and 1 if none could.
    """
    from rig.exchange.imports.job import import_source

    with working("importing", jobs, scheduler) as workers:
        summary = import_source(source, data, rate, workers)
    (print_json if as_json else _print_summary)(summary)
    for it in summary["episodes"]:
        if it["status"] == "failed":
            say(f"rig: {it['source']} was not imported: {it['reason']}", err=True)
    if summary["failed"]:
        sys.exit(SOME_FAILED if summary["imported"] or summary["present"] else 1)


def _print_summary(summary: dict[str, Any]) -> None:
    episodes = [it for it in summary["episodes"] if it["status"] != "failed"]
    print_table(
        (it["source"], it["status"], it["id"], f"{it['duration_s']:.1f} s", it["verdict"])
        for it in episodes
    )
    rows = [("missing", lack) for lack in summary["missing"]]
    for label, key in (("missing", "missing"), ("note", "notes")):
        for text, count in Counter(text for it in episodes for text in it[key]).items():
            first = next(it["source"] for it in episodes if text in it[key])
            which = f"{first} and {count - 1} more" if count > 1 else first
            rows.append((label, text if count == len(episodes) else f"{which}: {text}"))
    print_table(rows)
    say("{imported} imported to {data}, {present} there already, {failed} failed".format(**summary))
    if any(it["verdict"] != "pass" for it in episodes):
        say(f"`rig check {summary['data']}` gives the findings")
