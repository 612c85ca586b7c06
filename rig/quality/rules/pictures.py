"""Rules on pictures that are of no use, whatever the camera usually shows."""

from itertools import combinations

import numpy as np

from rig.episode.layout import PREVIEW_PERIOD_NS
from rig.episode.qa import Unknown
from rig.quality.alignment import grays
from rig.quality.findings import Fault, Finding, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.series import Mask, longest_run, quantile
from rig.quality.signals import TakeSignals
from rig.quality.summary import GLARE_LEVEL
from rig.quality.trace import Trace

_BLACK_BELOW = 20 / 255  # the thumbnail's brightest pixel; a covered lens still has noise
# Of a preview, in levels from 0 to 255.
_DARK, _PALE, _FAINT, _BLANK = 50, 225, 10, 3
_GLARE, _SHARP, _STILL = 0.6, 0.23, 8 / 255
_LASTING_PREVIEWS, _LEAST_WIDTH = 3, 320
_SWING, _SWINGS, _SWINGS_WITHIN_S = 0.04, 4, 2.0
_WHOLE_PICTURE = 0.8

_OF_ANY_VIEW = {"moved", "other_view", "red_blue", "camera", "cut"}
_BLIND = {*_OF_ANY_VIEW, "picture", "repeats", "exposure", "blurred", "one_feed"}
BLACK = Fault(
    "black_frames", "black", "fail", "uncover its lens, and check the light", "frames",
    explains={*_BLIND, "covered"},
)  # fmt: skip
COVERED = Fault(
    "picture", "covered", "review", "uncover its lens, and check the light", "levels",
    explains=_BLIND,
)  # fmt: skip
WASHED_OUT = Fault(
    "picture", "washed_out", "review", "shorten its exposure, or turn it from the light",
    explains={*_BLIND, "covered"},
)  # fmt: skip
BLURRED = Fault(
    "picture", "blurred", "review", "focus it, and clean its lens", explains=_OF_ANY_VIEW
)
ONE_FEED = Fault(
    "view", "one_feed", "review", "give each its own device or topic", "levels",
    explains={*_OF_ANY_VIEW, "swapped", "blurred", "covered", "washed_out"},
)  # fmt: skip
FLICKER = Fault(
    "flicker", "exposure", "review",
    "fix its exposure, and match its anti-flicker setting to the mains", "swings",
)  # fmt: skip
EPIPOLAR = Fault(
    "stereo", "epipolar", "fail", "tighten the pair's mount, and calibrate it again", "px"
)


@rule("black_frames", Scope.RECENT)
def black_frames(signals: TakeSignals) -> RuleResults:
    limit = signals.profile.black_frames
    for trace in signals.of_kind("color", "depth"):
        run = longest_run(trace.rows["highlight"] < _BLACK_BELOW, np.arange(len(trace)))
        if run and (frames := run[1] - run[0] + 1) > limit:
            yield Finding(
                fault=BLACK,
                streams=(trace.name,),
                what=f"was black for {frames} frames",
                value=frames,
                limit=limit,
                span_s=(trace.t_s[run[0]], trace.t_s[run[1]]),
            )


def _lasting(fault: Fault, camera: Trace, what: str, mask: Mask, values: np.ndarray) -> RuleResults:
    at_s = camera.seconds(camera.previews["t_ns"])
    if (run := longest_run(mask, at_s)) and run[1] - run[0] + 1 >= _LASTING_PREVIEWS:
        from_s, to_s = at_s[list(run)]
        yield Finding(
            fault=fault,
            streams=(camera.name,),
            what=f"{what} for {to_s - from_s:.1f} s",
            value=values[mask].mean(),
            span_s=(from_s, to_s),
        )


@rule("picture", Scope.HISTORY)
def pictures_that_show_nothing(signals: TakeSignals) -> RuleResults:
    for camera in signals.of_kind("color"):
        if len(camera.previews) < _LASTING_PREVIEWS:
            continue
        pictures, sharpness = grays(camera.previews["rgb"]), camera.previews["sharpness"]
        brightness, contrast = pictures.mean(axis=(1, 2)), pictures.std(axis=(1, 2))
        glare = (pictures >= GLARE_LEVEL).mean(axis=(1, 2))
        # Renderings and thumbnails may be mostly white, or soft, by design.
        is_photo = camera.spec.width >= _LEAST_WIDTH and signals.metadata.source != "simulation"
        # Behind a cover nothing moves. A wrist camera sees a plain table too, but not for long.
        faint = (contrast < _FAINT) & (camera.previews["motion_2"] < _STILL)
        faint &= np.abs(np.diff(brightness, prepend=brightness[0])) < 2 * _BLANK
        blank = contrast < _BLANK
        covered = faint & ((brightness < _DARK) | (blank & (is_photo or blank.all())))
        washed_out = (faint & (brightness > _PALE)) | ((glare > _GLARE) & is_photo)
        blurred = (sharpness < _SHARP) & (contrast > 1.5 * _FAINT) & is_photo
        yield from _lasting(COVERED, camera, "looked covered", covered, contrast)
        yield from _lasting(WASHED_OUT, camera, "was washed out", washed_out, glare)
        yield from _lasting(BLURRED, camera, "was blurred", blurred, sharpness)


@rule("view", Scope.HISTORY)
def cameras_with_one_feed(signals: TakeSignals) -> RuleResults:
    cameras = list(signals.of_kind("color"))
    pictures = {camera.name: grays(camera.previews["rgb"]) for camera in cameras if cameras[1:]}
    for pair in combinations(cameras, 2):
        periods = [camera.previews["t_ns"] // PREVIEW_PERIOD_NS for camera in pair]
        _, *shared = np.intersect1d(*periods, return_indices=True)
        if len(shared[0]) < _LASTING_PREVIEWS:
            continue
        a, b = (pictures[one.name][at[-30:]] for one, at in zip(pair, shared, strict=True))
        # Even the halves of a stereo pair differ by more.
        apart, contrast = np.abs(a - b).mean(axis=(1, 2)), a.std(axis=(1, 2))
        if quantile(apart / (contrast + 1e-3), 0.3) < 0.04 and contrast.max() > _BLANK:
            streams = tuple(camera.name for camera in pair)
            what = "show the same picture"
            yield Finding(fault=ONE_FEED, streams=streams, what=what, value=quantile(apart, 0.3))


def _turns(level: list[float]) -> list[int]:
    """Returns where the level turned, and then went a whole swing the other way."""
    turns, low, high, rising = [], 0, 0, None
    for index, now in enumerate(level):
        low, high = low if level[low] <= now else index, high if level[high] >= now else index
        if rising is not True and now - level[low] > _SWING:
            turns.append(low)
            rising, high = True, index
        elif rising is not False and level[high] - now > _SWING:
            turns.append(high)
            rising, low = False, index
    return turns


@rule("flicker", Scope.RECENT)
def flicker(signals: TakeSignals) -> RuleResults:
    for trace in signals.of_kind("color"):
        change = np.diff(trace.rows["brightness"])
        # Exposure moves every pixel the same way. Motion brightens some and darkens others.
        exposure = np.abs(change) > _WHOLE_PICTURE * trace.rows["motion"][1:]
        at = np.flatnonzero(exposure & (change != 0))
        if np.abs(change[at]).sum() < _SWINGS * _SWING:
            continue
        turns_s = trace.t_s[np.append(at[0], at + 1)][_turns([0, *change[at].cumsum().tolist()])]
        swings = np.searchsorted(turns_s, turns_s + _SWINGS_WITHIN_S) - np.arange(len(turns_s))
        if len(swings) and (most := int(swings.max())) > _SWINGS:
            first = swings.argmax()
            yield Finding(
                fault=FLICKER,
                streams=(trace.name,),
                what=f"swung in brightness {most} times in {_SWINGS_WITHIN_S:g} s",
                value=most,
                limit=_SWINGS,
                span_s=(turns_s[first], turns_s[first + most - 1]),
            )


@rule("stereo", Scope.RECENT)
def stereo(signals: TakeSignals) -> RuleResults:
    """The monitor sees no frames, so this goes by the last calibration check."""
    limit_px = signals.profile.epipolar_px
    for pair in signals.metadata.stereo:
        if pair.epipolar_px is None:
            yield Unknown("stereo", tuple(pair.streams), "the pair has not been checked")
        elif pair.epipolar_px > limit_px:
            yield Finding(
                fault=EPIPOLAR,
                streams=tuple(pair.streams),
                what=f"have an epipolar error of {pair.epipolar_px:.1f} px",
                value=pair.epipolar_px,
                limit=limit_px,
                standing=True,
            )
