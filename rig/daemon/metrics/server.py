"""Serves the rig's metrics to Prometheus, from threads beside the event loop."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from wsgiref.simple_server import WSGIServer

from prometheus_client import start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from rig.catalog.episode import Episode
from rig.catalog.sync_history import read_syncs
from rig.config import Config
from rig.config.metrics import MetricsSettings
from rig.control.status import Alert
from rig.daemon.component import DaemonComponent, RunningRig
from rig.daemon.metrics.families import Snapshot

_RETRY_S, _PATIENCE_S = 1, 10


class Metrics(DaemonComponent, Collector):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._settings = self.config.sections.metrics or MetricsSettings()
        # From zero, or Prometheus would miss the first of each.
        self._takes = Counter(dict.fromkeys(("pass", "review", "fail"), 0))
        self._recorded_s = {"true": 0.0, "false": 0.0}
        self._alerts: list[Alert] = []
        self._server: WSGIServer | None = None

    @staticmethod
    def depends_on(config: Config) -> object:
        return config.sections.metrics

    async def run(self) -> None:
        """A port that is taken must not keep a rig from recording."""
        self._loop = asyncio.get_running_loop()
        while True:
            try:
                await asyncio.to_thread(self._listen)
                self._alerts = []
                return
            except OSError as error:
                where = f"{self._settings.address} port {self._settings.port}"
                text = f"metrics cannot be served at {where} ({error.strerror})"
                self._alerts = [Alert("metrics", "warning", text, "correct [metrics]")]
            await asyncio.sleep(_RETRY_S)

    async def close(self) -> None:
        if self._server:
            await asyncio.to_thread(self._server.shutdown)
            self._server.server_close()

    def _listen(self) -> None:
        self._server, _ = start_http_server(self._settings.port, str(self._settings.address), self)
        # Else each client that says nothing would keep a thread and a descriptor for ever.
        self._server.RequestHandlerClass.timeout = _PATIENCE_S  # type: ignore[attr-defined]

    def collect(self) -> Iterator[Metric]:
        syncs = list(read_syncs(self.config.rig.data).values())

        async def snapshot() -> Snapshot:
            return Snapshot(self.rig.status(), dict(self._takes), dict(self._recorded_s), syncs)

        taken = asyncio.run_coroutine_threadsafe(snapshot(), self._loop)
        return taken.result(_PATIENCE_S).collect()

    def saved(self, episode: Episode) -> None:
        self._takes[episode.verdict or "none"] += 1
        self._recorded_s["true" if episode.usable else "false"] += episode.duration_s

    def alerts(self) -> list[Alert]:
        return self._alerts
