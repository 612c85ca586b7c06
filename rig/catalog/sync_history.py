"""What a data folder remembers of its syncs: for the metrics, and to notice a missing NAS."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rig.storage import checksummed, durable

FILE = "sync.json"


class SyncHistory(Struct, omit_defaults=True):
    """How the syncs to one destination went."""

    tried_ns: int = 0
    succeeded_ns: int = 0
    failed: int | None = None
    """The episodes that failed in the last sync that ran to its end."""
    device: int | None = None
    """The disk of a folder."""


def read_syncs(data: Path) -> dict[str, SyncHistory]:
    with suppress(OSError, ValueError):
        return checksummed.loads((data / FILE).read_bytes(), dict[str, SyncHistory])
    return {}


def note(data: Path, destination: object, **fields: int) -> None:
    """A folder that may only be read is synced all the same."""
    if (data / "episodes").is_dir():
        syncs, key = read_syncs(data), str(destination)
        syncs[key] = replace(syncs.get(key, SyncHistory()), **fields)
        with suppress(OSError):
            durable.replace_file(data / FILE, checksummed.dumps(syncs))
