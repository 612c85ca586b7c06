"""The episodes of a folder that `rig curate` last found fault with, for the review queue."""

from collections.abc import Iterable, Mapping

from rig.catalog.cache import Cache
from rig.catalog.row import CatalogRow


def _cache() -> Cache[list[str]]:
    return Cache("reasons of rig curate", 1, list[str])


def _name(row: CatalogRow) -> str:
    """A trim, which may cure the fault, makes it another episode."""
    return f"{row.id} {row.status.kept_ns}"


def remember(rows: Iterable[CatalogRow], reasons: Mapping[str, list[str]]) -> None:
    """Replaces what is known of the rows. `reasons` is by id."""
    names = {_name(row): row.id for row in rows}
    _cache().current(dict.fromkeys(names), of_all=False)
    _cache().add([(name, 1, reasons[id_]) for name, id_ in names.items() if reasons.get(id_)])


def recall(rows: Iterable[CatalogRow]) -> dict[str, list[str]]:
    """Returns the reasons by id."""
    names = {_name(row): row.id for row in rows}
    known = _cache().current(dict.fromkeys(names, 1), of_all=False)
    return {names[name]: reasons for name, reasons in known.items()}
