"""A blind comparison: each round tries every policy on one scene, in an order that nobody sees."""

import asyncio
import random
import secrets
import time

from msgspec import Struct
from msgspec.structs import replace

from rig.analysis.rollouts.comparison import best_of, compare
from rig.analysis.rollouts.trials import COMPARISON_TAG, POLICY_TAG, ROUND_TAG, Trial, trial_of
from rig.catalog.episode import Episode
from rig.catalog.row import plain_text
from rig.config import Config
from rig.control.requests import Compare, EndComparison, NextPolicy
from rig.control.status import ComparisonStatus, Status
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.operator.prompts import next_prompt
from rig.daemon.operator.tally import CountedTake
from rig.daemon.saving import Saving
from rig.daemon.state_file import StateFile
from rig.daemon.takes import Takes
from rig.episode.metadata import Prompt
from rig.errors import RigError


class Turn(Struct, frozen=True):
    round: int
    policy: str


class Round(Struct):
    order: list[str]
    prompt: Prompt | None


class Attempt(Struct):
    turn: Turn
    success: bool | None = None
    is_repeated: bool = False


class ComparisonState(Struct):
    """The content of comparison.json."""

    id: str = ""
    task: str | None = None
    policies: list[str] = []
    most_rounds: int = 0
    rounds: list[Round] = []
    attempts: dict[str, Attempt] = {}
    """By the take's id, oldest first."""
    told: Turn | None = None
    """What the program has been told to run, until that take starts."""
    over: bool = True

    def unfilled(self) -> list[Turn]:
        filled = {attempt.turn for attempt in self.attempts.values() if not attempt.is_repeated}
        rounds = enumerate(self.rounds, 1)
        turns = (Turn(number, policy) for number, one in rounds for policy in one.order)
        return [turn for turn in turns if turn not in filled]

    def best(self) -> str | None:
        trials: dict[str, list[Trial]] = {policy: [] for policy in self.policies}
        for attempt in self.attempts.values():
            if attempt.success is not None:
                trials[attempt.turn.policy].append(
                    Trial(attempt.success, (str(attempt.turn.round),))
                )
        return best_of(self.policies, compare(trials))


class BlindComparison(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._file = StateFile(self.config.rig.data / "comparison.json", ComparisonState)
        self._stopped_s = 0.0

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.rig.data

    @property
    def _state(self) -> ComparisonState:
        return self._file.state

    async def run(self) -> None:
        await self._file.keep_saved()

    async def close(self) -> None:
        await self._file.save()

    @command
    async def begin(self, request: Compare) -> ComparisonStatus | None:
        if not self._state.over:
            raise RigError("a comparison is running", "`rig compare --end` ends it")
        if self.rig[Takes].running:
            raise RigError("a take is recording", "stop it first")
        name, task = f"{time.strftime('%Y%m%d')}-{secrets.token_hex(3)}", self.rig.status().task
        self._file.state = ComparisonState(
            name, task.id if task else None, request.policies, request.rounds, over=False
        )
        self._changed()
        return self.progress()

    @command
    async def end(self, request: EndComparison) -> ComparisonStatus | None:
        self._state.over = True
        self._changed()
        return self.progress()

    @command
    async def next_policy(self, request: NextPolicy) -> str | None:
        if not self._state.id:
            raise RigError("no comparison has begun", "begin one with `rig compare NAME NAME`")
        if not self.rig[Takes].running:
            await self.rig[Saving].settle()
            if not self._state.told and self._is_decided():
                # A pedal that is still held may yet turn the last take into a failure.
                holds_s = [pedal.hold_s + 0.5 for pedal in self.config.sections.pedals.values()]
                await asyncio.sleep(self._stopped_s + max(holds_s, default=0) - time.monotonic())
                self._state.over |= self._is_decided()
        if (turn := self._turn()) and not self.rig[Takes].running:
            self._state.told = turn
        self._changed()
        await self._file.save()
        return turn.policy if turn else None

    def _is_decided(self) -> bool:
        return not self._state.unfilled() or self._state.best() is not None

    def _changed(self) -> None:
        """Draws the next round once it is needed, so that the operator can set up its scene."""
        state = self._state
        if not (state.over or state.unfilled()) and len(state.rounds) < state.most_rounds:
            order = random.SystemRandom().sample(state.policies, len(state.policies))
            state.rounds.append(Round(order, self._draw_scene()))
        self._file.changed()

    def _draw_scene(self) -> Prompt | None:
        state = self._state
        if not (task := self.config.sections.tasks.get(state.task or "")):
            return None
        cells = [one.prompt.cell for one in state.rounds if one.prompt]
        earlier = [CountedTake("", 0, True, state.task, cell, False) for cell in cells]
        plain = task.model_copy(update={"recovery_share": 0})
        return next_prompt(plain, earlier, f"{state.id} {len(state.rounds)}")

    def _turn(self) -> Turn | None:
        """Returns the running trial's turn, or else the next."""
        state, take = self._state, self.rig[Takes].running
        if state.over:
            return None
        if take and take.id in state.attempts:
            return state.attempts[take.id].turn
        return state.told or next(iter(state.unfilled()), None)

    def scene(self, task_id: str) -> str | None:
        """Returns what the operator is to set up, if that task's policies are being compared."""
        if task_id != self._state.task or not (turn := self._turn()):
            return None
        prompt = self._state.rounds[turn.round - 1].prompt
        return f"round {turn.round}, {prompt.text if prompt else 'one scene for the whole round'}"

    def prepare(self, take: OpenTake) -> None:
        state, metadata = self._state, take.metadata
        if state.over:
            return
        if not state.told:
            raise RigError(
                "a comparison is running, and its program has not asked which policy is next",
                "call `Control.next_policy()` before each take, or run `rig compare --end`",
            )
        if task := self.config.sections.tasks.get(state.task or ""):
            names = map(plain_text, (state.task or "", task.instruction))
            if metadata.task and plain_text(metadata.task) not in names:
                raise RigError(f"the comparison is of the task {state.task!r}", "start that one")
            metadata.task = state.task
        metadata.source, metadata.prompt = "policy", state.rounds[state.told.round - 1].prompt
        own = {
            COMPARISON_TAG: state.id,
            ROUND_TAG: str(state.told.round),
            POLICY_TAG: state.told.policy,
        }
        others = {key: text for key, text in metadata.tags.items() if plain_text(key) not in own}
        metadata.tags = others | own

    def started(self, take: OpenTake) -> None:
        state = self._state
        if state.told and not state.over:
            state.attempts[take.id], state.told = Attempt(state.told), None
            self._changed()

    def stopped(self, take: OpenTake) -> None:
        self._stopped_s = time.monotonic()

    def saved(self, episode: Episode) -> None:
        if attempt := self._state.attempts.get(episode.id):
            trial = trial_of(episode.row())
            attempt.success = trial.success if trial else None
            attempt.is_repeated = episode.discarded or (episode.interrupted and not trial)
            self._changed()

    relabelled = saved

    def progress(self) -> ComparisonStatus | None:
        state, turn = self._state, self._turn()
        if not state.id:
            return None
        return ComparisonStatus(
            state.id,
            state.policies,
            round=turn.round if turn else None,
            rounds=state.most_rounds,
            trials=sum(not attempt.is_repeated for attempt in state.attempts.values()),
            over=state.over,
            best=state.best() if state.over else None,
        )

    def fill_status(self, status: Status) -> None:
        status.comparison = self.progress()
        if not self._state.over:
            status.recent = [
                replace(take, tags={}) if take.id in self._state.attempts else take
                for take in status.recent
            ]
