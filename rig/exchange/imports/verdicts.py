"""Adds to the rules' verdict what only an import can know: what its source lacked."""

from pathlib import Path
from typing import Any

from rig.episode.reader import Episode
from rig.errors import DamagedError
from rig.quality import judge
from rig.quality.findings import Finding
from rig.quality.limits import Profile


def judged(episode: Episode, profile: Profile | None = None) -> dict[str, Any]:
    qa = judge.judge(episode, profile)
    for lack in episode.attrs.get("imported_from", {}).get("missing", ()):
        finding = Finding(
            "structure", "incomplete", "review", (), (0, episode.duration_s), 1, 0, "parts", lack,
            "get the whole dataset, or use the episode as it is",
        )  # fmt: skip
        qa["findings"].append(finding.to_json())
        qa["verdict"] = "fail" if qa["verdict"] == "fail" else "review"
    return qa


def unreadable(reason: str) -> dict[str, Any]:
    what, _, remedy = reason.rpartition("; ") if "; " in reason else (reason, "", "fetch it again")
    finding = Finding("structure", "damaged", "fail", (), (0, 0), 1, 0, "files", what, remedy)
    return {"verdict": "fail", "findings": [finding.to_json()], "unknown": []}


def check_stored(path: Path, profile: Profile | None, save: bool) -> dict[str, Any]:
    """One of our own episodes, recorded or imported."""
    try:
        episode = Episode(path)
    except DamagedError:
        return judge.check(path)
    if episode.attrs["origin"] != "imported":
        return judge.check(path, profile, save)
    qa = judged(episode, profile)
    if save:
        judge.save_qa(episode, qa)
    return {"id": episode.id, "path": str(path), "start_ns": episode.attrs["start_ns"], **qa}
