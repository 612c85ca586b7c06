"""`rig live` without a browser: its guard, the config that it saves, and its measures."""

import json
import tomllib
import urllib.error
import urllib.request

import av
import cv2
import numpy as np
import pytest

from rig.web.live.camera_settings import with_settings
from rig.web.live.pictures import sharpness
from tests.support.emulated_cameras import environment
from tests.support.harness import run_rig
from tests.support.reviewing import PageServer

SETTINGS = {"exposure": 120, "focus": "auto"}
NEW_KEYS = 'exposure = 120\nfocus = "auto"\n'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '# Ours.\n[devices.top]  # above\nexposure = "auto"  # dim\n\n[tasks.a]\n',
            '# Ours.\n[devices.top]  # above\nexposure = 120  # dim\nfocus = "auto"\n\n[tasks.a]\n',
        ),
        (
            '[devices.top]\nwidth = 64\n\n# [devices.arm]\n# driver = "ur"\n',
            f'[devices.top]\nwidth = 64\n{NEW_KEYS}\n# [devices.arm]\n# driver = "ur"\n',
        ),
        ("[devices.top]\nwidth = 64  # µ", f"[devices.top]\nwidth = 64  # µ\n{NEW_KEYS}"),
        (
            "\ufeff[devices.top]\r\nwidth = 64\r\n",
            f"\ufeff[devices.top]\nwidth = 64\n{NEW_KEYS}".replace("\n", "\r\n"),
        ),
        ("[devices]\ntop = { width = 64 }  # inline\narm.driver = 'ur'\n", None),
        ("[devices]\ntop.width = 64  # dotted\narm.driver = 'ur'\ntop.height = 48\n", None),
        ("devices.top.width = 64  # dotted\n[rig]\nid = 'a'\n", None),
        ("[devices.top]\nwidth = 64\n[rig]\n# apart\n[devices.arm]\n[devices.top.limits]\n", None),
        ("[devices.top]\nwidth = 64\n\n# below\n[devices.top.limits]\na = [0, 1]\n", None),
    ],
)
def test_saving_changes_nothing_else(before, after):
    saved = with_settings(before, "top", SETTINGS)
    wanted = tomllib.loads(before.removeprefix("\ufeff"))
    wanted["devices"]["top"] |= SETTINGS
    assert tomllib.loads(saved.removeprefix("\ufeff")) == wanted
    assert saved == after if after else saved.count("#") == before.count("#")


def answer(address, path, body=None, **headers):
    home, _, query = address.partition("?")
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(f"{home}{path}?{query}", data, headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.status, refusal.read().decode()


def test_it_answers_only_its_own_page_and_only_the_operators_commands(tmp_path):
    (config := tmp_path / "rig.toml").touch()
    server = PageServer("live", "--config", config, "--host", "127.0.0.2")
    try:
        address = server.address
        assert address.startswith("http://127.0.0.2:")
        assert json.loads(answer(address, "api/view")[1])["word"] == "OFF"
        for path in ("api/view", "api/feed"):
            assert answer(address[:-1], path)[0] == 403
            assert answer(address, path, Origin="http://localhost:1")[0] == 403
            assert answer(address, path, Host="localhost")[0] == 403
        assert "no rig is running" in answer(address, "api/command", {"command": "start"})[1]
        assert "Invalid value" in answer(address, "api/command", {"command": "relearn"})[1]
        assert "blank" in answer(address, "api/command", {"command": "login", "name": " "})[1]
    finally:
        server.stop()


def test_a_wrong_config_or_host_is_named(tmp_path):
    config = tmp_path / "rig.toml"
    assert "rig init" in run_rig("live", "--config", config, check=False).stderr
    config.touch()
    refusal = run_rig("live", "--config", config, "--host", "0.0.0.0", check=False)
    assert "give one address" in refusal.stderr


def test_a_save_that_cannot_hold_leaves_the_config_alone(make_rig, tmp_path, monkeypatch):
    path = tmp_path / "dev/v4l/by-id/usb-Emulated_Webcam_A1-video-index0"
    table = f'[devices.cam]\ndriver = "emulated-uvc"\nhost = "{tmp_path}"\npath = "{path}"\n'
    monkeypatch.setenv("PYTHONPATH", environment(tmp_path)["PYTHONPATH"])
    rig = make_rig(table + "width = 64\nheight = 48\nrate_hz = 100\n")
    server, text = PageServer("live", "--config", rig.config), rig.config.read_text()
    save = {"device": "cam", "save": True}
    try:
        rig.begin()
        assert "a take is recording" in answer(server.address, "api/camera", save)[1]
        rig.end()
        assert rig.config.read_text() == text
        rig.config.write_text(broken := text + "exposur = 3\n")
        assert "did you mean" in answer(server.address, "api/camera", save)[1]
        assert rig.config.read_text() == broken
        rig.config.write_text(text)
        rig.config.chmod(0o640)
        assert answer(server.address, "api/camera", save)[0] == 200
        assert 'exposure = "auto"' in rig.config.read_text()
        assert rig.config.stat().st_mode & 0o777 == 0o640
    finally:
        server.stop()


def test_sharpness_falls_with_each_step_of_defocus_on_real_pictures(shared_data):
    videos = sorted(shared_data.glob("video/**/*.mp4")) + sorted(
        shared_data.glob("lerobot/so101_fengnian_v21/**/*1.mp4")
    )
    assert len(videos) >= 6
    rng = np.random.default_rng(0)
    for video in videos:
        with av.open(video) as container:
            picture = next(container.decode(video=0)).to_ndarray(format="bgr24")

        def seen(blur_px, light=1.0, picture=picture):
            blurred = cv2.GaussianBlur(picture, None, blur_px) if blur_px else picture
            noisy = blurred * light + rng.normal(0, 3, picture.shape)
            return sharpness(noisy.clip(0, 255).astype(np.uint8))

        steps = np.array([seen(blur_px) for blur_px in (0, 0.7, 1.5, 3)])
        assert (steps[1:] < 0.93 * steps[:-1]).all(), video
        assert seen(0, light=0.8) == pytest.approx(steps[0], rel=0.06), video
