"""What the commands that work through many episodes have in common."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rig.jobs.mapper import Workers

SOME_FAILED = 3


def jobs_option[Command: Callable[..., Any]](command: Command) -> Command:
    """Adds `--jobs`, and `--timeout`, which `working` takes from the context."""
    timeout = click.option(
        "--timeout",
        type=click.IntRange(1),
        metavar="SECONDS",
        expose_value=False,
        callback=lambda context, _, seconds: context.meta.update(timeout_s=seconds),
        help="Give up an episode after this long. Default: 6 hours, or 10 minutes without work.",
    )
    jobs = click.option("--jobs", type=click.IntRange(1), metavar="N", help="Default: all cores.")
    return jobs(timeout(command))


scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://host:8786."
)
source_rate_option = click.option(
    "--rate",
    type=click.FloatRange(0.1, 2000),
    metavar="HZ",
    help="Of a source that states none. Default: its format's usual one.",
)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes the count done and the total. A terminal shows them as a bar."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def working(doing: str, jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    from rig.jobs.mapper import Workers
    from rig.jobs.watchdog import TIMEOUT_S

    if jobs and scheduler is not None:
        raise click.UsageError("--jobs is for this machine; leave it out with --scheduler")
    with progress(doing) as report:
        timeout_s = click.get_current_context().meta.get("timeout_s") or TIMEOUT_S
        yield Workers(jobs, scheduler, report, timeout_s)
