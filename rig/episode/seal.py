"""Turns an open take into an episode, after a stop and after a crash alike.

Sealing reads only the journal, removes no sample, and can itself be cut off and run again.
"""

import os
import shutil
import zlib
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy as np
from numpy.typing import NDArray

from rig.episode import zarr_nodes
from rig.episode.journal import Changes, replay
from rig.episode.labels import label_file
from rig.episode.layout import (
    ABSENT,
    NONE_LOST,
    PREVIEW,
    STORED_ROW,
    FrameStats,
    Lost,
    data_file,
    open_folder,
    previews_key,
    sealed_folder,
)
from rig.episode.names import MANIFEST
from rig.episode.pairing import paired
from rig.episode.steps import build_steps
from rig.episode.store import Manifest, SealedFile
from rig.episode.stream_metadata import Encoding, StoredSpec
from rig.episode.zarr_nodes import Files
from rig.errors import DamagedError
from rig.storage import durable
from rig.streams import StreamSpec, device_of

Rows = NDArray[np.void]


def unsealed(data: Path) -> list[Path]:
    """The journals of takes that are open or were cut off."""
    return sorted(open_folder(data).glob("*.journal"))


def seal(journal: Path, failure: str | None = None) -> Path | None:
    """Returns the episode once it is durable, or None for a take that never reached the disk.

    `failure` says why the take ended early, where the journal could not be told.
    """
    folder = journal.with_suffix("")
    target = sealed_folder(journal.parent.parent, folder.name)
    if not target.exists():
        changes, unreadable = replay(journal.read_bytes())
        if not changes.attrs:
            _remove_empty_take(folder, journal)
            return None
        if changes.rows and not folder.exists():  # sealed, and moved before the journal went
            _set_aside(f"the samples of take {folder.name} are not beside its journal", journal)
        if failure:
            changes.attrs["interrupted"] = failure
        elif unreadable:
            changes.attrs["interrupted"] = f"its journal's last {len(unreadable)} bytes are damaged"
        _complete(folder, changes, unreadable)
        durable.make_folder(target.parent)
        folder.rename(target)
    durable.sync_all([target.parent, journal.parent])
    journal.unlink()
    return target


def _remove_empty_take(folder: Path, journal: Path) -> None:
    # Values are written after the first record is synced, so finding any means damage.
    if folder.exists() and any(path.stat().st_size for path in folder.rglob("c.*")):
        _set_aside(f"the journal of take {folder.name} is damaged", journal, folder)
    if folder.exists():
        shutil.rmtree(folder)
    journal.unlink()


def _set_aside(why: str, journal: Path, *others: Path) -> NoReturn:
    durable.make_folder(kept := journal.parent.with_name("unreadable"))
    for path in (*others, journal):
        path.rename(kept / path.name)
    raise DamagedError(f"{why}; it is kept in {kept}")


def _complete(folder: Path, changes: Changes, unreadable: bytes) -> None:
    stored = {name: attrs["spec"] for name, attrs in changes.stream_attrs.items()}
    specs = paired({name: msgspec.convert(stored[name], StoredSpec).to_spec() for name in stored})
    files: Files = {"journal.unreadable": unreadable} if unreadable else {}
    manifest: dict[str, SealedFile] = {}
    tables: dict[str, Rows] = {}
    for name, attrs in changes.stream_attrs.items():
        shard = data_file(name, specs[name].shape)
        journalled = np.frombuffer(changes.rows[name], STORED_ROW)
        tables[name], manifest[shard] = _close_shard(folder / shard, journalled, attrs["encoding"])
        vanished = Lost(recorder=len(journalled) - len(tables[name]))
        at_end = Lost(*attrs.pop("lost_at_end", NONE_LOST)).plus(vanished)
        files |= _stream_files(name, specs[name], attrs, tables[name], at_end)
        previews = np.frombuffer(changes.rows[previews_key(name)], PREVIEW)
        if len(previews):
            for key in PREVIEW.names or ():
                files |= zarr_nodes.column(f"streams/{name}/preview_{key}", previews[key])
    files |= _step_and_root_files(changes.attrs, specs, tables)

    manifest |= {
        name: SealedFile(len(content), zlib.crc32(content)) for name, content in files.items()
    }
    files[MANIFEST] = msgspec.json.encode(Manifest(manifest))
    files |= dict(map(label_file, changes.labels))
    shards = [folder / name for name in manifest.keys() - files.keys()]
    for path in shards:
        path.chmod(path.stat().st_mode & durable.READ_ONLY)
    written = {folder / name: content for name, content in files.items()}
    for parent in {path.parent for path in written}:
        parent.mkdir(parents=True, exist_ok=True)
    for path, content in written.items():
        path.unlink(missing_ok=True)  # read-only, if an earlier attempt left it
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, durable.READ_ONLY), "wb") as file:
            file.write(content)
    folders = [parent for parent, _, _ in folder.walk()]
    durable.sync_all([*shards, *written, *folders])


def _close_shard(path: Path, rows: Rows, encoding: Encoding) -> tuple[Rows, SealedFile]:
    """Adds the index. Returns the rows whose values are there, and the file's manifest entry."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        path.chmod(path.stat().st_mode | 0o200)
    with path.open("a+b") as shard:
        rows = rows[: np.searchsorted(rows["end_byte"], shard.tell(), side="right")]
        # The checksum continues the one taken while recording, so damage since then shows.
        end_byte, crc32 = (int(rows[key][-1]) if len(rows) else 0 for key in ("end_byte", "crc32"))
        ending = zarr_nodes.shard_ending(rows["end_byte"], encoding)
        before_ending = shard.seek(max(end_byte, shard.tell() - len(ending)))
        if shard.read() == ending:  # of an earlier attempt, whose sync may have failed
            shard.truncate(before_ending)
        shard.write(ending)
        shard.flush()
        shard.seek(end_byte)
        while block := shard.read(1 << 20):
            crc32 = zlib.crc32(block, crc32)
        return rows, SealedFile(shard.tell(), crc32)


def _stream_files(
    name: str, spec: StreamSpec, attrs: dict[str, Any], rows: Rows, at_end: Lost
) -> Files:
    node = f"streams/{name}"
    total = at_end.plus(Lost(*rows["lost"].sum(axis=0, dtype=np.int64).tolist()))
    counts = {"samples": len(rows), "lost": total._asdict(), "lost_at_end": at_end._asdict()}
    files = zarr_nodes.group(f"streams/{device_of(name)}") | zarr_nodes.group(node, attrs | counts)
    shape = (len(rows), *spec.shape)
    files |= zarr_nodes.sharded(f"{node}/data", shape, spec.dtype, attrs["encoding"])
    columns = ["t_ns", "sent_ns", "arrival_ns", "seq", "lost", "end_byte", "crc32"]
    columns += [key for key in ("device_ns", "device_seq") if (rows[key] != ABSENT).any()]
    for key in (*columns, *(FrameStats._fields if spec.is_image else ())):
        files |= zarr_nodes.column(f"{node}/{key}", rows[key])
    return files


def _step_and_root_files(
    attrs: dict[str, Any], specs: dict[str, StreamSpec], tables: dict[str, Rows]
) -> Files:
    start_ns = attrs["start_ns"]
    # A take that was cut off ends with its last sample.
    ends_ns = [min(r["t_ns"][-1], r["arrival_ns"][-1]) for r in tables.values() if len(r)]
    stop_ns = attrs.get("stop_ns") or int(max([start_ns, *ends_ns]))
    times = {name: rows["t_ns"] for name, rows in tables.items()}
    steps = build_steps(times, specs, attrs["reference"], attrs["rate_hz"], start_ns, stop_ns)
    files = zarr_nodes.group("", attrs | {"stop_ns": stop_ns, "streams": list(specs)})
    files |= zarr_nodes.group("streams") | zarr_nodes.group("steps")
    files |= zarr_nodes.column("steps/t_ns", steps.t_ns)
    files |= zarr_nodes.column("steps/valid", steps.valid)
    for name, index in steps.indices.items():
        files |= zarr_nodes.group(f"steps/{device_of(name)}")
        files |= zarr_nodes.column(f"steps/{name}", index)
    return files
