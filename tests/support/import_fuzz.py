"""Imports seeded mutations of the metadata of small datasets, under caps on memory and time.

`python -m tests.support.import_fuzz CASES [FIRST_SEED]` fails on anything but a result or a
RigError that names a cause.
"""

import json
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rig.episode.metadata import ImportSource
from rig.errors import RigError
from rig.exchange.imports.sources import survey
from rig.exchange.imports.write import metadata_of, write
from tests.support import foreign
from tests.support import lerobot_variants as ways
from tests.support.harness import run_rig
from tests.support.stored import write_episode

_MEMORY_BYTES, _CPU_S = 3 << 30, 10
_VALUES = [None, True, 0, -1, 1, 2, 0.5, 1e-300, 1e300, 10**9, 2**63 - 1, 10**30, "", "x", "\0"]
_VALUES += [float("nan"), float("inf"), [], [[]], [10**9], [10**9] * 4, [0, 0], ["a", "a"], {}]
_VALUES += [
    {"a": None},
    "../x",
    "/",
    "**",
    "{",
    "{0}",
    "{file_index:999999999d}",
    "\ud800",
    "video",
]
_VALUES += ["image", "x" * 5000, "{video_key.__class__}", "|O", "<U999999999", [1, 1, 1, 1]]


def _originals(folder):
    ways.varied(folder / "v2", False, ways.tasks_change, ways.more_columns)
    ways.varied(folder / "v3", True, ways.tasks_change, ways.small_chunks)
    ways.varied(folder / "images", True, ways.pictures_in_the_table)
    (folder / "v2/meta/modality.json").write_text('{"state": {"arm": {"start": 0, "end": 2}}}')
    foreign.write_aloha(folder / "aloha/a.hdf5", jpeg=True)
    foreign.write_droid(folder / "droid")
    foreign.write_buffer(folder / "buffer")
    for name in ("robomimic", "umi"):
        (folder / name).mkdir()
    foreign.write_robomimic(folder / "robomimic/a.hdf5")
    foreign.write_umi(folder / "umi/a.zarr.zip").unlink()
    write_episode(folder / ".own")
    options = "--format", "lerobot-v3", "--action", "next-state", "--out", folder / "export"
    run_rig("export", folder / ".own", *options)
    return sorted(folder.glob("[!.]*"))


def _mutate_tree(tree, rng):
    while True:
        key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
        if not (isinstance(tree[key], dict | list) and tree[key] and rng.random() < 0.85):
            break
        tree = tree[key]
    if rng.random() < 0.2:
        del tree[key]
    else:
        tree[key] = rng.choice(_VALUES)


def _mutate_json(path, rng):
    text = path.read_text()
    lines = text.splitlines() if path.suffix == ".jsonl" else [text]
    trees = list(map(json.loads, lines))
    _mutate_tree(trees, rng)
    path.write_text("\n".join(map(json.dumps, trees)))


def _mutate_table(path, rng):
    table = pq.read_table(path)
    name, value = rng.choice(table.column_names), rng.choice(_VALUES)
    cells = [value] * len(table) if rng.random() < 0.5 else table[name].to_pylist()
    cells[rng.randrange(len(cells))] = value
    table = table.drop_columns(name)
    pq.write_table(
        table if rng.random() < 0.1 else table.append_column(name, pa.array(cells)), path
    )


def _mutate_hdf5(path, rng):
    with h5py.File(path, "a") as file:
        file.visit((keys := []).append)
        key, value = rng.choice(keys), rng.choice(_VALUES)
        if rng.random() < 0.4:
            item = rng.choice([file, file[key], file.get("data", file)])
            name = rng.choice([*item.attrs, "fps", "names", "units", "scale_m", "success", "sim"])
            item.attrs[name] = rng.choice([value, json.dumps(value), np.ones((2, 2))])
            return
        del file[key]
        if rng.random() < 0.5:
            file[key] = rng.choice([value, [value] * foreign.ROWS])
        else:
            sides = [
                rng.choice([0, 1, 3, foreign.ROWS, 4000, 10**9]) for _ in range(rng.randint(1, 4))
            ]
            file.create_dataset(key, sides, rng.choice(["u1", "f8", "S3", "c8"]), chunks=True)


def _mutate(root, rng):
    mutators = {".json": _mutate_json, ".jsonl": _mutate_json, ".parquet": _mutate_table}
    mutators |= {".hdf5": _mutate_hdf5, ".h5": _mutate_hdf5, ".zarray": _mutate_json}
    files = [path for path in sorted(root.rglob("*")) if (path.suffix or path.name) in mutators]
    path = rng.choice(files + [path for path in files if path.name == "info.json"] * 4)
    if rng.random() < 0.1:
        path.write_bytes(path.read_bytes()[: rng.randrange(path.stat().st_size + 1)])
        return
    with suppress(Exception):  # not every value can be written everywhere
        mutators[path.suffix or path.name](path, rng)


def _import(root, stage, rng):
    found = survey(root)
    for _, error in found.unreadable:
        raise error
    source = rng.choice(found.episodes)
    with source.read() as take:
        write(take, metadata_of(take, ImportSource("")), stage, keep_pixels=False)


def main(cases, first_seed=0):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        originals, case = _originals(Path(folder, "originals")), Path(folder, "case")
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
        for seed in range(first_seed, first_seed + cases):
            rng = random.Random(seed)
            root = shutil.copytree(rng.choice(originals), case / "source")
            for _ in range(rng.choice([1, 1, 3])):
                _mutate(root, rng)
            print("seed", seed, file=sys.stderr)
            signal.setitimer(signal.ITIMER_PROF, _CPU_S)  # its default action ends the process
            try:
                _import(root, case / "data", rng)
                outcomes["read"] += 1
            except Exception as error:
                is_clear = isinstance(error, RigError) and "reader broke" not in str(error)
                outcomes["refused" if is_clear else "crashed"] += 1
                if not is_clear:
                    traceback.print_exception(
                        error.__context__ if isinstance(error, RigError) else error, limit=-4
                    )
            shutil.rmtree(case)
    print(json.dumps(outcomes))
    sys.exit(outcomes["crashed"] > 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
