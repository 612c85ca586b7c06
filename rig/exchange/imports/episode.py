"""One source episode, imported or only judged. Each call stands alone, so any worker can run it."""

import errno
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from rig.catalog.episode import Episode
from rig.episode.layout import sealed_folder
from rig.episode.metadata import ImportSource
from rig.errors import FatalError, RigError
from rig.exchange.imports.description import UNDESCRIBED, Description, OptionError
from rig.exchange.imports.sources import SourceEpisode, explained
from rig.exchange.imports.take import text_of
from rig.exchange.imports.write import DESCRIPTION_DIGITS, metadata_of, write
from rig.exchange.source_errors import UnsupportedError
from rig.quality.check import CheckResult
from rig.quality.limits import Profile
from rig.quality.verdict import Assessment, assess, judge, save_qa
from rig.storage import durable

type Report = Callable[[int, int], None]


class Stored(NamedTuple):
    path: Path
    status: Literal["imported", "present"]


def _origin(source: SourceEpisode) -> ImportSource:
    return ImportSource(text_of(str(source.path)), source.format, text_of(source.name))


def _cause(error: Exception, disk: Path | str) -> RigError:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):  # no fault of this episode
        raise FatalError(f"the disk of {disk} is full", "free some room, and run this again")
    return explained(error)


def no_report(done: int, total: int) -> None:
    """Stands in where the progress is counted in episodes."""


def import_episode(
    source: SourceEpisode,
    data: Path,
    stage: Path,
    rate_hz: float | None,
    description: Description,
    report: Report = no_report,
) -> Stored | str:
    """Returns the episode, which appears whole and judged; or else the reason why it is not there.

    `stage` is a folder on the disk of `data`.
    """
    try:
        with (
            tempfile.TemporaryDirectory(dir=stage) as own,
            source.read(rate_hz, description) as take,
        ):
            metadata = metadata_of(take, _origin(source), description)
            target = sealed_folder(data, metadata.id)
            if present := _present(target, description):
                return Stored(present, "present")
            episode = Episode(sealed := write(take, metadata, Path(own), True, report))
            save_qa(episode, judge(episode))
            return Stored(target, "imported" if _publish(sealed, target) else "present")
    except Exception as error:
        return str(_cause(error, data))


def _present(target: Path, description: Description) -> Path | None:
    """Finds the episode, also under other options: a second copy would be trained on twice."""
    if target.exists():
        return target
    for twin in target.parent.glob(target.name[:-DESCRIPTION_DIGITS] + "?" * DESCRIPTION_DIGITS):
        if description == UNDESCRIBED:
            return twin
        if not Episode(twin).discarded:
            raise OptionError(
                f"it is there already as {twin.name}, imported with other options",
                "change that with `rig label`, or discard it and import again",
            )
    return None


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


def unreadable(source: SourceEpisode, error: RigError) -> CheckResult:
    """Only a fault of the data itself fails an episode."""
    if isinstance(error, UnsupportedError | OptionError):
        remedy = error.remedy or "see the formats that rig reads in its manual"
        return CheckResult.not_checked(source.name, source.path, error.what, remedy)
    remedy = error.remedy or "ask its supplier for a sound copy"
    return CheckResult.unreadable(source.name, source.path, error.what, remedy)


def check_episode(
    source: SourceEpisode,
    stage: Path | None,
    profile: Profile | None,
    rate_hz: float | None,
    description: Description,
    report: Report = no_report,
) -> Assessment | CheckResult:
    """Returns what the episode would say by itself once imported."""
    try:
        with (
            tempfile.TemporaryDirectory(dir=stage) as own,
            source.read(rate_hz, description) as take,
        ):
            # The rules go by each frame's measurements, so nothing need be hashed or encoded.
            take.content.clear()
            metadata = metadata_of(take, _origin(source), description)
            return assess(Episode(write(take, metadata, Path(own), False, report)), profile)
    except Exception as error:
        return unreadable(source, _cause(error, tempfile.gettempdir()))
