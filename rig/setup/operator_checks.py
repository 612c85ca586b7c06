"""`rig doctor` on the pedals and the sound."""

import asyncio
import errno
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rig.config.operator import PedalSettings
from rig.daemon.operator.pedal_inputs import actions_of, open_events, trouble
from rig.daemon.operator.speaker import Speaker
from rig.driver import Diagnosis
from rig.errors import RigError
from rig.setup.subject import Subject

_SOUND_FIX = (
    "install alsa-utils, put the daemon's user in the group `audio`, or set `player` in [sound]"
)


def _open_pedal(pedal: PedalSettings) -> None:
    """Raises OSError if it cannot be opened. Takes no press, and opens no serial port."""
    path = pedal.device or Path(str(pedal.port))
    if pedal.device and not path.is_fifo():
        with open_events(path, grab=False):
            return
    if "://" not in str(pedal.port):
        path.stat()
        if not os.access(path, os.R_OK if pedal.device else os.R_OK | os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def check_pedals(rig: Subject) -> Iterator[Diagnosis]:
    for name, pedal in ({} if rig.host else rig.config.sections.pedals).items():
        subject = f"the pedal {name} "
        if rig.status and name in rig.status.pedals:  # it may be another user, with other rights
            alert = rig.status.pedals[name].alert
            wrong = alert and (alert.text, alert.remedy)
        else:
            try:
                _open_pedal(pedal)
                wrong = None
            except OSError as error:
                what, fix = trouble(pedal, error)
                wrong = subject + what, fix
        if wrong:
            yield Diagnosis("problem", *wrong)
        elif pedal.device and pedal.device.parent == Path("/dev/input"):
            text = f"{pedal.device} may be the keyboard after a reboot"
            yield Diagnosis("warning", text, "name the pedal's link in /dev/input/by-id")
        else:
            yield Diagnosis("ok", f"{subject}is there, for {', '.join(sorted(actions_of(pedal)))}")


def check_sound(rig: Subject) -> Iterator[Diagnosis]:
    if rig.host:
        return
    settings = rig.config.sections.sound
    with tempfile.TemporaryDirectory() as folder:
        speaker = Speaker(settings, Path(folder))
        if speaker.muted:
            yield Diagnosis("ok", "sound is turned off")
            return
        if problem := rig.status and rig.status.sound.problem:
            fix = f"{_SOUND_FIX}; if the desktop holds the card, use `rig service install --user`"
            yield Diagnosis("warning", f"the daemon's last cue was not heard: {problem}", fix)
        try:
            asyncio.run(speaker.cue("silence"))
            yield Diagnosis("ok", f"{speaker.players[0][0]} plays for this user")
        except RigError as error:
            yield Diagnosis("warning", f"cues are not heard: {error}", _SOUND_FIX)
        if not settings.speech:
            return
        try:
            if not speaker.voice:
                raise RigError("no speech program is installed")
            asyncio.run(speaker.render("ready"))
            yield Diagnosis("ok", f"{speaker.voice} speaks the reasons")
        except RigError as error:
            fix = "install espeak-ng, or set `speech = false` in [sound]"
            yield Diagnosis("warning", f"reasons are not spoken: {error}", fix)
