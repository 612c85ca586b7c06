"""`rig record`: the daemon times the takes, while this shows them and passes keys on."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rig.catalog.row import EpisodeSummary
from rig.cli.control import take_options
from rig.cli.shared import config_option, json_option, print_json, print_saved, say
from rig.control.client import send
from rig.control.requests import (
    Discard,
    EndSeries,
    FollowSeries,
    GetStatus,
    Record,
    Request,
    SetOutcome,
    Start,
    Stop,
)
from rig.control.status import SeriesStatus, Status
from rig.daemon.operator.text import block_text, series_text
from rig.errors import RigError
from rig.tui.keyboard import has_keyboard, key_presses

_POLL_S = 0.1
_KEYS = "space: end the take or the reset early    r: repeat the take    f: it failed    q: quit"


def _request_of(key: str | None, status: Status, series: SeriesStatus) -> Request[Any] | None:
    """The arrows act as in `lerobot-record`."""
    match key:
        case "space" | "enter" | "right":
            return Stop() if status.take else Start()
        case "r" | "d" | "left" if series.started:
            return Discard()
        case "f" if series.started:
            return Stop("failure") if status.take else SetOutcome("failure")
    return None


class _Progress:
    """Prints each thing once, as it happens."""

    def __init__(self, before: Status, quiet: bool) -> None:
        self._earlier, self._quiet = {take.id for take in before.recent}, quiet
        self.takes: dict[str, EpisodeSummary] = {}
        self._line = ""

    def show(self, status: Status) -> None:
        for take in status.recent:
            if take.id not in self._earlier and take != self.takes.get(take.id):
                self.takes[take.id] = take
                if not self._quiet:
                    print_saved(take)
        series = status.series
        if not series or series.over or series.done >= series.takes:
            return
        if not status.take and series.started > len(self.takes):  # the verdict is still to come
            return
        line = series_text(series, bool(status.take))
        if line != self._line:
            self._line = line
            if status.on_break and series.waiting_for:
                line += f" ({block_text(status.block)})"
            elif not series.waiting_for:
                line += f" {'for' if status.take else 'in'} {series.left_s:.0f} s"
            if not status.take and status.task and status.task.prompt:
                line += f"; scene: {status.task.prompt}"
            say(line, err=self._quiet)


def _follow(
    config: Path | None, progress: _Progress, wait_for_key: Callable[[float], str | None]
) -> SeriesStatus:
    """Returns when the series is over, or the operator quits."""
    while True:
        key = wait_for_key(_POLL_S)
        progress.show(status := send(config, FollowSeries()))
        if not (series := status.series):
            raise RigError("the timed takes were cut short; start `rig record` again")
        if series.over or key in ("q", "escape"):
            return series
        if request := _request_of(key, status, series):
            try:
                send(config, request)
            except RigError as error:
                say(error, err=True)


@click.command()
@config_option
@json_option
@click.option("--takes", type=click.IntRange(min=1), default=10, show_default=True, metavar="N")
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 86_400),
    default=30,
    show_default=True,
    metavar="S",
    help="Of each take.",
)
@click.option(
    "--reset",
    type=click.FloatRange(0, 86_400),
    default=10,
    show_default=True,
    metavar="S",
    help="Between takes.",
)
@take_options
def record(
    config: Path | None, as_json: bool, takes: int, seconds: float, reset: float, start: Start
) -> None:
    """Record timed takes, with a spoken countdown.

    A take that fails or is discarded is repeated, and breaks still apply. Space or the pedal ends
    a take early, and r repeats it.
    """
    progress = _Progress(send(config, GetStatus()), quiet=as_json)
    send(config, Record(takes, seconds, reset, start))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if has_keyboard():
        say(_KEYS, err=as_json)
    try:
        with key_presses() as wait_for_key:
            series = _follow(config, progress, wait_for_key)
    finally:
        progress.show(send(config, EndSeries()))
    if as_json:
        print_json(sorted(progress.takes.values(), key=lambda take: take.start_ns))
    else:
        say(f"{series.done} of {takes} takes are done")
    if series.error:
        raise RigError(series.error)
