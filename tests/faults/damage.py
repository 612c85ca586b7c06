"""A flipped or a missing byte in a stored file."""

import contextlib
import json
import random
import warnings
from functools import partial

import rig
from rig.catalog.listing import list_episodes
from rig.episode.labels import add_label, new_label
from rig.errors import DamagedError
from rig.quality.check import check
from tests.faults.witness import Witness
from tests.support.harness import wait_for
from tests.support.stored import SPECS, write_episode

_FRAMES = 12
_COLUMNS = ("t_ns", "sent_ns", "arrival_ns", "seq", "lost", "device_ns", "motion")
_TASKS = """
[tasks.stack]
instruction = "stack the cups"
[tasks.wipe]
instruction = "wipe the table"
[devices.box]
driver = "tap"
streams.button = { kind = "vector", names = ["on"] }
"""


def flip(content, chance):
    place = chance.randrange(len(content))
    changed = content[place] ^ 1 << chance.randrange(8)
    return content[:place] + bytes([changed]) + content[place + 1 :]


def drop(content, chance):
    place = chance.randrange(len(content))
    return content[:place] + content[place + 1 :]


def _misname(name, content, _):
    return content.replace(f'{name}"'.encode(), f'{name[:-1]}"'.encode())


@contextlib.contextmanager
def _harmed(path, harm, chance):
    """Yields whether its meaning has changed: JSON may lose a space."""
    content, same = path.read_bytes(), False
    path.unlink()
    path.write_bytes(harmed := harm(content, chance))
    if "data.zarr" not in path.parts:
        with contextlib.suppress(ValueError):
            same = json.loads(harmed) == json.loads(content)
    try:
        yield not same
    finally:
        path.write_bytes(content)


def _readings(path):
    """All that a user can read, each by itself. What is refused as damaged is left out."""
    try:
        episode = rig.open_episode(path)
    except DamagedError:
        return {}
    reads = {(key,): partial(getattr, episode, key) for key in ("attrs", "labels", "qa", "usable")}
    reads["steps", "t_ns"] = lambda: episode.steps.t_ns
    reads["steps", "valid"] = lambda: episode.steps.valid
    for name, stream in episode.streams.items():
        reads["steps", name] = partial(episode.steps.index, name)
        reads |= {(name, n): partial(stream.__getitem__, n) for n in range(_FRAMES)}
        for key in _COLUMNS:
            reads[name, key] = lambda s=stream, k=key: s.has_column(k) and s.column(k)
    found = {}
    for key, read in reads.items():
        with contextlib.suppress(DamagedError):
            value = read()
            found[key] = value.tobytes() if hasattr(value, "tobytes") else value
    return found


def _episode_trial(path, chance, whole, other, name, harm):
    with _harmed(path / name, harm, chance) as changed:
        found = _readings(path)
        assert found.items() <= whole.items(), "damage was returned as data"
        if name not in ("manifest.json", "data.zarr/zarr.json"):  # without which none opens
            hit = next((stream for stream in SPECS if f"streams/{stream}/" in name), None)
            assert {key for key in whole if key[0] in SPECS.keys() - {hit}} <= found.keys()
        causes = {finding.cause for finding in check(path).findings}
        assert ("damaged" in causes) == changed, "`rig check` does not report it"
        assert other.id in [entry.id for entry in list_episodes(path.parent).episodes]
        with warnings.catch_warnings(action="ignore"):
            dataset = rig.Dataset(path.parent, usable_only=False)
        assert dataset[-1]["arm/state"].tobytes() == other.streams["arm/state"][-1].tobytes()


def _daemon_trial(witness, harm, chance):
    """Its own notes, all at once. It starts, and either knows the truth or says that it forgot."""
    daemon = witness.rig
    daemon.ask("login", name="op-1")
    daemon.ask("task", id="wipe")
    last_id = witness.take(0)["id"]
    notes = [
        daemon.data / f"{note}.json" for note in ("operators", "task", "baselines", "last-take")
    ]
    wait_for(lambda: all(path.exists() for path in notes))
    daemon.stop()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_harmed(daemon.data / "tally.jsonl", harm, chance))
        changed = [path for path in notes if stack.enter_context(_harmed(path, harm, chance))]
        daemon.log_path.unlink()
        status = daemon.start().status()
        wait_for(lambda: all(f"{path} is damaged" in daemon.log for path in changed))
        assert status["operator"] == (None if notes[0] in changed else "op-1")
        assert (status["task"] or {}).get("id") == (None if notes[1] in changed else "wipe")
        assert daemon.ask("mark", label="seen")["id"] == last_id
        daemon.stop()
    witness.settle()


def damage(folder, seed, count=None):
    """Both harms to every file of an episode, and 100 times to those that no manifest covers.

    Then each name in the manifest loses a letter. `count` makes it a sample of the files.
    """
    chance = random.Random(seed)
    episode, other = (write_episode(folder / "episodes", _FRAMES, first=n) for n in (0, 20))
    add_label(episode.path, new_label("mark", "slip", "op-1"))
    check(episode.path, save=True)
    whole = _readings(episode.path)
    files = (path for path in episode.path.rglob("*") if path.is_file())
    names = sorted(str(path.relative_to(episode.path)) for path in files)
    sealed = [name for name in names if name.startswith("data.zarr")]
    rest = [name for name in names if name not in sealed]
    trial = partial(_episode_trial, episode.path, chance, whole, other)
    for name in chance.sample(sealed, count) + rest if count else sealed + 100 * rest:
        for harm in flip, drop:
            yield f"{harm.__name__} in {name}", partial(trial, name, harm)
    # A column that may be absent must not pass for absent; `lost` alone has two dimensions.
    for name in [name for name in sealed if "/arm/state/lost/" in name] if count else sealed:
        yield f"drop in the name {name}", partial(trial, "manifest.json", partial(_misname, name))
    with Witness(folder, _TASKS) as witness:
        for harm in [flip] if count else [flip, drop] * 5:
            name = f"{harm.__name__} in the daemon's notes"
            yield name, partial(_daemon_trial, witness, harm, chance)
