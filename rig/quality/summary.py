"""What is kept of a take to compare it with others, and what several takes come to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from rig.episode.qa import Baselines, CameraView
from rig.episode.steps import median
from rig.quality.alignment import Picture, grays, likeness, outlines, stored_picture
from rig.quality.lag import LagEvidence, camera_lag
from rig.quality.limits import Profile
from rig.quality.series import quantile
from rig.quality.signals import TakeSignals
from rig.quality.trace import Rows

GLARE_LEVEL = 245
_LEAST_PREVIEWS, _MOST_PREVIEWS, _ENDING_PREVIEWS = 2, 40, 3
_ARM_MOVED = 3  # noticeable moves
_SHARES = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]


@dataclass
class TakeSummary:
    """By colour stream."""

    cameras: list[str] = field(default_factory=list)
    views: dict[str, CameraView] = field(default_factory=dict)
    endings: dict[str, bytes] = field(default_factory=dict)
    """The last picture, which shows a camera that was knocked during the take."""
    lags: dict[str, LagEvidence] = field(default_factory=dict)
    joints: tuple[str, ...] = ()
    """The stream that lags are measured against, if there is one."""


@dataclass
class Comparison:
    """What a rule of `Scope.COMPARISON` sees."""

    take: TakeSummary
    baselines: Baselines
    profile: Profile

    @cached_property
    def views(self) -> list[tuple[str, CameraView, CameraView]]:
        """Each camera's name, its view in this take and its usual one."""
        usual = self.baselines.views
        return [
            (name, view, usual[name]) for name, view in self.take.views.items() if name in usual
        ]


def outlines_of(view: CameraView) -> Picture:
    return outlines(stored_picture(view.gray))


def _median_picture(pictures: Picture) -> bytes:
    return bytes(quantile(pictures, 0.5).round().astype(np.uint8))


def _view(previews: Rows, arm_moved: bool) -> CameraView:
    previews = previews[:: -(-len(previews) // _MOST_PREVIEWS)]
    rgb, pictures = previews["rgb"], grays(previews["rgb"])
    gray = _median_picture(pictures)
    alike = likeness(outlines(pictures), outlines(stored_picture(gray)))
    redness = (rgb[:, ::2, ::2, 0].astype(np.int16) - rgb[:, ::2, ::2, 2]).ravel()
    return CameraView(
        gray=gray,
        # A wrist camera is steady too while its arm rests.
        steadiness=round(float(quantile(alike, 0.2)), 2) if arm_moved else 0,
        sharpness=round(float(quantile(previews["sharpness"], 0.6)), 2),
        contrast=round(median(pictures.std(axis=(1, 2))), 1),
        brightness=round(median(pictures.mean(axis=(1, 2))), 1),
        glare=round(median((pictures >= GLARE_LEVEL).mean(axis=(1, 2))), 2),
        redness=quantile(redness, _SHARES).tolist(),
    )


def summarize(signals: TakeSignals, with_lags: bool = True) -> TakeSummary:
    states = [state for state in signals.joint_states if state.spec.rate_hz]
    summary = TakeSummary(joints=tuple(state.name for state in states[:1]))
    arm_moved = not states or signals.arm_moved(signals.from_s, signals.to_s) > _ARM_MOVED
    for camera in signals.of_kind("color"):
        summary.cameras.append(camera.name)
        if len(camera.previews) >= _LEAST_PREVIEWS:
            summary.views[camera.name] = _view(camera.previews, arm_moved)
            ending = grays(camera.previews["rgb"][-_ENDING_PREVIEWS:])
            summary.endings[camera.name] = _median_picture(ending)
        motion = camera.ordered_s, camera.rows["motion"].astype(float)
        if with_lags and (lag := camera_lag(motion, [state.series for state in states])):
            summary.lags[camera.name] = lag
    return summary


def usual_view(views: Sequence[CameraView]) -> CameraView:
    """Returns the picture and the colours that most views agree with, and their median figures."""
    pictures = np.array([outlines_of(view).ravel() for view in views])
    alike, redness = pictures @ pictures.T, np.array([view.redness for view in views])
    best = int(alike.sum(axis=1).round(3).argmax())
    figures = {
        key: median(np.array([getattr(view, key) for view in views]))
        for key in ("steadiness", "sharpness", "contrast", "brightness", "glare")
    }
    if len(views) > 2:  # a camera that is placed anew for each take has no usual view
        agreement = round(median(np.delete(alike[best], best)), 2)
        figures["steadiness"] = min(figures["steadiness"], agreement)
    colours = views[int(np.abs(redness[:, None] - redness).sum(axis=(1, 2)).argmin())].redness
    return replace(views[best], takes=len(views), redness=colours, **figures)
