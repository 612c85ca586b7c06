"""The columns that tell kinds of rows apart: `source`, `success` and `intervention`."""

from collections.abc import Sequence

import numpy as np

from rig.exchange.export.manifest import EpisodeEntry
from rig.exchange.export.rows import Arrays

SOURCES = ["teleoperation", "policy", "simulation"]
CONVENTIONS = {
    "source": ", ".join(f"{code} {name}" for code, name in enumerate([*SOURCES, "unknown"])),
    "success": "the episode's outcome is success",
    "intervention": "a person had taken over from the policy",
}


def _source_code(entry: EpisodeEntry) -> int:
    return SOURCES.index(entry.source) if entry.source in SOURCES else len(SOURCES)


def mixed_labels(entries: Sequence[EpisodeEntry]) -> list[str]:
    """Returns the columns that these episodes need."""
    needed = {
        "source": len(set(map(_source_code, entries))) > 1,
        "success": len({entry.outcome == "success" for entry in entries}) > 1,
        "intervention": any(entry.intervention_rows for entry in entries),
    }
    return [key for key in needed if needed[key]]


def label_columns(entry: EpisodeEntry) -> Arrays:
    """Returns those that are the same in all of an episode's rows."""
    return {
        "source": np.full(entry.rows, _source_code(entry), np.int64),
        "success": np.full(entry.rows, entry.outcome == "success"),
    }
