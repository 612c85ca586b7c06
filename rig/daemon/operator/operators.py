"""Who is at the rig, and the breaks that they must take."""

import asyncio
import logging
import time

from rig.config import Config
from rig.control.requests import Login, Logout, Override
from rig.control.status import Alert, BlockStatus, Status
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.operator.blocks import Blocks, BlockTimer, Moment, Roster, uptime_s
from rig.daemon.operator.text import span_text
from rig.daemon.state_file import StateFile
from rig.errors import RigError

log = logging.getLogger(__name__)
_SAVE_EVERY_S = 5
_WALL_STEP_S = 1


class Operators(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._file = StateFile(self.config.rig.data / "operators.json", Roster)
        self._blocks = Blocks(self.config.sections.operator, self._file.state, Moment.now())
        self._working = False

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.rig.data, config.sections.operator

    @property
    def name(self) -> str | None:
        if self._blocks.is_abandoned(self._now_s()):
            self._blocks.logout()
        return self._blocks.roster.name

    def _now_s(self) -> float:
        now_s = uptime_s()
        if self._working:
            self._blocks.work(now_s)
        return now_s

    def timer(self) -> BlockTimer | None:
        return self._blocks.timer(self._now_s())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._file.keep_saved())
            while True:
                await asyncio.sleep(_SAVE_EVERY_S)
                # After a step of the wall clock, a reboot would count the step as rest.
                saved = self._blocks.roster.saved
                step_s = time.time() - uptime_s() - saved.wall_s + saved.uptime_s
                if self._working or abs(step_s) > _WALL_STEP_S:
                    self._changed()

    async def close(self) -> None:
        await self._file.save()

    def _changed(self) -> None:
        self._now_s()
        self._blocks.tidy(Moment.now())
        self._file.changed()

    async def _save(self) -> Status:
        self._changed()
        await self._file.save()
        return self.rig.status()

    @command
    async def login(self, request: Login) -> Status:
        if self._working:
            raise RigError("a take is recording", "stop it before logging in")
        self._blocks.login(request.name, self._now_s())
        log.info("%s logged in", request.name)
        return await self._save()

    @command
    async def logout(self, request: Logout) -> None:
        self._blocks.logout()
        await self._save()

    @command
    async def override(self, request: Override) -> Status:
        self._blocks.override(request.reason, self._now_s())
        log.warning("the break of %s is put off: %s", self.name or "the operator", request.reason)
        return await self._save()

    def prepare(self, take: OpenTake) -> None:
        metadata = take.metadata
        metadata.operator = self.name
        metadata.operator_session = self._blocks.roster.session
        if metadata.source == "policy":
            return
        if (timer := self.timer()) and timer.due:
            raise RigError(
                f"it is time for a break, which ends in {span_text(timer.rest_left_s)}",
                "to go on regardless: rig override REASON",
            )
        metadata.minutes_into_block = round(timer.in_s / 60, 3) if timer else 0.0
        metadata.override = timer.override if timer else None

    def started(self, take: OpenTake) -> None:
        self._blocks.roster.seen_s = uptime_s()
        if take.metadata.source != "policy":
            self._blocks.begin_take(uptime_s())
            self._working = True
            self._changed()

    def stopped(self, take: OpenTake) -> None:
        self._changed()
        self._working = False

    def alerts(self) -> list[Alert]:
        # Never `blocks`, because a policy's takes go on through a break.
        if not (timer := self.timer()):
            return []
        if timer.due and self._working:
            return [Alert("break", "warning", "the break is due", "finish this take")]
        if timer.due:
            remedy = f"rest for {span_text(timer.rest_left_s)} more"
            return [Alert("break", "warning", "it is time for a break", remedy)]
        if minutes := timer.warning_minutes:
            text = f"the break begins within {minutes} minutes"
            return [Alert("break_soon", "warning", text, "a running take will not be cut")]
        return []

    def fill_status(self, status: Status) -> None:
        status.operator = self.name
        if timer := self.timer():
            status.block = BlockStatus(
                minutes_in=round(timer.in_s / 60, 3),
                seconds_to_break=round(timer.to_break_s, 1),
                on_break=timer.due and not self._working,
                break_left_s=round(timer.rest_left_s, 1) if timer.due else 0.0,
                override=timer.override,
            )
