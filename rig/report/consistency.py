"""What would silently go wrong if the episodes of different rigs or vendors were mixed."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from rig.catalog.row import CatalogRow
from rig.catalog.streams import Intrinsics, streams_of
from rig.report.groups import GroupedEpisode, group_by

INTRINSICS_TOLERANCE = 0.05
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


class Variant(Struct):
    value: str
    episodes: int
    sources: list[str]


class Disagreement(Struct):
    what: str
    of: str
    variants: list[Variant]
    remedy: str


def _hertz(rate_hz: float) -> str:
    """Rounds to two digits, for an import's rate is measured: 29.97 is 30."""
    return f"{float(f'{rate_hz:.2g}'):g} Hz"


def _alike(a: Intrinsics, b: Intrinsics) -> bool:
    """Compares in picture widths and heights, so that one camera at two sizes is the same."""
    differences = (
        a.fx / a.width / (b.fx / b.width) - 1,
        a.fy / a.width / (b.fy / b.width) - 1,
        (a.cx + 0.5) / a.width - (b.cx + 0.5) / b.width,
        (a.cy + 0.5) / a.height - (b.cy + 0.5) / b.height,
    )
    return max(map(abs, differences)) <= INTRINSICS_TOLERANCE


def _describe(intrinsics: Intrinsics, known: list[Intrinsics]) -> str:
    """Describes the first of those `known` that is alike, after adding this one to them."""
    known.append(intrinsics)
    first = next((other for other in known if _alike(other, intrinsics)), intrinsics)
    text = f"fx {first.fx:.0f}, fy {first.fy:.0f}, centre {first.cx:.0f}, {first.cy:.0f}"
    return f"{text} at {first.width:g}x{first.height:g}"


def _facts(
    row: CatalogRow, cameras: dict[str, list[Intrinsics]], stated: list[list[str]]
) -> Iterator[tuple[str, str, str]]:
    """Yields what, of which subject, and its value. Arms go by content, as their names vary."""
    yield "rate", "steps", _hertz(row.rate_hz)
    for name, stream in streams_of(row).items():
        spec = stream.spec
        what = f"{spec.kind} {spec.role or 'state'}"
        if spec.rate_hz:
            yield "rate", name, _hertz(spec.rate_hz)
        if spec.width:
            yield "image size", name, f"{spec.width}x{spec.height}"
            if (own := stream.intrinsics) and min(own.width, own.height, own.fx, own.fy) > 0:
                yield "intrinsics", name, _describe(own, cameras[name])
            if spec.scale_m:
                yield "depth scale", name, f"{spec.scale_m * 1000:.3g} mm"
            continue
        # Units that are unknown, and that the values do not tell, contradict nothing.
        if units := sorted({unit or "no unit" for unit in stream.units(stated)} - {"unknown"}):
            yield "unit", name if spec.kind == "vector" else what, ", ".join(units)
        if spec.kind == "joints":
            plain = [joint.casefold().removesuffix(".pos") for joint in spec.names]  # LeRobot's
            yield "joint order", ", ".join(sorted(plain)), ", ".join(plain)
            yield (
                "joint names",
                f"{row.robot} {what}" if row.robot else name,
                ", ".join(sorted(plain)),
            )


def _setup(episode: GroupedEpisode) -> tuple[str, object]:
    row = episode.row
    return episode.rig or "an unnamed rig", (row.streams_json, row.robot, row.rate_hz)


def disagreements(episodes: list[GroupedEpisode]) -> list[Disagreement]:
    setups = sorted(group_by(episodes, _setup).items(), key=lambda setup: -len(setup[1]))
    stated = [
        stream.spec.to_spec().units
        for _, own in setups
        for stream in streams_of(own[0].row).values()
        if stream.spec.kind == "joints" and not stream.magnitude
    ]
    seen: dict[tuple[str, str], dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    cameras: dict[str, list[Intrinsics]] = defaultdict(list)
    for (source, _), own in setups:
        values = defaultdict(set)
        for what, subject, value in _facts(own[0].row, cameras, stated):
            values[what, subject].add(value)
        # Two streams of one rig may differ; that is a disagreement only if another rig's do not.
        for key, found in values.items():
            seen[key][" / ".join(sorted(found))][source] += len(own)
    rows = []
    for (what, subject), counts in seen.items():
        if len(counts) > 1:
            variants = [Variant(value, by.total(), sorted(by)) for value, by in counts.items()]
            variants.sort(key=lambda variant: -variant.episodes)
            shown = "the columns" if what == "joint order" else subject
            rows.append(Disagreement(what, shown, variants, REMEDIES[what]))
    return sorted(rows, key=lambda row: (list(REMEDIES).index(row.what), row.of))
