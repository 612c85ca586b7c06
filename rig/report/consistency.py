"""What would silently go wrong if the episodes of different rigs or vendors were mixed."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from rig.report.groups import Row, Take, dataset_name

LENS_TOLERANCE = 0.05
"""Of the focal length, and of the picture's side for the centre. Units of one model are nearer."""
REMEDIES = {
    "unit": "convert to one unit before training, or export each source by itself",
    "joint order": "reorder the columns by name; by position they drive the wrong joints",
    "joint names": "check that they are the same joints, and name them alike",
    "rate": "record at one rate, or export at one that divides them all (`rig export --rate`)",
    "image size": "set the cameras alike, or export at one size (`rig export --size`)",
    "depth scale": "multiply by each episode's own `scale_m` before mixing",
    "intrinsics": "fit the same lens and zoom, or give the policy each camera's intrinsics",
}
Lens = tuple[float, float, float, float]


def _hertz(rate_hz: float) -> str:
    """To two digits, for an import's rate is measured: 29.97 is 30."""
    return f"{float(f'{rate_hz:.2g}'):g} Hz"


def _lens(stated: Any) -> Lens | None:
    """In picture widths and heights, so that one lens at two sizes is the same."""
    try:
        width, height = stated["width"], stated["height"]
        centre = (stated["cx"] + 0.5) / width, (stated["cy"] + 0.5) / height
        lens = stated["fx"] / width, stated["fy"] / width, *centre
    except KeyError, TypeError, ZeroDivisionError:  # a publisher may state anything
        return None
    return lens if min(lens[:2]) > 0 else None


def _alike(a: Lens, b: Lens) -> bool:
    differences = abs(a[0] / b[0] - 1), abs(a[1] / b[1] - 1), abs(a[2] - b[2]), abs(a[3] - b[3])
    return max(differences) <= LENS_TOLERANCE


class _Lenses:
    """Gives lenses that are alike the description of the first of them."""

    def __init__(self) -> None:
        self._known: dict[str, dict[Lens, str]] = defaultdict(dict)

    def describe(self, stream: str, stated: Any) -> str | None:
        if not (lens := _lens(stated)):
            return None
        known = self._known[stream]
        text = "fx {fx:.0f}, fy {fy:.0f}, centre {cx:.0f}, {cy:.0f} at {width}x{height}"
        like = next((it for it in known if _alike(it, lens)), lens)
        return known.setdefault(like, text.format(**stated))


def _facts(streams: Row, robot: str | None, lenses: _Lenses) -> Iterator[tuple[str, str, str]]:
    """What, of which subject, and its value. Vendors name streams freely, so arms go by content."""
    for name, stream in streams.items():
        spec = stream["spec"]
        what = f"{spec['kind']} {spec.get('role') or 'state'}"
        if spec.get("rate_hz"):
            yield "rate", name, _hertz(spec["rate_hz"])
        if spec["width"]:
            yield "image size", name, f"{spec['width']}x{spec['height']}"
            if lens := lenses.describe(name, stream["intrinsics"]):
                yield "intrinsics", name, lens
            if spec["scale_m"]:
                yield "depth scale", name, f"{spec['scale_m'] * 1000:.3g} mm"
            continue
        names, unit = spec.get("names", []), spec.get("unit", "")
        units = sorted({it or "no unit" for it in ([unit] if isinstance(unit, str) else unit)})
        yield "unit", name if spec["kind"] == "vector" else what, ", ".join(units)
        if spec["kind"] == "joints":
            plain = [it.casefold().removesuffix(".pos") for it in names]  # LeRobot's suffix
            yield "joint order", ", ".join(sorted(plain)), ", ".join(plain)
            yield "joint names", f"{robot} {what}" if robot else name, ", ".join(sorted(plain))


def disagreements(takes: Iterable[Take]) -> list[Row]:
    setups = Counter(
        (it.streams_json, it.robot, it.rate_hz, rig, it.imported_from)
        for _, rig, _, _, _, it in takes
    )
    seen: dict[tuple[str, str], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    lenses = _Lenses()
    for (streams_json, robot, rate_hz, rig, dataset), count in setups.most_common():
        source = rig or (dataset_name(dataset) if dataset else "an unnamed rig")
        values = defaultdict(set, {("rate", "steps"): {_hertz(rate_hz)}})
        for what, subject, value in _facts(json.loads(streams_json), robot, lenses):
            values[what, subject].add(value)
        # Two streams of one rig may differ; that is a disagreement only if another rig's do not.
        for key, own in values.items():
            seen[key][" / ".join(sorted(own))][source] += count
    rows = []
    for (what, subject), variants in seen.items():
        if len(variants) > 1:
            ranked = sorted(variants.items(), key=lambda it: -it[1].total())
            listed = [
                {"value": value, "episodes": sources.total(), "sources": sorted(sources)}
                for value, sources in ranked
            ]
            shown = "the columns" if what == "joint order" else subject
            rows.append({"what": what, "of": shown, "variants": listed, "remedy": REMEDIES[what]})
    return sorted(rows, key=lambda row: (list(REMEDIES).index(str(row["what"])), row["of"]))
