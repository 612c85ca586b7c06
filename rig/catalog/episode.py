"""A folder may hold an episode twice, as after a backup. Its labels are those of all copies."""

from collections.abc import Sequence

from rig.episode.labels import oldest_first, read_labels
from rig.episode.reader import Episode
from rig.storage.location import Location


def open_merged(path: Location, copies: Sequence[Location]) -> Episode:
    """The samples and the verdict are those at `path`. Nothing is written."""
    episode = Episode(path)
    merged = {label["id"]: label for it in {path, *copies} for label in read_labels(it)}
    episode.labels = oldest_first(merged.values())
    return episode
