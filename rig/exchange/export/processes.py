"""Runs a function over many inputs on this machine's cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import TypeVar

from rig.errors import RigError

In = TypeVar("In")
Out = TypeVar("Out")


def _live_while_open(lifeline: Connection) -> None:
    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=watch, daemon=True).start()


def in_processes(
    function: Callable[[In], Out], inputs: Sequence[In], jobs: int | None = None
) -> Generator[Out, None, None]:
    """Yields results as they come. The workers end with the generator, or with this process."""
    count = min(len(inputs), jobs or len(os.sched_getaffinity(0)))
    if count <= 1:
        yield from map(function, inputs)
        return
    context = multiprocessing.get_context("spawn")
    lifeline, ours = context.Pipe(duplex=False)
    with lifeline, ours, ProcessPoolExecutor(count, context, _live_while_open, (lifeline,)) as pool:
        try:
            for future in as_completed([pool.submit(function, it) for it in inputs]):
                yield future.result()
        except BrokenProcessPool:
            raise RigError("a worker was killed, perhaps for memory; try fewer --jobs") from None
        except BaseException:
            ours.close()
            raise
