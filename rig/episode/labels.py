"""What people say about an episode. Labels are never changed; `standing` weighs them."""

import time
import uuid
from collections.abc import Iterable
from typing import Any

from rig.catalog.status import OPINIONS
from rig.catalog.status import Label as Label
from rig.episode.hold import held
from rig.episode.names import LABELS
from rig.errors import DamagedError
from rig.storage import checksummed, durable
from rig.storage.location import Location, replace_file


def new_label(kind: str, value: Any, by: str | None, **fields: Any) -> Label:
    label = {"id": str(uuid.uuid4()), "kind": kind, "value": value, "by": by}
    return label | {"written_ns": time.time_ns(), **fields}


def label_file(label: Label) -> tuple[str, bytes]:
    """Its path in the episode, and its content."""
    return f"{LABELS}/{label['id']}.json", checksummed.dumps(label)


def read_labels(episode: Location) -> list[Label]:
    """Oldest first."""
    labels = []
    for path in (episode / LABELS).glob("[!.]*.json"):
        try:
            labels.append(checksummed.loads(path.read_bytes()))
        except ValueError:
            raise DamagedError(
                f"the label {path} is damaged; restore it from a copy, or remove it"
            ) from None
    return oldest_first(labels)


def oldest_first(labels: Iterable[Label]) -> list[Label]:
    return sorted(labels, key=lambda label: (label["written_ns"], label["id"]))


def overruled_by(kind: str, seen: list[Label]) -> list[str]:
    """The ids that a new label answers: those of its kind, and for a decision the flags too."""
    kinds = (kind, "flag") if kind == "review" else (kind,)
    return [label["id"] for label in seen if label["kind"] in kinds]


def add_label(episode: Location, label: Label) -> None:
    """Durable on return. It sorts after those already there, even if the clock was set back.

    It overrules those of its kind, unless its own `over` says which its writer saw.
    """
    with held(episode):
        present = read_labels(episode)
        if label["kind"] in OPINIONS:
            label = {"over": overruled_by(label["kind"], present)} | label
        after_ns = max((earlier["written_ns"] + 1 for earlier in present), default=0)
        name, content = label_file(label | {"written_ns": max(label["written_ns"], after_ns)})
        replace_file(episode / name, content, durable.READ_ONLY)
