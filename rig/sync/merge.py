"""What can change after sealing: labels merge by union, and the later verdict counts."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from rig.episode.hold import held
from rig.episode.names import LABELS, QA
from rig.errors import DamagedError, RigError
from rig.storage import checksummed, durable
from rig.storage.location import Location
from rig.sync.destination import Destination, Listing

Notes = dict[str, bytes]
"""An episode's labels and its qa.json, by name."""


def is_note(name: str) -> bool:
    return name == QA or bool(re.fullmatch(rf"{LABELS}/[^./][^/]*\.json", name))


def read_notes(episode: Path) -> Notes:
    # Not by `glob`, which takes a folder that it may not read for an empty one.
    labels = (episode / LABELS).iterdir() if (episode / LABELS).exists() else ()
    names = [f"{LABELS}/{path.name}" for path in labels] + [QA] * (episode / QA).exists()
    return {name: (episode / name).read_bytes() for name in filter(is_note, names)}


def intact(content: bytes | None) -> dict[str, Any] | None:
    with suppress(ValueError):
        return checksummed.loads(content or b"", dict)
    return None


def tells_of_damage(qa: dict[str, Any] | None) -> bool:
    """Such a verdict is about one copy, not about the take."""
    return any(it.get("cause") == "damaged" for it in (qa or {}).get("findings", ()))


def _better(name: str, here: bytes | None, there: bytes | None) -> bytes | None:
    """What both sides should hold; None to leave each its own."""
    ours, theirs = intact(here), intact(there)
    if ours is None or theirs is None:
        if theirs is None and ours is None:
            remedy = "make it again with `rig check --save`" if name == QA else "remove it"
            raise DamagedError(f"is damaged, and the other side has no good copy; {remedy}")
        return here if theirs is None else None if tells_of_damage(theirs) else there
    if name != QA:
        if ours != theirs:
            raise RigError("says something else at the destination; remove the wrong one")
        return None
    if tells_of_damage(ours):
        return None
    later = theirs.get("judged_ns", 0) > ours.get("judged_ns", 0)
    return there if later and not tells_of_damage(theirs) else here


def differing(
    notes: Notes, destination: Destination[Any], place: Location, found: Listing, thorough: bool
) -> dict[str, bytes | None]:
    """The destination's side of each note that is not the same on both."""
    others: dict[str, bytes | None] = dict.fromkeys(notes.keys() - found.keys())
    for name in filter(is_note, found):
        path, here = place / name, notes.get(name)
        if here is not None and not thorough and destination.holds(path, found[name], here):
            continue
        if (there := destination.read_small(path)) != here:
            others[name] = there
    return others


def merge(
    episode: Path,
    notes: Notes,
    others: dict[str, bytes | None],
    destination: Destination[Any],
    place: Location,
    counts: Counter[str],
) -> None:
    """Brings `notes` up to date too. A bad note is raised once all others are merged."""
    problems = []
    for name, there in sorted(others.items()):
        here = notes.get(name)
        kind, mode = ("verdicts", 0o666) if name == QA else ("labels", durable.READ_ONLY)
        try:
            better = _better(name, here, there)
        except RigError as error:
            problems.append(f"{(place if here is None else episode) / name} {error}")
            continue
        if better is not None and better != there:
            with held(place):
                destination.write(place / name, better, mode)
            counts[f"{kind}_sent"] += 1
        elif better is not None:
            durable.replace_file(episode / name, better, mode)
            notes[name] = better
            counts[f"{kind}_fetched"] += 1
    if problems:
        raise DamagedError(problems[0])
