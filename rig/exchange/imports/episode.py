"""One source episode, imported or only judged. Each call stands alone, so any worker can run it."""

import errno
import tempfile
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from rig.catalog.episode import Episode
from rig.episode.layout import sealed_folder
from rig.errors import FatalError
from rig.exchange.imports.sources import SourceEpisode, explain, reader
from rig.exchange.imports.write import root_attrs, write
from rig.quality.check import CheckResult
from rig.quality.limits import Profile
from rig.quality.verdict import Assessment, assess, judge, save_qa
from rig.storage import durable

Result = dict[str, Any]


def _origin(source: SourceEpisode) -> dict[str, Any]:
    return {"format": source.format, "path": str(source.path), "episode": source.name}


def _reason(error: Exception, disk: Path | str) -> str:
    if isinstance(error, FatalError):
        raise error
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):  # no fault of this episode
        raise FatalError(f"the disk of {disk} is full; free some room, and run this again")
    return explain(error)


def not_imported(source: SourceEpisode, reason: str) -> Result:
    return {"source": source.name, "status": "failed", "reason": reason}


def import_episode(
    source: SourceEpisode, data: Path, stage: Path, rate_hz: float | None = None
) -> Result:
    """`stage` is a folder on the disk of `data`. The episode appears whole and judged, or not."""
    try:
        with (
            tempfile.TemporaryDirectory(dir=stage) as own,
            reader(source.format).read(source.path, source.where, rate_hz) as take,
        ):
            attrs = root_attrs(take, _origin(source))
            target, is_new = sealed_folder(data, attrs["id"]), False
            if not target.exists():
                episode = Episode(sealed := write(take, attrs, Path(own), keep_pixels=True))
                save_qa(episode, judge(episode))
                is_new = _publish(sealed, target)
        told = {"source": source.name, "status": "imported" if is_new else "present"}
        return (
            told
            | dict(to_builtins(Episode(target).summary()))
            | {"missing": take.missing, "notes": take.notes}
        )
    except Exception as error:
        return not_imported(source, _reason(error, data))


def _publish(sealed: Path, target: Path) -> bool:
    durable.make_folder(target.parent)
    try:
        sealed.rename(target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False  # another import was first
    durable.sync(target.parent)
    return True


def unreadable(source: SourceEpisode, reason: str) -> CheckResult:
    return CheckResult.unreadable(source.name, source.path, reason)


def check_episode(
    source: SourceEpisode,
    stage: Path | None,
    profile: Profile | None = None,
    rate_hz: float | None = None,
) -> Assessment | CheckResult:
    """Returns what the episode would say by itself once imported. One that cannot be read fails."""
    try:
        with (
            tempfile.TemporaryDirectory(dir=stage) as own,
            reader(source.format).read(source.path, source.where, rate_hz) as take,
        ):
            attrs = root_attrs(take, _origin(source))
            # The rules go by each frame's measurements, so nothing need be encoded.
            return assess(Episode(write(take, attrs, Path(own), keep_pixels=False)), profile)
    except Exception as error:
        return unreadable(source, _reason(error, tempfile.gettempdir()))
