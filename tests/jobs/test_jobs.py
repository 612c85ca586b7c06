"""`check`, `import` and `export` on local processes and on a real Dask cluster."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil
import pytest
from distributed import Client

from rig.catalog.folder import find_episodes
from rig.errors import FatalError
from rig.exchange.imports.job import check_source, import_source
from rig.jobs import cluster as on_dask
from rig.jobs import watchdog
from rig.jobs.children import Failed
from rig.jobs.mapper import Workers
from rig.quality.check import check_episodes
from tests.exchange.test_export_formats import export
from tests.support.cluster import running
from tests.support.demonstrations import deliver, fetch
from tests.support.exported import JOINTS, record
from tests.support.foreign import write_aloha
from tests.support.fragile import work
from tests.support.harness import is_gone, run_rig, wait_for


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3_server):
    with running(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_worker()  # under a nanny, as by default, and so a daemonic process
        cluster.add_worker("--no-nanny")
        cluster.wait_for_workers(2)
        yield cluster


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Four episodes, of which the second has a damaged frame."""
    episodes = [record(folder := tmp_path_factory.mktemp("data"), 0)]
    episodes += [record(folder, minute) for minute in (1, 2, 3)]
    shard = next(episodes[1].path.glob("data.zarr/streams/top/color/data/c*"))
    shard.chmod(0o644)
    shard.write_bytes(shard.read_bytes()[:1500])
    return folder


def digests(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        str(file.relative_to(folder)): hashlib.sha256(file.read_bytes()).digest() for file in files
    }


def as_json(results):
    return json.loads(msgspec.json.encode(results))


def test_a_check_on_the_cluster_equals_a_local_one(cluster, data):
    done = run_rig("check", data, "--json", "--scheduler", cluster.address)
    results = json.loads(done.stdout)
    assert results == as_json(check_episodes(find_episodes(data), None, False, Workers(1)))
    damaged = [any(finding["cause"] == "damaged" for finding in one["findings"]) for one in results]
    assert damaged == [False, True, False, False]
    assert not done.stderr


def test_an_export_on_the_cluster_equals_a_local_one(cluster, data, tmp_path):
    arguments = data, "--format", "lerobot-v3", "--out", tmp_path / "there"
    done = run_rig("export", *arguments, "--scheduler", cluster.address, check=False)
    assert done.returncode == 3
    assert f"{find_episodes(data)[1].name} is not in the export" in done.stderr
    export(data, tmp_path / "here", "lerobot-v3")
    assert digests(tmp_path / "there") == digests(tmp_path / "here")
    assert len(list(tmp_path.glob("there/videos/*/*/*.mp4"))) == 6


def test_an_import_on_the_cluster_equals_a_local_one(cluster, tmp_path):
    for number in range(3):
        path = write_aloha(tmp_path / f"source/episode_{number}.hdf5", 100 * number)
    path.write_bytes(path.read_bytes()[:9000])
    arguments = path.parent, "--data", tmp_path / "there", "--scheduler", cluster.address
    done = run_rig("import", *arguments, "--json", check=False)
    assert (done.returncode, "episode_2.hdf5 was not imported" in done.stderr) == (3, True)
    here = import_source(path.parent, tmp_path / "here", None, Workers(1))
    assert json.loads(done.stdout.replace("/there", "/here")) == as_json(here)
    assert here.imported == 2
    assert digests(tmp_path / "there") == digests(tmp_path / "here")
    checked = check_source(path.parent, None, None, Workers(scheduler=cluster.address))
    assert checked == check_source(path.parent, None, None, Workers(1))


def test_the_workers_read_s3_themselves(cluster, bucket, tmp_path):
    episode = record(tmp_path, specs={"arm/state": JOINTS})
    paths = find_episodes(bucket.upload(tmp_path))
    (there,) = check_episodes(paths, None, False, Workers(scheduler=cluster.address))
    (here,) = check_episodes([episode.path], None, False, Workers(1))
    assert there == msgspec.structs.replace(here, path=str(paths[0]))


@pytest.mark.parametrize("where", ["here", "cluster"])
def test_each_fault_costs_only_its_own_item(request, tmp_path, where):
    address = request.getfixturevalue("cluster").address if where == "cluster" else None
    kinds, counts = ["a", "crash", "damaged", "crash once", "bug", "b"], []
    workers = Workers(scheduler=address, report=lambda *count: counts.append(count))
    results = workers.map(work, [(kind, tmp_path) for kind in kinds], lambda _: ())
    assert "died twice (Killed)" in results.pop(1).reason
    assert results == ["A", Failed("damaged"), "CRASH ONCE", Failed("KeyError('bug')"), "B"]
    assert counts == [(done, 6) for done in range(7)]
    with pytest.raises(FatalError, match="fatal"):
        workers.map(work, [("fatal", tmp_path), ("a", tmp_path)], lambda _: ())


@contextmanager
def stalled_check(data, tmp_path, *options):
    """Runs `rig check` with a pipe for a file of the third episode, so that its reader waits."""
    shutil.copytree(data, copy := tmp_path / "data")
    for verdict in copy.rglob("qa.json"):
        verdict.unlink()
    file = find_episodes(copy)[2] / "data.zarr/steps/valid/c.0"
    file.rename(tmp_path / "true")
    os.mkfifo(file)
    command = [sys.executable, "-P", "-m", "rig", "check", copy, "--json", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with open(file, "r+b", buffering=0), subprocess.Popen(command, **pipes) as job:  # noqa: PTH123
        try:
            yield job, file
        finally:
            job.kill()


def reader_of(file, *ancestors):
    def found():
        for child in (
            child for top in ancestors for child in psutil.Process(top.pid).children(True)
        ):
            with suppress(OSError):
                if any(link.readlink() == file for link in Path(f"/proc/{child.pid}/fd").iterdir()):
                    return child
        return None

    return wait_for(found, "a worker to open the file", 90)


def test_an_episode_that_kills_its_workers_is_named_and_gets_no_verdict(data, tmp_path):
    with stalled_check(data, tmp_path, "--jobs=2", "--save") as (job, file):
        for _ in range(2):
            (reader := reader_of(file, job)).kill()
            wait_for(lambda: is_gone(reader))
        printed, said = job.communicate(timeout=90)
    paths = find_episodes(tmp_path / "data")
    assert job.returncode == 3
    assert said.startswith(f"rig: {paths[2].name} was not checked: its worker died twice")
    assert [result["id"] for result in json.loads(printed) if "unchecked" in result] == [
        paths[2].name
    ]
    assert len(json.loads(printed)) == 4
    assert [(path / "qa.json").exists() for path in paths] == [True, True, False, True]


def test_a_worker_that_lacks_a_mount_ends_the_job(cluster):
    with socket.socket() as only_here:
        os.dup2(only_here.fileno(), 900)
        try:
            with pytest.raises(FatalError, match="does not see /proc/self/fd/900"):
                Workers(scheduler=cluster.address).map(
                    str, [1], lambda _: [Path("/proc/self/fd/900")]
                )
        finally:
            os.close(900)


def test_a_worker_of_another_version_ends_the_job(cluster, monkeypatch):
    monkeypatch.setattr(on_dask, "_version", lambda: "99")
    with pytest.raises(FatalError, match="not 99; install the same"):
        Workers(scheduler=cluster.address).map(str, [1], lambda _: ())


def test_a_worker_without_rig_says_so_and_lives(cluster):
    entry = f"__import__('sys').modules[{on_dask.__name__!r}]"
    with Client(cluster.address, set_as_default=False) as client:
        before = client.run(os.getpid)
        client.run(exec, f"{entry} = None", {})
        try:
            with pytest.raises(FatalError, match=r"ModuleNotFoundError.*install the same"):
                Workers(scheduler=cluster.address).map(str, [1], lambda _: ())
        finally:
            client.run(exec, f"del {entry}", {})
        assert client.run(os.getpid) == before


def test_the_work_of_a_lost_dask_worker_is_done_again(cluster, data, tmp_path):
    with stalled_check(data, tmp_path, "--scheduler", cluster.address) as (job, file):
        reader = reader_of(file, *cluster.processes)
        (tmp_path / "true").rename(file)
        reader.parent().kill()
        printed, said = job.communicate(timeout=90)
    assert job.returncode == 0, said
    paths = find_episodes(tmp_path / "data")
    assert json.loads(printed) == as_json(check_episodes(paths, None, False, Workers(1)))
    wait_for(lambda: is_gone(reader), "the lost worker's child to end")


def test_a_cluster_that_cannot_work_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(on_dask, "CONNECT_S", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        absent = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        for address, message in ((absent, "start `dask scheduler`"), ("", "such as tcp://")):
            with pytest.raises(FatalError, match=message):
                Workers(scheduler=address).map(str, [1], lambda _: ())
    monkeypatch.undo()
    with running(tmp_path) as empty:
        with monkeypatch.context() as patch, pytest.raises(FatalError, match="has no worker"):
            patch.setattr(on_dask, "NO_WORKER_S", 0)
            Workers(scheduler=empty.address).map(str, [1], lambda _: ())
        # The scheduler dies as soon as the job says that it is waiting.
        monkeypatch.setattr(on_dask.log, "warning", lambda *_: empty.scheduler.kill())
        with pytest.raises(FatalError, match="scheduler was lost"):
            Workers(scheduler=empty.address).map(str, [1], lambda _: ())


def test_a_missing_dask_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, on_dask.__name__)
    with pytest.raises(FatalError, match=r"--scheduler needs distributed.*teleop-rig\[dask\]"):
        Workers(scheduler="").map(str, [1], lambda _: ())


@pytest.mark.parametrize("where", ["here", "children", "cluster"])
def test_an_episode_that_hangs_is_given_up_and_the_others_go_on(where, request, tmp_path):
    address = request.getfixturevalue("cluster").address if where == "cluster" else None
    workers = Workers(
        {"here": 1, "children": 2}.get(where), address, timeout_s=10 if where != "here" else 1
    )
    first, hung, last = workers.map(work, [(k, tmp_path) for k in ("a", "spin", "b")], lambda _: [])
    assert (first, last) == ("A", "B")
    assert "raise --timeout" in hung.reason


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_episode_that_does_no_work_is_given_up_sooner(jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "STALLED_S", 4 if jobs > 1 else 1)
    os.mkfifo(tmp_path / "pipe")
    for hung in Workers(jobs).map(work, [("block", tmp_path)] * 2, lambda _: []):
        assert "check the disk or share" in hung.reason


def test_work_keeps_an_episode_from_counting_as_hung():
    dog, ticks = watchdog.Watchdog(watchdog.TIMEOUT_S, 0), 0
    with pytest.raises(watchdog.Overdue, match="not done after 21600 s"):
        while True:
            dog.tick((ticks := ticks + 1) * dog.tick_s / 100)  # a hundredth of a core


def test_curating_on_the_cluster_equals_a_local_run(cluster, tmp_path, monkeypatch):
    deliver(tmp_path / "delivery.zarr", map(fetch, range(10)))
    there = run_rig("curate", tmp_path / "delivery.zarr", "--json", "--scheduler", cluster.address)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    here = run_rig("curate", tmp_path / "delivery.zarr", "--json", "--jobs", 1, "--timeout", 99)
    assert there.stdout == here.stdout
    assert len(json.loads(here.stdout)["episodes"]) == 10
