"""Chooses the episodes of an export, and says why each of the others stays out."""

from dataclasses import dataclass

from rig.catalog.row import CatalogRow
from rig.catalog.streams import comparable_specs
from rig.storage.location import Location, locate
from rig.streams import StreamSpec


@dataclass(frozen=True)
class Candidate:
    """All that planning needs of an episode."""

    row: CatalogRow
    path: Location
    id: str
    kept_s: float
    rig: str | None
    robot: str | None
    rate_hz: float
    reference: str | None
    specs: dict[str, StreamSpec]


def candidates_of(rows: list[CatalogRow]) -> list[Candidate]:
    return [
        Candidate(
            row,
            locate(row.path),
            row.id,
            row.kept_s,
            row.rig,
            row.robot,
            row.rate_hz,
            row.reference,
            dict(specs),
        )
        for row, specs in zip(rows, comparable_specs(rows), strict=True)
    ]
