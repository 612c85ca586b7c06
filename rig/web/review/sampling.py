"""Which episodes are audited. Every copy of the data gives the same answer, and stores none."""

import hashlib
from collections.abc import Iterable

from rig.catalog.row import CatalogRow

_DAY_NS = 86_400 * 10**9


def _chance(*words: object) -> float:
    """Evenly spread from 0 to 1, and always the same for the same words."""
    digest = hashlib.blake2b(repr(words).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def _places(first_id: str, count: int, percent: int) -> Iterable[int]:
    """One place in every run of 100 / percent, at random so that no operator can foresee it."""
    # The runs begin anywhere, so each place has the same chance however few takes follow.
    lead = int(_chance("lead", first_id) * 100)
    for run in range(lead * percent // 100, (lead + count) * percent // 100 + 1):
        first, end = (-(-edge * 100 // percent) for edge in (run, run + 1))
        place = first + int(_chance("place", first_id, run) * (end - first)) - lead
        if 0 <= place < count:
            yield place


def sample(entries: Iterable[CatalogRow], percent: int) -> set[str]:
    """Ids from each operator's day at each task. `entries` are oldest first.

    Places count all takes, so neither a later take nor a changed verdict or label moves one.
    """
    days: dict[object, list[str]] = {}
    for it in entries:
        day = it.rig, it.imported_from, it.operator, it.task, it.start_ns // _DAY_NS
        days.setdefault(day, []).append(it.id)
    if not percent:
        return set()
    return {ids[place] for ids in days.values() for place in _places(ids[0], len(ids), percent)}


def gets_second_review(episode_id: str, percent: int) -> bool:
    return _chance("second", episode_id) * 100 < percent
