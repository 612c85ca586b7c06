"""Makes many episodes the rows of one table, or says how they differ."""

from dataclasses import replace

from rig.catalog.row import CatalogRow
from rig.catalog.streams import Specs, comparable_specs, require_alike, traits_of
from rig.exchange.export.columns import Vector, matched, streams_in
from rig.exchange.export.layout import Layout
from rig.exchange.export.options import Options
from rig.exchange.export.units import in_unit

_REMEDY = (
    "Export them apart (--rig, --since, --until), or make them alike (--stream, --size, --rate). "
    "`--rename OLD=NEW` maps streams, cameras, joints and the robot, and converts known units; "
    "`--rename unknown=deg` (or rad) states those that are not"
)


def _without_odd_extras(layouts: list[Layout]) -> list[Layout]:
    """Drops the further columns that some episodes lack, since no policy reads them."""
    common = set.intersection(*(set(layout.vectors) for layout in layouts))
    trimmed = []
    for layout in layouts:
        odd = [vector[0].stream for key, vector in layout.vectors.items() if key not in common]
        trimmed.append(
            replace(
                layout,
                specs={name: spec for name, spec in layout.specs.items() if name not in odd},
                vectors={key: vector for key, vector in layout.vectors.items() if key in common},
                left_out=layout.left_out | dict.fromkeys(odd, "some of the episodes lack it"),
            )
        )
    return trimmed


def _traits(layout: Layout, judged: Specs) -> dict[str, str]:
    """`judged` has the units that the values suggest, where the episode states none."""
    specs = dict(layout.specs)
    for vector in layout.vectors.values():
        for name in streams_in(vector):
            own = [column for column in vector if column.stream == name]
            units = [
                judged[name].units[column.place] if column.unit == "unknown" else column.unit
                for column in own
            ]
            names = [column.name for column in own]
            specs[name] = specs[name].model_copy(update={"names": names, "unit": units})
    traits = traits_of(layout.robot, layout.rate_hz, specs)
    for key in ("state", "action"):
        traits[f"the {key}"] = " + ".join(streams_in(layout.vectors[key]))
    return traits | {f"what {command} drives": state for command, state in layout.drives.items()}


def joined(
    rows: list[CatalogRow], layouts: list[Layout], options: Options, assumed: str | None
) -> list[Layout]:
    """Returns the layouts with the columns of the first that states its units, in its order.

    Only `--rename` lets units be converted. `assumed` is the unit of joints that state none.
    """
    layouts = _without_odd_extras(layouts) if options.rename else layouts
    model = min(layouts, key=lambda layout: "unknown" in layout.describe("state").units)

    def conformed(key: str, own: Vector, row: CatalogRow) -> Vector:
        wanted = model.vectors.get(key, [])
        columns = matched(own, [column.name for column in wanted])
        if not columns or len(columns) != len(own):
            return own
        if not options.rename:
            return columns
        pairs = zip(columns, wanted, strict=True)
        return [in_unit(column, other.unit, row, assumed) for column, other in pairs]

    layouts = [
        replace(
            own,
            specs={name: own.specs[name] for name in model.specs | own.specs if name in own.specs},
            vectors={
                key: conformed(key, own.vectors[key], row)
                for key in model.vectors | own.vectors
                if key in own.vectors
            },
        )
        for row, own in zip(rows, layouts, strict=True)
    ]
    traits = list(map(_traits, layouts, comparable_specs(rows), strict=True))
    require_alike(rows, traits, f"a {options.format} dataset", _REMEDY)
    return layouts
