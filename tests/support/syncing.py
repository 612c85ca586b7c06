"""Episodes to sync, a destination of either kind to look into, and a sync that gets killed."""

import json
import os
import re
import signal
import subprocess
import sys
import zlib
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

from rig.cli import rig
from rig.storage.location import locate
from rig.sync.job import Job, Options
from tests.support import stored

SHARD = "data.zarr/streams/top/color/data/c.0.0.0.0"


def small_episode(data, first=0, frames=12):
    """Of one stream, since each file costs a request. Returns its path."""
    values = stored.values
    with (
        patch.object(stored, "SPECS", {"top/color": stored.SPECS["top/color"]}),
        patch.object(stored, "values", lambda it: {"top/color": values(it % 1000)["top/color"]}),
    ):
        return stored.write_episode(data, frames, first=first).path


def files_of(folder):
    """Each file's content by name, in a folder or a bucket."""
    if isinstance(folder, Path):
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}
    if not (names := list(folder.entries(deep=True))):
        return {}
    with folder.session() as files:
        found = files.cat([(folder / name).key for name in names])
    return {name: found[(folder / name).key] for name in names}


def overwrite(path, content):
    """None removes it."""
    if isinstance(path, Path):
        path.unlink(missing_ok=True)
        if content is not None:
            path.write_bytes(content)
    elif content is None:
        with path.session() as files:
            files.rm_file(path.key)
    else:
        path.write_bytes(content)


def reseal(episode, name, content):
    """Another episode under the same id, with a manifest that is true of it."""
    manifest = json.loads((episode / "manifest.json").read_bytes())
    manifest["files"][name] = {"bytes": len(content), "crc32": zlib.crc32(content)}
    overwrite(episode / name, content)
    overwrite(episode / "manifest.json", json.dumps(manifest).encode())


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def flip(path):
    overwrite(path, flipped(path.read_bytes()))


def copy_of(episode, dest):
    return locate(dest) / "/".join(episode.parts[-3:])


def sync(data, dest, **options):
    return list(Job(data, locate(dest), Options(**options)).run())


@contextmanager
def doomed_syncs():
    """Gives `run(pattern, n, *arguments)`: `rig sync`, with SIGKILL at its nth matching call.

    Calls are Python's audit events, such as "os.rename (paths)". It returns whether it was killed.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", __name__], cwd=Path(__file__).parents[2], **pipes
    ) as forker:

        def run(pattern, nth, *arguments):
            print(json.dumps([pattern, nth, *map(str, arguments)]), file=forker.stdin, flush=True)
            code = int(forker.stdout.readline())
            assert code in (0, -signal.SIGKILL)
            return bool(code)

        yield run


def _run_until(pattern, nth, *arguments):
    seen, matches = count(1), re.compile(pattern).search

    def watch(event, details):
        if (
            event.startswith(("open", "os."))
            and matches(f"{event} {details}")
            and next(seen) == nth
        ):
            os.kill(os.getpid(), signal.SIGKILL)

    os.dup2(2, 1)
    os.nice = lambda _: 0  # on a busy machine it would hardly get a turn
    sys.addaudithook(watch)
    rig(["sync", *arguments])


if __name__ == "__main__":
    import s3fs  # noqa: F401 (once, before the forks)

    for line in sys.stdin:
        if not (child := os.fork()):
            _run_until(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
