"""`rig check`: the monitor's rules on stored episodes, ours or another recorder's."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rig.cli.batch import SOME_FAILED, jobs_option, scheduler_option, source_rate_option, working
from rig.cli.description import description_options
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_findings, print_json, print_table, say
from rig.errors import RigError

if TYPE_CHECKING:
    from rig.catalog.selection import Selection
    from rig.exchange.imports.description import Description
    from rig.quality.check import CheckResult

_MEASURES = {
    "lag_ms": ("lag", "{:+.0f} ± {:.0f} ms after the joints"),
    "pooled_lag_ms": ("lag", "{:+.0f} ms after the joints, with the takes around it"),
    "servo_ms": ("servo", "followed after {:.0f} ms"),
    "repeated_percent": ("repeats", "{:.0f}% of its frames"),
}


@click.command()
@json_option
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Judge by this config's [quality] limits, not those that each take was recorded with.",
)
@click.option("--save", is_flag=True, help="Store the results as the episodes' verdicts.")
@selection_options
@source_rate_option
@description_options(with_labels=False)
@jobs_option
@scheduler_option
@click.argument("path", type=click.Path(path_type=Path))
def check(
    as_json: bool,
    config: Path | None,
    save: bool,
    selection: Selection,
    rate: float | None,
    description: Description,
    jobs: int | None,
    scheduler: str | None,
    path: Path,
) -> None:
    """Verify and judge episodes, or another recorder's data.

    PATH is an episode, a folder, s3://bucket/prefix, or whatever `rig import` reads. The exit
    status is 3 if some episodes could not be checked.
    """

    from rig.catalog.listing import list_episodes
    from rig.catalog.scan import Scan, scan
    from rig.catalog.selection import Selection, select
    from rig.exchange.imports.description import UNDESCRIBED
    from rig.quality.check import check_episodes
    from rig.storage.location import locate

    profile = None
    if config:
        from rig.config import load_config

        profile = load_config(config).sections.quality
    missing: list[str] = []
    place, selects = locate(path), selection != Selection()
    with working("checking", jobs, scheduler) as workers:
        paths, closed = Scan({}, []) if isinstance(place, Path) and place.is_file() else scan(place)
        if paths and description != UNDESCRIBED:
            raise RigError(
                f"{path} holds episodes, which state their own streams and units",
                "give those options to `rig import`, or with another recorder's data",
            )
        if paths:
            chosen = list(paths)  # with those that are too damaged to be listed
            if selects:
                rows = select(list_episodes(place).episodes, selection).matching
                chosen = [copy for row in rows for copy in (row.path, *row.copies)]
            results = check_episodes(sorted(map(locate, chosen)), profile, save, workers)
        elif not isinstance(place, Path):
            raise RigError(f"there is no whole episode in {place}; `rig sync` uploads them")
        elif save or selects:
            raise RigError(
                f"there are no episodes in {path} to {'save verdicts in' if save else 'select'}; "
                "`rig import` adds other recorders' data, and judges it"
            )
        else:
            from rig.exchange.imports.job import check_source

            results, missing = check_source(path, profile, rate, workers, description)
    print_json(results) if as_json else _print_results(results)
    skipped = [damage.reason for damage in closed]
    skipped += [f"{one.id} was not checked: {one.unchecked}" for one in results if one.unchecked]
    for line in (*missing, *skipped):
        say(f"rig: {line}", err=True)
    sys.exit(SOME_FAILED if skipped else 0)


def _print_results(results: list[CheckResult]) -> None:
    for result in results:
        score = result.score and result.score.value
        print_table([(result.id, result.verdict, "" if score is None else f"score {score:.2f}")])
        print_findings(result.findings)
        if len(results) == 1:
            _print_details(result)
        elif checks := sorted({unknown.check for unknown in result.unknown}):
            say(f"  unknown: {', '.join(checks)}")
    said = {finding.text for result in results for finding in result.findings}
    notes = dict.fromkeys(note for result in results for note in result.notes or ())
    print_table(("note", note) for note in notes if note not in said)
    if len(results) != 1:
        counts = Counter(result.verdict for result in results)
        say(f"{counts['pass']} pass, {counts['review']} review, {counts['fail']} fail")


def _print_details(result: CheckResult) -> None:
    reasons: dict[tuple[str, str], list[str]] = {}
    for unknown in result.unknown:
        reasons.setdefault((unknown.check, unknown.reason), []).extend(unknown.streams)
    rows = [
        ("unknown", check, f"{', '.join(streams)}: {reason}" if streams else reason)
        for (check, reason), streams in reasons.items()
    ]
    for key, (title, text) in _MEASURES.items():
        for name, value in result.measures.get(key, {}).items():
            error_ms = result.measures.get("lag_error_ms", {}).get(name)
            rows.append(("measured", title, f"{name}: {text.format(value, error_ms)}"))
    print_table(rows, indent="  ")
