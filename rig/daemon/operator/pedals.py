"""Does what the operator's foot asks."""

import asyncio
from functools import partial

from rig.config.operator import Action, PedalSettings
from rig.control.requests import Discard, Mark, MarkPhase, SetOutcome, Start, Stop
from rig.control.status import Alert, PedalStatus, Status
from rig.daemon.component import DaemonComponent, RefusedError, RunningRig
from rig.daemon.operator.announcer import Announcer
from rig.daemon.operator.pedal_inputs import actions_of, listen, trouble
from rig.daemon.operator.switch import Switch
from rig.daemon.operator.tasks import Tasks
from rig.daemon.takes import Takes
from rig.errors import RigError

_REOPEN_EVERY_S, _REFUSAL_STANDS_S = 0.5, 10


class Pedals(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._pedals, self._announcer = self.config.sections.pedals, rig[Announcer]
        self._troubles: dict[str, tuple[str, str] | None] = {}
        self._presses: set[asyncio.Task[None]] = set()
        self._refusal: Alert | None = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for name, pedal in self._pedals.items():
                group.create_task(self._keep_listening(name, pedal))

    async def _keep_listening(self, name: str, pedal: PedalSettings) -> None:
        switches = {
            action: Switch(pedal.debounce_ms, pedal.hold_s, partial(self._on_press, action))
            for action in actions_of(pedal)
        }
        while True:
            try:
                await listen(
                    pedal,
                    lambda: self._troubles.update({name: None}),
                    lambda action, down, mono_ns: switches[action].edge(down, mono_ns),
                )
            except (OSError, ValueError) as error:
                self._troubles[name] = trouble(pedal, error)
            for switch in switches.values():
                switch.edge(False, 0)
            await asyncio.sleep(_REOPEN_EVERY_S)

    def _on_press(self, action: Action, mono_ns: int, held: asyncio.Future[bool]) -> None:
        # Each on its own, because the next take may start while the last is being saved.
        self._presses.add(press := asyncio.create_task(self._obey(action, mono_ns, held)))
        press.add_done_callback(self._presses.discard)

    async def _obey(self, action: Action, mono_ns: int, held: asyncio.Future[bool]) -> None:
        self._refusal = None
        try:
            await self._do(action, mono_ns, held)
        except (RigError, OSError) as error:
            cause, remedy = str(error), "then press again"
            if isinstance(error, RefusedError):
                cause, remedy = error.cause, error.remedy
            text = f"the last press was refused: {cause}"
            self._refusal = Alert("press_refused", "warning", text, remedy)
            asyncio.get_running_loop().call_later(_REFUSAL_STANDS_S, self._forget, self._refusal)
            self._announcer.refused(cause)

    def _forget(self, refusal: Alert) -> None:
        if self._refusal is refusal:
            self._refusal = None

    async def _do(self, action: Action, mono_ns: int, held: asyncio.Future[bool]) -> None:
        takes = self.rig[Takes]
        if action == "take" and takes.running:
            stopped = await takes.stop(Stop(), mono_ns)
            if await held:
                await takes.label(stopped.id, "outcome", "failure")
        elif action == "take":
            await takes.start(Start(), mono_ns)
        elif action == "failure" and takes.running:
            await takes.stop(Stop("failure"), mono_ns)
        elif action == "failure":
            await takes.set_outcome(SetOutcome("failure"))
        elif action == "discard":
            await takes.discard(Discard(), mono_ns)
        elif action == "phase":
            self._announcer.marked((await self.rig[Tasks].mark_phase(MarkPhase(), mono_ns)).phase)
        elif takes.running:
            await takes.mark(Mark("intervention"), mono_ns)
            self._announcer.marked("")
        else:
            raise RefusedError("no take is recording", "an intervention is marked during one")

    def alerts(self) -> list[Alert]:
        # It blocks nothing: the keys and the commands still work.
        alerts = [
            Alert("pedal", "fault", f"the pedal {name} {wrong[0]}", wrong[1])
            for name, wrong in self._troubles.items()
            if wrong
        ]
        return [*alerts, self._refusal] if self._refusal else alerts

    def fill_status(self, status: Status) -> None:
        for name in self._pedals:
            status.pedals[name] = PedalStatus(up=self._troubles.get(name, ()) is None)
