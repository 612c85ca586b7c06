"""Builds an export beside its destination, so that only a whole one ever has the name."""

import ctypes
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec

from rig.episode.names import STORE
from rig.errors import RigError
from rig.exchange.export.episode_job import ExportedEpisode, finish_file
from rig.exchange.export.manifest import MANIFEST, FileEntry, Manifest
from rig.storage import durable

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def write_json(path: Path, content: object) -> None:
    # In ASCII, since trainers open these files in their locale's encoding.
    path.write_text(json.dumps(msgspec.to_builtins(content), indent=2) + "\n")


def files_in(folder: Path) -> Iterator[str]:
    """Yields the name of all below a folder that is no folder itself."""
    for parent, _, files in folder.walk():
        prefix = "".join(f"{part}/" for part in parent.relative_to(folder).parts)
        yield from (prefix + file for file in files)


class Staging:
    def __init__(self, folder: Path) -> None:
        self.work, self.root = folder / "work", folder / "export"
        self._finished: dict[str, FileEntry] = {}
        self._folders: set[str] = set()

    def path(self, name: str) -> Path:
        """Returns the path for a new file of the export."""
        if (folder := name.rpartition("/")[0]) not in self._folders:
            (self.root / folder).mkdir(parents=True, exist_ok=True)
            self._folders.add(folder)
        return self.root / name

    def adopt(self, episode: ExportedEpisode, file: str, name: str) -> None:
        (episode.folder / file).rename(self.path(name))
        self._finished[name], episode.entry.files[file] = episode.files[file], name

    def provide(
        self, episode: ExportedEpisode, file: str, name: str, write: Callable[[Path], None]
    ) -> None:
        """Writes a file of an episode, unless it has brought that one from an earlier export."""
        if file in episode.files:
            self.adopt(episode, file, name)
        else:
            write(self.path(name))
            episode.entry.files[file] = name

    def finish_files(self) -> dict[str, FileEntry]:
        """Makes every file so far durable, and returns their entries by name."""
        names = sorted(files_in(self.root))
        new = [name for name in names if name not in self._finished]
        with ThreadPoolExecutor(8) as pool:
            self._finished |= zip(new, pool.map(finish_file, map(self.path, new)), strict=True)
        return {name: self._finished[name] for name in names}

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.path(MANIFEST), manifest)
        folders = (folder for folder, _, _ in self.root.walk())
        durable.sync_all([self.root / MANIFEST, *folders])


class _FileList(msgspec.Struct):
    """The part of a manifest that every release has written."""

    rig_export_version: int
    files: dict[str, FileEntry]


def _exported_files(folder: Path) -> set[str]:
    """Returns the files that an earlier export wrote there."""
    try:
        listed = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_FileList)
    except OSError, ValueError:
        return set()
    return {MANIFEST, *listed.files}


def check_destination(out: Path, overwrite: bool) -> None:
    if any((parent / STORE).is_dir() for parent in out.parents):
        raise RigError(f"{out} is inside an episode; choose another --out")
    if not out.exists():
        return
    if not out.is_dir():
        raise RigError(f"{out} is a file; --out names a new folder")
    ours = _exported_files(out)
    present = files_in(out) if ours else (path.name for path in out.iterdir())
    if other := next((name for name in present if name not in ours), None):
        raise RigError(
            f"{out} holds {other}, which no export wrote and even --overwrite "
            "leaves alone; choose another --out"
        )
    if ours and not overwrite:
        raise RigError(
            f"{out} already holds an export; give --append or --overwrite, or another --out"
        )
    if os.path.ismount(out) or out == Path.cwd():
        raise RigError(f"{out} is in use and cannot be replaced; give --out a new folder inside it")


def leftovers(out: Path) -> list[Path]:
    """Returns the folders of exports that were killed, or that are running now."""
    return [
        path for path in out.parent.iterdir() if path.name.startswith(f"{out.name}.incomplete-")
    ]


def _swap(new: Path, old: Path) -> bool:
    """Exchanges two folders in one step, where the file system can; NFS cannot."""
    paths = _AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old)
    return bool(ctypes.CDLL(None).renameat2(*paths, _RENAME_EXCHANGE) == 0)


@contextmanager
def staged(out: Path, overwrite: bool) -> Iterator[Staging]:
    """Publishes when the block ends well. An earlier export stays until that moment."""
    check_destination(out, overwrite)
    folder = out.with_name(f"{out.name}.incomplete-{secrets.token_hex(4)}")
    replaced = folder / "replaced"
    staging = Staging(folder)
    durable.make_folder(staging.work)
    try:
        yield staging
        check_destination(out, overwrite)  # it may have been filled meanwhile
        if not _swap(staging.root, out):
            if out.exists():
                out.rename(replaced)
            staging.root.rename(out)
        durable.sync(out.parent)
    finally:
        if replaced.exists() and not out.exists():
            replaced.rename(out)
        shutil.rmtree(folder, ignore_errors=True)
