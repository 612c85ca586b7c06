"""What a data folder remembers of its syncs: for the metrics, and to notice a missing NAS."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rig.storage import checksummed, durable

FILE = "sync.json"


def read_history(data: Path) -> dict[str, dict[str, Any]]:
    """By destination: `device` of a folder, `tried_ns`, `succeeded_ns` and `failed` episodes."""
    with suppress(OSError, ValueError):
        return checksummed.loads((data / FILE).read_bytes(), dict)
    return {}


def note(data: Path, destination: object, **facts: Any) -> None:
    """A folder that may only be read is synced all the same."""
    if (data / "episodes").is_dir():
        history = read_history(data)
        history.setdefault(str(destination), {}).update(facts)
        with suppress(OSError):
            durable.replace_file(data / FILE, checksummed.dumps(history))
