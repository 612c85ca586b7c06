"""`rig publish`, through the real `huggingface_hub` to a stand-in on loopback."""

import json

import pytest

from tests.support.exported import record
from tests.support.harness import run_rig
from tests.support.hub import TOKEN, Repo, serving_hub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_DISABLE_XET", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield hub


def exported(tmp_path, name, *options):
    run_rig(
        "export", tmp_path / "data", "--format", "lerobot-v3", "--out", tmp_path / name, *options
    )
    return tmp_path / name


def files_of(folder):
    paths = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_it_uploads_just_the_export_privately_and_moves_the_tag_with_it(tmp_path, hub):
    first, _ = record(tmp_path / "data"), record(tmp_path / "data", minute=1)
    both = exported(tmp_path, "both")
    whole = files_of(both) | {".gitattributes": b""}
    (both / "notes [draft].txt").write_text("not for the world")
    said = run_rig("publish", both, "lab/pick").stdout
    repo = hub.repos["lab/pick"]
    assert repo.private and repo.files == whole and repo.tags == {"v3.0": whole}
    assert "privately" in said and "notes [draft].txt" in said

    one = exported(tmp_path, "one", "--id", first.id)
    refused = run_rig("publish", one, "lab/pick", check=False)
    assert refused.returncode == 1 and "--overwrite" in refused.stderr and repo.files == whole
    answer = run_rig("publish", one, "lab/pick", "--overwrite", "--public", "--json").stdout
    assert json.loads(answer)["private"] is repo.private is False
    assert repo.files == repo.tags["v3.0"] == files_of(one) | {".gitattributes": b""}


def test_each_refusal_names_its_cause_and_uploads_nothing(tmp_path, hub, monkeypatch):
    record(tmp_path / "data")
    export = exported(tmp_path, "out")
    hub.repos["lab/open"] = Repo(private=False)

    def refusal(folder, repo):
        result = run_rig("publish", folder, repo, check=False)
        assert result.returncode == 1 and "Traceback" not in result.stderr
        return result.stderr

    assert "is public" in refusal(export, "lab/open")
    assert "is no export" in refusal(tmp_path / "data", "lab/pick")
    assert "ORG/NAME" in refusal(export, "pick")
    monkeypatch.setenv("HF_TOKEN", "hf_read_only")
    assert "403" in refusal(export, "lab/pick")
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in refusal(export, "lab/pick")
    next(export.rglob("*.mp4")).unlink()
    assert ".mp4 is missing" in refusal(export, "lab/pick")
    assert hub.repos == {"lab/open": Repo(private=False)} and not hub.blobs
