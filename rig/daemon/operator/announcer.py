"""Decides what the operator hears, and when."""

import asyncio
import contextlib
import logging
import re
import time
from collections import deque
from typing import NamedTuple

from rig.catalog.episode import Episode
from rig.config import Config
from rig.control.status import SoundStatus, Status
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig
from rig.daemon.operator.comparison import BlindComparison
from rig.daemon.operator.cues import Cue
from rig.daemon.operator.operators import Operators
from rig.daemon.operator.speaker import Speaker
from rig.daemon.operator.tasks import Tasks
from rig.daemon.operator.text import comparison_text, span_text
from rig.daemon.saving import Saving
from rig.daemon.takes import Takes
from rig.errors import RigError
from rig.tap import socket_folder

log = logging.getLogger(__name__)
_WATCH_EVERY_S = 0.2
_STALE_S = 15
_QUIET_S = 30
"""A fault that comes back within this is the same fault."""
_SETTLE_S = 5
"""Between takes a hand covers a camera, and that is no fault unless it lasts."""

# Speech gives way to a cue of its own rank or higher. Tones are never cut.
_RANKS: dict[Cue, int] = {
    "break": 0,
    "count": 1,
    "saved": 1,
    "labelled": 1,
    "mark": 1,
    "fault": 2,
    "bad": 3,
    "refused": 3,
    "started": 3,
}


class _Announcement(NamedTuple):
    cue: Cue
    text: str
    at_s: float


def _spoken(text: str) -> str:
    return re.sub(r"[/_`]", " ", re.sub(r" \d{8}-\d{6}-[0-9a-f]{8}", "", text))


class Announcer(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._speaker = Speaker(self.config.sections.sound, socket_folder(self.config.path))
        self._waiting: deque[_Announcement] = deque(maxlen=8)
        self._arrived = asyncio.Event()
        self._speech: tuple[int, asyncio.Task[None]] | None = None
        self._sounding = False
        self._problem: str | None = None
        self._awaited: set[str] = set()
        self._since_s: dict[tuple[str, tuple[str, ...]], float] = {}
        self._told_s: dict[tuple[str, tuple[str, ...]], float] = {}
        self._stage = self._break_stage()
        self._scene: str | None = None
        self._comparing = False

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.sections.sound

    async def run(self) -> None:
        if self._speaker.muted:
            return
        async with asyncio.TaskGroup() as group:
            group.create_task(self._play())
            while True:
                await asyncio.sleep(_WATCH_EVERY_S)
                self._tell_faults()
                if not self.rig[Saving].busy:
                    self._tell_break()
                    self._tell_comparison()
                    if scene := self._new_scene():
                        self._say("mark", scene)

    def _say(self, cue: Cue, text: str = "") -> None:
        self._waiting.append(_Announcement(cue, text, time.monotonic()))
        self._arrived.set()
        if self._speech and _RANKS[cue] >= self._speech[0]:
            self._speech[1].cancel()

    async def _play(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                announcement = self._waiting.popleft()
                if time.monotonic() - announcement.at_s < _STALE_S:
                    self._sounding = True
                    await self._utter(announcement)
            self._sounding = False

    async def _utter(self, announcement: _Announcement) -> None:
        rank, problem = _RANKS[announcement.cue], None
        try:
            await self._speaker.cue(announcement.cue)
            outranked = any(_RANKS[later.cue] >= rank for later in self._waiting)
            if announcement.text and self._speaker.voice and not outranked:
                speech = asyncio.create_task(self._speaker.speak(_spoken(announcement.text)))
                self._speech = rank, speech
                try:
                    await asyncio.wait([speech])
                finally:
                    speech.cancel()
                    self._speech = None
                with contextlib.suppress(asyncio.CancelledError):
                    speech.result()
        except (RigError, OSError) as error:
            problem = str(error)
        if problem and not self._problem:
            log.warning("no sound: %s; `rig doctor` says more", problem)
        self._problem = problem

    def _tell_faults(self) -> None:
        now_s, new = time.monotonic(), []
        faults = {
            (alert.check, alert.streams): alert
            for alert in self.rig.alerts()
            if alert.severity == "fault" and not alert.of_last_take
        }
        self._since_s = {key: self._since_s.get(key, now_s) for key in faults}
        self._told_s = {key: at_s for key, at_s in self._told_s.items() if now_s - at_s < _QUIET_S}
        for key, alert in faults.items():
            urgent = self.rig[Takes].running or alert.blocks or not alert.streams
            if key not in self._told_s:
                if not urgent and now_s - self._since_s[key] < _SETTLE_S:
                    continue
                new.append(alert)
            self._told_s[key] = now_s
        if new:
            self._say("fault", f"{new[0].text}. {new[0].remedy}")

    def _break_stage(self) -> int | None:
        """Returns the minutes of the warning in force; 0 in a break."""
        timer = self.rig[Operators].timer()
        return (0 if timer.due else timer.warning_minutes) if timer else None

    def _tell_break(self) -> None:
        was, self._stage = self._stage, self._break_stage()
        if self._stage == was:
            return
        if not (timer := self.rig[Operators].timer()):
            if was == 0:
                self._say("break", "The break is over.")
        elif timer.due:
            self._say("break", f"Time for a break of {span_text(timer.rest_left_s)}.")
        elif self._stage:
            self._say("break", f"Break in {span_text(timer.to_break_s)}.")

    def _tell_comparison(self) -> None:
        comparison = self.rig[BlindComparison].progress()
        was, self._comparing = self._comparing, bool(comparison and not comparison.over)
        if was and not self._comparing:
            self.finished(comparison_text(comparison))

    def _new_scene(self) -> str:
        """Returns the next scene, unless it has been said or nobody is about to set it up."""
        task = self.rig[Tasks].progress()
        scene = task.prompt if task else None
        timer = self.rig[Operators].timer()
        attended = self._comparing or (timer and not timer.due)
        if self.rig[Takes].running or not attended or scene == self._scene:
            return ""
        self._scene = scene
        return f"Next: {scene}." if scene else ""

    def refused(self, reason: str) -> None:
        self._say("refused", reason)

    def count(self, seconds_left: int) -> None:
        self._say("count", str(seconds_left))

    def finished(self, text: str) -> None:
        self._say("break", text)

    @property
    def busy(self) -> bool:
        return not self._speaker.muted and (self._sounding or bool(self._waiting))

    def marked(self, label: str) -> None:
        self._say("mark", label)

    def started(self, take: OpenTake) -> None:
        self._awaited.add(take.id)
        self._scene = None
        # A stream's fault is news again when it spoils another take.
        lasting = {(alert.check, alert.streams) for alert in self.rig.alerts() if not alert.streams}
        self._told_s = {key: at_s for key, at_s in self._told_s.items() if key in lasting}
        self._say("started")

    def saved(self, episode: Episode) -> None:
        awaited = episode.id in self._awaited
        self._awaited.discard(episode.id)
        if not awaited or episode.interrupted:  # which is a fault, and told as one
            return
        late = "The take before this one: " if self.rig[Takes].running else ""
        if episode.discarded:
            self._say("labelled", f"{late}Discarded. {self._new_scene()}")
        elif alert := self.rig[Saving].why_unjudged(episode):
            self._say("bad", f"{late}Unchecked take. {alert.remedy}")
        elif episode.verdict == "fail":
            worst = next(finding for finding in episode.findings if finding.severity == "fail")
            self._say("bad", f"{late}Bad take. {worst.text}. {worst.remedy}")
        elif episode.metadata.forgotten:
            self._say("fault", "The take was stopped at its maximum length.")
        elif episode.outcome == "failure":
            self._say("labelled", f"{late}Failure. {self._new_scene()}")
        else:
            task = self.rig[Tasks].progress()
            reached = task and episode.metadata.target == task.usable
            self._say("saved", ("Target reached. " if reached else "") + self._new_scene())

    def relabelled(self, episode: Episode) -> None:
        label = episode.labels[-1]
        if label.kind == "discarded":
            word = "Discarded" if label.value else "Restored"
        elif label.kind == "outcome":
            word = label.value.capitalize()
        else:
            return
        self._scene = None  # the speech that named it may be cut short by this
        self._say("labelled", f"{word}. {self._new_scene()}")

    def fill_status(self, status: Status) -> None:
        status.sound = SoundStatus(self._speaker.muted, self._problem)
