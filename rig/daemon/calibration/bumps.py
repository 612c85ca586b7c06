"""Repeats the calibration check between takes, for as long as the board stays in view."""

import asyncio
import contextlib
import logging
import math
import time

from msgspec.structs import replace

from rig.calibration.results import CameraResult, severity
from rig.daemon.calibration.messages import RunCheck, RunQuickCheck
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.calibration.worker_client import WorkerClient
from rig.daemon.component import Alert, DaemonComponent, OpenTake, RunningRig
from rig.daemon.takes import Takes
from rig.errors import RigError

log = logging.getLogger(__name__)
_EVERY_S, _IDLE_EVERY_S, _IDLE_AFTER_S = 1.5, 20, 600
_UNSEEN_S = 120  # a board that is gone for so long is being brought back by hand when it reappears
_RETRY_S, _LOUD_S = 15, 10
_ASIDE_MM = 100  # further than a knock moves a camera
_BACK_SHARE = 0.7  # of the warning limits, so that a camera near them does not flap


def _alike(first: CameraResult, second: CameraResult) -> bool:
    def close(a: float | None, b: float | None, floor: float) -> bool:
        return a is not None and b is not None and abs(a - b) < floor + a / 10

    moved_alike = close(first.displacement_mm, second.displacement_mm, 1.0)
    return moved_alike and close(first.rotation_deg, second.rotation_deg, 0.2)


class BumpDetector(DaemonComponent):
    def __init__(self, rig: RunningRig) -> None:
        super().__init__(rig)
        self._store, self._worker = rig[CalibrationStore], rig[WorkerClient]
        settings = self.config.sections.calibration
        self._enabled = bool(settings and settings.between_takes)
        self._seen_s: dict[str, float] = {}
        """The cameras that are watched, and when each last saw its board."""
        self._tried: dict[str, tuple[float, CameraResult]] = {}
        """The change that a whole check was last run to confirm, and when."""
        self._found_s: dict[str, float] = {}
        self._aside_mm: dict[str, float] = {}
        self._resumed_s = 0.0
        self._wake, self._take_ended = asyncio.Event(), False

    def resume(self) -> None:
        cameras, self._resumed_s = self._store.cameras, time.monotonic()
        names = [name for name in self._store.baselined if not cameras[name].depends_on_arm]
        self._seen_s = dict.fromkeys(names if self._enabled else (), self._resumed_s)
        self._tried.clear()
        self._wake.set()

    def pause(self) -> None:
        """Stops watching until the next take or check."""
        self._seen_s, self._aside_mm = {}, {}

    def stopped(self, take: OpenTake) -> None:
        self._take_ended = True
        self.resume()

    def is_news(self, stream: str | None) -> bool:
        """A bump is announced as a fault at first, even one that only warns."""
        found_s = self._found_s.get(stream or "")
        return found_s is not None and time.monotonic() - found_s < _LOUD_S

    def alerts(self) -> list[Alert]:
        if not self._aside_mm:
            return []
        far_mm = max(self._aside_mm.values())
        text = f"{', '.join(self._aside_mm)}: the board is {far_mm:.0f} mm from its place"
        remedy = "put it back or out of view; if nobody moved it, run `rig calibrate check`"
        return [Alert("board_moved", "warning", text, remedy, tuple(self._aside_mm))]

    async def run(self) -> None:
        while True:
            idle = time.monotonic() - self._resumed_s > _IDLE_AFTER_S
            wait_s = None if not self._seen_s else _IDLE_EVERY_S if idle else _EVERY_S
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), wait_s)
            self._wake.clear()
            # Once after each take, even if the next has begun.
            due, self._take_ended = self._take_ended or not self.rig[Takes].running, False
            async with self._store.lock:
                try:
                    if due and self._seen_s:
                        await self._quick_check()
                except (RigError, OSError) as error:
                    log.info("the check between takes pauses until the next one: %s", error)
                    self.pause()

    def _is_aside(self, name: str, result: CameraResult) -> bool:
        on_gripper = self._store.cameras[name].mount == "wrist"
        far = result.moved == "camera or board" and (result.displacement_mm or 0) > _ASIDE_MM
        return result.moved == "board" or (far and not on_gripper)

    def _is_change(self, name: str, result: CameraResult) -> bool:
        """Tells whether a result is worse than the latest, or clearly back in place."""
        check, limits = self._store.check, self._worker.limits
        latest = check.latest.get(name)
        if result.verdict == "pass":
            in_doubt = not latest or latest.verdict != "pass" or name in check.inconclusive
            return (
                in_doubt
                and (result.displacement_mm or 0) < _BACK_SHARE * limits.warn_mm
                and (result.rotation_deg or 0) < _BACK_SHARE * limits.warn_deg
            )
        if not result.has_drifted or self._is_aside(name, result):
            return False
        known = latest.verdict if latest and latest.has_drifted else "pass"
        return severity(result.verdict) > severity(known)

    async def _quick_check(self) -> None:
        began_ns, results = (
            time.time_ns(),
            await self._worker.ask(RunQuickCheck, list(self._seen_s)),
        )
        if not self._seen_s:  # paused meanwhile
            return
        now_s, changed, self._aside_mm = time.monotonic(), {}, {}
        for name, result in results.items():
            self._seen_s[name] = now_s
            if self._is_aside(name, result):
                self._aside_mm[name] = result.displacement_mm or 0
            if result.verdict == "pass" and name not in self._store.drifted:
                self._store.good_ns[name] = began_ns
            tried_s, tried = self._tried.get(name, (-math.inf, result))
            just_tried = now_s - tried_s < _RETRY_S and _alike(tried, result)
            if self._is_change(name, result) and not just_tried:
                changed[name], self._tried[name] = result, (now_s, result)
        self._seen_s = {
            name: at_s for name, at_s in self._seen_s.items() if now_s - at_s < _UNSEEN_S
        }
        if changed:
            await self._confirm(changed)

    async def _confirm(self, changed: dict[str, CameraResult]) -> None:
        """A whole check must find the same, or the board was in someone's hand."""
        checked = await self._worker.ask(RunCheck, list(self._seen_s))
        steady, confirmed = {}, {}
        for name, result in checked.check.cameras.items():
            if name in changed and self._is_change(name, result) and _alike(result, changed[name]):
                confirmed[name] = result
            elif result.verdict == "pass" and name not in self._store.drifted:
                steady[name] = result
        if not (confirmed and self._seen_s):
            return
        # Depth is left to the daily check: a hand over the board would fail it.
        check = replace(
            checked.check, trigger="between takes", cameras=steady | confirmed, depth={}
        )
        await self._store.add_check(check, checked.jpeg)
        for name, result in confirmed.items():
            self._found_s[name] = time.monotonic() - _LOUD_S * (result.verdict == "pass")
