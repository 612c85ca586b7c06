"""`--append` leaves what a whole export would, and does only the work that is new."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys

import pytest

from rig.catalog.selection import Selection
from rig.episode.labels import add_label, new_label
from rig.episode.layout import data_file
from rig.errors import RigError
from rig.exchange.export.options import FORMATS
from tests.exchange.test_export_formats import export
from tests.support.exported import CAMERA, record
from tests.support.harness import run_rig, wait_for


def contents(out):
    """Returns each file's digest. The manifest has to agree, and say nothing else that differs."""
    manifest = json.loads((out / "manifest.json").read_text())
    found = {
        str(path.relative_to(out)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in out.rglob("*")
        if path.is_file() and path.name != "manifest.json"
    }
    assert found == {name: listed["sha256"] for name, listed in manifest["files"].items()}
    return manifest


@pytest.mark.parametrize("form", FORMATS)
def test_an_append_equals_a_whole_export(tmp_path, form):
    data, out = tmp_path / "data", tmp_path / "out"
    kept, rejected, trimmed, reworded, later = (record(data, n, 0.5) for n in range(1, 6))
    export(data, out, form, append=True)
    start_ns = trimmed.metadata.start_ns
    trim = {"start_ns": start_ns, "stop_ns": start_ns + 300_000_000}
    add_label(rejected.path, new_label("review", "reject", "ann"))
    add_label(trimmed.path, new_label("trim", trim, "ann"))
    add_label(reworded.path, new_label("instruction", "sort", "ann"))
    newer = record(data, 6, 0.5, source="teleoperation")
    summary = export(data, out, form, append=True)
    assert (summary["exported"], summary["reused"], summary["removed"]) == (5, 2, 1)
    export(data, tmp_path / "whole", form)
    assert contents(out) == contents(tmp_path / "whole")

    older = record(data, 0, 0.5, instruction="wipe")
    assert export(data, out, form, append=True)["reused"] == 5
    export(data, tmp_path / "whole", form, overwrite=True)
    assert contents(out) == contents(tmp_path / "whole")
    order = older, kept, trimmed, reworded, later, newer
    assert [entry["id"] for entry in contents(out)["episodes"]] == [own.id for own in order]


def test_an_append_reads_no_sample_of_the_episodes_that_it_keeps(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    old = record(data, 0, 0.5)
    run_rig("export", data, "--format", "lerobot-v3", "--out", out)
    inodes = {path: path.stat().st_ino for path in out.rglob("*.mp4")}
    record(data, 1, 0.5)
    frames = old.path / data_file("top/color", CAMERA.shape)
    frames.chmod(0o644)
    frames.write_bytes(bytes(frames.stat().st_size))
    said = run_rig("export", data, "--out", out, "--append").stdout
    assert "1 new or changed, 0 removed, 1 kept as they were" in said
    assert inodes == {path: path.stat().st_ino for path in inodes}
    assert export(data, tmp_path / "whole", "lerobot-v3")["failed"]


def test_a_file_that_the_export_has_lost_is_written_again(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    for minute in range(4):
        record(data, minute, 0.3)
    export(data, out, "lerobot-v3")
    before, (first, second, *_) = contents(out), sorted(out.rglob("*.mp4"))
    first.unlink()
    second.write_bytes(second.read_bytes()[:100])
    sorted(out.glob("data/*/*"))[2].write_bytes(b"")
    export(data, out, "lerobot-v3", append=True)
    assert contents(out) == before


def test_a_slip_is_refused_before_it_costs_the_export_its_episodes(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    first = record(data, 0, 0.3)
    record(data, 1, 0.3, task="sort", instruction="sort")
    export(data, out, "lerobot-v3")
    before = contents(out)
    for form, options, cause in [
        ("lerobot-v2.1", {}, "is in the format lerobot-v3"),
        ("lerobot-v3", {"rate_hz": 15}, "has another rate"),
        ("lerobot-v3", {"relative": True}, "or other streams, sizes or columns"),
        ("lerobot-v3", {"correct_lag": True}, "another --fit, --correct-lag"),
        ("lerobot-v3", {"selection": Selection.of(task="sort")}, "this selection would remove"),
    ]:
        with pytest.raises(RigError, match=cause):
            export(data, out, form, append=True, **options)
    shutil.move(first.path, tmp_path / "freed")
    with pytest.raises(RigError, match=f"this folder lacks, such as {first.id}"):
        export(data, out, "lerobot-v3", append=True)
    assert contents(out) == before


def test_a_purged_episode_leaves_and_an_edited_card_stays(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    junk, good = record(data, 0, 0.3), record(data, 1, 0.3)
    export(data, out, "lerobot-v3")
    add_label(junk.path, new_label("discarded", True, "ann"))
    run_rig("purge", data, "--yes")
    (out / "README.md").write_text("license: mit")
    for removed in (1, 0):
        summary = export(data, out, "lerobot-v3", append=True)
        assert (summary["removed"], (out / "README.md").read_text()) == (removed, "license: mit")
        assert "README.md was edited" in summary["notes"][-1]
    assert junk.id not in (out / "manifest.json").read_text()
    assert good.id in (out / "provenance/episode_000000.json").read_text()


def test_a_kill_leaves_the_old_export_whole(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    record(data, 0, 0.2)
    export(data, out, "lerobot-v3", sizes={"": (1280, 960)})
    before = contents(out)
    record(data, 1, 4)
    command = [sys.executable, "-P", "-m", "rig", "export", data, "--out", out, "--append"]
    with subprocess.Popen([*command, "--size=1280x960"]) as program:
        wait_for(lambda: list(tmp_path.glob("out.incomplete-*/work/1.*/*.mp4")), "a video", 60)
        program.kill()
    assert program.returncode == -signal.SIGKILL
    assert contents(out) == before
