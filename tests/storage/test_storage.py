"""Episodes at an s3:// address, on a real server."""

import json
import socket
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
from botocore.exceptions import ClientError, NoCredentialsError
from click.testing import CliRunner
from msgspec import to_builtins
from s3fs.errors import translate_boto_error

import rig
from rig.catalog.folder import find_episodes
from rig.cli import rig as cli
from rig.episode.labels import add_label, new_label
from rig.episode.layout import data_file
from rig.errors import DamagedError, FatalError, NoStorageError, RigError, StorageError
from rig.exchange.imports.job import import_source
from rig.jobs.mapper import Workers
from rig.quality.check import check, check_episodes
from rig.quality.verdict import judge
from rig.storage import location
from rig.storage.location import RemotePath, locate
from tests.exchange.test_export_formats import export
from tests.jobs.test_jobs import as_json, digests
from tests.support.exported import JOINTS, RIG, record
from tests.support.harness import number_of, run_rig
from tests.support.s3 import Bucket

SPECS = {name: spec for name, spec in RIG.items() if name != "wrist/color"}
FRAMES = data_file("top/color", RIG["top/color"].shape)


@pytest.fixture(scope="module")
def both(s3_server, tmp_path_factory):
    """An episode, its bucket, and the address of its copy there. No test changes them."""
    data, bucket = tmp_path_factory.mktemp("data"), Bucket(s3_server)
    labels = [("mark", "slip")]
    episode = record(data, seconds=6, specs=SPECS, labels=labels, qa={"verdict": "pass"})
    return episode, bucket, f"{bucket.upload(data, 'our lab')}/{episode.path.relative_to(data)}"


@pytest.fixture
def small(bucket, tmp_path):
    """The copy of an episode that a test may change."""
    record(tmp_path / "data", specs={"arm/state": JOINTS}, qa=None)
    return find_episodes(bucket.upload(tmp_path / "data"))[0]


def served(bucket, episode, since):
    """The file and the count of bytes of each read that the server saw."""
    reads = []
    for method, key, span in bucket.requests()[since:]:
        if method == "GET" and key:
            size_bytes = (
                (episode.path / (name := key.partition(f"{episode.id}/")[2])).stat().st_size
            )
            first, last = map(int, span[6:].split("-")) if span else (0, size_bytes)
            reads.append((name, min(last + 1, size_bytes) - first))
    return reads


def test_one_frame_fetches_only_its_chunk(both):
    episode, bucket, address = both
    here, since = episode.streams["top/color"], len(bucket.requests())
    there = rig.open_episode(address).streams["top/color"]
    assert (there[103] == here[103]).all()
    *metadata, last = served(bucket, episode, since)
    assert last == (FRAMES, sum(map(len, here.encoded(100, 104))))
    assert len(metadata) == 7
    assert not any("/data/" in name for name, _ in metadata)
    for index in (41, 170, 7, 90, 5, 150):
        since = len(bucket.requests())
        assert number_of(there[index]) == index
        chunk = here.encoded(index - index % 5, index + 1)
        assert served(bucket, episode, since) == [(FRAMES, sum(map(len, chunk)))]


def test_reading_in_order_takes_few_requests(both):
    episode, bucket, address = both
    there, since = rig.open_episode(address).streams["top/color"], len(bucket.requests())
    assert list(map(number_of, there)) == list(range(len(there)))
    reads = [size for name, size in served(bucket, episode, since) if name == FRAMES]
    assert len(reads) < 12 < 180 < len(there)
    assert sum(reads) < 1.1 * (episode.path / FRAMES).stat().st_size


def test_the_commands_say_the_same_as_of_a_folder(both, tmp_path):
    episode, bucket, _ = both
    data, url = episode.path.parents[2], f"{bucket.url}/our lab"
    for command in ("ls", "report"):
        here, there = (
            CliRunner().invoke(cli, [command, str(place), "--json"]) for place in (data, url)
        )
        assert json.loads(there.stdout.replace(url, str(data))) == json.loads(here.stdout) != []
    checked = run_rig("check", url, "--json").stdout.replace(url, str(data))
    assert json.loads(checked) == as_json(to_builtins([check(episode.path)]))
    run_rig("export", f"{url}/", "--format", "lerobot-v3", "--out", tmp_path / "there")
    export(data, tmp_path / "here", "lerobot-v3")
    assert digests(tmp_path / "there") == digests(tmp_path / "here")


_LOADER = """
import json, multiprocessing, sys, rig, numpy as np
dataset = rig.Dataset(sys.argv[1], windows={"top/color": [-1, 0], "arm/command": range(4)})
items = [dataset[5]]  # so that the workers inherit a connection
for method in ("fork", "spawn"):
    with multiprocessing.get_context(method).Pool(1) as pool:
        items += pool.map(dataset.__getitem__, [5, 77])
items.append(dataset[77])
print(json.dumps([{key: np.asarray(cell).tolist() for key, cell in row.items()} for row in items]))
"""


def test_a_dataset_reads_in_forked_and_spawned_workers(both):
    episode, bucket, _ = both
    printed = subprocess.check_output([sys.executable, "-c", _LOADER, bucket.url], timeout=120)
    here = rig.Dataset(episode.path, windows={"top/color": [-1, 0], "arm/command": range(4)})
    for item, number in zip(json.loads(printed), (5, 5, 77, 5, 77, 77), strict=True):
        assert item == {key: np.asarray(value).tolist() for key, value in here[number].items()}


def test_a_folder_needs_none_of_the_libraries(both, tmp_path):
    script = """
import sys, rig.cli
for command in ("ls", "check", "export --format mcap --out out"):
    try:
        rig.cli.rig([*command.split(), sys.argv[1]])
    except SystemExit as end:
        assert not end.code
rig.Dataset(sys.argv[1])[0]
assert not {"s3fs", "fsspec", "botocore", "aiohttp", "dask", "distributed"} & sys.modules.keys()
sys.modules["s3fs"] = None
sys.argv[1:] = "ls", sys.argv[2]
rig.cli.main()
"""
    command = [sys.executable, "-c", script, both[0].path, both[2]]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert (
        done.stderr == "rig: an s3:// address needs s3fs; `pip install 'teleop-rig[s3]'` adds it\n"
    )


def test_an_episode_is_there_only_with_its_manifest_and_later_changes_show(bucket, small):
    manifest = (small / "manifest.json").read_bytes()
    bucket.fs.rm_file((small / "manifest.json").key)
    assert find_episodes(bucket.url) == []
    with pytest.raises(RigError, match="is not an episode"):
        rig.open_episode(str(small))
    (small / "manifest.json").write_bytes(manifest)
    assert find_episodes(bucket.url) == [small]
    assert rig.open_episode(small).verdict is None
    verdict = check(small, save=True).verdict
    add_label(small, new_label("discarded", True, None))
    assert (rig.open_episode(small).verdict, rig.open_episode(small).discarded) == (verdict, True)


def test_a_listing_is_whole_and_names_nothing_beside_it(bucket):
    top = locate(bucket.url)
    assert (top.is_dir(), find_episodes(top)) == (True, [])
    for name in ("a/blöcke 1+1", "a/b/c", "a/d", "a-b/e"):
        (top / name).write_bytes(b"xy")
    bucket.fs.call_s3("put_object", Bucket=bucket.name, Key="a/")  # as consoles mark a folder
    assert {name: entry.is_dir for name, entry in (top / "a").entries().items()} == {
        "blöcke 1+1": False, "b": True, "d": False
    }  # fmt: skip
    deep = (top / "a").entries(deep=True)
    assert deep.keys() == {"blöcke 1+1", "b/c", "d"}
    assert dict((top / "a")._listed("/", MaxKeys=2)).items() >= deep.items()
    assert [(top / name).exists() for name in ("a", "a/d", "a/bl", "a-")] == [
        True,
        True,
        False,
        False,
    ]


def test_a_damaged_copy_is_never_read_as_sound(bucket, small, monkeypatch):
    monkeypatch.setattr(location, "_REMOTE_BLOCK_BYTES", 1000)
    shard = small / data_file("arm/state", JOINTS.shape)
    content, episode = shard.read_bytes(), rig.open_episode(small)
    assert b"".join(location.blocks(shard)) == content
    for changed, fault in (
        (content[:1000], "has 1000 bytes"),
        (content[:1605] + b"?" + content[1606:], "does not match"),
        (None, "No such file"),
    ):
        shard.write_bytes(changed) if changed else bucket.fs.rm_file(shard.key)
        with pytest.raises(DamagedError, match="restore"):
            rig.open_episode(small).streams["arm/state"][100]
        (found,) = episode.store.damage()
        assert fault in found


def test_an_export_names_a_damaged_copy_but_not_its_bucket(bucket, tmp_path):
    sound, damaged = (
        record(tmp_path / "data", minute, specs={"arm/state": JOINTS}) for minute in (0, 1)
    )
    bucket.upload(tmp_path / "data", "our lab")
    (find_episodes(bucket.url)[1] / data_file("arm/state", JOINTS.shape)).write_bytes(b"cut")
    summary = export(bucket.url, tmp_path / "out", "mcap")
    assert (summary["exported"], summary["failed"][0]["id"]) == (1, damaged.id)
    manifest = (tmp_path / "out/manifest.json").read_text()
    assert [text in manifest for text in (sound.id, damaged.id, bucket.name)] == [True, True, False]


def test_a_request_that_fails_is_no_verdict(small, monkeypatch):
    true_read = RemotePath.read_range

    def busy(path, start, end):
        if "/data/c" in path.key:
            with path.session():
                raise translate_boto_error(ClientError({"Error": {"Code": "SlowDown"}}, "Get"))
        return true_read(path, start, end)

    monkeypatch.setattr(RemotePath, "read_range", busy)
    (result,) = check_episodes([small], None, True, Workers(1))
    assert "the storage answered SlowDown" in result.unchecked
    assert not (small / "qa.json").exists()
    with pytest.raises(StorageError):
        judge(rig.open_episode(small), verify=False)


def refusal(address, kind=NoStorageError):
    with pytest.raises(kind) as caught:
        rig.open_episode(address).streams["top/color"][0]
    assert "hush" not in "".join(traceback.format_exception(caught.value)[-1:])
    assert caught.value.__suppress_context__ or not caught.value.__context__
    return str(caught.value)


def test_faults_of_the_storage_are_named_without_secrets(both, monkeypatch):
    _, bucket, address = both
    assert "no such bucket" in refusal("s3://absent-bucket/x")
    with pytest.raises(RigError, match="there is no folder"):
        find_episodes(f"{bucket.url}/our")
    with (
        pytest.raises(NoStorageError, match=r"no usable credentials.*AWS_ACCESS_KEY_ID"),
        locate(address).session(),
    ):
        raise NoCredentialsError
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        for name, value, message in (
            ("AWS_SECRET_ACCESS_KEY", "hush", "credentials are refused"),
            ("AWS_ACCESS_KEY_ID", "hush\n", "AWS_"),
            ("AWS_ENDPOINT_URL", f"http://{host}", f"at {host} cannot be reached"),
            ("AWS_ENDPOINT_URL", f"http://me:hush@{host}", "AWS_ENDPOINT_URL"),
            ("AWS_ENDPOINT_URL", host, "looks like https://"),
        ):
            with monkeypatch.context() as patch:
                patch.setenv(name, value)
                assert message in refusal(address)


def test_storage_that_is_lost_ends_the_job(both, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    with pytest.raises(FatalError, match="credentials"):
        check_episodes([locate(both[2])] * 2, None, False, Workers())


@pytest.mark.parametrize(
    "address",
    [
        "s3://key:hush@bucket/x",
        "s3://key:a/hush@bucket",
        "s3://b/x?token=hush",
        "s3://",
        "gs://hush",
    ],
)
def test_an_address_is_refused_without_being_repeated(address):
    with pytest.raises(RigError, match="s3://bucket/prefix") as caught:
        locate(address)
    assert "hush" not in str(caught.value)


def test_nothing_is_written_to_a_folder_named_like_an_address(both, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = run_rig("export", both[0].path, "--format", "mcap", "--out", both[1].url, check=False)
    assert "--out must be on a disk" in refused.stderr
    with pytest.raises(RigError, match="--data must be on a disk"):
        import_source(tmp_path, Path(both[1].url), None, Workers(1))
    assert not list(tmp_path.iterdir())
