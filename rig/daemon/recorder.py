"""The daemon's end of the recorder's process."""

from rig.clock.host import wall_offset_ns
from rig.config import Config
from rig.control.status import ProcessStatus, Status
from rig.daemon.component import EXIT_GRACE_S, DaemonComponent, RunningRig
from rig.episode.stream_metadata import StoredSpec
from rig.process.supervisor import Child
from rig.recorder.messages import RecorderNews, RecorderSetup, Report, SetLatencies
from rig.tap import socket_folder


class RecorderProcess(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        config = self.config
        self.wall_offset_ns = wall_offset_ns()
        """The time base of the rows in a report."""
        streams = {name: StoredSpec.of(spec) for name, spec in config.streams.items()}
        sockets = socket_folder(config.path)
        self._setup = RecorderSetup(
            config.rig.data, sockets, config.rig.color, streams, self.wall_offset_ns
        )
        # The recorder shares the locks, so no new daemon starts while an old recorder writes.
        self.child = Child(
            "recorder",
            "rig.recorder",
            self._setup,
            self._on_message,
            self._on_exit,
            inherit=rig.locks,
            sends=RecorderNews,
        )

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.rig.data, config.rig.color, list(config.streams.items())

    async def run(self) -> None:
        await self.child.run()

    async def close(self) -> None:
        await self.child.stop(EXIT_GRACE_S)

    def set_latencies(self, latencies_ms: dict[str, float]) -> None:
        """Replaces the measured latencies. Streams that are left out have the config's."""
        self._setup.latencies_ms = latencies_ms
        self.child.tell(SetLatencies(latencies_ms))

    def _on_message(self, message: RecorderNews) -> None:
        for component in self.rig:
            if isinstance(message, Report):
                component.on_report(message)
            else:
                component.on_sealed(message)

    def _on_exit(self, how: str) -> None:
        for component in self.rig:
            component.on_recorder_exit(how)

    def fill_status(self, status: Status) -> None:
        status.processes.recorder = process_status(self.child)


def process_status(child: Child) -> ProcessStatus:
    return ProcessStatus(child.pid, child.restarts)
