"""What passes between the planner, the workers and the merge. All of it can be pickled."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rig.exchange.export.options import Options
from rig.storage import durable
from rig.storage.location import Location

if TYPE_CHECKING:  # they import the selection, which imports this
    from rig.exchange.export.layout import Layout
    from rig.exchange.export.provenance import Pseudonyms

PROVENANCE = "provenance.json"


class Order(NamedTuple):
    """The work on one episode. It does not know its number, since others may yet fail."""

    episode: Location
    copies: list[str]
    folder: Path
    """Its own, to write in."""
    options: Options
    layout: Layout
    pseudonyms: Pseudonyms | None


class Failure(NamedTuple):
    episode: Location
    reason: str


@dataclass
class Part:
    """An exported episode, still in a folder of its own."""

    folder: Path
    facts: dict[str, Any]
    """Its entry in the manifest."""
    files: dict[str, dict[str, Any]] = field(default_factory=dict)


def finish_file(path: Path) -> dict[str, Any]:
    """Makes it durable, and returns its entry in the manifest."""
    with path.open("rb") as file:
        entry = {"sha256": hashlib.file_digest(file, "sha256").hexdigest(), "bytes": file.tell()}
    durable.sync(path)
    return entry
