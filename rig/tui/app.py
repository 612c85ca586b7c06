"""`rig tui`. It holds no state of the rig's, so it can come and go at any moment."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from rig.control.client import send
from rig.control.headline import headline
from rig.control.requests import (
    CalibrationOverride,
    ChooseTask,
    Discard,
    GetStatus,
    Inject,
    Intervention,
    Login,
    Logout,
    Mark,
    MarkPhase,
    Override,
    Request,
    Restore,
    SavedTake,
    SetOutcome,
    Start,
    Stop,
)
from rig.control.status import Status
from rig.daemon.calibration.requests import CheckCameras
from rig.errors import RigError
from rig.tui import views
from rig.tui.banner import banner
from rig.tui.dialogs import Choice, Page, Question
from rig.tui.keyboard import RepeatFilter
from rig.tui.panel import Lines, Panel
from rig.tui.previews import Previews
from rig.tui.views import AMBER, BLUE, DIM, GROUND, INK, line

_STATUS_EVERY_S, _PREVIEWS_EVERY_S = 0.2, 0.5
_STATUS_TIMEOUT_S = 2
_NOTICE_S = 5
_SAVED = "Saved {0.duration_s:.1f} s: outcome {0.outcome}, verdict {0.verdict}"
_KEYS = {
    "space": "start a take, or stop it as a success",
    "f": "stop as a failure, or turn the last take into one and back",
    "d": "discard the running or the last take; nothing is deleted",
    "u": "undo the latest discard",
    "i": "begin or end an intervention",
    "p": "mark the beginning of the task's next phase",
    "t": "choose the task, or draw another scene for it",
    "l": "log in or out",
    "c": "check that the cameras have not moved",
    "o": "put off a break, or record despite the calibration, giving a reason",
    "q": "quit; a running take goes on",
}


class RigApp(App[None]):
    ENABLE_COMMAND_PALETTE = False
    CSS = f"""
    #_default {{ background: {GROUND}; color: {INK}; overflow: hidden; }}
    Panel {{ height: 1; padding: 0 1; }}
    #banner {{ padding: 0; }}
    #middle {{ height: 1fr; }}
    #streams {{ width: 43; height: 100%; }}
    #previews {{ height: 3fr; padding: 0 0 0 1; }}
    #recent {{ height: 2fr; }}
    .roomy #task, .roomy #middle {{ margin: 1 0; }}
    .roomy #previews {{ height: 4fr; }}
    """
    VERTICAL_BREAKPOINTS = [(0, "tight"), (30, "roomy")]
    BINDINGS: ClassVar[list[BindingType]] = [
        *((key if key == "space" else f"{key},{key.upper()}", f"key('{key}')") for key in _KEYS),
        *((str(number), f"inject({number})") for number in range(1, 10)),
        ("question_mark", "details"),
        ("ctrl+c", "quit"),
    ]

    def __init__(
        self, config: Path | None, faults: dict[str, Inject] | None = None, page: str = ""
    ) -> None:
        super().__init__()
        self._page = page
        self._config, self._faults = config, list((faults or {}).items())
        self.status: Status | None = None
        self._absence = "looking for the rig"
        self._notice, self._notice_ends_s = Text(), 0.0
        self._repeats = RepeatFilter()
        self._checking = False
        self._previews = Previews(config)
        self._pictures = Panel(self._previews.draw, "previews")

    def compose(self) -> ComposeResult:
        def panel(name: str, draw: Callable[[Status, int, int], Lines], grows: bool) -> Panel:
            blank = [Text()]
            return Panel(
                lambda *size: draw(self.status, *size) if self.status else blank, name, grows
            )

        yield panel("header", lambda status, width, _: views.header(status, width), False)
        yield Panel(self._banner, "banner", grows=True)
        yield panel("task", lambda status, width, _: views.task(status, width), True)
        with Horizontal(id="middle"):
            yield panel("streams", views.streams, False)
            with Vertical():
                yield self._pictures
                yield panel("recent", lambda status, _, height: views.recent(status, height), False)
        yield Panel(self._messages, "alerts", grows=True)
        yield Panel(self._keys, "keys", grows=True)

    def on_mount(self) -> None:
        self._panels = [panel for panel in self.query(Panel) if panel is not self._pictures]
        self._follow_status()
        self._follow_cameras()

    def on_unmount(self) -> None:
        self.workers.cancel_all()
        self._previews.close()

    @work
    async def _follow_status(self) -> None:
        while True:
            try:
                self.status = await asyncio.to_thread(
                    send, self._config, GetStatus(), _STATUS_TIMEOUT_S
                )
            except (RigError, OSError) as error:
                self.status, self._absence = None, str(error)
            for panel in self._panels:
                panel.redraw()
            await asyncio.sleep(_STATUS_EVERY_S)

    @work
    async def _follow_cameras(self) -> None:
        while True:
            streams = self.status.streams if self.status else {}
            await self._previews.fetch([name for name in streams if streams[name].kind == "color"])
            self._pictures.redraw()
            await asyncio.sleep(_PREVIEWS_EVERY_S)

    def _banner(self, width: int, _: int) -> Lines:
        return banner(*headline(self.status), width, self.size.height)

    def _alerts(self) -> list[Text]:
        return views.alerts(self.status) if self.status else [line((self._absence, AMBER))]

    def _messages(self, width: int, _: int) -> Lines:
        height = max(4, self.size.height // 5)
        notice = [self._notice] if time.monotonic() < self._notice_ends_s else []
        lines = views.fitted(self._alerts(), width, height) + views.fitted(notice, width, height)
        return (lines or [line(("No alerts", DIM))]) + [Text()] * (2 - max(1, len(lines)))

    def _keys(self, width: int, _: int) -> Lines:
        pairs = []
        if (status := self.status) and status.take:
            pairs = [("space", "stop"), ("f", "failure"), ("d", "discard"), ("i", "intervention")]
            pairs += [("p", "phase")] * bool(status.task and status.task.phases)
        elif status:
            refused = status.on_break or status.calibration.blocks
            pairs = [("o", "override") if refused else ("space", "start")]
            if status.recent:
                undo = status.recent[-1].discarded
                pairs += [("f", "failure"), ("u", "undo") if undo else ("d", "discard")]
            pairs += [("c", "check")] * bool(status.calibration.cameras)
            pairs += [("t", "task")] * bool(status.tasks) + [("l", "log in")]
        lines = [views.keys([*pairs, ("?", "help"), ("q", "quit")])]
        if self._faults:
            faults = ((str(number), name) for number, (name, _) in enumerate(self._faults, 1))
            lines.insert(0, line(("Try:  ", DIM)) + views.keys(faults))
        if self._page:
            lines.insert(0, line(("Live page:  ", DIM), (self._page, f"{BLUE} link {self._page}")))
        for text in lines:
            text.rstrip()
        return lines

    def _say(self, text: str, colour: str = AMBER) -> None:
        self._notice, self._notice_ends_s = line((text, colour)), time.monotonic() + _NOTICE_S

    @work
    async def _send[Reply](self, request: Request[Reply], done: str = "") -> None:
        """`done` is shown afterwards, and is formatted with the reply."""
        self._notice_ends_s = 0
        try:
            reply = await asyncio.to_thread(send, self._config, request)
        except (RigError, OSError) as error:
            self._say(str(error))
        else:
            if isinstance(reply, SavedTake) and reply.error:
                self._say(reply.error)
            elif done:
                self._say(done.format(reply), BLUE)

    def action_key(self, key: str) -> None:
        is_new = self._repeats.is_new(key)
        if key == "q":
            self.exit()
        elif self.status and key == "c":
            if not self._checking:
                self._checking = True
                self._check_cameras()
        elif self.status and key in "tlo":
            self._open_dialog(key, self.status)
        elif self.status and is_new:
            self._act_on_take(key, self.status)

    def _act_on_take(self, key: str, status: Status) -> None:
        recent = status.recent
        match key, bool(status.take):
            case "space", False:
                self._send(Start())
            case "space" | "f", True:
                self._send(Stop("failure" if key == "f" else "success"), _SAVED)
            case "f", False:
                failed = recent and recent[-1].outcome == "failure"
                request = SetOutcome("success" if failed else "failure")
                self._send(request, "The last take is now a {0.outcome}")
            case "d", _:
                self._send(Discard(), "Discarded; u undoes that")
            case "u", _:
                if discarded := [take.id for take in recent if take.discarded]:
                    self._send(Restore(discarded[-1]), "Restored")
                else:
                    self._say("No recent take is discarded")
            case "i", True if status.take:
                active = not status.take.intervening
                self._send(
                    Intervention(active), "Intervening; i ends it" if active else "Handed back"
                )
            case "i", _:
                self._send(Mark("intervention"), "Marked an intervention")
            case "p", _:
                self._send(MarkPhase(), "Phase: {0.phase}")

    @work
    async def _check_cameras(self) -> None:
        self._say("Checking the cameras; keep the board and the arm still", BLUE)
        try:
            result = await asyncio.to_thread(send, self._config, CheckCameras())
        except (RigError, OSError) as error:
            self._say(str(error))
        else:
            self._say(f"Calibration check: {result.verdict}", BLUE)
            # A page would swallow the key that stops a take.
            if not (self.status and self.status.take):
                self.push_screen(Page(views.check(result)))
        finally:
            self._checking = False

    @work
    async def _open_dialog(self, key: str, status: Status) -> None:
        if status.take:  # a dialog would swallow the key that stops it
            self._say("Stop the take first")
        elif key == "l":
            name = await self.push_screen_wait(Question("Your name, or nothing to log out:"))
            if name is not None:
                self._send(Login(name) if name else Logout())
        elif key == "o" and status.calibration.blocks:
            if reason := await self.push_screen_wait(Question("Why record without a good check?")):
                self._send(CalibrationOverride(reason))
        elif key == "o":
            if reason := await self.push_screen_wait(Question("Why must the break wait?")):
                self._send(Override(reason))
        elif not status.tasks:
            self._say("This rig has no tasks; add [tasks.ID] to its config")
        elif task := await self.push_screen_wait(Choice("Task:", status.tasks)):
            self._send(ChooseTask(task))

    def action_inject(self, number: int) -> None:
        if number <= len(self._faults):
            name, request = self._faults[number - 1]
            self._send(request, f"Injected: {name}")

    def action_details(self) -> None:
        lines = [views.keys([(f"{key:5}", what)]) for key, what in _KEYS.items()]
        if alerts := self._alerts():
            lines += [Text(), *alerts]
        if status := self.status:
            if task := status.task:
                lines += [Text(), line((task.instruction, "bold")), line(task.prompt or "")]
            lines += [Text(), *views.streams(status, 60, len(status.streams) + 1)]
            lines += [Text(), *views.recent(status, len(status.recent) + 2)]
        self.push_screen(Page(lines))
