"""One admitted host as the gateway sees it: its clock, and its messages in this PC's terms."""

from rig import tap
from rig.clock.state import HostClock
from rig.daemon.remote.messages import PeerReport, PeerSetup
from rig.daemon.remote.offset import RoundTrips
from rig.daemon.remote.protocol import SILENT_NS, STALE_NS, TICK_NS, Hello, Pong
from rig.streams import device_of

_HANDOVER_NS = 6 * TICK_NS
_KEPT_RUNS = 256  # then the one unheard for longest goes


class Peer:
    def __init__(self, setup: PeerSetup) -> None:
        self._devices, self._agreement, self._runs = setup.devices, setup.agreement, setup.runs
        self._relay: int | None = None
        self._heard_ns = self._stale_ns = self._wall_offset_ns = 0
        self._agrees = True
        self._errors: dict[str, str] = {}
        self._trips = RoundTrips()
        self.complaint: str | None = None

    def on_hello(self, now_ns: int, hello: Hello) -> bool:
        """Returns False for a second relay with this host's key, while the first is alive."""
        if hello.relay != self._relay:
            if now_ns - self._heard_ns < _HANDOVER_NS:
                return False
            self._relay, self._trips = hello.relay, RoundTrips()  # its PC may have rebooted
        self._heard_ns, self._agrees = now_ns, hello.agreement == self._agreement
        self._errors = {
            name: error[:500]
            for name, error in hello.errors.items()
            if error and name in self._devices
        }
        return True

    def on_pong(self, now_ns: int, pong: Pong) -> None:
        sent_ns, mono_ns, offset_ns = pong.rig_mono_ns, pong.mono_ns, pong.wall_offset_ns
        if not abs(mono_ns) + abs(offset_ns) < 1 << 62 or not 0 < sent_ns <= now_ns:
            raise ValueError("an impossible time")
        if pong.relay == self._relay:
            self._trips.add(sent_ns, mono_ns, now_ns)
            self._wall_offset_ns = offset_ns

    def translate(self, now_ns: int, relay: int, header: bytes, shift_ns: int) -> bytes | None:
        """Returns the header for the recorder, or None for a message that is to be dropped.

        `shift_ns` takes a time from the host's monotonic clock to ours, by way of the two wall
        clocks as they are. The measured offset only tells a message's age; it corrects nothing.
        """
        if relay != self._relay or not self._agrees or not (trip := self._trips.best):
            return None
        message = tap.parse(header)
        if isinstance(message, tap.Mark):
            return tap.pack(tap.MARK, message.label, min(now_ns, message.mono_ns + shift_ns))
        if device_of(message.stream) not in self._devices:
            raise ValueError(f"{message.stream!r:.130}, which is not of its devices")
        # The recorder tells by `run` whether a publisher began before it listened.
        run = self._runs.pop(message.run, min(now_ns, max(0, message.run - trip.offset_ns)))
        self._runs[message.run] = run
        if len(self._runs) > _KEPT_RUNS:
            del self._runs[next(iter(self._runs))]
        if isinstance(message, tap.Heartbeat):
            return tap.pack(tap.BEAT, *message._replace(run=run))
        sent_ns = min(now_ns, message.sent_mono_ns - trip.offset_ns)
        if now_ns - sent_ns > STALE_NS:
            self._stale_ns = now_ns
            return None
        mono_ns = (message.sent_mono_ns if message.mono_ns is None else message.mono_ns) + shift_ns
        sample = message._replace(run=run, sent_mono_ns=sent_ns, mono_ns=mono_ns)
        return tap.pack(tap.SAMPLE, *sample)

    def report(self, now_ns: int, wall_offset_ns: int) -> PeerReport:
        self._trips.expire(now_ns)
        clock = None
        if trip := self._trips.best:
            offset_ns = trip.offset_ns + self._wall_offset_ns - wall_offset_ns
            clock = HostClock(self._devices, offset_ns, trip.uncertainty_ns)
        complaint, self.complaint = self.complaint, None
        connected, late = now_ns - self._heard_ns < SILENT_NS, now_ns - self._stale_ns < SILENT_NS
        return PeerReport(connected, late, self._agrees, self._errors, clock, complaint, self._runs)
