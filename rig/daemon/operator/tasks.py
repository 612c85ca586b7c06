"""The task in hand, its progress, and the next scene."""

import asyncio
import logging
import secrets

from msgspec import Struct

from rig.catalog.episode import Episode
from rig.control.requests import ChooseTask, Mark, MarkedPhase, MarkPhase
from rig.control.status import Status, TaskStatus
from rig.daemon.component import DaemonComponent, OpenTake, RunningRig, command
from rig.daemon.operator.comparison import BlindComparison
from rig.daemon.operator.prompts import next_prompt
from rig.daemon.operator.tally import CountedTake, Tally, entry_of, midnight_ns
from rig.daemon.state_file import StateFile
from rig.daemon.takes import Takes
from rig.episode.metadata import Prompt
from rig.errors import RigError
from rig.settings import nearest

log = logging.getLogger(__name__)


class TaskChoice(Struct):
    """The content of task.json."""

    task: str | None = None
    seed: str | None = None
    """Of the prompts. None until someone has chosen."""


class Tasks(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._tasks, self._takes = self.config.sections.tasks, rig[Takes]
        self._tally = Tally(self.config.rig.data)
        self._choice = StateFile(self.config.rig.data / "task.json", TaskChoice)
        self._id = self._choice.state.task
        if not self._choice.state.seed or self._id not in (None, *self._tasks):
            self._id = next(iter(self._tasks)) if len(self._tasks) == 1 else None
        self._phases_marked = 0
        self._unwritten: list[CountedTake] = []
        self._counted, self._recounting = asyncio.Event(), asyncio.Lock()
        self._count()

    def _count(self) -> None:
        """Counts once per change, so that neither a press nor `rig status` has to."""
        usable = [take for take in self._tally.entries.values() if take.usable]
        self._midnight_ns = midnight_ns()
        self._usable_today = sum(take.start_ns >= self._midnight_ns for take in usable)
        own = [take for take in usable if take.task == self._id]
        self._usable = len(own)
        self._prompt: Prompt | None = None
        if self._id:
            seed = f"{self._choice.state.seed or self.config.rig.id} {self._id}"
            self._prompt = next_prompt(self._tasks[self._id], own, seed)

    def _note(self, entries: list[CountedTake]) -> None:
        for take in entries:
            known = self._tally.entries.get(take.id)
            if not known or known.changed_ns <= take.changed_ns:  # a slow recount may be stale
                self._tally.entries[take.id] = take
                self._unwritten.append(take)
        self._counted.set()
        self._count()

    async def _recount(self) -> None:
        """Finds what was labelled without the daemon, as by a review."""
        since_ns = 0 if self._tasks else midnight_ns()
        async with self._recounting:  # two at once would each read every uncatalogued episode
            self._note(await asyncio.to_thread(self._tally.unseen, since_ns))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._choice.keep_saved())
            await self._recount()
            while await self._counted.wait():
                self._counted.clear()
                await self._save_tally()

    async def close(self) -> None:
        await self._choice.save()
        await self._save_tally()

    async def _save_tally(self) -> None:
        entries, self._unwritten = self._unwritten, []
        try:
            if entries:
                await asyncio.to_thread(self._tally.append, entries)
        except OSError as error:
            log.warning("the task's progress could not be saved: %s", error)

    def _named(self, text: str) -> str | None:
        """Finds a task by its id, or else by its instruction."""
        if text in self._tasks:
            return text
        names = {task.instruction.casefold(): name for name, task in self._tasks.items()}
        return (names | {name.casefold(): name for name in self._tasks}).get(text.casefold())

    @command
    async def choose(self, request: ChooseTask) -> TaskStatus | None:
        task_id = self._named(request.id) if request.id else None
        if request.id and not task_id:
            tasks = self._tasks
            hint = nearest(request.id, tasks) if tasks else "add [tasks.ID] to the config"
            raise RigError(f"there is no task {request.id!r}; {hint}")
        await self._recount()
        self._choose(task_id)
        return self.progress()

    def _choose(self, task_id: str | None) -> None:
        self._id, self._choice.state = task_id, TaskChoice(task_id, secrets.token_hex(8))
        self._choice.changed()
        self._count()

    @command
    async def mark_phase(self, request: MarkPhase, mono_ns: int | None = None) -> MarkedPhase:
        if not (take := self._takes.running):
            raise RigError("no take is recording", "start one before marking a phase")
        if not (left := take.metadata.phases[self._phases_marked :]):
            raise RigError("this take has no phase left to mark", "its task lists them in `phases`")
        self._phases_marked += 1
        await self._takes.mark(Mark(left[0]), mono_ns)
        return MarkedPhase(take.id, left[0])

    def max_take_s(self, task_text: str | None) -> float:
        task = self._tasks.get((self._named(task_text) if task_text else self._id) or "")
        own_minutes = task.max_take_minutes if task else None
        return 60 * (own_minutes or self.config.sections.operator.max_take_minutes)

    def prepare(self, take: OpenTake) -> None:
        metadata = take.metadata
        metadata.max_take_s = self.max_take_s(metadata.task)
        if not (task_id := self._named(metadata.task) if metadata.task else self._id):
            return
        task = self._tasks[task_id]
        metadata.task, metadata.instruction = task_id, task.instruction
        metadata.target, metadata.phases = task.target, task.phases
        metadata.coverage = task.coverage
        # Nobody has seen the prompt of another task, so the scene cannot be the one it asks for.
        if task_id == self._id and metadata.source != "policy":
            metadata.prompt = self._prompt

    def started(self, take: OpenTake) -> None:
        self._phases_marked = 0
        if take.metadata.task in self._tasks.keys() - {self._id}:
            self._choose(take.metadata.task)

    def saved(self, episode: Episode) -> None:
        self._note([entry_of(episode)])

    relabelled = saved

    def progress(self) -> TaskStatus | None:
        if not self._id:
            return None
        task, take = self._tasks[self._id], self._takes.running
        prompt = take.metadata.prompt if take else self._prompt
        scene = self.rig[BlindComparison].scene(self._id) or (prompt.text if prompt else None)
        return TaskStatus(self._id, task.instruction, task.target, self._usable, task.phases, scene)

    def fill_status(self, status: Status) -> None:
        if midnight_ns() != self._midnight_ns:
            self._count()
        status.task, status.tasks = self.progress(), list(self._tasks)
        status.usable_today = self._usable_today
