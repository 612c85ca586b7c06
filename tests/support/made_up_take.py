"""Takes of given numbers and pictures, for cases that no recording has."""

import cv2
import numpy as np

from rig.episode.metadata import EpisodeMetadata
from rig.streams import StreamSpec, role_from_name
from tests.support.simulated_take import START_NS, Samples, Take, play

NAMES = ["pan", "lift", "elbow", "flex", "roll"]
T_S = np.arange(180) / 30


def path(t_s=T_S, seed=0):
    """Returns five joints in radians, each with a motion of its own."""
    middle, phases, paces = np.random.default_rng(seed).uniform([[-1], [0], [0.8]], 2, (3, 5))
    angles = np.multiply.outer(t_s, paces) + 3 * phases
    return middle + 0.5 * np.sin(angles) + 0.15 * np.sin(2.7 * angles)


def joints(values, **table):
    return values, {"kind": "joints", "names": NAMES, "unit": "rad"} | table


def following(seed=0, device="arm"):
    state, command = path(T_S - 0.1, seed), path(T_S, seed)
    return {f"{device}/state": joints(state), f"{device}/command": joints(command)}


def scene(seed=0, t_s=T_S, noise=2):
    """Returns a fixed camera's frames of a textured table, over which a block moves."""
    random = np.random.default_rng(seed)
    table = cv2.resize(random.integers(20, 200, (15, 20, 3), np.uint8), (160, 120), None, 0, 0, 0)
    frames = np.repeat(table[None], len(t_s), axis=0)
    frames[..., 0] += 30
    for frame, (x, y) in zip(frames, np.sin(np.outer(t_s, [1.3, 0.7]) + seed), strict=True):
        cv2.circle(frame, (round(1280 + 900 * x), round(960 + 600 * y)), 160, (250,) * 3, -1, 16, 4)
    return frames + random.integers(0, noise + 1, frames.shape, np.uint8)


def camera(frames):
    return frames, {"kind": "color", "width": frames.shape[2], "height": frames.shape[1]}


def made_up(streams, **metadata):
    """Each stream is its values, its declaration and, unless they are `T_S`, its times."""
    take = Take(len(T_S) / 30, EpisodeMetadata(id="", start_ns=START_NS, rate_hz=30, **metadata))
    for name, (values, table, *times_s) in streams.items():
        spec = StreamSpec(**{"rate_hz": 30, "role": role_from_name(name.split("/")[1])} | table)
        t_s = times_s[0] if times_s else T_S
        take.streams[name] = Samples(spec, t_s, t_s + 0.002, values, np.isfinite(t_s), False)
    return take


def causes(streams, data, **metadata):
    """Returns the cause and severity of each finding."""
    qa = play(made_up(streams, **metadata), data).qa
    return [(finding.cause, finding.severity) for finding in qa.findings]
