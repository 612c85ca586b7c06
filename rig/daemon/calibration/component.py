"""The calibration's commands, its gate on takes, and its place in each episode."""

import asyncio
import logging
import time
from typing import Annotated, Any, Literal

from pydantic import Field

from rig.catalog.episode import Episode
from rig.config import Config
from rig.daemon.calibration.bumps import Bumps
from rig.daemon.calibration.cameras import colour_stream, pair_name, settings_of
from rig.daemon.calibration.flags import flag
from rig.daemon.calibration.records import Entry
from rig.daemon.calibration.state import (
    Problem,
    age_text,
    expiry,
    findings,
    has_drifted,
    has_expired,
)
from rig.daemon.calibration.store import CalibrationStore
from rig.daemon.calibration.worker_client import WorkerClient
from rig.daemon.component import Alert, Command, DaemonComponent, OpenTake, ShortText
from rig.daemon.operator.operators import Operators
from rig.daemon.takes import Takes
from rig.errors import RigError

log = logging.getLogger(__name__)
_BLOCKING = ("failed", "expired")
_FIGURES = ("verdict", "displacement_mm", "rotation_deg")


class Calibration(DaemonComponent):
    def __init__(
        self,
        config: Config,
        ledger: CalibrationStore,
        examiner: WorkerClient,
        takes: Takes,
        operators: Operators,
    ) -> None:
        self._config, self._ledger, self._examiner = config, ledger, examiner
        self._takes, self._operators = takes, operators
        self._gates = config.sections.calibration is not None
        self._valid_s = settings_of(config).valid_hours * 3600
        self._placements: list[Entry] = []
        self.bumps = Bumps(config, ledger, examiner, takes)

    async def run(self) -> None:
        async with (
            self._ledger.lock
        ):  # the last daemon may have died between a check and its labels
            await self._ledger.flag(self._ledger.drifted)

    def _block_s(self) -> float:
        """For how long the operator's block, or else a policy's take, has been running."""
        block, take = self._operators.standing(), self._takes.running
        take_s = (time.monotonic_ns() - take.start_mono_ns) / 1e9 if take else 0.0
        return max(take_s, block.in_s if block else 0.0)

    def _age_s(self) -> float | None:
        checked_ns: int | None = self._ledger.check.get("checked_ns")
        return (time.time_ns() - checked_ns) / 1e9 if checked_ns else None

    def _problems(self) -> list[Problem]:
        """Worst first."""
        ledger = self._ledger
        problems = findings(ledger.standing, ledger.unsure)
        if self._gates:
            problems += expiry(
                self._age_s(), bool(ledger.baselined), self._valid_s, self._block_s()
            )
        remedy = "restore it from a copy and restart the rig, or measure again"
        problems += [Problem("warning", None, text, remedy) for text in ledger.damaged.values()]
        return sorted(problems, key=lambda it: (it.state != "failed", it.state != "expired"))

    def _override(self) -> str | None:
        if not self._ledger.overridden:
            return None
        age_s = (time.time_ns() - self._ledger.override["t_ns"]) / 1e9
        over = has_expired(age_s, self._valid_s, self._block_s())
        return None if over else str(self._ledger.override["reason"])

    def alerts(self) -> list[Alert]:
        alerts, override = [], self._override()
        for state, name, text, remedy in self._problems():
            streams = tuple(name.split(" + ")) if name else ()
            blocks = self._gates and state in _BLOCKING and not override
            if blocks:
                remedy += ", or `rig calibrate override REASON`"
            elif self._gates and state in _BLOCKING:
                text += f" (overridden: {override})"
            loud = (blocks and state == "failed") or self.bumps.is_news(name)
            severity: Literal["fault", "warning"] = "fault" if loud else "warning"
            alerts.append(Alert("calibration", severity, text, remedy, streams, blocks))
        return alerts

    def _summary(self) -> dict[str, Any]:
        problems, age_s = self._problems(), self._age_s()
        if problems:
            state, text = problems[0].state, problems[0].text
        elif age_s is None:
            state, text = "none", "the cameras have not been checked"
        else:
            state, text = "ok", f"the cameras were in place {age_text(age_s)} ago"
        return {
            "state": state,
            "text": text,
            "age_s": age_s and round(age_s, 1),
            "check_id": self._ledger.check.get("id"),
            "override": self._override() if state in _BLOCKING else None,
        }

    def status(self) -> dict[str, Any]:
        summary, ledger = self._summary(), self._ledger
        summary["blocks"] = (
            self._gates and summary["state"] in _BLOCKING and not summary["override"]
        )
        summary["calibration_id"] = ledger.record["id"]
        summary["cameras"] = {
            name: {key: it[key] for key in _FIGURES}
            for name, it in ledger.standing.items()
            if name in ledger.cameras
        }
        return {"calibration": summary}

    def prepare(self, take: OpenTake) -> None:
        record, stereo = self._ledger.record, []
        for pair in record["stereo"]:
            last = self._ledger.standing.get(pair_name(pair["streams"]))
            error_px = last["epipolar_px"] if last and last["t_ns"] > pair["t_ns"] else None
            stereo.append({"streams": pair["streams"], "epipolar_px": error_px})
        take.attrs |= {
            "calibration_id": record["id"],
            "calibration": record if record["id"] else None,
            "calibration_check": self._summary(),
            "stereo": stereo,
        }

    async def judge(self, episode: Episode) -> None:
        if drifted := self._ledger.drifted:
            await asyncio.to_thread(flag, episode, drifted)

    def commands(self) -> dict[str, Command]:
        names = ("begin", "store", "place", "baseline", "check", "override")
        return {f"calibration_{name}": getattr(self, name) for name in names}

    async def begin(self) -> Entry:
        """Someone is about to move the board around, which is no bump."""
        require_idle(self._takes, "calibrate")
        self.bumps.pause()
        return self._ledger.record

    async def store(
        self, kind: Literal["intrinsics", "hand_eye", "stereo"], streams: list[str], fit: Entry
    ) -> str:
        """`fit` is what the command of that name prints. Returns the new calibration's id."""
        streams = [colour_stream(self._config, name) for name in streams]
        keys = ("left", "right") if kind == "stereo" else ("intrinsics",)
        if len(set(streams)) != len(keys):
            raise RigError(f"{kind} takes {len(keys)} different cameras")
        lenses = [fit if kind == "intrinsics" else fit[key] for key in keys]
        for name, lens in zip(streams, lenses, strict=True):
            spec = self._config.streams[name]
            if (lens["width"], lens["height"]) != (spec.width, spec.height):
                raise RigError(
                    f"the images are {lens['width']}x{lens['height']} but {name} records "
                    f"{spec.width}x{spec.height}; calibrate at the resolution that you record"
                )
        fit = fit | {"t_ns": time.time_ns()}
        async with self._ledger.lock:
            record, parts = self._ledger.record, {}
            cameras = {
                name: {"intrinsics": record["cameras"].get(name, {}).get("intrinsics", lens)}
                for name, lens in zip(streams, lenses, strict=True)
            }
            if kind == "stereo":
                others = [it for it in record["stereo"] if set(it["streams"]) != set(streams)]
                parts["stereo"] = [*others, fit | {"streams": streams}]
            else:
                cameras[streams[0]][kind] = fit
            change = f"{kind} of {pair_name(streams)}"
            return str((await self._ledger.amend(change, cameras, **parts))["id"])

    async def _examine(self, job: str, **arguments: Any) -> Entry:
        require_idle(self._takes, "check the cameras")
        if not (cameras := self._ledger.cameras.values()):
            raise RigError("this rig has no colour camera; add one to its config")
        return await self._examiner.ask(job, cameras, self._ledger.record, **arguments)

    async def place(self, number: Annotated[int, Field(ge=0, le=50)]) -> Entry:
        """A placement before the last; returns why any camera did not see it."""
        async with self._ledger.lock:
            self._placements[number:] = [placement := await self._examine("place")]
        return dict(placement["unseen"])

    async def baseline(self, earlier: int = 0, board_moved: bool = False) -> Entry:
        """Takes the last placement, after `earlier` ones."""
        ledger = self._ledger
        async with ledger.lock:
            if earlier and earlier != len(self._placements):
                raise RigError("the earlier placements are gone; begin again")
            result = await self._examine("baseline", earlier=self._placements[:earlier])
            moved = {} if board_moved else self._moved(result)
            flagged = await ledger.flag(moved)
            if cameras := {name: {"baseline": it} for name, it in result["baselines"].items()}:
                await ledger.amend(
                    f"baseline of {', '.join(cameras)}", cameras, rest=result["rest"]
                )
            check = await ledger.add_check(
                result["after"], "baseline", self._examiner.limits, cameras
            )
        return self._concluded(check | {"sent_to_review": flagged + check["sent_to_review"]})

    def _concluded(self, check: Entry) -> Entry:
        self.bumps.resume()
        return check | {"blocks": self.status()["calibration"]["blocks"]}

    def _moved(self, baseline: Entry) -> dict[str, Entry]:
        """A new baseline must not hide that a camera has left the pose that episodes carry."""
        ledger, moved = self._ledger, {}
        for name in baseline["baselines"]:
            drift, was = baseline["before"][name], ledger.standing.get(name)
            drift = was if was and drift["verdict"] == "inconclusive" else drift
            if not has_drifted(drift):
                continue
            known = ledger.record["cameras"].get(name, {})
            was = was or {"good_ns": known["baseline"]["t_ns"], "found_ns": None}
            good_ns = max(was["good_ns"], ledger.good_ns.get(name, 0))
            if "hand_eye" in known and known["hand_eye"]["t_ns"] < (was["found_ns"] or good_ns):
                raise RigError(
                    f"{name} is {drift['displacement_mm']:.1f} mm and {drift['rotation_deg']:.2f} "
                    "degrees from its old baseline, so its hand-eye no longer holds. Run `rig "
                    "calibrate hand-eye` first; or, if only the board was moved, add --board-moved"
                )
            moved[name] = drift | {"good_ns": good_ns}
        return moved

    async def check(self) -> Entry:
        async with self._ledger.lock:
            if self._ledger.cameras and not self._ledger.baselined:
                raise RigError(
                    "there is no baseline to compare with; put the board in its place and run "
                    "`rig calibrate baseline`"
                )
            result = await self._examine("check")
            check = await self._ledger.add_check(result, "command", self._examiner.limits)
        return self._concluded(check)

    async def override(self, reason: ShortText) -> Entry:
        async with self._ledger.lock:
            if not self.status()["calibration"]["blocks"]:
                raise RigError("the calibration refuses no take, so there is nothing to override")
            await self._ledger.add_override(reason)
        log.warning("the calibration check is overridden: %s", reason)
        return self._summary()


def require_idle(takes: Takes, action: str) -> None:
    if takes.running:
        raise RigError(f"a take is recording; stop it before you {action}")
