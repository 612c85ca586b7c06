"""Locking a D435, which does not report what its automatic modes have found."""

import numpy as np
import pytest

from rig.errors import RigError
from tests.support.emulated_cameras import HAS_SDK, environment

pytestmark = pytest.mark.skipif(not HAS_SDK, reason="`.ci/realsense` runs it with the SDK")
LOCK = {"exposure": "lock", "white_balance": "lock"}


def test_the_lock_finds_the_values_that_give_the_same_picture(make_rig, tmp_path):
    table = f"""
        [devices.cam]
        driver = "emulated-realsense"
        host = "{tmp_path}"
        serial = "1"
        model = "D435"
        width = 64
        height = 48
        rate_hz = 60
        power_line_frequency = 50
    """
    rig = make_rig(table, env=environment(tmp_path))

    def lock(light, kelvins, **changes):
        automatic = dict.fromkeys(LOCK, "auto") | changes
        rig.ask("controls", device="cam", changes=automatic)
        rig.ask(
            "inject", device="cam", fault={"kind": "light_up", "light": light, "kelvins": kelvins}
        )
        controls = rig.ask("controls", device="cam", changes=LOCK)
        return {name: controls[name]["setting"] for name in controls}

    # The automatic mode brings the picture to 0.2 of full scale, and 32 of gain double it.
    found = lock(0.3, 3400)
    assert found["white_balance"] == pytest.approx(3400, rel=0.03)
    assert found["exposure"] * 2 ** (found["gain"] / 32) == pytest.approx(67, rel=0.05)
    assert found["gain"] < 3

    found = lock(0.05, 5600)
    assert found["white_balance"] == pytest.approx(5600, rel=0.03)
    assert found["exposure"] == 100, "a half-cycle of the mains, within a frame of 16.7 ms"
    assert found["gain"] == pytest.approx(64, abs=2)
    stream = rig.take(0.2).streams["cam/color"]
    assert stream.attrs["info"]["controls"] == found
    assert np.median(stream[-1]) == pytest.approx(255 * 0.2 ** (1 / 2.2), abs=5)

    with pytest.raises(RigError, match="stays automatic"):
        lock(5, 4600)  # too bright for the shortest exposure
    controls = rig.ask("controls", device="cam")
    assert controls["exposure"]["setting"] == controls["white_balance"]["setting"] == "auto"
