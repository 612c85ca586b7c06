"""Plays cues and speech through other programs, none of which is trusted to work or to end."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import wave
from pathlib import Path

from rig.config.operator import SoundSettings
from rig.daemon.operator.cues import Cue, length_s, write_cue
from rig.errors import RigError

# The first three need a desktop's sound server, to which ALSA's default device is routed. A system
# service has none, and opens a card itself. The first card often has only HDMI.
_CARDS = ("sysdefault", "sysdefault:1", "sysdefault:2")
_PLAYERS = (
    ["paplay"],
    ["pw-play"],
    ["aplay", "-q"],
    *(["aplay", "-q", "-D", card] for card in _CARDS),
)
_VOICES = ("espeak-ng", "espeak")
_PATIENCE_S = 2
_MOST_CHARS = 240


async def _run(command: list[str], timeout_s: float, text: str = "") -> None:
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise RigError(f"{command[0]} cannot be run ({error.strerror})") from None
    try:
        _, complaint = await asyncio.wait_for(process.communicate(text.encode()), timeout_s)
    except BaseException as error:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # a script's children too
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), _PATIENCE_S)
        if isinstance(error, TimeoutError):
            raise RigError(f"{command[0]} hangs") from None
        raise
    if process.returncode:
        last_words = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise RigError(f"{command[0]} fails ({last_words[:200] or f'status {process.returncode}'})")


class Speaker:
    """Its methods raise RigError. Cancelling one ends the sound."""

    def __init__(self, settings: SoundSettings, folder: Path) -> None:
        """`folder` is private, and takes the sound files."""
        self._folder = folder
        self.muted = not settings.enabled or bool(
            os.environ.get("RIG_MUTE") and not settings.player
        )
        installed = [player for player in _PLAYERS if shutil.which(player[0])]
        self.players = [settings.player] if settings.player else installed
        self.voice = next(filter(shutil.which, _VOICES), None) if settings.speech else None

    async def cue(self, cue: Cue) -> None:
        if not (path := self._folder / f"{cue}.wav").exists():
            write_cue(cue, path)
        await self._play(path)

    async def render(self, text: str) -> Path:
        path = self._folder / "speech.wav"
        path.unlink(missing_ok=True)
        # On standard input, so that no text can be taken for an option.
        await _run([str(self.voice), "-w", str(path), "--stdin"], _PATIENCE_S, text[:_MOST_CHARS])
        return path

    async def speak(self, text: str) -> None:
        await self._play(await self.render(text))

    async def _play(self, path: Path) -> None:
        try:
            timeout_s = length_s(path) + _PATIENCE_S
        except (OSError, EOFError, wave.Error) as error:
            raise RigError(f"{path.name} was not written as a sound ({error})") from None
        failures = []
        for player in list(self.players):
            try:
                return await _run([*player, str(path)], timeout_s)
            except RigError as error:
                failures.append(str(error))
                self.players.append(self.players.pop(0))  # the one that works ends up first
        raise RigError(", and ".join(dict.fromkeys(failures)) or "no sound player is installed")
