"""Repeats the calibration check between takes, for as long as the board stays in view."""

import asyncio
import contextlib
import logging
import time

from rig.config import Config
from rig.daemon.calibration.records import Entry
from rig.daemon.calibration.state import BETWEEN_TAKES, SEVERITY, has_drifted
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.calibration.worker_client import WorkerClient
from rig.daemon.component import Alert, DaemonComponent, OpenTake
from rig.daemon.takes import Takes
from rig.errors import RigError

log = logging.getLogger(__name__)
_EVERY_S, _IDLE_EVERY_S, _IDLE_AFTER_S = 1.5, 20, 600
_UNSEEN_S = 120  # a board that is gone for so long is being brought back by hand when it reappears
_RETRY_S, _LOUD_S = 15, 10
_ASIDE_MM = 100  # further than a knock moves a camera
_BACK_SHARE = 0.7  # of the warning limits, so that a camera near them does not flap


def _alike(first: Entry, second: Entry) -> bool:
    floors = {"displacement_mm": 1.0, "rotation_deg": 0.2}
    return all(abs(first[key] - second[key]) < it + first[key] / 10 for key, it in floors.items())


class Bumps(DaemonComponent):
    def __init__(
        self, config: Config, ledger: CalibrationStore, examiner: WorkerClient, takes: Takes
    ) -> None:
        self._ledger, self._examiner, self._takes = ledger, examiner, takes
        self._enabled = bool((it := config.sections.calibration) and it.between_takes)
        self._seen_s: dict[str, float] = {}
        """The cameras that are watched, and when each last saw its board."""
        self._doubts: dict[str, tuple[float, Entry]] = {}
        self._found_s: dict[str, float] = {}
        self._aside: dict[str, Entry] = {}
        self._resumed_s = 0.0
        self._wake, self._take_ended = asyncio.Event(), False

    def resume(self) -> None:
        cameras, self._resumed_s = self._ledger.cameras, time.monotonic()
        names = [it for it in self._ledger.baselined if not cameras[it].rides_to_the_board]
        self._seen_s = dict.fromkeys(names if self._enabled else (), self._resumed_s)
        self._doubts.clear()
        self._wake.set()

    def pause(self) -> None:
        """Until the next take or check."""
        self._seen_s, self._aside = {}, {}

    def stopped(self, take: OpenTake) -> None:
        self._take_ended = True
        self.resume()

    def is_news(self, stream: str | None) -> bool:
        """A bump is announced as a fault at first, even one that only warns."""
        found_s = self._found_s.get(stream or "")
        return found_s is not None and time.monotonic() - found_s < _LOUD_S

    def alerts(self) -> list[Alert]:
        if not self._aside:
            return []
        far_mm = max(it["displacement_mm"] for it in self._aside.values())
        text = f"{', '.join(self._aside)}: the board is {far_mm:.0f} mm from its place"
        remedy = "put it back or out of view; if nobody moved it, run `rig calibrate check`"
        return [Alert("board_moved", "warning", text, remedy, tuple(self._aside))]

    async def run(self) -> None:
        while True:
            idle = time.monotonic() - self._resumed_s > _IDLE_AFTER_S
            wait_s = None if not self._seen_s else _IDLE_EVERY_S if idle else _EVERY_S
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), wait_s)
            self._wake.clear()
            # Once after each take, even if the next has begun.
            due, self._take_ended = self._take_ended or not self._takes.running, False
            async with self._ledger.lock:
                try:
                    if due and self._seen_s:
                        await self._look()
                except (RigError, OSError) as error:
                    log.info("the check between takes pauses until the next one: %s", error)
                    self.pause()

    async def _ask(self, job: str) -> Entry:
        cameras = [self._ledger.cameras[name] for name in self._seen_s]
        return await self._examiner.ask(job, cameras, self._ledger.record)

    def _is_aside(self, name: str, result: Entry) -> bool:
        on_gripper = self._ledger.cameras[name].mount == "wrist"
        far = result["moved"] == "camera or board" and result["displacement_mm"] > _ASIDE_MM
        return bool(result["moved"] == "board" or (far and not on_gripper))

    def _is_change(self, name: str, result: Entry) -> bool:
        """Worse than what stands, or clearly back in place."""
        was, limits = self._ledger.standing.get(name), self._examiner.limits
        if result["verdict"] == "pass":
            shares = (
                result["displacement_mm"] / limits["warn_mm"],
                result["rotation_deg"] / limits["warn_deg"],
            )
            in_doubt = not was or was["verdict"] != "pass" or name in self._ledger.unsure
            return in_doubt and max(shares) < _BACK_SHARE
        if not has_drifted(result) or self._is_aside(name, result):
            return False
        known = was["verdict"] if was and has_drifted(was) else "pass"
        return SEVERITY.index(result["verdict"]) > SEVERITY.index(known)

    async def _look(self) -> None:
        began_ns, glance = time.time_ns(), await self._ask("glance")
        if not self._seen_s:  # paused meanwhile
            return
        now_s, changed = time.monotonic(), {}
        self._aside = {name: it for name, it in glance.items() if self._is_aside(name, it)}
        for name, result in glance.items():
            self._seen_s[name] = now_s
            if result["verdict"] == "pass" and name not in self._ledger.drifted:
                self._ledger.good_ns[name] = began_ns
            doubt_s, doubted = self._doubts.get(name, (0.0, {}))
            if self._is_change(name, result) and not (
                doubted and now_s - doubt_s < _RETRY_S and _alike(doubted, result)
            ):
                changed[name], self._doubts[name] = result, (now_s, result)
        self._seen_s = {
            name: at_s for name, at_s in self._seen_s.items() if now_s - at_s < _UNSEEN_S
        }
        if changed:
            await self._confirm(changed)

    async def _confirm(self, glance: dict[str, Entry]) -> None:
        """A whole check must find the same, or the board was in someone's hand."""
        result = await self._ask("check")
        news = {
            name: it
            for name, it in result["cameras"].items()
            if name in glance and self._is_change(name, it) and _alike(it, glance[name])
        }
        if not (news and self._seen_s):
            return
        calm = {name: it for name, it in result["cameras"].items() if it["verdict"] == "pass"}
        steady = {name: it for name, it in calm.items() if name not in self._ledger.drifted}
        # Depth is left to the morning check: a hand over the board would fail it.
        result |= {"cameras": steady | news, "depth": {}}
        await self._ledger.add_check(result, BETWEEN_TAKES, self._examiner.limits)
        for name, it in news.items():
            self._found_s[name] = time.monotonic() - _LOUD_S * (it["verdict"] == "pass")
