"""An episode as an MP4 file for each camera, and rows that the merge will gather."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np

from rig.catalog.episode import Episode
from rig.exchange.export.manifest import Counts
from rig.exchange.export.parts import Order, Part
from rig.exchange.export.rows import Arrays, Rows
from rig.exchange.export.video import write_mp4

_ROWS = "rows.npz"


def write_filmed(episode: Episode, order: Order, rows: Rows, more: Arrays) -> Counts:
    """`more` is saved with the rows. Returns the counts for the manifest."""
    layout, tally = order.layout, Counter[str]()
    for name, camera in layout.images("color").items():
        path, stream = order.folder / f"{camera}.mp4", episode.streams[name]
        write_mp4(path, stream, rows.samples[name], layout.specs[name], layout.rate_hz, tally)
    groups = {"vectors": rows.vectors, "capture": rows.capture, "more": more}
    arrays: dict[str, Any] = {
        f"{group}:{key}": it for group, columns in groups.items() for key, it in columns.items()
    }
    np.savez(order.folder / _ROWS, **arrays)
    return msgspec.structs.replace(rows.counts, **tally)


def read_filmed(part: Part) -> tuple[Arrays, Arrays, Arrays]:
    """The rows' `vectors` and `capture`, and `more`."""
    groups: dict[str, Arrays] = {"vectors": {}, "capture": {}, "more": {}}
    with np.load(part.folder / _ROWS) as saved:
        for name, column in saved.items():
            group, _, key = name.partition(":")
            groups[group][key] = column
    return groups["vectors"], groups["capture"], groups["more"]
