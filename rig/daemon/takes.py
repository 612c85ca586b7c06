"""Starting, stopping and labelling takes."""

import asyncio
import logging
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Literal

from msgspec import to_builtins

from rig.catalog.episode import Episode
from rig.clock.host import wall_offset_ns
from rig.config import Config
from rig.daemon.component import Alert, Command, DaemonComponent, OpenTake, ShortText, Text
from rig.daemon.saving import Saving
from rig.episode.labels import Label, add_label, new_label
from rig.episode.layout import new_id
from rig.episode.metadata import Source
from rig.errors import RigError
from rig.process.link import Message
from rig.process.supervisor import Child

log = logging.getLogger(__name__)
_START_PATIENCE_S = 1.0
_MAY_PASS = ("starting", "stream_down")
Outcome = Literal["success", "failure"]


class Takes(DaemonComponent):
    def __init__(
        self,
        config: Config,
        recorder: Child,
        parts: list[DaemonComponent],
        alerts: Callable[[], list[Alert]],
        operator: Callable[[], str | None],
    ) -> None:
        self._config, self._recorder = config, recorder
        self._parts, self._all_alerts, self._operator = parts, alerts, operator
        self._software = f"teleop-rig {version('teleop-rig')}"
        self.running: OpenTake | None = None
        self._limit: asyncio.TimerHandle | None = None
        self._saving = Saving(config.rig.data, parts)

    async def run(self) -> None:
        await self._saving.judge_the_unjudged()

    def commands(self) -> dict[str, Command]:
        names = ("start", "stop", "mark", "discard", "restore", "outcome")
        return {name: getattr(self, name) for name in names}

    @property
    def busy(self) -> bool:
        """A take is running, or waits for its verdict."""
        return bool(self._saving.unsaved)

    def alerts(self) -> list[Alert]:
        return self._saving.alerts()

    def status(self) -> dict[str, Any]:
        take = self.running and {
            "id": self.running.id,
            "task": self.running.attrs["task"],
            "elapsed_s": round((time.monotonic_ns() - self.running.start_mono_ns) / 1e9, 2),
        }
        return {"take": take, "recent": list(self._saving.recent.values())}

    async def start(
        self, task: Text | None = None, source: Source | None = None, mono_ns: int | None = None
    ) -> dict[str, Any]:
        """`mono_ns` is the moment of a press that has just happened."""
        # A script that starts its publisher and then a take should not lose that race.
        deadline_s = time.monotonic() + (0 if mono_ns else _START_PATIENCE_S)
        while blocking := [alert for alert in self._all_alerts() if alert.blocks]:
            lasting = any(alert.check not in _MAY_PASS for alert in blocking)
            if self.running or lasting or time.monotonic() > deadline_s:
                break
            await asyncio.sleep(0.02)
        if self.running:
            raise RigError(f"take {self.running.id} is already recording; stop it first")
        if blocking:
            raise RigError("cannot start a take. " + ". ".join(map(str, blocking)))
        take = self._describe(task or None, source, mono_ns or time.monotonic_ns())
        for part in self._parts:
            part.prepare(take)
        self.running, loop = take, asyncio.get_running_loop()
        self._saving.expect(take.id)
        self._limit = loop.call_later(take.attrs["max_take_s"], self._end, [], {"forgotten": True})
        for part in self._parts:
            part.started(take)
        await self._recorder.ask(
            {"do": "start", "mono_ns": take.start_mono_ns, "attrs": take.attrs}
        )
        log.info("take %s started", take.id)
        return {"id": take.id}

    def _describe(self, task: str | None, source: Source | None, mono_ns: int) -> OpenTake:
        config, start_ns = self._config, mono_ns + wall_offset_ns()
        usual: Source = "simulation" if config.origin == "simulated" else "teleoperation"
        source = source or config.rig.source or usual
        attrs = {
            "id": new_id(start_ns),
            "start_ns": start_ns,
            "rate_hz": config.rig.rate_hz,
            "reference": config.reference,
            "rig": config.rig.id,
            "robot": config.rig.robot,
            "environment": config.rig.environment,
            "task": task,
            "instruction": task,
            "source": source,
            "origin": config.origin,
            "max_take_s": config.sections.operator.max_take_minutes * 60,
            "forgotten": False,
            "calibration_id": None,
            "config": config.text,
            "software": self._software,
        }
        return OpenTake(mono_ns, source, task, attrs)

    async def stop(
        self, outcome: Outcome = "success", mono_ns: int | None = None
    ) -> dict[str, Any]:
        """Returns once the episode is durable. The next take may start before that."""
        take = self._end([new_label("outcome", outcome, self._operator())], {}, mono_ns)
        return dict(to_builtins((await self._saving.saved(take.id)).summary()))

    def interrupt(self, reason: str) -> None:
        """Ends the running take, if any, for a reason that is not the operator's."""
        if self.running:
            self._end([], {"interrupted": reason})

    def _end(self, labels: list[Label], attrs: Message, mono_ns: int | None = None) -> OpenTake:
        if not (take := self.running):
            why = f" ({self._saving.mishap.text})" if self._saving.mishap else ""
            raise RigError(f"no take is recording{why}; start one with `rig start`")
        attrs = take.ending | attrs
        stop_ns = max(take.start_mono_ns, mono_ns or time.monotonic_ns())
        self._recorder.tell(
            {"do": "stop", "id": take.id, "mono_ns": stop_ns, "labels": labels, "attrs": attrs}
        )
        self._no_longer_running()
        return take

    def _no_longer_running(self) -> None:
        if self._limit:
            self._limit.cancel()
        if take := self.running:
            self.running = None
            for part in self._parts:
                part.stopped(take)

    async def settle(self) -> None:
        """Waits until every stopped take is saved."""
        await asyncio.gather(*map(asyncio.shield, self._saving.unsaved.values()))

    async def mark(self, label: ShortText, mono_ns: int | None = None) -> dict[str, Any]:
        """This moment of the running take; between takes, the last take as a whole."""
        if not (take := self.running):
            return await self.label(None, "mark", label)
        mark, at_ns = new_label("mark", label, self._operator()), mono_ns or time.monotonic_ns()
        await self._recorder.ask({"do": "mark", "id": take.id, "label": mark, "mono_ns": at_ns})
        return {"id": take.id}

    async def label(self, episode_id: str | None, kind: str, value: Any) -> dict[str, Any]:
        """Labels a stopped take, by default the last."""
        path = (await self._saving.saved(episode_id)).path
        await asyncio.to_thread(add_label, path, new_label(kind, value, self._operator()))
        episode = Episode(path)
        if episode.id in self._saving.recent:
            self._saving.remember(episode)
        for part in self._parts:
            part.relabelled(episode)
        return dict(to_builtins(episode.summary()))

    async def outcome(self, value: Outcome) -> dict[str, Any]:
        """Relabels the last take."""
        if self.running:
            raise RigError("a take is recording; give its outcome when you stop it")
        return await self.label(None, "outcome", value)

    async def discard(self, id: str | None = None, mono_ns: int | None = None) -> dict[str, Any]:
        """By default the running take, which it stops, or else the last."""
        if self.running and id in (None, self.running.id):
            take = self._end([new_label("discarded", True, self._operator())], {}, mono_ns)
            return dict(to_builtins((await self._saving.saved(take.id)).summary()))
        return await self.label(id, "discarded", True)

    async def restore(self, id: str) -> dict[str, Any]:
        if self.running and id == self.running.id:
            raise RigError(f"take {id} is still recording, and is not discarded")
        return await self.label(id, "discarded", False)

    def on_recorder_exit(self, how: str) -> None:
        if self.running:
            self._saving.cut_short(self.running.id, f"the recorder {how}")
        self._no_longer_running()
        self._saving.on_recorder_exit()

    def on_report(self) -> None:
        self._saving.on_report()

    def on_sealed(self, news: Message) -> None:
        if self.running and self.running.id == news["id"]:
            self._no_longer_running()
        self._saving.on_sealed(news)
