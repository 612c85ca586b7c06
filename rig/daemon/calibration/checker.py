"""The check and the baseline, on a running rig's frames."""

import time
from collections.abc import Mapping

import cv2
import numpy as np

from rig.calibration.annotate import annotate, side_by_side
from rig.calibration.board import parse_board
from rig.calibration.board_detection import (
    MIN_FRAMES,
    MIN_PLACEMENTS,
    BoardDetection,
    combine_placements,
    detect_mean,
)
from rig.calibration.camera import Intrinsics
from rig.calibration.depth import check_depth
from rig.calibration.detect import detect, explain_absence
from rig.calibration.drift import Drift, attribute, compare
from rig.calibration.poses import floats, from_quaternion, inverse
from rig.calibration.results import CameraResult, DepthResult, Limits, StereoResult
from rig.calibration.stereo import epipolar_error_px
from rig.daemon.calibration.arms import compare_rest, rest_of
from rig.daemon.calibration.cameras import CheckedCamera, arm_states, pair_name
from rig.daemon.calibration.messages import Baseline, Checked, Placement, RigState
from rig.daemon.calibration.records import Check, RestResult
from rig.daemon.calibration.snapshot import Snapshot, latest
from rig.episode.calibration import RestPose
from rig.errors import RigError
from rig.streams import StreamSpec, device_of
from rig.tap import Subscriber

_NO_BASELINE = "it has no baseline", "run `rig calibrate baseline`, or give it `check = false`"


class DriftChecker:
    """Does one job of the worker."""

    def __init__(
        self, subscriber: Subscriber, specs: Mapping[str, StreamSpec], limits: Limits, rig: RigState
    ) -> None:
        self._subscriber, self._specs, self._limits = subscriber, specs, limits
        self._record, self._infos = rig.record, rig.infos
        self._cameras = {camera.stream: camera for camera in rig.cameras}
        self._intrinsics = {
            name: known for name in self._cameras if (known := self._intrinsics_of(name))
        }
        self._baselines = {
            name: BoardDetection.of(camera.baseline)
            for name, camera in rig.record.cameras.items()
            if camera.baseline
        }
        self._rests = {name: rest.placements for name, rest in rig.record.rest.items()}
        self._arms = arm_states(specs)
        self._now: dict[str, BoardDetection] = {}
        self._unseen: dict[str, tuple[str, str]] = {}
        """The reason and the remedy for each camera that gives no detection."""

    def _intrinsics_of(self, stream: str) -> Intrinsics | None:
        if measured := self._record.camera(stream).intrinsics:
            return Intrinsics.of(measured)
        spec = self._specs[stream]
        stated = Intrinsics.from_device(self._infos[stream].get("intrinsics"))
        fits = stated and (stated.width, stated.height) == (spec.width, spec.height)
        return stated if fits else None

    def _capture(self) -> None:
        depths = [camera.depth for camera in self._cameras.values() if camera.depth]
        specs = {name: self._specs[name] for name in (*self._intrinsics, *depths, *self._arms)}
        self._snapshot = Snapshot(self._subscriber, specs)
        self._began_s, samples = time.monotonic(), self._snapshot.samples
        self._resting = {name: rest_of(spec, samples[name]) for name, spec in self._arms.items()}
        for name, camera in self._cameras.items():
            if not (intrinsics := self._intrinsics.get(name)):
                self._unseen[name] = "its intrinsics are unknown", "run `rig calibrate intrinsics`"
            elif len(samples[name]) < MIN_FRAMES:
                self._unseen[name] = "it sends no pictures", "see `rig status`"
            elif self._snapshot.is_frozen(name) and not camera.replayed:
                self._unseen[name] = "its picture is frozen", "reconnect it"
            elif seen := detect_mean(parse_board(camera.board), intrinsics, samples[name]):
                self._now[name] = seen

    def _drift(self, name: str, camera: CheckedCamera) -> Drift:
        if name in self._unseen or name not in self._baselines:
            return Drift("inconclusive", *self._unseen.get(name, _NO_BASELINE))
        baseline, now = self._baselines[name], self._now.get(name)
        drift = compare(self._intrinsics[name], baseline, now, self._limits)
        if drift.moved != "nothing" and camera.depends_on_arm and self._is_away(camera):
            drift.verdict, drift.moved = "inconclusive", "nothing"
            drift.reason = "the arm is away from its rest pose"
            drift.remedy = "bring it there and check again"
        return drift

    def _drifts(self) -> dict[str, Drift]:
        drifts = {name: self._drift(name, camera) for name, camera in self._cameras.items()}
        shared = {name: drifts[name] for name in drifts if not self._cameras[name].own_target}
        return drifts | attribute(shared, self._limits)

    def _camera_results(self) -> dict[str, CameraResult]:
        return {name: drift.stored() for name, drift in self._drifts().items()}

    def _rest_results(self) -> dict[str, RestResult]:
        return {
            name: compare_rest(spec, self._rests.get(name, []), self._resting[name])
            for name, spec in self._arms.items()
        }

    def _is_away(self, camera: CheckedCamera) -> bool:
        return any(
            rest.in_place is False and camera.arm in (None, device_of(name))
            for name, rest in self._rest_results().items()
        )

    def _depth_results(self) -> dict[str, DepthResult]:
        results = {}
        for name, now in self._now.items():
            camera, colour = self._cameras[name], self._intrinsics[name]
            if not camera.depth:
                continue
            info, seen = self._infos[camera.depth], colour.locate(now.view)
            # Depth that may not be aligned to colour would be held against the wrong plane.
            if own := colour if camera.aligned else self._intrinsics_of(camera.depth):
                if "color_from_depth" in info and not camera.aligned:
                    seen = inverse(floats(info["color_from_depth"])) @ seen
                scale_m = self._specs[camera.depth].with_facts(info).scale_m or 0
                frames = self._snapshot.samples[camera.depth]
                results[camera.depth] = check_depth(frames, scale_m, own, seen, now.view)
        return results

    def _stereo_results(self) -> dict[str, StereoResult]:
        results = {}
        for pair in self._record.stereo:
            left, right = map(self._now.get, pair.streams)
            if not (left and right) or any(self._cameras[name].own_target for name in pair.streams):
                continue
            sides = Intrinsics.of(pair.left), Intrinsics.of(pair.right)
            placed = from_quaternion(pair.translation_m, pair.quaternion_xyzw)
            if (error_px := epipolar_error_px((left.view, right.view), *sides, placed)) is None:
                continue
            bad = error_px > self._limits.epipolar_px
            results[pair_name(pair.streams)] = StereoResult(
                "fail" if bad else "pass",
                f"the epipolar error is {error_px:.2f} px",
                "tighten their mount and run `rig calibrate stereo`" * bad,
                error_px,
            )
        return results

    def _checked(self) -> Checked:
        drifts = self._drifts()
        tiles = [
            annotate(picture, name, self._baselines.get(name), self._now.get(name), drifts[name])
            for name, picture in sorted(self._snapshot.pictures.items())
        ]
        jpeg = cv2.imencode(".jpg", side_by_side(tiles)[..., ::-1])[1].tobytes() if tiles else b""
        check = Check(
            cameras={name: drift.stored() for name, drift in drifts.items()},
            depth=self._depth_results(),
            stereo=self._stereo_results(),
            arms=self._rest_results(),
            compute_s=round(time.monotonic() - self._began_s, 3),
            limits=self._limits,
        )
        return Checked(check, jpeg)

    def check(self) -> Checked:
        self._capture()
        return self._checked()

    def quick_check(self) -> dict[str, CameraResult]:
        for name in self._intrinsics:
            sample, board = latest(self._subscriber, name), parse_board(self._cameras[name].board)
            if sample and (view := detect(board, np.asarray(sample.data))):
                self._now[name] = BoardDetection(view, 1, 0, 0)
        self._cameras = {name: self._cameras[name] for name in self._now}
        return self._camera_results()

    def placement(self) -> Placement:
        self._capture()
        for name in self._cameras.keys() - self._now.keys() - self._unseen.keys():
            board = self._cameras[name].board
            hint = explain_absence(parse_board(board), self._snapshot.pictures[name])
            self._unseen[name] = f"{board} is not in view", hint
        unseen = {name: "; ".join(why) for name, why in sorted(self._unseen.items())}
        if not self._now:
            reasons = (f"{name}: {why}" for name, why in unseen.items())
            raise RigError("\n  ".join(["no camera gives a baseline:", *reasons]))
        seen = {name: now.stored() for name, now in self._now.items()}
        return Placement(seen, self._resting, unseen)

    def baseline(self, earlier: list[Placement]) -> Baseline:
        placements = [*earlier, self.placement()]
        against_old, renewed = self._camera_results(), {}
        for name, now in self._now.items():
            stored = (placement.cameras.get(name) for placement in placements)
            seen = [BoardDetection.of(detection) for detection in stored if detection]
            if len(seen) >= MIN_PLACEMENTS:
                renewed[name] = combine_placements(self._intrinsics[name], seen)
            elif not (earlier or self._cameras[name].depends_on_arm):
                renewed[name] = now
            else:
                self._unseen[name] = (
                    f"it saw the board in {len(seen)} of the {MIN_PLACEMENTS} placements that its "
                    "noise floor takes",
                    "run `rig calibrate baseline --placements 5`",
                )
        self._baselines |= renewed
        rest = {}
        for name, spec in self._arms.items():
            self._rests[name] = [pose for placed in placements if (pose := placed.arms[name])]
            rest[name] = RestPose(spec.names, spec.units, self._rests[name])
        cameras = {name: detection.stored(time.time_ns()) for name, detection in renewed.items()}
        return Baseline(cameras, rest, against_old, self._checked())
