"""Who is at the rig, and the breaks that they must take."""

import asyncio
import contextlib
import logging
import time
from typing import Any

from rig.config import Config
from rig.daemon.component import Alert, Command, DaemonComponent, OpenTake, ShortText
from rig.daemon.operator.blocks import Blocks, BlockStatus, Moment, uptime_s
from rig.daemon.operator.text import span_text
from rig.errors import RigError
from rig.storage import checksummed, durable

log = logging.getLogger(__name__)
_LOOK_EVERY_S = 5
_WALL_STEP_S = 1


class Operators(DaemonComponent):
    def __init__(self, config: Config) -> None:
        self._path = config.rig.data / "operators.json"
        saved = checksummed.remembered(self._path, dict)
        self._blocks = Blocks(config.sections.operator, saved, Moment.now())
        self._working = False
        self._changed, self._saving = asyncio.Event(), asyncio.Lock()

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

    def standing(self) -> BlockStatus | None:
        return self._blocks.standing(self._now_s())

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _LOOK_EVERY_S)
            # After a step of the wall clock, a reboot would count the step as rest.
            saved = self._blocks.roster.saved
            stepped = abs(time.time() - uptime_s() - saved.wall_s + saved.uptime_s) > _WALL_STEP_S
            if self._changed.is_set() or self._working or stepped:
                self._changed.clear()
                await self._save()

    async def _save(self) -> None:
        async with self._saving:
            self._now_s()
            try:
                content = checksummed.dumps(self._blocks.dump(Moment.now()))
                await asyncio.to_thread(durable.replace_file, self._path, content)
            except OSError as error:  # the disk has its own alert, and the timers run on
                log.warning("the operators' timers could not be saved: %s", error)

    def commands(self) -> dict[str, Command]:
        return {"login": self.login, "logout": self.logout, "override": self.override}

    async def login(self, name: ShortText) -> dict[str, Any]:
        if self._working:
            raise RigError("a take is recording; stop it before logging in")
        self._blocks.login(name, self._now_s())
        log.info("%s logged in", name)
        await self._save()
        return self.status()

    async def logout(self) -> None:
        self._blocks.logout()
        await self._save()

    async def override(self, reason: ShortText) -> dict[str, Any]:
        self._blocks.override(reason, self._now_s())
        log.warning("the break of %s is put off: %s", self.name or "the operator", reason)
        await self._save()
        return self.status()

    def prepare(self, take: OpenTake) -> None:
        timed = take.source != "policy"
        standing = self.standing() if timed else None
        if standing and standing.due:
            raise RigError(
                f"it is time for a break, which ends in {span_text(standing.rest_left_s)}; "
                "to go on regardless: rig override REASON"
            )
        minutes = round(standing.in_s / 60, 3) if standing else 0.0
        take.attrs |= {
            "operator": self.name,
            "operator_session": self._blocks.roster.session,
            "minutes_into_block": minutes if timed else None,
            "override": standing.override if standing else None,
        }

    def started(self, take: OpenTake) -> None:
        self._blocks.roster.seen_s = uptime_s()
        if take.source != "policy":
            self._blocks.begin_take(uptime_s())
            self._working = True
            self._changed.set()

    def stopped(self, take: OpenTake) -> None:
        self._now_s()
        self._working = False
        self._changed.set()

    def alerts(self) -> list[Alert]:
        # Never `blocks`, because a policy's takes go on through a break.
        if not (standing := self.standing()):
            return []
        if standing.due and self._working:
            return [Alert("break", "warning", "the break is due", "finish this take")]
        if standing.due:
            remedy = f"rest for {span_text(standing.rest_left_s)} more"
            return [Alert("break", "warning", "it is time for a break", remedy)]
        if minutes := standing.warning_minutes:
            text = f"the break begins within {minutes} minutes"
            return [Alert("break_soon", "warning", text, "a running take will not be cut")]
        return []

    def status(self) -> dict[str, Any]:
        standing = self.standing()
        block = standing and {
            "minutes_in": round(standing.in_s / 60, 3),
            "seconds_to_break": round(standing.to_break_s, 1),
            "on_break": standing.due and not self._working,
            "break_left_s": round(standing.rest_left_s, 1) if standing.due else 0.0,
            "override": standing.override,
        }
        return {"operator": self.name, "block": block}
