"""Commands that get a rig going."""

import os
import shlex
import sys
from collections import Counter
from pathlib import Path

import click

from rig.cli.shared import config_option, json_option, print_json, print_table, say
from rig.errors import RigError


@click.command()
@config_option
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where episodes go. Default: `data` beside a config that you name, else ~/rig-data.",
)
def init(config: Path | None, data: Path | None) -> None:
    """List the attached devices, learn a pedal, and write a config. Never overwrites one."""
    from rig.setup.attached import ask_drivers
    from rig.setup.draft import draft, pedal_tables, with_unique_names
    from rig.setup.pedal import learn_pedals
    from rig.tap import find_config

    path = find_config(config)
    found, failures = ask_drivers("discover")
    listed = with_unique_names(found)
    print_table((device.name, device.table["driver"], device.description) for device in listed)
    for failure in failures:
        say(failure, err=True)
    if not found:
        say("no camera or serial adapter is attached")
    usual = "data" if config or os.environ.get("RIG_CONFIG") else str(Path.home() / "rig-data")
    text = draft(found, path.parent, str(data.expanduser().absolute()) if data else usual)
    if sys.stdin.isatty() and not path.exists():
        text += pedal_tables(learn_pedals(sys.stdin.fileno(), say))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise RigError(f"{path} exists, and is unchanged; name a new file with --config") from None
    option = f" --config {shlex.quote(str(config))}" if config else ""
    say(f"wrote {path}")
    say(f"name its devices by their roles, then run: rig doctor{option}")


@click.command()
@config_option
@json_option
@click.option("--host", metavar="NAME", help="On a second PC: its name in the config.")
def doctor(config: Path | None, as_json: bool, host: str | None) -> None:
    """Check the set-up, and say how to fix what is wrong.

    Looks at the devices, USB, clock, disk, pedals and sound, and exits with 1 if there is a
    problem. Opens no serial port, and is safe beside a running rig.
    """
    from rig.setup.doctor import examine
    from rig.tap import find_config

    lines = list(examine(find_config(config), host))
    counts = Counter(line.level for _, line in lines)
    if as_json:
        print_json([{"check": check, **line._asdict()} for check, line in lines])
    else:
        rows = []
        for check, line in lines:
            rows += [
                (line.level, check, line.text),
                *[("", "", f"fix: {line.fix}")] * bool(line.fix),
            ]
        print_table(rows)
        say(f"problems: {counts['problem']}, warnings: {counts['warning']}")
    sys.exit(bool(counts["problem"]))


@click.command("install-sdk")
@click.argument("driver", default="realsense")
@click.option("--python", metavar="PATH", help="Build on this interpreter. Default: uv finds one.")
def install_sdk(driver: str, python: str | None) -> None:
    """Install the SDK of a driver (realsense), with the Python that it needs."""
    from rig.driver import find_driver
    from rig.process import interpreters

    if not (sdk := getattr(find_driver(driver), "sdk", None)):
        raise RigError(f"the {driver} driver needs no SDK")
    say(f"the {driver} driver now runs under {interpreters.install_sdk(sdk, python)}")
    say("check it with `rig doctor`, and restart the daemon (for a service: `rig service install`)")
