"""The task in hand, its progress, and the next scene."""

import asyncio
import logging
import secrets
from typing import Any

from rig.catalog.episode import Episode
from rig.config import Config
from rig.daemon.component import Command, DaemonComponent, OpenTake, Text
from rig.daemon.operator.prompts import Prompt, next_prompt
from rig.daemon.operator.tally import CountedTake, Tally, entry_of, midnight_ns
from rig.daemon.takes import Takes
from rig.errors import RigError
from rig.settings import nearest
from rig.storage import checksummed, durable

log = logging.getLogger(__name__)


class Tasks(DaemonComponent):
    def __init__(self, config: Config, takes: Takes) -> None:
        self._tasks, self._takes = config.sections.tasks, takes
        self._path, self._tally = config.rig.data / "task.json", Tally(config.rig.data)
        self._id = next(iter(self._tasks)) if len(self._tasks) == 1 else None
        self._seed = config.rig.id
        if saved := checksummed.remembered(self._path, dict):
            chosen, self._seed = saved["task"], saved["seed"]
            self._id = chosen if chosen is None or chosen in self._tasks else self._id
        self._phases_marked = 0
        self._unwritten: list[CountedTake] = []
        self._changed, self._choice_changed = asyncio.Event(), False
        self._recounting = asyncio.Lock()
        self._count()

    def _count(self) -> None:
        """Once per change, so that neither a press nor `rig status` has to."""
        usable = [entry for entry in self._tally.entries.values() if entry.usable]
        self._midnight_ns = midnight_ns()
        self._usable_today = sum(entry.start_ns >= self._midnight_ns for entry in usable)
        own = [entry for entry in usable if entry.task == self._id]
        self._usable = len(own)
        self._prompt: Prompt | None = None
        if self._id:
            self._prompt = next_prompt(self._tasks[self._id], own, f"{self._seed} {self._id}")

    def _note(self, entries: list[CountedTake]) -> None:
        for entry in entries:
            known = self._tally.entries.get(entry.id)
            if not known or known.changed_ns <= entry.changed_ns:  # a slow recount may be stale
                self._tally.entries[entry.id] = entry
                self._unwritten.append(entry)
        self._changed.set()
        self._count()

    async def _recount(self) -> None:
        """Finds what was labelled without the daemon, as by a review."""
        since_ns = 0 if self._tasks else midnight_ns()
        async with self._recounting:  # two at once would each read every uncatalogued episode
            self._note(await asyncio.to_thread(self._tally.unseen, since_ns))

    async def run(self) -> None:
        await self._recount()
        while await self._changed.wait():
            self._changed.clear()
            entries, self._unwritten = self._unwritten, []
            try:
                if entries:
                    await asyncio.to_thread(self._tally.append, entries)
                if self._choice_changed:
                    self._choice_changed = False
                    choice = checksummed.dumps({"task": self._id, "seed": self._seed})
                    await asyncio.to_thread(durable.replace_file, self._path, choice)
            except OSError as error:
                log.warning("the task's progress could not be saved: %s", error)

    def commands(self) -> dict[str, Command]:
        return {"task": self.task, "phase": self.phase}

    def _named(self, text: str) -> str | None:
        """By its id, or else by its instruction."""
        if text in self._tasks:
            return text
        names = {task.instruction.casefold(): name for name, task in self._tasks.items()}
        return (names | {name.casefold(): name for name in self._tasks}).get(text.casefold())

    async def task(self, id: Text | None) -> dict[str, Any] | None:
        """Chooses the task of the takes to come, or none. Choosing it again draws a new scene."""
        if id and not self._named(id):
            hint = nearest(id, self._tasks) if self._tasks else "add [tasks.ID] to the config"
            raise RigError(f"there is no task {id!r}; {hint}")
        await self._recount()
        self._choose(self._named(id) if id else None)
        return self.progress()

    def _choose(self, task_id: str | None) -> None:
        self._id, self._seed, self._choice_changed = task_id, secrets.token_hex(8), True
        self._note([])

    async def phase(self, mono_ns: int | None = None) -> dict[str, Any]:
        """Marks the beginning of the running take's next phase."""
        if not (take := self._takes.running):
            raise RigError("no take is recording; start one before marking a phase")
        if not (left := take.attrs["phases"][self._phases_marked :]):
            raise RigError("this take has no phase left to mark; its task lists them in `phases`")
        self._phases_marked += 1
        return await self._takes.mark(left[0], mono_ns) | {"phase": left[0]}

    def prepare(self, take: OpenTake) -> None:
        take.attrs |= {"prompt": None, "phases": [], "coverage": {}}
        if not (task_id := self._named(take.task) if take.task else self._id):
            return
        task = self._tasks[task_id]
        # Nobody has seen the prompt of another task, so the scene cannot be the one it asks for.
        prompted = task_id == self._id and take.source != "policy"
        take.attrs |= {
            "task": task_id,
            "instruction": task.instruction,
            "target": task.target,
            "phases": task.phases,
            "coverage": task.coverage,
            "prompt": self._prompt if prompted else None,
        }
        if task.max_take_minutes:
            take.attrs["max_take_s"] = task.max_take_minutes * 60

    def started(self, take: OpenTake) -> None:
        self._phases_marked = 0
        if take.attrs["task"] in self._tasks.keys() - {self._id}:
            self._choose(take.attrs["task"])

    def saved(self, episode: Episode) -> None:
        self._note([entry_of(episode)])

    def relabelled(self, episode: Episode) -> None:
        self.saved(episode)

    def progress(self) -> dict[str, Any] | None:
        if not self._id:
            return None
        task, take = self._tasks[self._id], self._takes.running
        prompt = take.attrs["prompt"] if take else self._prompt
        return {
            "id": self._id,
            "instruction": task.instruction,
            "target": task.target,
            "usable": self._usable,
            "phases": task.phases,
            "prompt": prompt and prompt["text"],
        }

    def status(self) -> dict[str, Any]:
        if midnight_ns() != self._midnight_ns:
            self._count()
        return {
            "task": self.progress(),
            "tasks": list(self._tasks),
            "usable_today": self._usable_today,
        }
