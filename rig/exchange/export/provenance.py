"""What travels along with an episode, without people's names or a machine's paths."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import to_builtins

from rig.catalog.episode import Episode
from rig.exchange.export.layout import Layout
from rig.streams import StreamSpec

Label = dict[str, Any]
# Not the slash of a stream's name, a unit or a fraction. Folders may have spaces in them.
_PATH = re.compile(r"(?<![\w/)\]%°])(?:file://|s3:/|~\w*)?/(?:[\w.@+-][^/\n'\":;,]*/)+[^\s'\":;,]*")
_VERBATIM = ("id", "task", "instruction", "source", "origin", "robot", "reference", "streams")


class Pseudonyms:
    """Numbers people in the order given. Unlike a hash, a number cannot be guessed back."""

    def __init__(self, people: Iterable[str]) -> None:
        names = list(dict.fromkeys(people))
        self._exact = set(names)
        distinct = dict.fromkeys(name.casefold() for name in names)
        self._aliases = {name: f"operator-{number}" for number, name in enumerate(distinct, 1)}
        either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        self._names = re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])", re.IGNORECASE)

    def occur_in(self, text: str) -> bool:
        return bool(self._names.search(text))

    def of(self, name: str | None) -> str | None:
        return name and self._aliases.get(name.casefold(), "operator")

    def hide(self, value: Any, keys_too: bool = False) -> Any:
        """A JSON value with pseudonyms for names, and without absolute paths."""
        if isinstance(value, str):
            return self._names.sub(lambda it: self.of(it[0]) or "", _PATH.sub("<path>", value))
        if isinstance(value, list | tuple):
            return [self.hide(item, keys_too) for item in value]
        if not isinstance(value, dict):
            return value
        hidden = {}
        for key, item in value.items():
            is_person = key in ("by", "operator") and isinstance(item, str)
            new_key = self.of(key) if keys_too and key in self._exact else key
            hidden[new_key] = self.of(item) if is_person else self.hide(item, keys_too)
        return hidden


def exported_intrinsics(info: dict[str, Any], spec: StreamSpec) -> dict[str, Any] | None:
    """The lens that the device reported, for images of the size of `spec`."""
    lens = info.get("intrinsics")
    if not isinstance(lens, dict) or not {"width", "height", "fx", "fy", "cx", "cy"} <= lens.keys():
        return None
    scaled = dict(lens)
    for side, axis, size_px in (("width", "x", spec.width), ("height", "y", spec.height)):
        if (scale := size_px / lens[side]) != 1:
            scaled[side], scaled[f"f{axis}"] = size_px, lens[f"f{axis}"] * scale
            scaled[f"c{axis}"] = (lens[f"c{axis}"] + 0.5) * scale - 0.5  # of pixel centres
    return scaled


def _anonymous(label: Label, pseudonyms: Pseudonyms) -> Label:
    """Ids and fixed words stay, even where they look like someone's name."""
    fixed = ["id", "kind", "over", "action", "stance", "reason"]
    fixed += ["value"] * (label["kind"] == "undo")
    hidden: Label = pseudonyms.hide(label)
    return hidden | {key: label[key] for key in fixed if key in label}


def provenance(episode: Episode, layout: Layout, pseudonyms: Pseudonyms | None) -> dict[str, Any]:
    attrs, (labels, qa) = dict(episode.attrs), to_builtins((episode.labels, episode.qa))
    standing = episode.standing
    phases = to_builtins(standing.phases)
    phases = pseudonyms.hide(phases) if pseudonyms else phases
    streams = {name: dict(episode.streams[name].attrs) for name in layout.specs}
    for name, facts in streams.items():
        info = facts.get("info") or {}
        if layout.specs[name].is_image and (lens := exported_intrinsics(info, layout.specs[name])):
            facts["exported_intrinsics"] = lens
        facts["info"] = pseudonyms.hide(info) if pseudonyms else info
    if pseudonyms:
        attrs.pop("config", None)  # free text: it may name anyone, and any machine
        attrs = pseudonyms.hide(attrs) | {key: attrs[key] for key in _VERBATIM if key in attrs}
        if hosts := attrs.get("hosts"):
            attrs["hosts"] = {pseudonyms.hide(name): clock for name, clock in hosts.items()}
        labels = [_anonymous(label, pseudonyms) for label in labels]
        qa = pseudonyms.hide(qa, keys_too=True)
    return {
        "id": episode.id,
        "instruction": episode.instruction,
        "outcome": episode.outcome,
        "grade": standing.grade,
        "phases": phases,
        "recoveries": to_builtins(standing.recoveries),
        "kept_ns": list(episode.kept_ns),
        "attrs": attrs,
        "streams": streams,
        "labels": labels,
        "qa": qa or None,
    }
