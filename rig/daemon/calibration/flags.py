"""Sends the episodes that a moved camera may have spoilt to review."""

import logging
from collections.abc import Mapping
from pathlib import Path

from rig.catalog.episode import Episode
from rig.daemon.calibration.records import Entry
from rig.episode.labels import add_label, new_label
from rig.episode.layout import new_id, sealed_folder
from rig.errors import RigError

log = logging.getLogger(__name__)
_DAY_NS = 86_400 * 10**9
_REMEDY = "reject it if the task depends on where the camera is"


def flag(episode: Episode, drifted: Mapping[str, Entry]) -> bool:
    """Whether it got a label: once for each stream, if it ended after that was last in place."""
    told = [it.value for it in episode.labels if it.kind == "flag"]
    known = {name for it in told if it.check == "calibration" for name in it.streams}
    reasons = {
        stream: f"{name}: {result['reason'].partition('; ')[0]}"
        for name, result in drifted.items()
        for stream in name.split(" + ")
        if stream not in known and stream in episode.streams
        if episode.attrs["stop_ns"] > result["good_ns"]
    }
    if not reasons or episode.attrs["origin"] == "imported":
        return False
    text = "recorded after the last good calibration check; then " + ", and ".join(
        dict.fromkeys(reasons.values())
    )
    value = {"check": "calibration", "cause": "drift", "streams": sorted(reasons)}
    add_label(episode.path, new_label("flag", value | {"text": text, "remedy": _REMEDY}, None))
    return True


def flag_since(data: Path, drifted: Mapping[str, Entry]) -> list[str]:
    """The ids of the episodes that got a label. Opens none that is much older."""
    if not drifted:
        return []
    # An id begins with the take's start, which may lie long before its end.
    first_id = new_id(min(it["good_ns"] for it in drifted.values()) - _DAY_NS)
    flagged = []
    first_day = sealed_folder(data, first_id).parent
    days = [day for day in data.glob("episodes/*/") if day >= first_day]
    for path in sorted(path for day in days for path in day.glob("*/")):
        try:
            if path.name >= first_id and flag(Episode(path), drifted):
                flagged.append(path.name)
        except (RigError, OSError) as error:
            log.error("cannot send %s to review: %s", path.name, error)
    return flagged
