"""What `rig purge` leaves of an episode, so that no sync brings it back: its discard label."""

from pathlib import Path
from typing import Any

from rig.catalog.episode import Episode
from rig.episode.hold import held
from rig.episode.labels import Label, label_file
from rig.episode.layout import sealed_folder
from rig.episode.names import MANIFEST, PURGED
from rig.storage import checksummed, durable
from rig.storage.location import Location
from rig.sync.destination import Destination
from rig.sync.source import SourceEpisode


def _name(episode_id: str) -> str:
    return f"{PURGED}/{episode_id}.json"


def leave_tombstone(data: Path, episode_id: str, discard: Label) -> None:
    durable.replace_file(data / _name(episode_id), checksummed.dumps(discard))


def _label_file(tombstone: Location) -> tuple[str, bytes] | None:
    try:
        return label_file(checksummed.loads(tombstone.read_bytes(), Label))
    except FileNotFoundError, ValueError:  # a damaged one must not keep an episode from its copy
        return None


def is_purged_at(destination: Location, source: SourceEpisode, dry_run: bool = False) -> bool:
    """Whether an episode was purged there and not restored here since. It gets the label too."""
    episode = source.path
    if not (found := _label_file(destination / _name(source.id))):
        return False
    name, content = found
    if not (episode / name).exists():
        if dry_run:
            return True
        with held(episode):
            durable.replace_file(episode / name, content, durable.READ_ONLY)
    return Episode(episode).discarded


def send_tombstones(data: Path, destination: Destination[Any]) -> None:
    """Discards the copies of purged episodes, which may have been sent before their label."""
    if not (tombstones := sorted((data / PURGED).glob("*.json"))):
        return
    sent = {path.name for path in (destination.top / PURGED).glob("*.json")}
    for path in tombstones:
        if path.name not in sent and (found := _label_file(path)):
            name, content = found
            copy = destination.top / str(sealed_folder(Path(), path.stem))
            if (copy / MANIFEST).exists():
                with held(copy):
                    destination.write(copy / name, content, durable.READ_ONLY)
            destination.write(destination.top / _name(path.stem), content, durable.READ_ONLY)
