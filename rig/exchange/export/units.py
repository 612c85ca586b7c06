"""Puts a column into the unit of the data that it joins."""

from rig.catalog.row import CatalogRow
from rig.catalog.streams import streams_of
from rig.exchange.export.columns import Column
from rig.streams import PER_METRE, PER_RADIAN


def converted(column: Column, wanted: str) -> Column:
    """Returns it in another unit of angle or of length, or else as it is."""
    for per_unit in (PER_RADIAN, PER_METRE):
        if column.unit in per_unit and wanted in per_unit:
            factor = per_unit[wanted] / per_unit[column.unit]
            return column._replace(
                unit=wanted, scale=column.scale * factor, offset=column.offset * factor
            )
    return column


def _judged(column: Column, wanted: str, row: CatalogRow) -> str:
    """Returns the unit that a joint's values suggest: `wanted`, unless they contradict it."""
    magnitude = streams_of(row)[column.stream].magnitude
    if magnitude == "rad":
        return "rad"
    return f"{magnitude}, by its values" if magnitude and wanted == "rad" else wanted


def in_unit(column: Column, wanted: str, row: CatalogRow, assumed: str | None) -> Column:
    """Returns it converted, or else with the unit that it has. `assumed` stands for `unknown`."""
    unit = column.unit
    if unit == "unknown" != wanted:
        is_joint = wanted in PER_RADIAN or (wanted == "%" and not column.is_gripper)
        unit = (assumed or _judged(column, wanted, row)) if is_joint else wanted
    return converted(column._replace(unit=unit), wanted)
