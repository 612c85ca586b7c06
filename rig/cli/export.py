"""`rig export`. It needs no running rig."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from rig.cli.batch import SOME_FAILED, jobs_option, scheduler_option, working
from rig.cli.selection import selection_options
from rig.cli.shared import json_option, print_json, print_table, say
from rig.exchange.export.options import FORMATS, NEXT_STATE, Fit, Options

if TYPE_CHECKING:
    from rig.catalog.selection import Selection
    from rig.exchange.export.manifest import Summary


def _of_camera(text: str) -> tuple[str, str]:
    camera, _, value = text.rpartition("=")
    return camera.strip().removeprefix("observation.images."), value.strip().lower()


def _size(text: str) -> tuple[str, tuple[int, int]]:
    from rig.streams import MAX_SIDE_PX

    camera, size = _of_camera(text)
    found = re.fullmatch(r"(\d+)\s*[x\u00d7,]\s*(\d+)", size)
    if not found or any(int(n) % 2 or not 2 <= int(n) <= MAX_SIDE_PX for n in found.groups()):
        raise ValueError(
            f"give an even width and height up to {MAX_SIDE_PX}, such as 320x240 or top=320x240"
        )
    return camera, (int(found[1]), int(found[2]))


def _fit(text: str) -> tuple[str, str]:
    camera, fit = _of_camera(text)
    if fit not in get_args(Fit):
        raise ValueError("give stretch, crop or pad, or for one camera such as top=crop")
    return camera, fit


def _number(text: str) -> float | None:
    is_one = re.fullmatch(r"\d{0,9}[.,]?\d{1,18}", text.strip())
    return float(text.replace(",", ".")) if is_one else None


def _rate(text: str) -> float:
    if not (rate_hz := _number(text)):
        raise ValueError("give the steps a second, such as 10")
    return rate_hz


def _seconds(text: str) -> float:
    if (seconds := _number(text.removesuffix("s"))) is None:
        raise ValueError("give seconds, such as 0.5")
    return seconds


def _many(name: str, metavar: str, text: str, parse: Any = str) -> Callable[[Any], Any]:
    return click.option(name, multiple=True, type=parse, metavar=metavar, help=text)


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
@_many("--size", "[CAMERA=]WxH", "Of all images, or one camera's. Default: as recorded.", _size)
@_many("--fit", "[CAMERA=]HOW", "To another shape: stretch (the default), crop or pad.", _fit)
@click.option("--depth", is_flag=True, help="Write depth as LeRobot's depth feature too.")
@_many("--stream", "NAME", "Only these streams or devices.")
@_many("--state", "STREAM", "Default: the streams that the action drives.")
@_many("--action", "STREAM", f"Or `{NEXT_STATE}`. Default: the recorded commands.")
@click.option("--urdf", metavar="FILE", help="Give end-effector poses in the place of joints.")
@_many("--flange", "LINK", "The URDF's link whose pose that is.")
@click.option(
    "--rotation",
    type=click.Choice(["rotvec", "quaternion", "6d"], False),
    help="The form of a pose's rotation. Default: rotvec.",
)
@click.option("--relative", is_flag=True, help="Give each action relative to its row's state.")
@click.option(
    "--correct-lag", is_flag=True, help="Pair pictures with joints by their measured lag."
)
@click.option("--corrections", is_flag=True, help="Only the interventions, each as an episode.")
@click.option(
    "--lead-in", "lead_in_s", type=_seconds, default="0", metavar="S",
    help="The seconds before each correction to export with it. Default: 0.",
)  # fmt: skip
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
    size: tuple[tuple[str, tuple[int, int]], ...],
    fit: tuple[tuple[str, Fit], ...],
    flange: tuple[str, ...],
    stream: tuple[str, ...],
    state: tuple[str, ...],
    action: tuple[str, ...],
    like: str | None,
    rename: tuple[str, ...],
    append: bool,
    overwrite: bool,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    **plain: Any,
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
    form = form or (earlier.manifest.format if earlier else template.format if template else None)
    if not form:
        raise click.UsageError(f"give --format: {', '.join(FORMATS)}")
    streams = _split(stream), _split(state), _split(action)
    options = Options(
        form, rate, dict(size), *streams, rename=rename, fits=dict(fit), flanges=flange, **plain
    )
    with working("exporting", jobs, scheduler) as workers:
        plan = make_plan(folder, selection, options, template)
        summary = run_plan(plan, path, workers, overwrite, earlier)
    summary.notes += template.range_notes(path) if template else ()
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
