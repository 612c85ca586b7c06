"""What people say about an episode. Labels are never changed: a later one outranks an earlier."""

import json
import time
import uuid
import zlib
from pathlib import Path
from typing import Any

from rig import durable
from rig.episode.layout import LABELS
from rig.errors import DamagedError

Label = dict[str, Any]


def new_label(kind: str, value: Any, by: str | None, **fields: Any) -> Label:
    label = {"id": str(uuid.uuid4()), "kind": kind, "value": value, "by": by}
    return label | {"written_ns": time.time_ns(), **fields}


def _crc32(label: Label) -> int:
    return zlib.crc32(json.dumps(label, sort_keys=True).encode())


def label_file(label: Label) -> tuple[str, bytes]:
    """Its path in the episode, and its content."""
    return f"{LABELS}/{label['id']}.json", json.dumps(label | {"crc32": _crc32(label)}).encode()


def read_labels(episode: Path) -> list[Label]:
    """Oldest first."""
    labels = []
    for path in (episode / LABELS).glob("[!.]*.json"):
        try:
            label = dict(json.loads(path.read_bytes()))
            intact = label.pop("crc32", None) == _crc32(label)
        except (ValueError, TypeError):
            intact = False
        if not intact:
            raise DamagedError(f"the label {path} is damaged; restore it from a copy, or remove it")
        labels.append(label)
    return sorted(labels, key=lambda label: (label["written_ns"], label["id"]))


def add_label(episode: Path, label: Label) -> None:
    """Durable on return. It outranks those already there, even if the clock was set back."""
    after_ns = max((earlier["written_ns"] + 1 for earlier in read_labels(episode)), default=0)
    name, content = label_file(label | {"written_ns": max(label["written_ns"], after_ns)})
    durable.replace_file(episode / name, content, durable.READ_ONLY)


def latest(labels: list[Label], kind: str) -> Any:
    return next((label["value"] for label in reversed(labels) if label["kind"] == kind), None)
