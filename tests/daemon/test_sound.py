import asyncio
import wave
from typing import get_args

import pytest

from rig.config import load_config
from rig.config.operator import SoundSettings
from rig.daemon.operator.cues import Cue, length_s, write_cue
from rig.daemon.operator.speaker import Speaker
from rig.setup.operator_checks import check_sound
from rig.setup.subject import Subject
from tests.support.harness import Rig
from tests.support.operating import EVENTS, Ears, program
from tests.support.standard import state

ARM = """
[devices.arm]
driver = "tap"
streams.state = { kind = "joints", names = ["pan", "lift"], unit = "rad", rate_hz = 5 }
"""


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The only folder in which a player is found."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("RIG_MUTE")
    return tmp_path / "bin"


def test_cues_are_distinct_and_short(tmp_path):
    for cue in get_args(Cue):
        write_cue(cue, tmp_path / cue)
        assert length_s(tmp_path / cue) < 1.1
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == len(get_args(Cue))


def test_a_service_without_a_sound_server_plays_through_alsa(programs, tmp_path):
    ears = Ears(programs)
    program(programs, "paplay", f"echo tried >>{tmp_path}/tries; exit 1")
    speaker = Speaker(SoundSettings(), tmp_path)
    asyncio.run(speaker.cue("saved"))
    asyncio.run(speaker.speak("--help $(date)"))
    assert ears.heard == ["saved", "--help $(date)"]
    assert (tmp_path / "tries").read_text() == "tried\n"


def test_a_card_is_opened_where_alsa_defaults_to_a_sound_server(programs, tmp_path):
    program(programs, "aplay", f'[ "$2 $3" = "-D sysdefault:1" ] && echo "$4" >{tmp_path}/played')
    asyncio.run(Speaker(SoundSettings(), tmp_path).cue("saved"))
    assert (tmp_path / "played").read_text().endswith("saved.wav\n")


def test_doctor_names_what_is_missing(programs, tmp_path):
    subject = Subject(load_config(Rig(tmp_path, EVENTS).config), None)
    assert [line[:2] for line in check_sound(subject)] == [
        ("warning", "cues are not heard: no sound player is installed"),
        ("warning", "reasons are not spoken: no speech program is installed"),
    ]
    ears = Ears(programs)
    assert [line.level for line in check_sound(subject)] == ["ok", "ok"]
    assert ears.heard == ["silence"]


def test_a_fault_and_a_warning_are_told_once_though_speech_hangs(make_rig, tmp_path):
    ears = Ears(tmp_path / "bin")
    program(tmp_path / "bin", "espeak-ng", "sleep 600")
    rig = make_rig(ARM + "[operator]\nblock_minutes = 2.01\n", rig="rate_hz = 5", env=ears.env)
    ears.expect("fault")
    rig.ask("login", name="one")
    ears.expect("break")
    assert "within 2 minutes" in rig.alert("break_soon")["text"]
    assert rig.alert("stream_down") and ears.heard == ["fault", "break"]
    rig.feed("arm/state", 5, state)
    rig.begin()
    ears.expect("started")


def test_a_start_cuts_speech_short(make_rig, tmp_path):
    folder, heard = tmp_path / "bin", tmp_path / "bin/heard"
    ears = Ears(folder)
    with wave.open(str(folder / "voice.wav"), "wb") as ten_minutes:
        ten_minutes.setparams((1, 1, 1, 0, "NONE", ""))
        ten_minutes.writeframes(bytes(600))
    script = f'basename "$2" .wav >>{heard}; case "$2" in *speech.wav) sleep 600; esac'
    program(folder, "aplay", script)
    rig = make_rig(EVENTS, env=ears.env)
    rig.begin()
    rig.end(outcome="failure")
    ears.expect("speech")
    rig.begin()
    ears.expect("started")
