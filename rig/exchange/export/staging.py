"""Builds an export beside its destination, so that only a whole one ever has the name."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig.episode.names import STORE
from rig.errors import RigError
from rig.exchange.export.parts import Part, finish_file
from rig.storage import durable

MANIFEST = "manifest.json"
VERSION_KEY = "rig_export_version"


class Staging:
    def __init__(self, folder: Path) -> None:
        self.work, self.root = folder / "work", folder / "export"
        self._finished: dict[str, dict[str, Any]] = {}

    def path(self, name: str) -> Path:
        """For a new file of the export."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def adopt(self, part: Part, file: str, name: str) -> None:
        (part.folder / file).rename(self.path(name))
        self._finished[name] = part.files[file]

    def write_json(self, name: str, content: Any) -> None:
        self.path(name).write_text(json.dumps(content, indent=2) + "\n")

    def write_manifest(self, facts: dict[str, Any]) -> None:
        files = (path for path in self.root.rglob("*") if path.is_file())
        names = sorted(str(path.relative_to(self.root)) for path in files)
        new = [name for name in names if name not in self._finished]
        with ThreadPoolExecutor(8) as pool:
            self._finished |= zip(new, pool.map(finish_file, map(self.path, new)), strict=True)
        listed = {name: self._finished[name] for name in names}
        self.write_json(MANIFEST, {VERSION_KEY: 1, **facts, "files": listed})
        durable.sync_all([self.root / MANIFEST, self.root, *self.root.rglob("*/")])


def _exported_files(folder: Path) -> set[Path]:
    """Those that an earlier export wrote there."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        names = [MANIFEST, *manifest["files"]] if VERSION_KEY in manifest else []
    except OSError, ValueError, TypeError, KeyError:
        return set()
    return {folder / name for name in names}


def check_destination(out: Path, overwrite: bool) -> None:
    if any((parent / STORE).is_dir() for parent in out.parents):
        raise RigError(f"{out} is inside an episode; choose another --out")
    if not out.exists():
        return
    if not out.is_dir():
        raise RigError(f"{out} is a file; --out names a new folder")
    ours = _exported_files(out)
    present = out.rglob("*") if ours else out.iterdir()
    if other := next((it for it in present if it not in ours and not (ours and it.is_dir())), None):
        raise RigError(
            f"{out} holds {other.relative_to(out)}, which no export wrote and even --overwrite "
            "leaves alone; choose another --out"
        )
    if ours and not overwrite:
        raise RigError(f"{out} already holds an export; give --overwrite, or another --out")
    if os.path.ismount(out) or out == Path.cwd():
        raise RigError(f"{out} is in use and cannot be replaced; give --out a new folder inside it")


def leftovers(out: Path) -> list[Path]:
    """Of exports that were killed, or that are running now."""
    return [it for it in out.parent.iterdir() if it.name.startswith(f"{out.name}.incomplete-")]


@contextmanager
def staged(out: Path, overwrite: bool) -> Iterator[Staging]:
    """Publishes when the block ends well. An earlier export stays until that moment."""
    folder = out.with_name(f"{out.name}.incomplete-{secrets.token_hex(4)}")
    replaced = folder / "replaced"
    staging = Staging(folder)
    durable.make_folder(staging.work)
    try:
        yield staging
        check_destination(out, overwrite)  # it may have been filled meanwhile
        if out.exists():
            out.rename(replaced)
        staging.root.rename(out)
        durable.sync(out.parent)
    finally:
        if replaced.exists() and not out.exists():
            replaced.rename(out)
        shutil.rmtree(folder, ignore_errors=True)
