"""The one place that decides where each episode's function runs."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from rig.errors import import_extra
from rig.jobs.children import Children, Failed, attempt, pack, unpack
from rig.jobs.watchdog import TIMEOUT_S, Overdue, watched_here
from rig.storage.location import Location

Completions = Generator[tuple[int, Any]]
"""Results as they are ready, each with its item's index."""
_WORTH_WORKERS_S = 2.0  # starting them takes about a quarter of this


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    """Default: all cores. With 1, the work is done in this process."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    report: Callable[[int, int], None] = lambda done, total: None
    timeout_s: float = TIMEOUT_S
    """For each item."""

    def map[In, Out](
        self,
        function: Callable[[In], Out],
        items: Sequence[In],
        needs: Callable[[In], Iterable[Location]],
        light: bool = False,
    ) -> list[Out | Failed]:
        """Returns the results in order. Only a FatalError ends it early. An item may be run twice.

        `needs` names the paths that another machine must see. A `light` function is quick and
        calls no codec, so it runs here until the pace so far says that workers will pay.
        """
        completions: Completions
        if self.scheduler is not None:
            cluster = import_extra(f"{__package__}.cluster", "--scheduler", "dask")
            completions = cluster.run(self.scheduler, function, items, needs, self.timeout_s)
        else:
            completions = self._locally(function, items, light)
        results: dict[int, Out | Failed] = {}
        self.report(0, len(items))
        with closing(completions):
            for index, result in completions:
                results[index] = result
                self.report(len(results), len(items))
        return [results[index] for index in range(len(items))]

    def _here(self, function: Callable[[Any], Any], item: Any) -> Any:
        try:
            with watched_here(self.timeout_s):
                return attempt(function, item)
        except Overdue as error:
            return Failed(str(error))

    def _locally(
        self, function: Callable[[Any], Any], items: Sequence[Any], light: bool
    ) -> Completions:
        done, began_s = 0, time.monotonic()
        while done < len(items):
            left_s = (time.monotonic() - began_s) / max(done, 1) * (len(items) - done)
            is_quick = light and not self.jobs and left_s < _WORTH_WORKERS_S
            if not (self.jobs == 1 or len(items) == 1 or is_quick):
                break
            yield done, self._here(function, items[done])
            done += 1
        count = self.jobs or os.process_cpu_count()
        with ThreadPoolExecutor(count) as threads, closing(Children()) as children:
            indices = {
                threads.submit(children.call, pack(function, items[index]), self.timeout_s): index
                for index in range(done, len(items))
            }
            for future in as_completed(indices):
                yield indices[future], unpack(future.result())
