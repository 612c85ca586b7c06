"""Describes a layout for the importer."""

from rig.exchange.column_sources import ColumnSource, ColumnSources
from rig.exchange.export.layout import JOINTS_OF, Layout


def column_sources(layout: Layout) -> ColumnSources:
    restated = {key for key, joints in JOINTS_OF.items() if joints in layout.vectors}
    if layout.next_state:
        restated |= {"action", JOINTS_OF["action"]}
    vectors = {
        key: [
            None
            if column.formula
            else ColumnSource(column.stream, column.place, column.scale, column.offset)
            for column in (() if key in restated else vector)
        ]
        for key, vector in layout.vectors.items()
    }
    pictures = layout.images("color") | layout.images("depth") | layout.video_keys
    return ColumnSources(vectors, pictures)
