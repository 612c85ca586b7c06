"""Makes many episodes the rows of one table, or says how they differ."""

from dataclasses import replace

from rig.catalog.row import CatalogRow
from rig.catalog.streams import Specs, comparable_specs, require_alike, traits_of
from rig.exchange.export.columns import in_order, streams_in
from rig.exchange.export.layout import Capabilities, Layout, layout_of
from rig.exchange.export.options import Options


def _ordered_like(layout: Layout, model: Layout) -> Layout:
    """Undoes any difference in the order in which devices, streams and joints were declared."""
    vectors = {
        key: in_order(layout.vectors[key], model.describe(key).names)
        for key in model.vectors
        if key in layout.vectors
    }
    specs = {name: layout.specs[name] for name in model.specs if name in layout.specs}
    return replace(layout, specs=specs | layout.specs, vectors=layout.vectors | vectors)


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
    traits |= {f"what {command} drives": state for command, state in layout.drives.items()}
    return traits


def joined_layouts(rows: list[CatalogRow], options: Options, form: Capabilities) -> list[Layout]:
    """Returns a layout for each episode, all with the same columns in the same order."""
    own = [layout_of(row, options, form) for row in rows]
    layouts = [_ordered_like(layout, own[0]) for layout in own]
    require_alike(
        rows,
        list(map(_traits, layouts, comparable_specs(rows), strict=True)),
        f"a {options.format} dataset",
        "Export them apart (--rig, --since, --until), or make them alike (--stream, --size, "
        "--rate)",
    )
    return layouts
