"""Invented demonstrations of fetching an object, as stored episodes or as a delivery."""

import numpy as np
import zarr
from scipy.interpolate import PchipInterpolator

from rig.streams import StreamSpec
from tests.support.exported import CAMERA, LEAD_NS, record

RATE_HZ = 20
NAMES = ["pan", "lift", "elbow", "gripper"]
_ARM = StreamSpec(kind="joints", names=NAMES, unit="rad", rate_hz=RATE_HZ, role="state")


def fetch(seed, side=1, start_spread=1.0, object_spread=1.0, far=0.0, via=None, slowness=1):
    """Returns states and actions: around an obstacle to the object, then to a fixed bin."""
    random = np.random.default_rng(seed)
    start, thing, bend, end = random.standard_normal((4, 3))
    thing = [0.2 + far, 1.2 + far, 0.5] + 0.15 * object_spread * thing
    start = 0.12 * start_spread * start
    bend = (start + thing) / 2 + [0.5 * side, 0, 0] + 0.04 * bend
    end = [-0.9, 0.9, -0.3] + 0.02 * end
    stops = [start, start, bend, thing, thing, *([via] if via else []), end, end]
    grips = [1, 1, 1, 1, 0, *([0] if via else []), 0, 0]
    takes_s = [0.5, 1.5, 1.5, 0.5, *([1.5] if via else []), 2.5, 0.5]
    times_s = slowness * np.cumsum([0, *takes_s * random.uniform(0.85, 1.15, len(takes_s))])
    way = PchipInterpolator(times_s, np.c_[stops, grips])
    at_s = np.arange(0, times_s[-1], 1 / RATE_HZ)
    tremble = 0.001 * random.standard_normal((2, len(at_s), 4))
    return way((at_s - 0.1).clip(min=0)) + tremble[0], way(at_s) + tremble[1]


def store(data, minute, demonstration, picture=None, **options):
    """Records it as an episode, with a camera if there is a `picture`."""
    state, action = demonstration
    specs = {"arm/state": _ARM, "arm/command": _ARM.model_copy(update={"role": "command"})}
    if picture is not None:
        specs["top/color"] = CAMERA.model_copy(update={"rate_hz": 2})

    def value(spec, number):
        step = np.clip(number - 100 * minute - LEAD_NS * RATE_HZ // 10**9, 0, len(state) - 1)
        return picture if spec.is_image else (action if spec.is_command else state)[step]

    options = {"source": "teleoperation", "reference": None, "rate_hz": RATE_HZ} | options
    return record(data, minute, len(state) / RATE_HZ, specs, value=value, **options)


def deliver(folder, demonstrations):
    """Writes a replay buffer of Diffusion Policy. It states no rate."""
    root = zarr.open_group(folder, mode="w", zarr_format=2)
    states, actions = zip(*demonstrations, strict=True)
    root.create_array("meta/episode_ends", data=np.cumsum(list(map(len, states))))
    root.create_array("data/state", data=np.concatenate(states))
    root.create_array("data/action", data=np.concatenate(actions))
    return folder
