"""A config that is edited while the daemon runs."""

import pytest

from rig.errors import RigError
from tests.support.harness import wait_for

DEVICES = """
[devices.top]
driver = "sim"
width = 64
height = 48
depth = false
rate_hz = 10

[devices.arm]
driver = "sim"
part = "arm"

[devices.hand]
driver = "tap"
streams.force = { kind = "vector", names = ["n"], rate_hz = 20 }
"""


def edit(rig, old, new):
    rig.config.write_text(rig.config.read_text().replace(old, new))


def pids(rig):
    return {name: rig.pid(name) for name in ("daemon", "recorder", "top", "arm")}


def test_a_change_waits_for_the_take_and_restarts_only_what_it_touches(make_rig):
    rig = make_rig(DEVICES, "rate_hz = 10")
    rig.feed("hand/force", 20, float)
    rig.ask("login", name="one")
    before, old_text = pids(rig), rig.config.read_text()
    rig.begin()
    edit(rig, "[devices.arm]", '[tasks.pick]\ninstruction = "Pick"\n[devices.arm]')
    assert "after this take" in rig.cli("reload", check=False).stderr
    first = rig.end()
    assert first.attrs["config"] == old_text and not first.interrupted
    wait_for(lambda: rig.status()["tasks"] == ["pick"])
    assert pids(rig) == before

    edit(rig, "width = 64", "width = 96")
    rig.ask("start")  # at once, and yet under the new config
    rig.record_until(0.4)
    second = rig.end()
    assert second.streams["top/color"][0].shape == (48, 96, 3) and len(second.streams["hand/force"])
    assert (second.attrs["task"], second.attrs["operator"]) == ("pick", "one")
    assert second.attrs["config"] == rig.config.read_text()
    assert {name for name, pid in pids(rig).items() if pid != before[name]} == {"recorder", "top"}
    assert [take["id"] for take in rig.status()["recent"]] == [first.id, second.id]

    edit(rig, '[devices.arm]\ndriver = "sim"\npart = "arm"', "")
    edit(rig, str(rig.data), f"{rig.data}2")
    rig.ask("reload")
    third = rig.take(0.1)
    assert third.path.is_relative_to(f"{rig.data}2") and "arm/state" not in third.streams
    assert list(rig.status()["processes"]["drivers"]) == ["top"]
    assert "Traceback" not in rig.log and "top/color is down" not in rig.log


def test_a_broken_config_is_refused_and_the_old_one_stays(make_rig):
    rig = make_rig(DEVICES.partition("[devices.hand]")[0], "rate_hz = 10")
    before, good = pids(rig), rig.config.read_text()
    edit(rig, "width", "widht")
    alert = wait_for(lambda: rig.alert("config"))
    assert "did you mean 'width'" in alert["text"] and not alert["blocks"]
    assert pids(rig) == before and rig.take(0.1).attrs["config"] == good

    remote = '[remote]\naddress = "127.0.0.1"\nhosts.far.devices = ["top"]\n'
    for text, reason in [
        ("[rig", "not valid TOML"),
        ("", "devices"),
        (good + remote, "rig keys"),
        (None, "no config"),
    ]:
        rig.config.write_text(text) if text is not None else rig.config.unlink()
        with pytest.raises(RigError, match=reason):
            rig.ask("reload")
        episode = rig.take(0.3)
        assert episode.attrs["config"] == good and len(episode.streams["top/color"])
    rig.config.write_text(good)
    wait_for(lambda: not rig.alert("config"))
    assert "Traceback" not in rig.log
