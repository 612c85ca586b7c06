"""The `view` check: each camera against what it usually shows.

Scenes change and wrist cameras move, so being different is no fault. A rule speaks only where one
particular fault, such as a turn or a swap, explains the difference.
"""

from itertools import permutations

import numpy as np

from rig.episode.qa import CameraView, Unknown
from rig.quality.alignment import Picture, align, likeness, outlines, stored_picture
from rig.quality.findings import Fault, Finding, RuleResults
from rig.quality.rules import Scope, rule
from rig.quality.rules.pictures import BLURRED, COVERED, WASHED_OUT
from rig.quality.summary import Comparison, outlines_of

_FIXED, _STEADY = 0.75, 0.5  # a tripod; a head that sways, or a view that the arms fill
_SETTLED_TAKES = 3
_ALIKE, _BETTER = 0.4, 0.25
_UNLIKE = 0.15
_COLOUR_LEVELS = 4

_RELEARN = "if that is on purpose, run `rig relearn`"
_UNUSUAL = {"covered", "washed_out", "blurred", "red_blue", "moved", "other_view"}
SWAPPED = Fault(
    "view", "swapped", "review", f"swap their ports back; {_RELEARN}", explains=_UNUSUAL
)
MOVED = Fault("view", "moved", "review", f"put the camera back; {_RELEARN}", explains={"cut"})
OTHER_VIEW = Fault("view", "other_view", "review", f"check where it points; {_RELEARN}")
RED_BLUE = Fault("view", "red_blue", "review", 'check whether its format is "rgb" or "bgr"')


@rule("view", Scope.COMPARISON)
def cameras_without_a_usual_view(comparison: Comparison) -> RuleResults:
    for name in comparison.take.cameras:
        if name not in comparison.take.views:
            yield Unknown("view", (name,), "it has no previews")
        elif name not in comparison.baselines.views:
            yield Unknown("view", (name,), "there is no other good take to compare it with")
        elif comparison.baselines.views[name].steadiness < _STEADY:
            yield Unknown("view", (name,), "its view changes too much to show that it was moved")


@rule("picture", Scope.COMPARISON)
def pictures_worse_than_usual(comparison: Comparison) -> RuleResults:
    for name, view, usual in comparison.views:
        contrast = view.contrast / max(usual.contrast, 1)
        sharpness = view.sharpness / max(usual.sharpness, 0.01)
        # A wrist camera comes close to plain things, and too close to focus.
        least_contrast, least_sharpness = (0.4, 0.6) if usual.steadiness >= _STEADY else (0.25, 0.5)
        is_pale = view.brightness > usual.brightness + 60 and contrast < 0.6
        if view.glare > usual.glare + 0.35 or (is_pale and view.brightness > 180):
            what = f"is washed out, at a brightness of {view.brightness:.0f} against its usual "
            what += f"{usual.brightness:.0f}"
            yield Finding(fault=WASHED_OUT, streams=(name,), what=what, value=view.glare)
        elif contrast < least_contrast and usual.contrast > 15:
            what = f"looks covered or dark, with {contrast:.0%} of its usual contrast"
            yield Finding(fault=COVERED, streams=(name,), what=what, value=view.contrast)
        elif sharpness < least_sharpness and usual.sharpness > 0.3:
            what = f"is blurred, with {sharpness:.0%} of its usual sharpness"
            yield Finding(fault=BLURRED, streams=(name,), what=what, value=view.sharpness)


@rule("view", Scope.COMPARISON)
def cameras_that_are_swapped(comparison: Comparison) -> RuleResults:
    shown = {name: outlines_of(view) for name, view, _ in comparison.views}
    usual = {name: outlines_of(view) for name, _, view in comparison.views}
    swapped: set[str] = set()
    for name, other in permutations(shown, 2):
        own = max(float(likeness(shown[camera], usual[camera])) for camera in (name, other))
        if likeness(shown[name], usual[other]) > max(_ALIKE, own + _BETTER):
            swapped |= {name, other}
    if swapped:
        what = "are swapped: one shows what the other usually does"
        yield Finding(fault=SWAPPED, streams=tuple(sorted(swapped)), what=what, value=len(swapped))


@rule("view", Scope.COMPARISON)
def red_and_blue_swapped(comparison: Comparison) -> RuleResults:
    for name, view, usual in comparison.views:
        redness = np.array(view.redness)
        apart, if_swapped = (
            np.abs(own - usual.redness).mean() for own in (redness, -redness[::-1])
        )
        if apart > _COLOUR_LEVELS and if_swapped < 0.4 * apart:
            what = "has red and blue swapped"
            yield Finding(fault=RED_BLUE, streams=(name,), what=what, value=apart)


def _how_it_moved(picture: Picture, usual: Picture, steadiness: float) -> str | None:
    """The less steady a camera is, the larger a move must be to count."""
    if (as_it_is := float(likeness(picture, usual))) > 0.7:
        return None
    (turn_deg, zoom, mirrored, _), shift, aligned, quarters = align(picture, usual)
    if steadiness >= _FIXED:
        is_clear = aligned > max(0.45, as_it_is + 0.15) and quarters >= 2
        is_large = turn_deg or mirrored or zoom != 1 or shift > 0.05
    elif steadiness >= _STEADY:
        is_clear = aligned > max(0.3, as_it_is + _BETTER) and quarters >= 3
        is_large = abs(turn_deg) >= 15 or mirrored or shift > 0.125
    else:
        is_clear = aligned > max(0.35, as_it_is + 0.3) and quarters >= 3
        is_large = (abs(turn_deg) >= 90 or mirrored) and shift < 0.07
    if not (is_clear and is_large):
        return None
    if mirrored:
        return "is mirrored"
    if abs(turn_deg) > 100 * shift:
        return f"was turned by about {abs(turn_deg):.0f} degrees"
    if abs(zoom - 1) > shift:
        return f"was moved {'closer' if zoom > 1 else 'further away'}"
    return f"was moved by about {shift:.0%} of its picture's width"


def _steadiness(view: CameraView, usual: CameraView) -> float:
    """In a take or two, a wrist camera may seem steady by chance."""
    return min(usual.steadiness, 1 if usual.takes >= _SETTLED_TAKES else view.steadiness)


@rule("view", Scope.COMPARISON)
def cameras_that_moved(comparison: Comparison) -> RuleResults:
    for name, view, usual in comparison.views:
        shown, known = outlines_of(view), outlines_of(usual)
        what = _how_it_moved(shown, known, _steadiness(view, usual))
        if not what and usual.steadiness >= _FIXED:
            ending = outlines(stored_picture(comparison.take.endings[name]))
            what = _how_it_moved(ending, known, usual.steadiness)
        alike = float(likeness(shown, known))
        if what:
            yield Finding(fault=MOVED, streams=(name,), what=what, value=alike)
        elif alike < _UNLIKE and usual.steadiness >= _FIXED and usual.takes >= _SETTLED_TAKES:
            what = "shows nothing of its usual view, as if it was moved"
            yield Finding(fault=OTHER_VIEW, streams=(name,), what=what, value=alike, limit=_UNLIKE)
