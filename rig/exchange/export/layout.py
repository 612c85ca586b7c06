"""Decides what each stream of an episode becomes in an export."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from rig.catalog.row import CatalogRow
from rig.catalog.streams import Specs, streams_of
from rig.errors import RigError
from rig.exchange.export.columns import Vector, columns_of, in_order, streams_in, told_apart
from rig.exchange.export.lerobot_names import in_lerobot_terms
from rig.exchange.export.options import FORMATS, NEXT_STATE, Options
from rig.exchange.export.state_action import choose_state_and_action, named_streams
from rig.streams import RATE_TOLERANCE, StreamSpec, device_of


class VectorSummary(Struct, omit_defaults=True):
    names: list[str]
    units: list[str]
    streams: list[str]
    source: str | None = None
    """Of the action: `recorded` or `next-state`."""


class LayoutSummary(Struct):
    rate_hz: float
    robot: str | None
    streams: list[str]
    image_sizes: dict[str, tuple[int, int]]
    vectors: dict[str, VectorSummary]


@dataclass(frozen=True)
class Layout:
    rate_hz: float
    robot: str | None
    specs: dict[str, StreamSpec]
    """The exported streams; images have their exported size."""
    vectors: dict[str, Vector] = field(default_factory=dict)
    """`state`, `action`, and one for each other stream of numbers. Empty if there are no rows."""
    drives: dict[str, str] = field(default_factory=dict)
    next_state: bool = False

    def images(self, kind: str) -> dict[str, str]:
        """Returns a short name for each stream of a kind: its device's, where that is enough."""
        streams = [name for name, spec in self.specs.items() if spec.kind == kind]
        devices = [device_of(name) for name in streams]
        alone = {name for name in streams if devices.count(device_of(name)) == 1}
        return _distinct({n: device_of(n) if n in alone else flat_name(n) for n in streams})

    def describe(self, key: str) -> VectorSummary:
        vector, source = self.vectors[key], NEXT_STATE if self.next_state else "recorded"
        return VectorSummary(
            names=[column.name for column in vector],
            units=[column.unit for column in vector],
            streams=streams_in(vector),
            source=source if key == "action" else None,
        )

    def summary(self) -> LayoutSummary:
        sizes = {n: (spec.width, spec.height) for n, spec in self.specs.items() if spec.is_image}
        vectors = {key: self.describe(key) for key in self.vectors}
        return LayoutSummary(self.rate_hz, self.robot, list(self.specs), sizes, vectors)


def flat_name(stream: str) -> str:
    return stream.replace("/", "_")


def topics(streams: Iterable[str]) -> dict[str, str]:
    """Returns ROS names, which have no hyphen, and no part that begins with a digit."""
    return _distinct({n: re.sub(r"/(?=\d)", "/n", f"/{n}".replace("-", "_")) for n in streams})


def _distinct(names: dict[str, str]) -> dict[str, str]:
    taken: dict[str, str] = {}
    for stream, name in names.items():
        if taken.setdefault(name, stream) != stream:
            raise RigError(
                f"has {taken[name]} and {stream}, which would both be called {name}; choose one "
                "with --stream"
            )
    return names


def recorded_specs(row: CatalogRow) -> Specs:
    return {name: stream.spec.to_spec() for name, stream in streams_of(row).items()}


def why_not_exported(spec: StreamSpec, options: Options) -> str | None:
    """Returns why a stream stays out, unless the user gives its whole name."""
    form = FORMATS[options.format]
    if spec.kind == "depth" and not form.has_depth:
        return f"{options.format} cannot hold exact depth; aloha-hdf5 and mcap can"
    if form.has_rows and not spec.is_command and (spec.optional or not spec.rate_hz):
        return "it may have no sample for a row; --stream with its whole name includes it"
    return None


def _chosen_streams(recorded: Specs, options: Options) -> list[str]:
    by_name, chosen = {word.lower() for word in options.streams}, []
    for name in named_streams(options.streams, recorded, devices_too=True) or recorded:
        reason = why_not_exported(recorded[name], options)
        if reason and name.lower() not in by_name:
            continue
        if recorded[name].kind == "depth" and not FORMATS[options.format].has_depth:
            raise RigError(f"has the depth {name}, and {reason}")
        chosen.append(name)
    return chosen


def _rate_hz(row: CatalogRow, recorded: Specs, options: Options) -> float:
    paced = [recorded[row.reference]] if row.reference else recorded.values()
    top_hz = max(row.rate_hz, *(spec.rate_hz or 0 for spec in paced))
    if options.rate_hz and options.rate_hz > top_hz * (1 + RATE_TOLERANCE):
        raise RigError(f"was recorded at {top_hz:g} Hz, and --rate cannot be higher")
    return options.rate_hz or row.rate_hz


def _layout(row: CatalogRow, options: Options) -> Layout:
    recorded = recorded_specs(row)
    chosen, rate_hz = _chosen_streams(recorded, options), _rate_hz(row, recorded, options)

    def sized(name: str) -> StreamSpec:
        if not (options.size and recorded[name].is_image):
            return recorded[name]
        return recorded[name].model_copy(
            update={"width": options.size[0], "height": options.size[1]}
        )

    if not FORMATS[options.format].has_rows:
        return Layout(rate_hz, row.robot, {name: sized(name) for name in topics(chosen)})
    state, action, drives = choose_state_and_action(recorded, chosen, options)

    def vector(*streams: str) -> Vector:
        columns = []
        for name in streams:
            driven = recorded[drives.get(name, name)]
            columns += in_order(columns_of(name, recorded[name]), driven.names)
        if FORMATS[options.format].module == "lerobot":
            columns = in_lerobot_terms(columns, row)
        return told_apart(columns)

    others = [n for n in chosen if not recorded[n].is_image and n not in (*state, *action)]
    vectors = {"state": vector(*state), "action": vector(*action)}
    vectors |= {key: vector(n) for n, key in _distinct({n: flat_name(n) for n in others}).items()}
    specs = {name: sized(name) for name in (*chosen, *state, *action)}
    layout = Layout(rate_hz, row.robot, specs, vectors, drives, options.next_state)
    layout.images("color")  # names that clash are refused now, and not once for each episode
    return layout


def layout_of(row: CatalogRow, options: Options) -> Layout:
    if (options.state or options.action) and not FORMATS[options.format].has_rows:
        raise RigError(f"{options.format} has a topic for each stream, and no --state or --action")
    try:
        return _layout(row, options)
    except RigError as error:
        raise RigError(f"episode {row.id} {error}") from None
