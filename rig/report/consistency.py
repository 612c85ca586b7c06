"""What would silently go wrong if the episodes of different rigs or vendors were mixed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from rig.catalog.streams import Intrinsics, StreamSummary, streams_of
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


def _lens(stated: Intrinsics | None) -> Lens | None:
    """In picture widths and heights, so that one lens at two sizes is the same."""
    if not stated or min(stated.width, stated.height, stated.fx, stated.fy) <= 0:
        return None
    centre = (stated.cx + 0.5) / stated.width, (stated.cy + 0.5) / stated.height
    return stated.fx / stated.width, stated.fy / stated.width, *centre


def _alike(a: Lens, b: Lens) -> bool:
    differences = abs(a[0] / b[0] - 1), abs(a[1] / b[1] - 1), abs(a[2] - b[2]), abs(a[3] - b[3])
    return max(differences) <= LENS_TOLERANCE


class _Lenses:
    """Gives lenses that are alike the description of the first of them."""

    def __init__(self) -> None:
        self._known: dict[str, dict[Lens, str]] = defaultdict(dict)

    def describe(self, stream: str, stated: Intrinsics | None) -> str | None:
        if not (stated and (lens := _lens(stated))):
            return None
        known = self._known[stream]
        text = f"fx {stated.fx:.0f}, fy {stated.fy:.0f}, centre {stated.cx:.0f}, {stated.cy:.0f}"
        like = next((it for it in known if _alike(it, lens)), lens)
        return known.setdefault(like, f"{text} at {stated.width:g}x{stated.height:g}")


def _facts(
    streams: Mapping[str, StreamSummary],
    robot: str | None,
    lenses: _Lenses,
    stated: list[list[str]],
) -> Iterator[tuple[str, str, str]]:
    """What, of which subject, and its value. Vendors name streams freely, so arms go by content."""
    for name, stream in streams.items():
        spec = stream.spec
        what = f"{spec.kind} {spec.role or 'state'}"
        if spec.rate_hz:
            yield "rate", name, _hertz(spec.rate_hz)
        if spec.width:
            yield "image size", name, f"{spec.width}x{spec.height}"
            if lens := lenses.describe(name, stream.intrinsics):
                yield "intrinsics", name, lens
            if spec.scale_m:
                yield "depth scale", name, f"{spec.scale_m * 1000:.3g} mm"
            continue
        # Units that are unknown, and that the values do not tell, contradict nothing.
        if units := sorted({unit or "no unit" for unit in stream.units(stated)} - {"unknown"}):
            yield "unit", name if spec.kind == "vector" else what, ", ".join(units)
        if spec.kind == "joints":
            plain = [it.casefold().removesuffix(".pos") for it in spec.names]  # LeRobot's suffix
            yield "joint order", ", ".join(sorted(plain)), ", ".join(plain)
            yield "joint names", f"{robot} {what}" if robot else name, ", ".join(sorted(plain))


def disagreements(takes: Iterable[Take]) -> list[Row]:
    groups = defaultdict(list)
    for take in takes:
        row = take.entry
        source = take.rig or (
            dataset_name(row.imported_from) if row.imported_from else "an unnamed rig"
        )
        groups[row.streams_json, row.robot, row.rate_hz, source].append(row)
    setups = sorted(groups.items(), key=lambda setup: -len(setup[1]))
    stated = [
        stream.spec.to_spec().units
        for _, episodes in setups
        for stream in streams_of(episodes[0]).values()
        if stream.spec.kind == "joints" and not stream.magnitude
    ]
    seen: dict[tuple[str, str], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    lenses = _Lenses()
    for (_, robot, rate_hz, source), episodes in setups:
        count = len(episodes)
        values = defaultdict(set, {("rate", "steps"): {_hertz(rate_hz)}})
        for what, subject, value in _facts(streams_of(episodes[0]), robot, lenses, stated):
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
