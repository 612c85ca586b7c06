"""How far each camera has moved from its calibration, by the rigs' own checks."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from rig.calibration.results import Verdict
from rig.catalog.cache import Cache
from rig.catalog.row import day_of
from rig.catalog.scan import Damage
from rig.daemon.calibration import records
from rig.daemon.calibration.records import Check
from rig.errors import DamagedError
from rig.storage.location import Location, each, locate


class CameraDrift(Struct):
    """A camera's checks. The verdict and its figures are those of the last conclusive one."""

    rig: str | None
    camera: str
    checks: int
    inconclusive: int
    last_day: str | None
    verdict: Verdict
    displacement_mm: float | None
    rotation_deg: float | None
    worst_mm: float | None
    worst_mm_by_day: dict[str, float]
    warn_mm: float
    fail_mm: float


def _read(path: Location) -> Check | Damage:
    try:
        return records.read(path, Check)
    except DamagedError, OSError:
        return Damage(str(path), f"the check {path} is unreadable; restore it from a copy")


def _checks_of(data: Location) -> list[Check | Damage]:
    """A check's name holds a digest of its content, so what was read once stays true."""
    if not (paths := {path.name: path for path in records.paths(data, Check)}):
        return []
    cache = Cache(str(data / records.FOLDER), 2, Check)
    known = cache.current(dict.fromkeys(paths, 0))
    unread = [name for name in paths if name not in known]
    read = dict(zip(unread, each(_read, map(paths.__getitem__, unread)), strict=True))
    cache.add([(name, 0, check) for name, check in read.items() if isinstance(check, Check)])
    return [*known.values(), *read.values()]


def read_checks(top: Location, episodes: Iterable[str]) -> tuple[list[Check], list[Damage]]:
    """Reads those of `top` and of each data folder that holds an episode, oldest first."""
    folders = {str(top)} | {path.rpartition("/episodes/")[0] for path in episodes}
    if not isinstance(top, Path):  # the credentials may end at this prefix
        folders = {folder for folder in folders if len(folder) >= len(str(top))}
    found = [read for folder in sorted(folders - {""}) for read in _checks_of(locate(folder))]
    checks = {check.id: check for check in found if isinstance(check, Check)}.values()
    damaged = [damage for damage in found if isinstance(damage, Damage)]
    return sorted(checks, key=lambda check: check.t_ns), damaged


def _of_camera(name: str, checks: list[Check]) -> CameraDrift:
    conclusive = [check for check in checks if check.cameras[name].verdict != "inconclusive"]
    worst_mm: dict[str, float] = {}
    for check in conclusive:
        if (mm := check.cameras[name].displacement_mm) is not None and (day := day_of(check.t_ns)):
            worst_mm[day] = max(worst_mm.get(day, 0), mm)
    last = (conclusive or checks)[-1]
    result = last.cameras[name]
    return CameraDrift(
        last.rig,
        name,
        len(checks),
        len(checks) - len(conclusive),
        day_of(last.t_ns),
        result.verdict,
        result.displacement_mm,
        result.rotation_deg,
        max(worst_mm.values(), default=None),
        worst_mm,
        last.limits.warn_mm,
        last.limits.fail_mm,
    )


def drift(checks: Iterable[Check]) -> list[CameraDrift]:
    cameras = defaultdict(list)
    for check in checks:
        for name in check.cameras:
            cameras[check.rig or "", name].append(check)
    return [_of_camera(name, cameras[rig, name]) for rig, name in sorted(cameras)]
