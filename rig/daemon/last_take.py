"""Which take was the last. Ids cannot say that once the wall clock has been set back."""

from pathlib import Path

from msgspec import Struct

from rig.daemon.state_file import StateFile


class LastTake(Struct):
    id: str | None = None


def last_take_file(data: Path) -> StateFile[LastTake]:
    return StateFile(data / "last-take.json", LastTake)
