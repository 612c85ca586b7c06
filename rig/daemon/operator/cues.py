"""The rig's sounds. They differ in rhythm and direction, which carry further than pitch alone."""

import wave
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Cue = Literal[
    "started", "saved", "bad", "fault", "break", "refused", "labelled", "mark", "count", "silence"
]
_RATE_HZ, _FADE_S = 48_000, 0.005

# Pitch in Hz (0 is a rest) and seconds. Small speakers give little below 300 Hz.
_NOTES: dict[Cue, list[tuple[float, float]]] = {
    "started": [(880, 0.14)],
    "saved": [(659, 0.09), (988, 0.16)],
    "bad": [(466, 0.2), (392, 0.2), (311, 0.4)],
    "fault": [(1175, 0.1), (831, 0.1)] * 3,
    "break": [(523, 0.22), (659, 0.22), (784, 0.22), (1047, 0.4)],
    "refused": [(330, 0.12), (0, 0.07), (330, 0.12)],
    "labelled": [(784, 0.09), (523, 0.16)],
    "mark": [(1568, 0.05)],
    "count": [(440, 0.08)],
    "silence": [(0, 0.05)],
}


def _note(pitch_hz: float, length_s: float) -> NDArray[np.float64]:
    t_s = np.arange(round(length_s * _RATE_HZ)) / _RATE_HZ
    fade = np.minimum(1, np.minimum(t_s, length_s - t_s) / _FADE_S)  # or it clicks
    phase = 2 * np.pi * pitch_hz * t_s
    return np.asarray(fade * (0.5 * np.sin(phase) + 0.15 * np.sin(3 * phase)))


def write_cue(cue: Cue, path: Path) -> None:
    samples = np.concatenate([_note(*note) for note in _NOTES[cue]])
    with path.open("wb") as file, wave.open(file, "wb") as sound:
        sound.setparams((1, 2, _RATE_HZ, 0, "NONE", ""))
        sound.writeframes((samples * 32767).astype("<i2").tobytes())


def length_s(path: Path) -> float:
    with wave.open(str(path), "rb") as sound:
        return sound.getnframes() / sound.getframerate()
