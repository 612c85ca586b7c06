import time

import pytest
from pydantic import ValidationError

from rig.driver import DeviceError, DeviceRetiredError
from rig.drivers import capture
from rig.drivers.capture import Capturable, Record, read_capture


class Camera(Capturable):
    def streams(self):
        return {}

    def read(self):
        return self.records(self.frames)

    def frames(self):
        for number in range(3):
            time.sleep(0.01)
            yield Record(time.monotonic_ns(), "frame", {"n": number, "pixels": bytes(1000)})
            yield None
        raise DeviceError("unplugged")


def attempt(driver):
    records = []
    with pytest.raises(DeviceError) as ending:
        for record in driver.read():
            records += [record] if record else []
    return records, ending.value


def test_playback_repeats_each_attempt_with_its_timing_and_error(tmp_path):
    camera = Camera(capture=tmp_path / "a.cap")
    attempts = [attempt(camera)[0] for _ in range(2)]
    player = Camera(playback=tmp_path / "a.cap")
    assert (camera.origin, player.origin) == ("live", "replayed")
    for live in attempts:
        began_ns = time.monotonic_ns()
        played, error = attempt(player)
        assert [r.data for r in played] == [r.data for r in live]
        assert len({p.mono_ns - r.mono_ns for p, r in zip(played, live, strict=True)}) == 1
        assert began_ns < played[0].mono_ns < played[-1].mono_ns <= time.monotonic_ns()
        assert (type(error), str(error)) == (DeviceError, "unplugged")
    played, error = attempt(player)
    assert played == [] and isinstance(error, DeviceRetiredError)


def test_an_earlier_capture_is_kept(tmp_path):
    attempt(Camera(capture=tmp_path / "a.cap"))
    first = (tmp_path / "a.cap").read_bytes()
    attempt(Camera(capture=tmp_path / "a.cap"))
    assert (tmp_path / "a.cap").read_bytes() == first
    assert len(list(read_capture(tmp_path / "a-2.cap"))) == 6


def test_a_capture_cut_short_plays_its_whole_records(tmp_path):
    path = tmp_path / "a.cap"
    attempt(Camera(capture=path))
    path.write_bytes(path.read_bytes()[:-500])
    played, error = attempt(Camera(playback=path))
    assert [r.data["n"] for r in played] == [0, 1]
    assert "has ended" in str(error)


def test_the_size_limit_ends_the_capture_but_not_the_device(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(capture, "MAX_FILE_BYTES", 1500)
    live, _ = attempt(Camera(capture=tmp_path / "a.cap"))
    assert len(live) == 3
    assert 1000 < (tmp_path / "a.cap").stat().st_size <= 1500
    assert caplog.text.count("stopped capturing") == 1


@pytest.mark.parametrize("content", [b"", b"1,2,3\n", b"\xc1" * 9, b"\x93\x01\x02\x03"])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / "a.cap").write_bytes(content)
    assert "not a capture" in str(attempt(Camera(playback=tmp_path / "a.cap"))[1])


def test_another_drivers_capture_is_refused(tmp_path):
    class Gripper(Camera):
        pass

    attempt(Camera(capture=tmp_path / "a.cap"))
    assert "'Camera' driver" in str(attempt(Gripper(playback=tmp_path / "a.cap"))[1])
    with pytest.raises(ValidationError, match="not both"):
        Camera(capture="a", playback="b")
