"""Writes an invented collection: episodes with all their metadata and labels, but no samples."""

import json
import random
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from rig.calibration.results import CameraResult
from rig.catalog.rubric import RUBRIC
from rig.daemon.calibration import records
from rig.episode import zarr_nodes
from rig.episode.labels import Label, new_label
from rig.episode.layout import new_id, sealed_folder
from rig.episode.metadata import FORMAT_VERSION
from rig.episode.names import MANIFEST, QA
from rig.storage import checksummed

MONDAY_NS = 1_793_606_400 * 10**9  # 2026-11-02 08:00 UTC
DAY_NS = 86_400 * 10**9
JOINTS = ["pan", "lift", "elbow", "flex", "roll", "gripper"]
_TASKS: dict[str, dict[str, list[str]]] = {
    "pick": {"object": ["cup", "sponge", "pen", "ball"], "light": ["bright", "dim"]},
    "stack": {"blocks": ["2", "3", "4"], "side": ["left", "right"], "mat": ["plain", "wood"]},
    "fold": {},
}
_FAULTS = [
    ("dropped_frames", "lost", "wrist/color", "check its cable, and give it its own USB port"),
    ("black_frames", "black", "top/color", "uncover the lens, and check the lights"),
    ("frozen", "joints", "arm/state", "check the arm's power and cable"),
]


def streams(
    unit: str = "rad", joints: list[str] = JOINTS, fps: float = 30, focal_px: float = 600
) -> dict[str, Any]:
    lens = {"width": 640, "height": 480, "fx": focal_px, "fy": focal_px, "cx": 319.5, "cy": 239.5}
    camera = {"kind": "color", "width": 640, "height": 480, "rate_hz": fps, "role": "state"}
    arm = {"kind": "joints", "names": joints, "unit": unit, "rate_hz": 100}
    return {
        **{
            f"{it}/color": {"spec": camera, "info": {"intrinsics": lens}} for it in ("top", "wrist")
        },
        **{f"arm/{it}": {"spec": arm | {"role": it}, "info": {}} for it in ("state", "command")},
    }


def finding(check: str, cause: str, stream: str, remedy: str, severity: str) -> dict[str, Any]:
    found = {"check": check, "cause": cause, "severity": severity, "streams": [stream]}
    measured = {"start_s": 4.0, "end_s": 5.2, "value": 3.1, "limit": 0.5, "unit": "%"}
    return found | measured | {"text": f"{stream}: {check}", "remedy": remedy, "standing": False}


def write_episode(
    data: Path,
    start_ns: int = MONDAY_NS,
    seconds: float = 36,
    labels: Iterable[Label] = (),
    qa: dict[str, Any] | None = None,
    setup: dict[str, Any] | None = None,
    **attrs: Any,
) -> Path:
    """By default it has passed its checks."""
    setup = setup or streams()
    usual = {"format_version": FORMAT_VERSION, "id": new_id(start_ns), "interrupted": None}
    usual |= {"start_ns": start_ns, "stop_ns": start_ns + round(seconds * 1e9), "rate_hz": 30}
    usual |= {"rig": "cell-1", "task": "pick", "instruction": None, "operator": "op-1"}
    usual |= {"source": "teleoperation", "origin": "simulated", "reference": next(iter(setup))}
    attrs = usual | {"streams": list(setup)} | attrs
    files = zarr_nodes.group("", attrs)
    for name, stream in setup.items():
        files |= zarr_nodes.group(f"streams/{name}", stream)
    sealed = {name: {"bytes": len(it), "crc32": zlib.crc32(it)} for name, it in files.items()}
    files[MANIFEST] = json.dumps({"files": sealed}).encode()
    files[QA] = checksummed.dumps({"verdict": "pass", "findings": []} | (qa or {}))
    files |= {f"labels/{n}.json": checksummed.dumps(label) for n, label in enumerate(labels)}
    folder = sealed_folder(data, str(attrs["id"]))
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def review(
    by: str, decision: str, outcome: str, reason: str | None = None, **others: Any
) -> list[Label]:
    """A blind review. `others` are further labels, by kind."""
    said = {"outcome": outcome, **others}
    return [
        new_label("review", decision, by, reason=reason, stance="independent"),
        *(new_label(kind, value, by, stance="independent") for kind, value in said.items()),
    ]


def _labels(chance: random.Random, start_ns: int, outcome: str, interventions: int) -> list[Label]:
    labels = [new_label("outcome", outcome, None)]
    labels += [new_label("mark", "intervention", None, t_ns=start_ns) for _ in range(interventions)]
    labels += [new_label("discarded", True, None)] * (chance.random() < 0.03)
    truth = outcome if chance.random() < 0.96 else "failure"
    bad, reason = truth == "failure" or chance.random() < 0.15, chance.choice(list(RUBRIC)[:6])
    count = chance.choices((0, 1, 2), (80, 16, 4))[0]
    for by in chance.sample(["reviewer-a", "reviewer-b", "reviewer-c"], count):
        phases = [
            {"name": name, "start_ns": start_ns + round((at_s + chance.random()) * 1e9)}
            for name, at_s in (("reach", 0), ("grasp", 6), ("place", 12))
        ]
        rejects = bad != (chance.random() < 0.03)
        labels += review(by, "reject" if rejects else "accept", truth, reason, phases=phases)
        labels[-2] = msgspec.structs.replace(labels[-2], over=[labels[0].id])
    return labels


def _write_check(data: Path, chance: random.Random, t_ns: int, rig: str, crept_mm: float) -> None:
    cameras = {}
    for name, mm in (("top/color", 0), ("wrist/color", crept_mm)):
        mm += abs(chance.gauss(0.5, 0.25))
        verdict = "fail" if mm > 5 else "warn" if mm > 3 else "pass"
        cameras[name] = CameraResult(verdict, displacement_mm=mm, rotation_deg=mm / 9)
    records.write(data, records.Check(cameras, t_ns=t_ns, rig=rig))


def write_collection(data: Path, count: int, days: int = 40) -> None:
    """Three rigs. The second one's wrist camera works loose, and the third is set up otherwise."""
    chance, checked_on = random.Random(0), set()
    setups = [streams(), streams(focal_px=606), streams("deg", JOINTS[::-1], 15, 430)]
    for number in range(count):
        part, rig, operator = number / count, chance.randrange(3), chance.randrange(5)
        day, minutes = int(part * days), chance.uniform(0, 90)
        start_ns = MONDAY_NS + (day + day // 5 * 2) * DAY_NS + chance.randrange(DAY_NS // 3)
        if (day, rig) not in checked_on:
            checked_on.add((day, rig))
            _write_check(data, chance, start_ns, f"cell-{rig + 1}", 5.5 * part**3 * (rig == 1))
        task, is_policy = chance.choice(list(_TASKS)), chance.random() < 0.08
        cell = {
            factor: chance.choices(values, [*[5] * (len(values) - 1), 2])[0]
            for factor, values in _TASKS[task].items()
        }
        findings = []
        if chance.random() < 0.06 + 0.4 * part**4 * (rig == 1):
            fault = chance.choices(_FAULTS, (6, 2, 1))[0]
            findings = [finding(*fault, chance.choice(["fail", "fail", "fail", "review"]))]
        jerk = chance.lognormvariate(4 + operator / 5 + minutes / 300 * (operator == 2), 0.2)
        outcome = "failure" if chance.random() < 0.07 else "success"
        marks = sum(chance.random() < (0.1 + 0.15 * part if is_policy else 0.02) for _ in range(3))
        write_episode(
            data,
            start_ns,
            chance.uniform(20, 60),
            _labels(chance, start_ns, outcome, marks),
            {"verdict": findings[0]["severity"] if findings else "pass", "findings": findings}
            | {"score": {"value": chance.random(), "jerk_per_s2": jerk}},
            setups[rig],
            rig=f"cell-{rig + 1}",
            operator=f"op-{operator + 1}",
            task=task,
            instruction=f"{task.capitalize()} the objects on the table",
            target=count // 3,
            coverage=_TASKS[task],
            prompt={"cell": cell, "recovery": chance.random() < 0.1},
            source="policy" if is_policy else "teleoperation",
            minutes_into_block=None if is_policy else minutes,
        )
