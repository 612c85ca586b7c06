"""Watches the data disk: that it has room to seal a take, and that it finishes its writes."""

import asyncio
import os

from rig.catalog.episode import Episode
from rig.config import Config
from rig.control.status import Alert, Status
from rig.daemon.component import DaemonComponent, RunningRig
from rig.daemon.takes import Takes
from rig.recorder.messages import Report
from rig.streams import StreamSpec

_CHECK_EVERY_S = 0.2
_FILES_PER_STREAM = 64
_STALLED_AFTER_S = 5


def expected_bytes_per_s(spec: StreamSpec, color: str) -> float:
    """Estimates from real recordings; see docs/benchmarks.md."""
    per_pixel = 0.5 if spec.kind == "depth" else 0.03 if color == "h264" else 2.5
    return (spec.rate_hz or 0) * (spec.width * spec.height * per_pixel + 8 * len(spec.names) + 16)


def reserve_bytes(config: Config, disk: os.statvfs_result) -> float:
    if config.rig.reserve_gb is not None:
        return config.rig.reserve_gb * 1e9
    return min(2e9, max(16e6, 0.05 * disk.f_blocks * disk.f_frsize))


class Disk(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        specs, color = self.config.streams.values(), self.config.rig.color
        self._bytes_per_s = max(1, sum(expected_bytes_per_s(spec, color) for spec in specs))
        self._waited_s = 0.0
        self._measure()

    def on_report(self, report: Report) -> None:
        self._waited_s = report.disk_wait_s

    def _measure(self) -> None:
        data = self.config.rig.data
        try:
            disk = os.statvfs(data)
        except OSError as error:
            self._spare_bytes = 0.0
            self._shortage: str | None = f"the data folder {data} is gone ({error.strerror})"
            return
        free_bytes, reserve = disk.f_bavail * disk.f_frsize, reserve_bytes(self.config, disk)
        self._spare_bytes, self._shortage = max(0, free_bytes - reserve), None
        if not self._spare_bytes:
            self._shortage = (
                f"the disk has {free_bytes / 1e9:.3g} GB of free space, "
                f"under its reserve of {reserve / 1e9:.3g} GB"
            )
        elif disk.f_files and disk.f_favail < _FILES_PER_STREAM * (len(self.config.streams) + 1):
            self._shortage = f"the disk has room for only {disk.f_favail} more files (inodes)"

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_EVERY_S)
            self._measure()
            if self._shortage:
                self.rig[Takes].interrupt(self._shortage)

    @property
    def hours_left(self) -> float:
        return self._spare_bytes / self._bytes_per_s / 3600

    def saved(self, episode: Episode) -> None:
        if episode.duration_s > 5:
            self._bytes_per_s = episode.store.size_bytes / episode.duration_s

    def alerts(self) -> list[Alert]:
        if self._waited_s > _STALLED_AFTER_S:
            # It blocks, because every further take would hold a backlog of its own.
            text = "the disk has stopped finishing writes, so new samples are only in memory"
            remedy = "do not switch off; end whatever keeps the disk busy, or check its cable"
            return [Alert("disk_stalled", "fault", text, remedy, blocks=True)]
        remedy = f"move episodes off {self.config.rig.data}"
        if self._shortage:
            return [Alert("disk", "fault", self._shortage, remedy, blocks=True)]
        if self.hours_left < 1:
            return [Alert("disk", "warning", "the disk holds under an hour more", remedy)]
        return []

    def fill_status(self, status: Status) -> None:
        status.disk_hours_left = round(self.hours_left, 1)
