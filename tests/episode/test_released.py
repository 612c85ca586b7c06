"""A data folder of each format, with what the release that wrote it read back from it."""

import json
import shutil
import zlib
from pathlib import Path

import msgspec
import pytest

import rig
from rig.catalog.folder import find_episodes
from rig.episode.metadata import FORMAT_VERSION
from rig.episode.stream_metadata import StoredSpec
from rig.streams import StreamSpec
from tests.support.harness import Rig, run_rig, wait_for

GOLDEN = Path(__file__).parents[1] / "golden"


@pytest.fixture
def released(tmp_path, request):
    version = getattr(request, "param", 1)
    shutil.unpack_archive(GOLDEN / f"format-{version}-folder.tar.gz", tmp_path, filter="data")
    return json.loads((tmp_path / "as-read-by-its-release.json").read_text())


def as_read(episode):
    return {
        "attrs": episode.attrs,
        "labels": msgspec.json.decode(msgspec.json.encode(episode.labels)),
        "outcome": episode.outcome,
        "kept_ns": list(episode.kept_ns),
        "steps": len(episode.steps),
        "crc32": {
            name: zlib.crc32(b"".join(stream.encoded(0, len(stream))) + stream.t_ns.tobytes())
            for name, stream in episode.streams.items()
        },
    }


@pytest.mark.parametrize("released", range(1, FORMAT_VERSION + 1), indirect=True)
def test_the_daemon_goes_on_where_a_release_was_killed(released, tmp_path):
    config = (tmp_path / "rig.toml").read_text()
    daemon = Rig(tmp_path, "")
    daemon.config.write_text(config)
    try:
        daemon.start()
        wait_for(lambda: len(daemon.status()["recent"]) == 3, "the open take to be recovered")
        status, then = daemon.status(), released["status"]
        assert status["task"] == then["task"]
        assert bool(status["comparison"]) == ("comparison" in then)
        for key in ("calibration_id", "check_id", "cameras"):
            assert status["calibration"][key] == then["calibration"][key]
        assert daemon.ask("discard")["id"] == released["open"]
        assert "is damaged" not in daemon.log
    finally:
        daemon.close()
    episodes = {episode.id: episode for episode in map(rig.open_episode, find_episodes(tmp_path))}
    assert episodes.keys() == released["episodes"].keys()
    for episode_id, then in released["episodes"].items():
        episode, verdict = episodes[episode_id], then.pop("verdict")
        if episode_id == released["open"]:
            assert episode.interrupted and episode.labels.pop().kind == "discarded"
        else:
            assert episode.verdict == verdict
        assert as_read(episode) == then and not episode.store.damage()


def test_its_episodes_are_paired_listed_reported_and_judged(released, tmp_path):
    first, _ = map(rig.open_episode, find_episodes(tmp_path))
    for side in ("left", "right"):
        assert first.streams[f"{side}_leader/command"].spec.drives == f"{side}/state"
    listed = json.loads(run_rig("ls", tmp_path / "data", "--json").stdout)
    assert [(row["usable"], row["kept_s"]) for row in listed[:1]] == [(True, 1.0)]
    report = json.loads(run_rig("report", tmp_path / "data", "--json").stdout)
    assert (report["usable_episodes"], report["damaged"], len(report["drift"])) == (1, [], 1)
    assert len(rig.Dataset(tmp_path / "data")) == 15
    for result in json.loads(run_rig("check", tmp_path / "data", "--json").stdout):
        assert result["verdict"] != "fail"
        assert not [unknown for unknown in result["unknown"] if "broke" in unknown["reason"]]


def test_a_new_default_in_the_config_cannot_change_a_stored_stream(released, tmp_path, monkeypatch):
    assert set(StoredSpec.__struct_fields__) == set(StreamSpec.model_fields)
    monkeypatch.setattr(StreamSpec.model_fields["optional"], "default", True)
    episode = rig.open_episode(find_episodes(tmp_path)[0])
    assert "optional" not in episode.streams["left/state"].attrs["spec"]
    assert not episode.streams["left/state"].spec.optional
