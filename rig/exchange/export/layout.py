"""Decides what each stream of an episode becomes in an export."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from rig.catalog.row import CatalogRow
from rig.catalog.streams import Specs, streams_of
from rig.errors import RigError
from rig.exchange.export.columns import Vector, columns_of, in_order, streams_in, told_apart
from rig.exchange.export.depth import SMALLEST_SIDE_PX, Quantization
from rig.exchange.export.options import ALL_CAMERAS, NEXT_STATE, Fit, Options
from rig.exchange.export.state_action import choose_state_and_action, named_streams
from rig.exchange.export.video import VideoEncoding
from rig.streams import RATE_TOLERANCE, StreamSpec, device_of

JOINTS_OF = {"state": "state_joints", "action": "action_joints"}
"""Where a vector's joints go once it holds poses."""


class Capabilities(NamedTuple):
    """What a format can hold."""

    has_rows: bool
    """All streams share one constant rate, and all episodes one layout."""
    depth: Literal["exact", "quantized"] | None
    """Quantized depth is written only on request."""
    adapt: Callable[[Vector, CatalogRow], Vector] = lambda vector, row: vector
    """Gives a vector the names and units that the format's readers expect."""
    has_card: bool = False


class VectorSummary(Struct, omit_defaults=True):
    names: list[str]
    units: list[str]
    streams: list[str]
    source: str | None = None
    """Of the action: `recorded` or `next-state`."""
    convention: str | None = None
    """What the values mean, where they are not as they were recorded."""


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
    left_out: dict[str, str]
    """The reason for each other stream, unless the user's choice is that."""
    vectors: dict[str, Vector] = field(default_factory=dict)
    """`state`, `action`, and one for each other stream of numbers. Empty if there are no rows."""
    drives: dict[str, str] = field(default_factory=dict)
    next_state: bool = False
    stored: dict[str, str] = field(default_factory=dict)
    """Each stream's name in the episode."""
    notes: list[str] = field(default_factory=list)
    features: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those of the dataset of `--like`, as it states them."""
    video_keys: dict[str, str] = field(default_factory=dict)
    """That dataset's key for each camera's stream."""
    encodings: dict[str, VideoEncoding] = field(default_factory=dict)
    """That dataset's encoding for each camera's stream."""
    quantizations: dict[str, Quantization] = field(default_factory=dict)
    """That dataset's for each stream of depth."""
    fits: dict[str, Fit] = field(default_factory=dict)
    """For each stream of images."""
    lags_ms: dict[str, float] = field(default_factory=dict)
    """What `--correct-lag` takes off each camera's timestamps, by its name in the episode."""
    conventions: dict[str, str] = field(default_factory=dict)
    """By the keys of `vectors`."""

    def images(self, kind: str) -> dict[str, str]:
        """Returns a short name for each stream of a kind: its device's, where that is enough."""
        streams = [name for name, spec in self.specs.items() if spec.kind == kind]
        devices = [device_of(name) for name in streams]
        alone = {name for name in streams if devices.count(device_of(name)) == 1}
        return _distinct({n: device_of(n) if n in alone else flat_name(n) for n in streams})

    def cameras(self) -> dict[str, str]:
        """Returns a short name for each stream of images, as LeRobot's robots give them."""
        depths = {name: f"{camera}_depth" for name, camera in self.images("depth").items()}
        return _distinct(self.images("color") | depths)

    def describe(self, key: str) -> VectorSummary:
        vector, source = self.vectors[key], NEXT_STATE if self.next_state else "recorded"
        return VectorSummary(
            names=[column.name for column in vector],
            units=[column.unit for column in vector],
            streams=streams_in(vector),
            source=source if key == "action" else None,
            convention=self.conventions.get(key),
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


def _left_out(wanted: Specs, options: Options, form: Capabilities) -> dict[str, str]:
    named, reasons = {word.lower() for word in options.streams}, {}
    for name, spec in wanted.items():
        has_gaps = not spec.is_command and (spec.optional or not spec.rate_hz)
        is_asked = name.lower() in named or (options.depth and spec.kind == "depth")
        if spec.kind == "depth" and not form.depth:
            reasons[name] = (
                f"{options.format} cannot hold depth; lerobot-v3, aloha-hdf5 and mcap can"
            )
            if is_asked:
                raise RigError(f"has the depth {name}, and {reasons[name]}")
        elif spec.kind == "depth" and form.depth == "quantized" and not is_asked:
            reasons[name] = "`--depth` includes it, in 12 bits"
        elif form.has_rows and has_gaps and not is_asked:
            reasons[name] = f"it may have no sample for a row; `--stream {name}` includes it"
    return reasons


def _rate_hz(row: CatalogRow, recorded: Specs, options: Options) -> float:
    paced = [recorded[row.reference]] if row.reference else recorded.values()
    top_hz = max(row.rate_hz, *(spec.rate_hz or 0 for spec in paced))
    if options.rate_hz and options.rate_hz > top_hz * (1 + RATE_TOLERANCE):
        raise RigError(
            f"was recorded at {top_hz:g} Hz, so it cannot give {options.rate_hz:g} rows a second"
        )
    return options.rate_hz or row.rate_hz


def _for_each_camera[T](given: Mapping[str, T], recorded: Specs) -> dict[str, T]:
    """What is given for a stream counts before its device's, and that before what all get."""
    images = {name: spec for name, spec in recorded.items() if spec.is_image}
    chosen: dict[str, T] = {}
    for word in sorted(given, key=lambda word: (word != ALL_CAMERAS, "/" in word)):
        names = images if word == ALL_CAMERAS else named_streams([word], images, devices_too=True)
        chosen |= dict.fromkeys(names, given[word])
    return chosen


def _require_depth(specs: Specs, options: Options, form: Capabilities) -> None:
    depths = {name: spec for name, spec in specs.items() if spec.kind == "depth"}
    if options.depth and not depths:
        raise RigError("has no depth among the chosen streams; leave out --depth, or that episode")
    for name, spec in depths.items():
        if form.depth == "quantized" and min(spec.width, spec.height) < SMALLEST_SIDE_PX:
            raise RigError(
                f"has {name} at {spec.width}x{spec.height}, too small for a video; give it a "
                f"--size of {SMALLEST_SIDE_PX}x{SMALLEST_SIDE_PX} or more"
            )


def layout_of(row: CatalogRow, options: Options, form: Capabilities) -> Layout:
    """Raises RigError with the rest of a sentence, for `about_episode`."""
    recorded = recorded_specs(row)
    wanted = named_streams(options.streams, recorded, devices_too=True) or recorded
    left_out = _left_out({name: recorded[name] for name in wanted}, options, form)
    chosen, rate_hz = (
        [name for name in wanted if name not in left_out],
        _rate_hz(row, recorded, options),
    )

    fits = _for_each_camera({ALL_CAMERAS: "stretch", **options.fits}, recorded)
    sized = dict(recorded) | {
        name: recorded[name].model_copy(update={"width": width, "height": height})
        for name, (width, height) in _for_each_camera(options.sizes, recorded).items()
    }
    _require_depth({name: sized[name] for name in chosen}, options, form)
    if not form.has_rows:
        specs = {name: sized[name] for name in topics(chosen)}
        return Layout(rate_hz, row.robot, specs, left_out, fits=fits)
    state, action, drives = choose_state_and_action(recorded, chosen, options)

    def vector(*streams: str) -> Vector:
        columns = []
        for name in streams:
            driven = recorded[drives.get(name, name)]
            columns += in_order(columns_of(name, recorded[name]), driven.names)
        return told_apart(form.adapt(columns, row))

    others = [n for n in chosen if not recorded[n].is_image and n not in (*state, *action)]
    vectors = {"state": vector(*state), "action": vector(*action)}
    vectors |= {key: vector(n) for n, key in _distinct({n: flat_name(n) for n in others}).items()}
    specs = {name: sized[name] for name in (*chosen, *state, *action)}
    left_out = {name: reason for name, reason in left_out.items() if name not in specs}
    layout = Layout(
        rate_hz, row.robot, specs, left_out, vectors, drives, options.next_state, fits=fits
    )
    layout.cameras()  # names that clash are refused now, and not once for each episode
    return layout


@contextmanager
def about_episode(row: CatalogRow) -> Iterator[None]:
    try:
        yield
    except RigError as error:
        raise RigError(f"episode {row.id} {error}") from None
