"""A pedal beneath its reader, and a loudspeaker that writes down what it is given."""

import os
import time

from rig.config.key_codes import key_code
from rig.daemon.operator.cues import write_cue
from rig.daemon.operator.pedal_inputs import EV_KEY, EV_SYN, EVENT
from tests.support.harness import wait_for

EVENTS = '[devices.arm]\ndriver = "tap"\nstreams.note = { kind = "gripper" }\n'
_EV_MSC, _MSC_SCAN = 4, 4


class FakePedal:
    """A named pipe that carries what a USB pedal's event node does."""

    def __init__(self, path):
        self.path, self._pipe, self._free_ns = path, None, 0
        self.plug()

    def plug(self):
        os.mkfifo(self.path)
        self._pipe = os.open(self.path, os.O_RDWR)

    def unplug(self):
        self.path.unlink()
        os.close(self._pipe)

    def send(self, key, *edges):
        """Each edge is a value and its monotonic time."""
        packets = []
        for value, mono_ns in edges:
            stamp = divmod(mono_ns // 1000, 10**6)
            events = (_EV_MSC, _MSC_SCAN, 0x70005), (EV_KEY, key_code(key), value), (EV_SYN, 0, 0)
            packets += [EVENT.pack(*stamp, *event) for event in events]
        os.write(self._pipe, b"".join(packets))

    def press(self, key="b", hold=False):
        """With a bounce. Returns the moment of the press, which is a little in the past."""
        wait_for(lambda: time.monotonic_ns() > self._free_ns)
        at_ns = time.monotonic_ns() // 1000 * 1000 - 10**7
        last = (2 if hold else 0, at_ns + 9 * 10**6)
        self.send(key, (1, at_ns), (0, at_ns + 10**6), (1, at_ns + 2 * 10**6), last)
        self._free_ns = at_ns + 10**8
        return at_ns

    def release(self, key="b"):
        self.send(key, (0, time.monotonic_ns()))
        self._free_ns = time.monotonic_ns() + 10**8


def program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


class Ears:
    """An `aplay` and an `espeak-ng`, for a daemon with `env` that finds no other program."""

    def __init__(self, folder):
        self._log, self._read = folder / "heard", 0
        # The speech is a real WAV file, with the text after its end.
        program(folder, "espeak-ng", f'{{ cat {folder}/voice.wav; echo; cat; }} >"$2"')
        write_cue("silence", folder / "voice.wav")
        speech, cue = 'echo "$(tail -1 "$2")"', 'basename "$2" .wav'
        script = f'case "$2" in *speech.wav) {speech};; *) {cue};; esac >>{self._log}'
        program(folder, "aplay", script)
        self._log.touch()
        self.env = {"PATH": str(folder), "RIG_MUTE": ""}

    @property
    def heard(self):
        return self._log.read_text().splitlines()

    def expect(self, words):
        """Waits for a cue's name or a part of a sentence, after the last that was expected."""

        def found():
            lines = list(enumerate(self.heard, 1))[self._read :]
            return next(
                (line for line in lines if words == line[1] or (" " in words and words in line[1])),
                None,
            )

        self._read, line = wait_for(found, f"{words!r} to be heard")
        return line
