"""ROS 1 and ROS 2 bags and MCAP files. A bag is one episode; each stream keeps its times."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from rig.episode.layout import WILD_STAMP_NS
from rig.exchange.imports import ros_values
from rig.exchange.imports.take import Beat, Listing, Take, is_command
from rig.exchange.inside import inside
from rig.streams import MAX_RATE_HZ

_STEPS_HZ = 30  # without a camera to follow
_LEAST_FOR_A_RATE = 5
_READ = ("JointState", *ros_values.IMAGES, *ros_values.KINDS, *ros_values.PLAIN)
_CHATTER = re.compile(r"/(rosout(_agg)?|parameter_events|file_version|events/.*)")
_REALSENSE = re.compile(r"/device_\d+/")
_OF_IMAGES = re.compile(r"image.*|compressed.*|colou?r(_0)?|rgb|depth(_0)?|data|sensor_\d+", re.I)


@dataclass
class _Series:
    """Messages of one topic about the same things."""

    first: Any
    stamps_ns: list[int] = field(default_factory=list)
    arrivals_ns: list[int] = field(default_factory=list)
    rows: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))


def list_episodes(path: Path) -> Listing:
    if path.is_dir():  # rosbags takes only the last part of each path in metadata.yaml
        for file in path.iterdir():
            inside(path, file.name)
    return Listing({"": None})


def _kind(typed: Any) -> str:
    package, _, kind = typed.rpartition("/")
    return str(kind if package.startswith(("sensor_msgs", "geometry_msgs", "std_msgs")) else typed)


def _messages(bag: AnyReader, topics: list[str]) -> Iterator[tuple[str, int, Any, bytes]]:
    if connections := [it for it in bag.connections if it.topic in topics]:
        for connection, arrival_ns, raw in bag.messages(connections):
            yield connection.topic, arrival_ns, bag.deserialize(raw, connection.msgtype), raw


@contextmanager
def read(path: Path, where: None, rate_hz: float | None) -> Iterator[Take]:
    with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
        take = Take(_STEPS_HZ)
        topics = {it.topic: _kind(it.msgtype) for it in bag.connections if it.msgcount}
        # RealSense's own recorder writes each setting as a topic.
        settings = {it for it in topics if _REALSENSE.match(it) and not it.endswith("/data")}
        wanted = [it for it in topics if topics[it] in _READ and it not in settings]
        unread = sorted(
            it for it in topics.keys() - {*wanted, *settings} if not _CHATTER.fullmatch(it)
        )
        if unread:
            take.notes.append(f"topics of other types are left out: {', '.join(unread)}")
        scales = [it for it in settings if re.search(r"/option/Depth.Units/value$", it)]
        scales_m = {it.split("/option/")[0]: m.data for it, _, m, _ in _messages(bag, scales)}

        found = _gather(bag, wanted, take)
        for (topic, about), series in sorted(found.items()):
            if (kind := topics[topic]) in ros_values.IMAGES:
                scale_m = next(
                    (m for it, m in scales_m.items() if topic.startswith(f"{it}/")), None
                )
                _add_images(take, bag, topic, series, scale_m)
            else:
                shared = sum(it == topic for it, _ in found) > 1
                _add_numbers(take, topic, kind, about, series, shared)
        rates_hz = [(it.spec.kind, it.spec.rate_hz) for it in take.tracks.values()]
        cameras_hz = [hz for kind in ("color", "depth") for it, hz in rates_hz if it == kind and hz]
        fastest_hz = max((hz for _, hz in rates_hz if hz), default=_STEPS_HZ)
        take.rate_hz = rate_hz or next(iter(cameras_hz), min(fastest_hz, _STEPS_HZ))
        yield take


def _gather(bag: AnyReader, topics: list[str], take: Take) -> dict[tuple[str, Any], _Series]:
    """One pass for all times and numbers. Pictures are read again when they are written."""
    found: dict[tuple[str, Any], _Series] = {}
    for topic, arrival_ns, message, raw in _messages(bag, topics):
        kind, rows = _kind(message.__msgtype__), {}
        about: tuple[str, ...] = ()
        if kind == "JointState":
            # Publishers list joints in any order, and several may share a topic.
            names = list(message.name) or [f"j{i}" for i in range(len(message.position))]
            order = sorted(range(len(names)), key=lambda i: _naturally(names[i]))
            about = tuple(names[i] for i in order)
            for part in ("position", "velocity", "effort"):
                values = getattr(message, part)
                rows[part] = values[order] if len(values) == len(names) else [np.nan] * len(names)
        elif kind in ros_values.IMAGES:
            take.content.update(raw)
        else:
            rows[""] = ros_values.numbers(kind, message)
            about = (getattr(message, "child_frame_id", f"{len(rows[''])}_values"),)
        series = found.setdefault((topic, about), _Series(message))
        series.stamps_ns.append(ros_values.stamp_ns(message))
        series.arrivals_ns.append(arrival_ns)
        for part, row in rows.items():
            series.rows[part].append(row)
    return found


def _naturally(name: str) -> list[Any]:
    return [int(it) if place % 2 else it for place, it in enumerate(re.split(r"(\d+)", name))]


def _beat(take: Take, topic: str, series: _Series) -> Beat:
    stamps_ns, arrivals_ns = np.array(series.stamps_ns), np.array(series.arrivals_ns)
    beat = Beat(stamps_ns, None, "publisher", arrivals_ns)
    if not stamps_ns.all() or abs(np.median(arrivals_ns - stamps_ns)) > WILD_STAMP_NS:
        beat = Beat(arrivals_ns, None, "arrival", arrivals_ns)
        why = "another clock's stamps" if stamps_ns.all() else "messages without a stamp"
        take.notes.append(f"{topic} has {why}, so it is timed by the bag's receive times")
    intervals_ns = np.diff(beat.t_ns)
    # Commands come only while someone steers, so they are events.
    if len(intervals_ns) < _LEAST_FOR_A_RATE or is_command(topic):
        return beat
    # The mean, so that bursts do not mislead; but without the gaps, which the rules must find.
    usual_ns = intervals_ns[intervals_ns <= 1.5 * np.quantile(intervals_ns, 0.9)].mean()
    rate_hz = float(f"{1e9 / usual_ns:.3g}") if usual_ns > 0 else None
    return beat._replace(rate_hz=rate_hz if rate_hz and rate_hz <= MAX_RATE_HZ else None)


def _add_images(
    take: Take, bag: AnyReader, topic: str, series: _Series, scale_m: float | None
) -> None:
    try:
        first = ros_values.picture(series.first)
    except ros_values.UnsupportedError as error:
        take.leave_out(topic, str(error))
        return
    if first.ndim == 3:
        scale_m = None
    elif "depth" not in topic.lower() and getattr(series.first, "encoding", "") != "16UC1":
        take.leave_out(topic, "it is 16-bit grey, and not named as depth")
        return
    else:  # REP 118 makes 16-bit depth millimetres; a stated scale is a float32
        scale_m = float(f"{scale_m or 0.001:.6g}")
    camera = "_".join(it for it in topic.split("/") if it and not _OF_IMAGES.fullmatch(it))
    frames = (ros_values.picture(message) for _, _, message, _ in _messages(bag, [topic]))
    beat = _beat(take, topic, series)
    take.add_images(topic, camera or "camera", beat, frames, first.shape, scale_m)


def _add_numbers(
    take: Take, topic: str, kind: str, about: tuple[str, ...], series: _Series, shared: bool
) -> None:
    *folders, channel = topic.strip("/").split("/")
    name = f"{'_'.join(folders) or 'robot'}/{channel}" + (
        f"_{about[0]}" if shared and about else ""
    )
    beat = _beat(take, topic, series)
    for part, rows in series.rows.items():
        values = np.array(rows, np.float64)
        if kind != "JointState":
            take.add_numbers(topic, name, beat, values, kind=ros_values.KINDS.get(kind, "vector"))
        elif not np.isnan(values).all():
            # Radians or metres, as a joint turns or slides; the message does not say which.
            stream, its_kind = (
                (name, "joints") if part == "position" else (f"{name}_{part}", "vector")
            )
            take.add_numbers(
                f"{topic}.{part}", stream, beat, values, kind=its_kind, names=list(about)
            )
