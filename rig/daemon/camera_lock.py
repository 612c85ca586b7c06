"""Locks the automatic modes of a camera that does not report what they have found.

A RealSense D415, D435 or D455 goes back to its last manual values when such a mode is turned off.
So this searches for the manual values that give the picture which the mode gave.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from rig.driver import Adjustment, CameraControl
from rig.errors import RigError
from rig.streams import StreamSpec
from rig.tap import Subscriber

Controls = dict[str, CameraControl]
Adjust = Callable[[dict[str, Adjustment]], Awaitable[Controls]]

_SETTLING_FRAMES = 6  # those on their way, and the two or three that a sensor takes to obey
_SILENCE_S = 5
_CLOSE_ENOUGH, _TOLERANCE = 0.01, 0.08


class _Tone(NamedTuple):
    brightness: float
    warmth: float
    """Red over blue, which rises with the white balance's kelvins."""


class _Search:
    def __init__(self, adjust: Adjust, config: Path, stream: str) -> None:
        self._adjust, self._config, self._stream = adjust, config, stream

    def _measure(self) -> _Tone:
        deadline_s, first_seq = time.monotonic() + _SILENCE_S, None
        with Subscriber(self._config) as subscriber:
            while time.monotonic() < deadline_s:
                if sample := subscriber.latest(self._stream):
                    first_seq = sample.seq if first_seq is None else first_seq
                    if sample.seq >= first_seq + _SETTLING_FRAMES:
                        red, green, blue = np.asarray(sample.data)[::4, ::4].mean((0, 1)) + 1
                        return _Tone((red + green + blue) / 3, red / blue)
                time.sleep(0.02)
        raise RigError(f"{self._stream} sends no pictures", "see `rig status`")

    async def tone(self) -> _Tone:
        return await asyncio.to_thread(self._measure)

    async def bisect(
        self, name: str, values: range, figure: Literal["brightness", "warmth"], wanted: _Tone
    ) -> int:
        """Leaves the control at the one of `values` that brings the figure nearest to `wanted`."""
        errors: dict[int, float] = {}
        while values:
            middle = len(values) // 2
            await self._adjust({name: values[middle]})
            error = math.log(getattr(await self.tone(), figure) / getattr(wanted, figure))
            errors[values[middle]] = abs(error)
            if abs(error) < _CLOSE_ENOUGH:
                break
            values = values[middle + 1 :] if error < 0 else values[:middle]
        best = min(errors, key=errors.__getitem__)
        await self._adjust({name: best})
        return best

    async def match_exposure(self, controls: Controls, rate_hz: float, wanted: _Tone) -> None:
        """Takes the least gain that will do, for the least noise."""
        exposures, unit_s = _values(controls["exposure"]), (controls["exposure"].unit_us or 1) / 1e6
        longest = max(exposures.start, min(exposures[-1], int(1 / rate_hz / unit_s)))
        exposures = range(exposures.start, longest + 1, exposures.step)
        if gain := controls.get("gain"):
            await self._adjust({"gain": _values(gain).start})
        exposure = await self.bisect("exposure", exposures, "brightness", wanted)
        if not gain:
            return
        # Only whole half-cycles of the mains keep the flicker of lamps from banding the picture.
        if (mains := controls.get("power_line_frequency")) and mains.value:
            half_cycle = 1 / (2 * mains.value) / unit_s
            if whole := round((exposure + 1) // half_cycle * half_cycle):
                await self._adjust({"exposure": min(exposures, key=lambda near: abs(near - whole))})
        elif exposure < exposures[-1]:
            return
        await self.bisect("gain", _values(gain), "brightness", wanted)


def _values(control: CameraControl) -> range:
    low, high, step = control.range or (0, 0, 1)
    return range(low, high + 1, step)


async def adjust_and_lock(
    adjust: Adjust, changes: Mapping[str, Adjustment], config: Path, stream: str, spec: StreamSpec
) -> Controls:
    """Does what `adjust` does, and in some seconds also the locks that the camera cannot."""
    controls = await adjust({})
    unreported = {
        name
        for name in changes.keys() & controls.keys() & {"exposure", "gain", "white_balance"}
        if changes[name] == "lock" and controls[name].value is None
    }
    controls = await adjust({name: changes[name] for name in changes if name not in unreported})
    if not unreported:
        return controls
    search = _Search(adjust, config, stream)
    wanted = await search.tone()
    try:
        if "white_balance" in unreported:  # first, as it changes the brightness a little
            kelvins = _values(controls["white_balance"])
            await search.bisect("white_balance", kelvins, "warmth", wanted)
        if unreported & {"exposure", "gain"}:
            await search.match_exposure(controls, spec.rate_hz or 30, wanted)
        if max(abs(np.log(np.divide(await search.tone(), wanted)))) > _TOLERANCE:
            raise RigError(
                f"no manual values give the picture that {stream} had, so it stays automatic",
                "keep the scene and its light still while locking, or set them by hand",
            )
    except RigError:
        await adjust(dict.fromkeys(unreported, "auto"))
        raise
    return await adjust({})
