"""Which episodes are audited. Every copy of the data gives the same answer, and stores none."""

import hashlib
from collections.abc import Iterable

from rig.catalog.row import CatalogRow

_DAY_NS = 86_400 * 10**9


def _chance(*words: object) -> float:
    """Returns a number evenly spread from 0 to 1, always the same for the same words."""
    digest = hashlib.blake2b(repr(words).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def _places(first_id: str, count: int, percent: int) -> Iterable[int]:
    """Yields a place in every run of 100 / percent, which no operator can foresee."""
    # The runs begin anywhere, so each place has the same chance however few takes follow.
    lead = int(_chance("lead", first_id) * 100)
    for run in range(lead * percent // 100, (lead + count) * percent // 100 + 1):
        first, end = (-(-edge * 100 // percent) for edge in (run, run + 1))
        place = first + int(_chance("place", first_id, run) * (end - first)) - lead
        if 0 <= place < count:
            yield place


def sample(rows: Iterable[CatalogRow], percent: int) -> set[str]:
    """Returns ids from each operator's day at each task. `rows` are oldest first.

    Places count all takes, so neither a later take nor a changed verdict or label moves one.
    """
    days: dict[object, list[str]] = {}
    for row in rows:
        day = row.rig, row.imported_from, row.operator, row.stated_task, row.start_ns // _DAY_NS
        days.setdefault(day, []).append(row.id)
    if not percent:
        return set()
    return {ids[place] for ids in days.values() for place in _places(ids[0], len(ids), percent)}


def gets_second_review(episode_id: str, percent: int) -> bool:
    return _chance("second", episode_id) * 100 < percent
