"""Finds a LeRobot dataset's episodes as LeRobot does: by the rows of every table under data/."""

import glob
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from rig.episode.metadata import SourceFault
from rig.errors import RigError
from rig.exchange import lerobot_tables as tables
from rig.exchange.imports.take import Listing, ranges
from rig.exchange.inside import inside
from rig.exchange.lerobot_source import Dataset, Entry, video_span_s, whole_number

_WATCH = "watch whether it begins with its own frames; if not, correct its from_timestamp"


@dataclass
class Whereabouts:
    """Where one episode lies, and what its neighbours show to be wrong with it."""

    number: int
    files: list[Path]
    in_rows: int | None
    """Its `episode_index` in those files. None if all their rows are its own."""
    file_number: int | None = None
    """The number in its file's name."""
    entry: Entry = field(default_factory=dict)
    faults: list[SourceFault] = field(default_factory=list)


def list_episodes(root: Path) -> Listing:
    dataset, missing = Dataset(root), []
    try:
        entries = dataset.entries()
    except RigError as error:
        if dataset.is_v3:  # nothing else says where its videos are
            raise
        entries, missing = {}, [str(error)]
    listed = _listed_files(dataset, entries)
    found, strays = _episodes(dataset, listed)
    for number, episode in found.items():
        episode.entry = entries.get(number, {})
        _compare_with_listing(dataset, episode, listed.get(number), bool(entries))
    for key in dataset.info.features if dataset.is_v3 else ():
        _check_video_spans(dataset, key, entries, found)
    numbers = np.union1d(np.array([*entries, *found], np.int64), [])
    if len(numbers) < dataset.info.total_episodes:
        numbers = np.union1d(numbers, np.arange(dataset.info.total_episodes))
    if len(absent := np.setdiff1d(numbers, list(found)).astype(np.int64)):
        lack = f"{len(absent)} of the {len(numbers)} episodes that it lists are missing"
        missing.append(f"{lack}: {ranges(absent)}")
    episodes = {f"episode_{number:06d}": found[number] for number in sorted(found)}
    return Listing(episodes | strays, missing)


def _listed_files(dataset: Dataset, entries: dict[int, Entry]) -> dict[int, Path]:
    dataset.template_parts(dataset.info.data_path)  # a fault there is not one episode's
    files = {}
    for number, entry in entries.items():
        try:
            files[number] = dataset.locate(dataset.info.data_path, number, entry, "data")
        except RigError:  # the search finds its rows, or says that they lie outside
            continue
    return files


def _table_files(dataset: Dataset) -> dict[Path, int | None]:
    """Returns each table, with the episode's number if its name has one."""
    parts = dataset.template_parts(dataset.info.data_path)
    pattern = "".join(glob.escape(text) + "*" * bool(name) for text, name, _ in parts)
    inside(dataset.root, pattern := re.sub(r"\*+", "*", pattern) or "*")
    paths = {*dataset.root.glob(pattern), *dataset.root.glob("data/**/*.parquet")}
    before = next((text for text, name, _ in parts[::-1] if name == tables.EPISODE), "episode_")
    numbered = re.compile(re.escape(before) + r"(\d{1,9})")
    files = {}
    for path in sorted(paths):
        name = f"/{path.relative_to(dataset.root)}"
        if "/." not in name and not path.is_dir():
            files[path] = int(numbers[-1]) if (numbers := numbered.findall(name)) else None
    return files


def _episodes(
    dataset: Dataset, listed: dict[int, Path]
) -> tuple[dict[int, Whereabouts], dict[str, Whereabouts]]:
    """Returns the episodes by number; and by name, the tables that belong to none."""
    holders: dict[int, list[Path]] = defaultdict(list)
    found, strays, files = {}, {}, _table_files(dataset)
    listed_in: dict[Path, list[int]] = defaultdict(list)
    for number, path in listed.items():
        listed_in[path].append(number)
    unclaimed = []
    for path in files:
        try:
            numbers = tables.episodes_in(inside(dataset.root, path.relative_to(dataset.root)))
        except RigError:  # reading its episodes will say why
            numbers = None
        for number in numbers or ():
            holders[number].append(path)
        unclaimed += [] if numbers else [path]
    for number, paths in holders.items():
        if len(paths) == 1 or dataset.is_v3:
            found[number] = Whereabouts(number, paths, number, files[paths[0]])
    for number, paths in holders.items():
        # Files that were copied together still have the numbers of their first datasets.
        for path in paths if len(paths) > 1 and not dataset.is_v3 else ():
            own = files[path]
            if own is None or own in found:
                strays[path.stem] = Whereabouts(number, [path], number, own)
            episode = strays.get(path.stem) or found.setdefault(
                own or 0, Whereabouts(own or 0, [path], number, own)
            )
            if own != number:
                text = f"the rows of {path.name} say episode {number}, as another file's do"
                episode.faults.append(SourceFault("inconsistent", text))
    for path in unclaimed:
        own = files[path]
        numbers = listed_in.get(path) or ([] if own is None else [own])
        for number in set(numbers) - found.keys():
            found[number] = Whereabouts(number, [path], number if len(numbers) > 1 else None, own)
        if not numbers:
            strays[str(path.relative_to(dataset.root))] = Whereabouts(0, [path], None)
    return found, strays


def _compare_with_listing(
    dataset: Dataset, episode: Whereabouts, listed: Path | None, has_list: bool
) -> None:
    where = " and ".join(str(path.relative_to(dataset.root)) for path in episode.files)
    if episode.file_number not in (None, episode.number):
        text = f"its rows say episode {episode.number}, and lie in {where}"
        episode.faults.append(SourceFault("inconsistent", text))
    elif listed and [listed] != episode.files:
        text = f"its rows are in {where}, and it is listed in {listed.relative_to(dataset.root)}"
        episode.faults.append(SourceFault("stale_metadata", text))
    elif has_list and not episode.entry:
        episode.faults.append(SourceFault("stale_metadata", "meta/episodes does not list it"))


def _check_video_spans(
    dataset: Dataset, key: str, entries: dict[int, Entry], found: dict[int, Whereabouts]
) -> None:
    """Episodes that share a video follow each other in it, and no frame is in two of them."""
    fps, by_file = dataset.info.fps, defaultdict(list)
    for number, entry in entries.items():
        if span_s := video_span_s(entry, key):
            length, (first, end) = (
                whole_number(entry.get("length")),
                np.rint(np.multiply(span_s, fps)),
            )
            file = (
                whole_number(entry.get(f"videos/{key}/{name}_index")) for name in ("chunk", "file")
            )
            # A wrong end is that episode's own fault, and LeRobot does not go by it.
            rows_end = first + length if length else end
            by_file[tuple(file)].append(
                (int(first), number, int(rows_end), int(max(end, rows_end)))
            )

    def blame(number: int, fault: SourceFault) -> None:
        if number in found:
            found[number].faults.append(fault)

    for spans in by_file.values() if "{episode_index" not in str(dataset.info.video_path) else ():
        is_adrift = False
        for earlier, (first, number, _, _) in pairwise([(0, -1, 0, 0), *sorted(spans)]):
            _, before, end, listed_end = earlier
            if first < end:
                text = f"episodes {before} and {number} overlap by {end - first} frames of {key}"
                for suspect in (number, before) if is_adrift else (number,):
                    blame(suspect, SourceFault("inconsistent", text, _WATCH))
            elif first > listed_end:
                text = (
                    f"the {first - listed_end} frames of {key} before its first are of no episode"
                )
                blame(number, SourceFault("stale_metadata", text))
            is_adrift = first > listed_end
