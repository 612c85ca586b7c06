"""What can change after sealing: labels merge by union, and the later verdict counts."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from rig.episode.hold import held
from rig.episode.names import LABELS, QA
from rig.episode.qa import QaResult
from rig.errors import DamagedError, RigError
from rig.storage import checksummed, durable
from rig.storage.location import Location
from rig.sync.destination import Destination, Listing

_NO_GOOD_COPY = "is damaged, and the other side has no good copy"
Annotations = dict[str, bytes]
"""An episode's labels and its qa.json, by name."""


class Counts(Struct, kw_only=True):
    """What a sync has moved for one episode."""

    bytes_sent: int = 0
    files_mended: int = 0
    labels_sent: int = 0
    labels_fetched: int = 0
    verdicts_sent: int = 0
    verdicts_fetched: int = 0


def is_annotation(name: str) -> bool:
    return name == QA or bool(re.fullmatch(rf"{LABELS}/[^./][^/]*\.json", name))


def read_annotations(episode: Path) -> Annotations:
    # Not by `glob`, which takes a folder that it may not read for an empty one.
    labels = (episode / LABELS).iterdir() if (episode / LABELS).exists() else ()
    names = [f"{LABELS}/{path.name}" for path in labels] + [QA] * (episode / QA).exists()
    return {name: (episode / name).read_bytes() for name in filter(is_annotation, names)}


def _intact[Record](content: bytes | None, kind: type[Record]) -> Record | None:
    with suppress(ValueError):
        return checksummed.loads(content or b"", kind)
    return None


def tells_of_damage(qa_file: bytes | None) -> bool:
    """Such a verdict is about one copy, not about the take."""
    qa = _intact(qa_file, QaResult)
    return bool(qa and any(finding.is_damage for finding in qa.findings))


def _better_verdict(here: bytes | None, there: bytes | None) -> bytes | None:
    """Returns what both sides should hold, or None to leave each its own."""
    ours, theirs = _intact(here, QaResult), _intact(there, QaResult)
    if not (ours or theirs):
        raise DamagedError(_NO_GOOD_COPY, "make it again with `rig check --save`")
    if not (ours and theirs):
        return here if ours else None if tells_of_damage(there) else there
    if tells_of_damage(here):
        return None
    return there if theirs.judged_ns > ours.judged_ns and not tells_of_damage(there) else here


def _better_label(here: bytes | None, there: bytes | None) -> bytes | None:
    # As plain JSON, so that a later release's labels are copied too.
    ours, theirs = _intact(here, dict), _intact(there, dict)
    if ours is None and theirs is None:
        raise DamagedError(_NO_GOOD_COPY, "remove it")
    if ours is None or theirs is None:
        return here if theirs is None else there
    if ours != theirs:
        raise RigError("says something else at the destination", "remove the wrong one")
    return None


def differing(
    annotations: Annotations,
    destination: Destination[Any],
    place: Location,
    found: Listing,
    thorough: bool,
) -> dict[str, bytes | None]:
    """Returns the destination's side of each file that is not the same on both."""
    others: dict[str, bytes | None] = dict.fromkeys(annotations.keys() - found.keys())
    for name in filter(is_annotation, found):
        path, here = place / name, annotations.get(name)
        if here is not None and not thorough and destination.holds(path, found[name], here):
            continue
        if (there := destination.read_small(path)) != here:
            others[name] = there
    return others


def merge(
    episode: Path,
    annotations: Annotations,
    others: dict[str, bytes | None],
    destination: Destination[Any],
    place: Location,
    counts: Counts,
) -> None:
    """Brings `annotations` up to date too. A bad file is raised once all others are merged."""
    problems = []
    for name, there in sorted(others.items()):
        here, is_qa = annotations.get(name), name == QA
        mode = 0o666 if is_qa else durable.READ_ONLY
        try:
            better = _better_verdict(here, there) if is_qa else _better_label(here, there)
        except RigError as error:
            problems.append(f"{(place if here is None else episode) / name} {error}")
            continue
        if better is not None and better != there:
            with held(place):
                destination.write(place / name, better, mode)
            counts.verdicts_sent += is_qa
            counts.labels_sent += not is_qa
        elif better is not None:
            durable.replace_file(episode / name, better, mode)
            annotations[name] = better
            counts.verdicts_fetched += is_qa
            counts.labels_fetched += not is_qa
    if problems:
        raise DamagedError(problems[0])
