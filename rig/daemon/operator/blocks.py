"""Who is at the rig, and each operator's block of work. It outlives the daemon and a reboot."""

import time
import uuid
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import Struct, field

from rig.catalog.row import plain_text
from rig.config.operator import OperatorSettings
from rig.errors import RigError

OVERRIDE_S = 10 * 60
SESSION_IDLE_S = 6 * 3600
_WARNINGS_MINUTES = (2, 10)


def uptime_s() -> float:
    """No change of the wall clock moves it, and it runs on while the PC sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Moment(NamedTuple):
    boot: str
    uptime_s: float
    wall_s: float

    @classmethod
    def now(cls) -> Self:
        return cls(Path("/proc/sys/kernel/random/boot_id").read_text(), uptime_s(), time.time())


class _Block(Struct):
    began_s: float
    worked_s: float
    """The last moment of a take."""
    override: str | None = None
    override_ends_s: float = 0


class Roster(Struct):
    """The content of operators.json. Its times are uptimes of the boot in `saved`."""

    saved: Moment = field(default_factory=Moment.now)
    name: str | None = None
    session: str | None = None
    seen_s: float = 0
    timed: str = ""
    """Whose block runs: the last operator's, also after they log out."""
    blocks: dict[str, _Block] = {}


class BlockTimer(NamedTuple):
    in_s: float
    to_break_s: float
    rest_left_s: float
    """Until the time since the last take amounts to a break."""
    override: str | None
    warning_minutes: int | None

    @property
    def due(self) -> bool:
        return self.to_break_s <= 0


class Blocks:
    """Every `now_s` is an uptime."""

    def __init__(self, settings: OperatorSettings, roster: Roster, now: Moment) -> None:
        self._block_s, self._break_s = settings.block_minutes * 60, settings.break_minutes * 60
        self.roster = roster
        then = self.roster.saved
        if then.boot != now.boot or then.uptime_s > now.uptime_s:
            # Only the wall clock knows how long the PC was off; if set back, it is not believed.
            passed_s = max(now.wall_s - then.wall_s, now.uptime_s)
            shift_s = now.uptime_s - passed_s - then.uptime_s
            self.roster.seen_s += shift_s
            for block in self.roster.blocks.values():
                block.began_s += shift_s
                block.worked_s += shift_s
                block.override_ends_s += shift_s
        roster.saved = now

    def tidy(self, now: Moment) -> None:
        """Readies the roster for saving."""
        roster = self.roster
        roster.saved = now
        roster.blocks = {
            key: block for key in roster.blocks if (block := self._open(key, now.uptime_s))
        }

    def _open(self, key: str, now_s: float) -> _Block | None:
        block = self.roster.blocks.get(key)
        return block if block and now_s - block.worked_s < self._break_s else None

    def _begun(self, now_s: float) -> _Block:
        key = self.roster.timed
        block = self._open(key, now_s) or _Block(began_s=now_s, worked_s=now_s)
        self.roster.blocks[key] = block
        return block

    def login(self, name: str, now_s: float) -> None:
        roster = self.roster
        roster.name, roster.session, roster.seen_s = name, str(uuid.uuid4()), now_s
        roster.timed = plain_text(name)
        self._begun(now_s)

    def logout(self) -> None:
        self.roster.name = self.roster.session = None

    def is_abandoned(self, now_s: float) -> bool:
        """Tomorrow's takes must not carry the name of whoever forgot to log out today."""
        return self.roster.name is not None and now_s - self.roster.seen_s > SESSION_IDLE_S

    def begin_take(self, now_s: float) -> None:
        self._begun(now_s)
        self.work(now_s)

    def work(self, now_s: float) -> None:
        """A take has been running until now."""
        self.roster.blocks[self.roster.timed].worked_s = self.roster.seen_s = now_s

    def override(self, reason: str, now_s: float) -> None:
        if not ((timer := self.timer(now_s)) and timer.due):
            raise RigError("no break is due, so there is nothing to override")
        block = self._begun(now_s)
        block.override, block.override_ends_s = reason, now_s + min(OVERRIDE_S, self._block_s)

    def timer(self, now_s: float) -> BlockTimer | None:
        """Returns None for someone who is rested."""
        if not (block := self._open(self.roster.timed, now_s)):
            return None
        ends_s = block.override_ends_s if block.override else block.began_s + self._block_s
        length_s = min(OVERRIDE_S, self._block_s) if block.override else self._block_s
        left_s = max(0.0, ends_s - now_s)
        return BlockTimer(
            in_s=now_s - block.began_s,
            to_break_s=left_s,
            rest_left_s=block.worked_s + self._break_s - now_s,
            override=block.override if left_s else None,
            warning_minutes=next(
                (minutes for minutes in _WARNINGS_MINUTES if left_s <= minutes * 60 < length_s),
                None,
            ),
        )
