"""How far each camera has moved from its calibration, by the rigs' own checks."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rig.catalog.cache import Cache
from rig.catalog.row import day_of
from rig.catalog.scan import Damage
from rig.daemon.calibration import records
from rig.daemon.calibration.records import Check
from rig.errors import DamagedError
from rig.report.groups import Row
from rig.storage.location import Location, each, locate


def _read(path: Location) -> Check | Damage:
    try:
        return records.read(path, Check)
    except DamagedError, OSError:
        return Damage(str(path), f"the check {path} is unreadable; restore it from a copy")


def _checks_of(data: Location) -> list[Check | Damage]:
    """A check's name holds a digest of its content, so what was read once stays true."""
    if not (paths := {it.name: it for it in records.paths(data, Check)}):
        return []
    cache = Cache(str(data / records.FOLDER), 2, Check)
    known = cache.current(dict.fromkeys(paths, 0))
    unread = [name for name in paths if name not in known]
    read = dict(zip(unread, each(_read, map(paths.__getitem__, unread)), strict=True))
    cache.add([(name, 0, it) for name, it in read.items() if isinstance(it, Check)])
    return [*known.values(), *read.values()]


def read_checks(top: Location, episodes: Iterable[str]) -> tuple[list[Check], list[Damage]]:
    """Of `top`, and of every data folder that one of the episodes lies in. Oldest first."""
    folders = {str(top)} | {path.rpartition("/episodes/")[0] for path in episodes}
    if not isinstance(top, Path):  # the credentials may end at this prefix
        folders = {folder for folder in folders if len(folder) >= len(str(top))}
    found = [it for folder in sorted(folders - {""}) for it in _checks_of(locate(folder))]
    checks = {it.id: it for it in found if isinstance(it, Check)}.values()
    return sorted(checks, key=lambda it: it.t_ns), [it for it in found if isinstance(it, Damage)]


def drift(checks: Iterable[Check]) -> list[Row]:
    """A row for each camera. A check that could not tell changes nothing but the count."""
    cameras = defaultdict(list)
    for check in checks:
        for name, camera in check.cameras.items():
            cameras[check.rig or "", name].append((check, camera))
    rows = []
    for (rig, name), history in sorted(cameras.items()):
        told = [it for it in history if it[1].verdict != "inconclusive"]
        worst_mm: dict[str, float] = {}
        for check, camera in told:
            if camera.displacement_mm is not None and (day := day_of(check.t_ns)):
                worst_mm[day] = max(worst_mm.get(day, 0), camera.displacement_mm)
        check, camera = (told or history)[-1]
        rows.append(
            {"rig": rig or None, "camera": name, "checks": len(history)}
            | {"inconclusive": len(history) - len(told), "last_day": day_of(check.t_ns)}
            | {
                "verdict": camera.verdict,
                "displacement_mm": camera.displacement_mm,
                "rotation_deg": camera.rotation_deg,
            }
            | {"worst_mm": max(worst_mm.values(), default=None), "worst_mm_by_day": worst_mm}
            | {"warn_mm": check.limits.warn_mm, "fail_mm": check.limits.fail_mm}
        )
    return rows
