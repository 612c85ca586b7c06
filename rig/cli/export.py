"""`rig export`. It needs no running rig."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rig.cli.batch import SOME_FAILED, jobs_option, scheduler_option, working
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_json, print_table, say
from rig.exchange.export.options import FORMATS, NEXT_STATE, Options

if TYPE_CHECKING:
    from rig.catalog.selection import Selection
    from rig.exchange.export.manifest import Summary


def _size(text: str) -> tuple[int, int]:
    from rig.streams import MAX_SIDE_PX

    found = re.fullmatch(r"\s*(\d+)\s*[x\u00d7,]\s*(\d+)\s*", text, re.IGNORECASE)
    if not found or any(int(n) % 2 or not 2 <= int(n) <= MAX_SIDE_PX for n in found.groups()):
        raise ValueError(f"give an even width and height up to {MAX_SIDE_PX}, such as 320x240")
    return int(found[1]), int(found[2])


def _rate(text: str) -> float:
    if not re.fullmatch(r"\d+([.,]\d+)?", text) or not float(text.replace(",", ".")):
        raise ValueError("give the steps a second, such as 10")
    return float(text.replace(",", "."))


def _many(name: str, metavar: str, text: str) -> Callable[[Any], Any]:
    return click.option(name, multiple=True, metavar=metavar, help=text)


def _split(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for word in words for name in word.replace(",", " ").split())


@click.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS), False),
    help="Default: that of --like or --append.",
)
@click.option("--out", required=True, metavar="DIR", help="A new folder.")
@selection_options
@click.option("--rate", type=_rate, metavar="HZ", help="Default: as recorded.")
@click.option("--size", type=_size, metavar="WxH", help="Of all images. Default: as recorded.")
@_many("--stream", "NAME", "Only these streams or devices.")
@_many("--state", "STREAM", "Default: the streams that the action drives.")
@_many("--action", "STREAM", f"Or `{NEXT_STATE}`. Default: the recorded commands.")
@click.option(
    "--like", metavar="DATASET", help="With exactly the features of this LeRobot dataset."
)
@_many("--rename", "OLD=NEW", "Of a stream, a camera or other device, a joint, or the robot.")
@click.option("--append", is_flag=True, help="Bring the export in --out up to date.")
@click.option("--real-names", is_flag=True, help="Keep people's names and all free text.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier export in --out.")
@jobs_option
@scheduler_option
@json_option
def export(
    folder: str,
    form: str | None,
    out: str,
    selection: Selection,
    rate: float | None,
    size: tuple[int, int] | None,
    stream: tuple[str, ...],
    state: tuple[str, ...],
    action: tuple[str, ...],
    like: str | None,
    rename: tuple[str, ...],
    append: bool,
    real_names: bool,
    overwrite: bool,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Write the usable episodes in a format that trainers read.

    DIR is a folder or s3://bucket/prefix. Options that name something can be repeated. The exit
    status is 3 if the export was written without some episode that could not be read.
    """
    from msgspec.structs import asdict

    from rig.exchange.export.earlier import EarlierExport
    from rig.exchange.export.plan import make_plan
    from rig.exchange.export.run import run_plan
    from rig.exchange.export.template import Template
    from rig.storage.location import local

    path = local(out, "--out").resolve()
    template = Template(like) if like else None
    earlier = EarlierExport(path) if append and path.is_dir() and any(path.iterdir()) else None
    if not (
        form := form or (earlier and earlier.manifest.format) or (template and template.format)
    ):
        raise click.UsageError(f"give --format: {', '.join(FORMATS)}")
    streams = _split(stream), _split(state), _split(action)
    options = Options(form, rate, size, *streams, real_names, rename)
    with working("exporting", jobs, scheduler) as workers:
        plan = make_plan(folder, selection, options, template)
        summary = run_plan(plan, path, workers, overwrite, earlier)
    if as_json:
        print_json({"path": str(path), **asdict(summary)})
    else:
        _print_summary(summary, path)
    for failure in summary.failed:
        say(f"rig: {failure.id} is not in the export: {failure.reason}", err=True)
    sys.exit(SOME_FAILED if summary.failed else 0)


def _print_summary(summary: Summary, path: Path) -> None:
    count, left_out = summary.exported, sum(summary.left_out.values())
    say(
        f"exported {count} episode{'s' * (count != 1)}, {summary.hours * 60:.1f} minutes, as "
        f"{summary.format} to {path}"
    )
    lines = [("left out", f"{left_out}: {summary.left_out_text}" if left_out else "0")]
    if summary.reused or summary.removed:
        changes = f"{count - summary.reused} new or changed, {summary.removed} removed"
        lines.append(("appended", f"{changes}, {summary.reused} kept as they were"))
    if summary.awaiting_review:
        lines.append(("awaiting review", f"{summary.awaiting_review} of those exported"))
    if summary.unchecked:
        lines.append(("never checked", f"{summary.unchecked}; `rig check --save` does that"))
    if layout := summary.layout:
        marked = (
            f"{summary.repeated_rows} marked as repeated, {summary.cut_steps} cut from the ends"
        )
        lines.append(("rows", f"{summary.rows} at {layout.rate_hz:g} Hz; {marked}"))
        for key in ("state", "action"):
            vector = layout.vectors[key]
            lines.append((key, f"{' + '.join(vector.streams)} ({len(vector.names)} values)"))
    else:
        lines.append(("messages", str(summary.messages)))
    if summary.copied_frames or summary.encoded_frames:
        lines.append(
            ("frames", f"{summary.copied_frames} copied, {summary.encoded_frames} encoded")
        )
    print_table([*lines, *(("note", note) for note in summary.notes)], indent="  ")
