"""`rig check`: the monitor's rules on stored episodes, ours or another recorder's."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click
import msgspec

from rig.cli.batch import SOME_FAILED, jobs_option, scheduler_option, source_rate_option, working
from rig.cli.shared import json_option, print_findings, print_json, print_table, say
from rig.episode.qa import StoredFinding
from rig.errors import RigError


@click.command()
@json_option
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Judge by this config's [quality] limits, not those that each take was recorded with.",
)
@click.option("--save", is_flag=True, help="Store the results as the episodes' verdicts.")
@source_rate_option
@jobs_option
@scheduler_option
@click.argument("path", type=click.Path(path_type=Path))
def check(
    as_json: bool,
    config: Path | None,
    save: bool,
    rate: float | None,
    jobs: int | None,
    scheduler: str | None,
    path: Path,
) -> None:
    """Verify and judge episodes, or another recorder's data.

    PATH is an episode, a folder, s3://bucket/prefix, or whatever `rig import` reads. The exit
    status is 3 if some episodes could not be checked.
    """
    from rig.catalog.scan import Scan, scan
    from rig.exchange.imports.job import check_episodes, check_source
    from rig.storage.location import locate

    profile = None
    if config:
        from rig.config import load_config

        profile = load_config(config).sections.quality
    missing: list[str] = []
    place = locate(path)
    with working("checking", jobs, scheduler) as workers:
        found = Scan({}, []) if isinstance(place, Path) and place.is_file() else scan(place)
        if paths := sorted(map(locate, found.versions)):
            results = check_episodes(paths, profile, save, workers)
        elif not isinstance(place, Path):
            raise RigError(f"there is no whole episode in {place}; `rig sync` uploads them")
        elif save:
            raise RigError(
                f"there are no episodes in {path} to save verdicts in; "
                "`rig import` adds other recorders' data, and judges it"
            )
        else:
            results, missing = check_source(path, profile, rate, workers)
    print_json(results) if as_json else _print_results(results)
    skipped = [it.reason for it in found.closed]
    skipped += [
        f"{it['id']} was not checked: {it['unchecked']}" for it in results if "unchecked" in it
    ]
    for line in (*missing, *skipped):
        say(f"rig: {line}", err=True)
    sys.exit(SOME_FAILED if skipped else 0)


def _print_results(results: list[dict[str, Any]]) -> None:
    for result in results:
        score = (result.get("score") or {}).get("value")
        print_table(
            [(result["id"], result["verdict"], "" if score is None else f"score {score:.2f}")]
        )
        print_findings(msgspec.convert(result["findings"], list[StoredFinding]))
        if len(results) == 1:
            _print_details(result)
        elif unknown := sorted({it["check"] for it in result["unknown"]}):
            say(f"  unknown: {', '.join(unknown)}")
    notes = dict.fromkeys(note for result in results for note in result.get("notes", ()))
    print_table(("note", note) for note in notes)
    if len(results) > 1:
        counts = Counter(result["verdict"] for result in results)
        say(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("pass", "review", "fail")))


def _print_details(result: dict[str, Any]) -> None:
    reasons: dict[tuple[str, str], list[str]] = {}
    for it in result["unknown"]:
        reasons.setdefault((it["check"], it["reason"]), []).extend(it["streams"])
    rows = [
        ("unknown", check, f"{', '.join(streams)}: {reason}" if streams else reason)
        for (check, reason), streams in reasons.items()
    ]
    measures = result.get("measures", {})
    for name, lag_ms in measures.get("lag_ms", {}).items():
        text = f"{name}: {lag_ms:+.0f} ± {measures['lag_error_ms'][name]:.0f} ms after the joints"
        rows.append(("measured", "lag", text))
    for name, lag_ms in measures.get("servo_ms", {}).items():
        rows.append(("measured", "servo", f"{name}: followed after {lag_ms:.0f} ms"))
    for name, percent in measures.get("repeated_percent", {}).items():
        rows.append(("measured", "repeats", f"{name}: {percent:.0f}% of its frames"))
    print_table(rows, indent="  ")
