"""The check and the baseline on a running rig's frames. Arguments and results are JSON."""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import cv2
import numpy as np

from rig.calibration.annotate import annotate, side_by_side
from rig.calibration.board import parse_board
from rig.calibration.board_detection import (
    MIN_FRAMES,
    MIN_PLACEMENTS,
    BoardDetection,
    combine_placements,
    sight,
)
from rig.calibration.camera import Intrinsics
from rig.calibration.depth import check_depth
from rig.calibration.detect import detect, explain_absence
from rig.calibration.drift import Drift, Limits, attribute, compare
from rig.calibration.poses import floats, from_quaternion, inverse
from rig.calibration.stereo import epipolar_error_px
from rig.daemon.calibration.arms import compare_rest, rest_of
from rig.daemon.calibration.cameras import Camera, arm_states, pair_name
from rig.daemon.calibration.records import Entry
from rig.daemon.calibration.snapshot import Snapshot, latest
from rig.errors import RigError
from rig.streams import StreamSpec, device_of
from rig.tap import Subscriber

_NO_BASELINE = "it has no baseline; run `rig calibrate baseline`, or give it `check = false`"


class Examination:
    """One job. `infos` is what the devices have said of their streams."""

    def __init__(
        self,
        subscriber: Subscriber,
        specs: Mapping[str, StreamSpec],
        cameras: list[list[Any]],
        record: Entry,
        infos: Mapping[str, Entry],
        limits: Mapping[str, float],
    ) -> None:
        self._subscriber, self._specs, self._record, self._infos = subscriber, specs, record, infos
        self._cameras = {it[0]: Camera(*it) for it in cameras}
        self._epipolar_px = limits["epipolar_px"]
        self._limits = Limits(**{k: v for k, v in limits.items() if k != "epipolar_px"})
        self._lenses = {name: lens for name in self._cameras if (lens := self._lens(name))}
        self._baselines = {
            name: BoardDetection.from_dict(known["baseline"])
            for name, known in record["cameras"].items()
            if "baseline" in known
        }
        self._rests = {name: rest["placements"] for name, rest in record["rest"].items()}
        self._arms = arm_states(specs.items())
        self._now: dict[str, BoardDetection] = {}
        self._unseen: dict[str, str] = {}

    def _lens(self, stream: str) -> Intrinsics | None:
        known, spec = self._record["cameras"].get(stream, {}), self._specs[stream]
        if measured := known.get("intrinsics"):
            return Intrinsics.from_dict(measured)
        lens = Intrinsics.from_device(self._infos[stream].get("intrinsics"))
        return lens if lens and (lens.width, lens.height) == (spec.width, spec.height) else None

    def _look(self) -> None:
        depths = [it.depth for it in self._cameras.values() if it.depth]
        names = (*self._lenses, *depths, *self._arms)
        film = self._film = Snapshot(self._subscriber, {name: self._specs[name] for name in names})
        self._began_s = time.monotonic()
        self._resting = {name: rest_of(it, film.samples[name]) for name, it in self._arms.items()}
        for name, camera in self._cameras.items():
            if name not in self._lenses:
                self._unseen[name] = "its lens is unknown; run `rig calibrate intrinsics`"
            elif len(film.samples[name]) < MIN_FRAMES:
                self._unseen[name] = "it sends no pictures; see `rig status`"
            elif film.is_frozen(name) and not camera.replayed:
                self._unseen[name] = "its picture is frozen; reconnect it"
            elif seen := sight(parse_board(camera.board), self._lenses[name], film.samples[name]):
                self._now[name] = seen

    def _drifts(self) -> dict[str, Drift]:
        drifts = {}
        for name, camera in self._cameras.items():
            if reason := self._unseen.get(name) or _NO_BASELINE * (name not in self._baselines):
                drifts[name] = Drift("inconclusive", reason)
                continue
            baseline, now = self._baselines[name], self._now.get(name)
            drifts[name] = drift = compare(self._lenses[name], baseline, now, self._limits)
            if drift.moved != "nothing" and camera.rides_to_the_board and self._is_away(camera):
                reason = "the arm is away from its rest pose; bring it there and check again"
                drifts[name] = replace(
                    drift, verdict="inconclusive", moved="nothing", reason=reason
                )
        shared = {name: it for name, it in drifts.items() if not self._cameras[name].own_target}
        return drifts | attribute(shared, self._limits)

    def _rest_report(self) -> dict[str, Entry]:
        return {
            name: compare_rest(spec, self._rests.get(name, []), self._resting[name])
            for name, spec in self._arms.items()
        }

    def _is_away(self, camera: Camera) -> bool:
        own = (it for n, it in self._rest_report().items() if camera.arm in (None, device_of(n)))
        return any(it["in_place"] is False for it in own)

    def _depths(self) -> dict[str, Entry]:
        results = {}
        for name, now in self._now.items():
            camera, lens = self._cameras[name], self._lenses[name]
            if not camera.depth:
                continue
            info, seen = self._infos[camera.depth], lens.locate(now.view)
            # Depth that may not be aligned to colour would be held against the wrong plane.
            if own := lens if camera.aligned else self._lens(camera.depth):
                if "color_from_depth" in info and not camera.aligned:
                    seen = inverse(floats(info["color_from_depth"])) @ seen
                scale_m = self._specs[camera.depth].with_facts(info).scale_m or 0
                frames = self._film.samples[camera.depth]
                results[camera.depth] = asdict(check_depth(frames, scale_m, own, seen, now.view))
        return results

    def _pairs(self) -> dict[str, Entry]:
        results = {}
        for pair in self._record["stereo"]:
            left, right = (self._now.get(name) for name in pair["streams"])
            if not (left and right) or any(self._cameras[it].own_target for it in pair["streams"]):
                continue
            lenses = Intrinsics.from_dict(pair["left"]), Intrinsics.from_dict(pair["right"])
            placed = from_quaternion(pair["translation_m"], pair["quaternion_xyzw"])
            if (error_px := epipolar_error_px((left.view, right.view), *lenses, placed)) is None:
                continue
            bad = error_px > self._epipolar_px
            remedy = "; tighten their mount and run `rig calibrate stereo`" * bad
            results[pair_name(pair["streams"])] = {
                "verdict": "fail" if bad else "pass",
                "reason": f"the epipolar error is {error_px:.2f} px{remedy}",
                "epipolar_px": error_px,
            }
        return results

    def _result(self) -> Entry:
        drifts = self._drifts()
        tiles = [
            annotate(picture, name, self._baselines.get(name), self._now.get(name), drifts[name])
            for name, picture in sorted(self._film.pictures.items())
        ]
        jpeg = cv2.imencode(".jpg", side_by_side(tiles)[..., ::-1])[1].tobytes() if tiles else b""
        return {
            "cameras": {name: drift.to_dict() for name, drift in drifts.items()},
            "depth": self._depths(),
            "stereo": self._pairs(),
            "arms": self._rest_report(),
            "jpeg": jpeg,
            "compute_s": round(time.monotonic() - self._began_s, 3),
        }

    def check(self) -> Entry:
        self._look()
        return self._result()

    def glance(self) -> Entry:
        """From one frame each: cheap, and good enough to tell whether a check is called for."""
        for name in self._lenses:
            sample, board = latest(self._subscriber, name), parse_board(self._cameras[name].board)
            if sample and (view := detect(board, np.asarray(sample.data))):
                self._now[name] = BoardDetection(view, 1, 0, 0)
        self._cameras = {name: self._cameras[name] for name in self._now}
        return {name: drift.to_dict() for name, drift in self._drifts().items()}

    def place(self) -> Entry:
        """One placement for a baseline."""
        self._look()
        for name in self._cameras.keys() - self._now.keys() - self._unseen.keys():
            hint = explain_absence(
                parse_board(self._cameras[name].board), self._film.pictures[name]
            )
            self._unseen[name] = f"{self._cameras[name].board} is not in view; {hint}"
        if not self._now:
            reasons = (f"{name}: {reason}" for name, reason in sorted(self._unseen.items()))
            raise RigError("\n  ".join(["no camera gives a baseline:", *reasons]))
        seen = {name: now.to_dict() for name, now in self._now.items()}
        return {"cameras": seen, "arms": self._resting, "unseen": self._unseen}

    def baseline(self, earlier: list[Entry]) -> Entry:
        """Takes the last placement. `before` compares it with the old baseline, `after` the new."""
        placements = [*earlier, self.place()]
        before = {name: drift.to_dict() for name, drift in self._drifts().items()}
        renewed = {}
        for name, now in self._now.items():
            seen = [
                BoardDetection.from_dict(it["cameras"][name])
                for it in placements
                if name in it["cameras"]
            ]
            if len(seen) >= MIN_PLACEMENTS:
                renewed[name] = combine_placements(self._lenses[name], seen)
            elif not (earlier or self._cameras[name].rides_to_the_board):
                renewed[name] = now
            else:
                self._unseen[name] = (
                    f"it saw the board in {len(seen)} of the {MIN_PLACEMENTS} placements that its "
                    "noise floor takes; run `rig calibrate baseline --placements 5`"
                )
        self._baselines |= renewed
        self._rests = {n: [it["arms"][n] for it in placements if it["arms"][n]] for n in self._arms}
        return {
            "baselines": {
                name: it.to_dict() | {"t_ns": time.time_ns()} for name, it in renewed.items()
            },
            "rest": {
                name: {"names": spec.names, "units": spec.units, "placements": self._rests[name]}
                for name, spec in self._arms.items()
            },
            "before": before,
            "after": self._result(),
        }
