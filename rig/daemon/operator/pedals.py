"""Does what the operator's foot asks."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from rig.config import Config
from rig.config.operator import Action, PedalSettings
from rig.control.requests import Discard, Intervention, MarkPhase, SetOutcome, Start, Stop
from rig.control.status import Alert, PedalStatus, Status
from rig.daemon.component import DaemonComponent, RunningRig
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
        self._pedals = self.config.sections.pedals
        self._troubles: dict[str, Alert | None] = {}
        self._presses: set[asyncio.Task[None]] = set()
        self._refusal: Alert | None = None

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.sections.pedals

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for name, pedal in self._pedals.items():
                group.create_task(self._keep_listening(name, pedal))

    async def _keep_listening(self, name: str, pedal: PedalSettings) -> None:
        switches = {
            action: Switch(
                pedal.debounce_ms,
                pedal.hold_s,
                partial(self._on_press, action),
                partial(self._on_hold_end, action),
            )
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
                what, remedy = trouble(pedal, error)
                # It blocks nothing: the keys and the commands still work.
                self._troubles[name] = Alert("pedal", "fault", f"the pedal {name} {what}", remedy)
            for switch in switches.values():
                switch.edge(False, 0)
            await asyncio.sleep(_REOPEN_EVERY_S)

    def _on_press(self, action: Action, mono_ns: int, held: asyncio.Future[bool]) -> None:
        self._spawn(self._do(action, mono_ns, held))

    def _on_hold_end(self, action: Action, mono_ns: int) -> None:
        take = self.rig[Takes].running
        if action == "intervention" and take and take.intervening:
            self._spawn(self._hand_over(mono_ns))

    def _spawn(self, deed: Awaitable[None]) -> None:
        # Each on its own, because the next take may start while the last is being saved.
        self._presses.add(press := asyncio.create_task(self._obey(deed)))
        press.add_done_callback(self._presses.discard)

    async def _obey(self, deed: Awaitable[None]) -> None:
        self._refusal = None
        try:
            await deed
        except (RigError, OSError) as error:
            cause, remedy = (
                (error.what, error.remedy) if isinstance(error, RigError) else (error, "")
            )
            text = f"the last press was refused: {cause}"
            self._refusal = Alert("press_refused", "warning", text, remedy or "then press again")
            asyncio.get_running_loop().call_later(_REFUSAL_STANDS_S, self._forget, self._refusal)
            self.rig[Announcer].refused(str(cause))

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
            self.rig[Announcer].marked(
                (await self.rig[Tasks].mark_phase(MarkPhase(), mono_ns)).phase
            )
        else:
            await self._hand_over(mono_ns)

    async def _hand_over(self, mono_ns: int) -> None:
        takes = self.rig[Takes]
        active = not (takes.running and takes.running.intervening)
        await takes.intervene(Intervention(active, mono_ns))
        self.rig[Announcer].marked("Intervention" if active else "Handed back")

    def alerts(self) -> list[Alert]:
        return list(filter(None, (*self._troubles.values(), self._refusal)))

    def fill_status(self, status: Status) -> None:
        for name in self._pedals:
            alert = self._troubles.get(name)
            status.pedals[name] = PedalStatus(name in self._troubles and not alert, alert)
