"""`rig check`: the monitor's rules on stored episodes."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from rig.cli.shared import json_option, print_findings, print_json, print_table, say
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
@click.argument("path", type=click.Path(path_type=Path))
def check(as_json: bool, config: Path | None, save: bool, path: Path) -> None:
    """Verify and judge an episode, or every episode in a folder."""
    from rig.episode.folder import find_episodes
    from rig.quality import judge

    profile = None
    if config:
        from rig.config import load_config

        profile = load_config(config).sections.quality
    if not (paths := find_episodes(path)):
        raise RigError(f"there are no episodes in {path}")
    results = [judge.check(episode, profile, save) for episode in paths]
    results.sort(key=lambda result: result.get("start_ns", 0))
    print_json(results) if as_json else _print_results(results)


def _print_results(results: list[dict[str, Any]]) -> None:
    for result in results:
        score = (result.get("score") or {}).get("value")
        print_table(
            [(result["id"], result["verdict"], "" if score is None else f"score {score:.2f}")]
        )
        print_findings(result["findings"])
        if len(results) == 1:
            _print_details(result)
        elif unknown := sorted({it["check"] for it in result["unknown"]}):
            say(f"  unknown: {', '.join(unknown)}")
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
    print_table(rows, indent="  ")
