"""Guided capture from a running rig: takes a view whenever things are still and the view is new."""

import contextlib
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from rig.calibration import guidance
from rig.calibration.board import Board
from rig.calibration.detect import Image, View, detect, explain_absence
from rig.calibration.poses import Floats, to_quaternion
from rig.daemon.calibration.arms import Flange, resting_flange
from rig.daemon.calibration.snapshot import latest
from rig.errors import RigError
from rig.tap import Subscriber

MOST_VIEWS = 60
_STILL_S, _POLL_S = 0.4, 0.03
_HINT_AFTER_S, _SILENCE_S = 10, 10
_FROZEN_PX = 1


class Shot(NamedTuple):
    """Each camera's frame and the board in it, and where the flange was."""

    frames: list[Image]
    views: list[View]
    base_from_flange: Floats | None


class GuidedCapture:
    def __init__(
        self,
        streams: Sequence[str],
        board: Board,
        needs_intrinsics: Sequence[bool],
        flange: Flange | None = None,
    ) -> None:
        self._streams, self._board, self._flange = streams, board, flange
        self._needs_intrinsics = needs_intrinsics
        self.shots: dict[str, Shot] = {}
        self._recent: deque[tuple[float, Shot]] = deque()
        self._last_ns = dict.fromkeys(streams, 0)
        self._heard_s: dict[str, float] = {}
        self._seen_s, self._hinted = time.monotonic(), False

    def views(self, camera: int = 0) -> dict[str, View]:
        return {name: shot.views[camera] for name, shot in self.shots.items()}

    def flanges(self) -> dict[str, Floats]:
        poses = {name: shot.base_from_flange for name, shot in self.shots.items()}
        return {name: pose for name, pose in poses.items() if pose is not None}

    def missing(self) -> list[str]:
        """Returns what to do next, or nothing when the capture is complete."""
        advice = guidance.missing_for_hand_eye([*self.flanges().values()]) if self._flange else []
        for camera, needed in enumerate(self._needs_intrinsics):
            views = [*self.views(camera).values()]
            # What two cameras both see need not reach the corners of either.
            if needed and not (self._flange and not views):
                advice += guidance.missing_for_intrinsics(views, corners=len(self._streams) == 1)
        more = guidance.missing_views(len(self.shots))
        return [step for step in dict.fromkeys(advice) if step not in more] + more

    def run(
        self, config: Path, limit_s: float, tell: Callable[[str], None], ring: Callable[[], None]
    ) -> None:
        """Captures until nothing is missing, the time is up, or Ctrl-C."""
        ends_s, missing = time.monotonic() + limit_s, self.missing()
        tell(f"{missing[0]}; Ctrl-C ends the capture early")
        with Subscriber(config, timeout_s=2) as subscriber, contextlib.suppress(KeyboardInterrupt):
            while missing and len(self.shots) < MOST_VIEWS and time.monotonic() < ends_s:
                if (shot := self._next_shot(subscriber, tell)) and (shot := self._settled(shot)):
                    self.shots[f"{len(self.shots):03}.png"] = shot
                    missing = self.missing()
                    tell(f"view {len(self.shots)} taken; {'; '.join(missing[:2]) or 'complete'}")
                    ring()
                time.sleep(_POLL_S)

    def _next_shot(self, subscriber: Subscriber, tell: Callable[[str], None]) -> Shot | None:
        names = [*self._streams, *([self._flange.stream] if self._flange else [])]
        found, now_s = {name: latest(subscriber, name) for name in names}, time.monotonic()
        samples = {name: sample for name, sample in found.items() if sample}
        for name in names:
            if name in samples:
                self._heard_s[name] = now_s
            elif now_s - self._heard_s.setdefault(name, now_s) > _SILENCE_S:
                raise RigError(f"{name} is down; see `rig status`")
        if len(samples) < len(names):
            self._recent.clear()
            return None
        if any(samples[name].t_ns == self._last_ns[name] for name in self._streams):
            return None
        self._last_ns = {name: samples[name].t_ns for name in self._streams}
        frames = [
            cv2.cvtColor(np.asarray(samples[name].data), cv2.COLOR_RGB2GRAY)
            for name in self._streams
        ]
        views = []
        for name, frame in zip(self._streams, frames, strict=True):
            if not (view := detect(self._board, frame)):
                self._recent.clear()
                if not (self.shots or self._hinted) and now_s - self._seen_s > _HINT_AFTER_S:
                    self._hinted = True
                    tell(
                        f"{name} does not see {self._board}: {explain_absence(self._board, frame)}"
                    )
                return None
            views.append(view)
        self._seen_s = now_s
        if not self._flange:
            return Shot(frames, views, None)
        values = np.asarray(samples[self._flange.stream].data)
        if not (np.isfinite(values).all() and values.any()):  # an arm that has nothing to say yet
            self._recent.clear()
            return None
        return Shot(frames, views, self._flange.pose_of(values))

    def _settled(self, shot: Shot) -> Shot | None:
        """Returns the shot, if all has been still for a while in a new place."""
        now_s = time.monotonic()
        self._recent.append((now_s, shot))
        while len(self._recent) > 3 and now_s - self._recent[1][0] >= _STILL_S:
            self._recent.popleft()
        if len(self._recent) < 3 or now_s - self._recent[0][0] < _STILL_S:
            return None
        recent, taken = [earlier for _, earlier in self._recent], [*self.views().values()]
        # One camera alone needs only a sharp picture, which a steady hand gives.
        alone = len(self._streams) == 1 and not self._flange
        within_px = guidance.HAND_HELD_PX if alone else guidance.STILL_PX
        for camera in range(len(self._streams)):
            if not guidance.is_still([earlier.views[camera] for earlier in recent], within_px):
                return None
            # A frozen camera is still too, but shows another moment.
            if any(
                guidance.shift_px(shot.views[camera], other.views[camera]) < _FROZEN_PX
                for other in self.shots.values()
            ):
                return None
        if not self._flange:
            return shot if guidance.is_new_view(shot.views[0], taken) else None
        poses = (earlier.base_from_flange for earlier in recent)
        pose = resting_flange([pose for pose in poses if pose is not None])
        if pose is None or not guidance.is_new_pose(pose, [*self.flanges().values()]):
            return None
        return shot._replace(base_from_flange=pose)

    def keep(self) -> Path:
        """Writes the views as the commands for files read them."""
        folder = Path(tempfile.mkdtemp(prefix="rig-views-"))
        sides = [folder] if len(self._streams) == 1 else [folder / "left", folder / "right"]
        for camera, side in enumerate(sides):
            side.mkdir(exist_ok=True)
            for name, shot in self.shots.items():
                (side / name).write_bytes(cv2.imencode(".png", shot.frames[camera])[1].tobytes())
        if self._flange:
            rows = ["image,x,y,z,qx,qy,qz,qw"]
            for name, pose in self.flanges().items():
                numbers = (repr(number) for part in to_quaternion(pose) for number in part)
                rows.append(",".join([name, *numbers]))
            (folder / "poses.csv").write_text("\n".join(rows) + "\n")
        return folder
