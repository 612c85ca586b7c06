"""Exports in the hands of the real LeRobot and zarr 2. `.ci/peers` runs this."""

import math
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rig.streams import StreamSpec
from tests.support.exported import RIG, Read, awkward_episodes, check_alignment, record
from tests.support.harness import number_of, run_rig

CURRENT, OLDER = os.environ.get("RIG_LEROBOT_PYTHON"), os.environ.get("RIG_LEROBOT_V2_PYTHON")
PYTHONS = {"lerobot-v3": CURRENT, "lerobot-v2.1": OLDER, "diffusion-policy": OLDER}
pytestmark = [
    pytest.mark.skipif(not (CURRENT and OLDER), reason="`.ci/peers` runs this"),
    pytest.mark.timeout(600),
]


def run_peer(form, tmp_path, *arguments):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    command = [PYTHONS[form], *map(str, arguments)]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout + done.stderr


def read_back(form, tmp_path):
    """Returns the columns of each episode in `out`, as its trainer's libraries read them."""
    script = Path(__file__).with_name("read_back.py")
    run_peer(form, tmp_path, script, form, tmp_path / "out", tmp_path / "read.npz")
    episodes = {}
    with np.load(tmp_path / "read.npz") as saved:
        for key, column in saved.items():
            episodes.setdefault(key.split()[0], []).append(column)
    return list(episodes.values())


def export_and_read(form, tmp_path, *options):
    run_rig("export", tmp_path / "data", "--format", form, "--out", tmp_path / "out", *options)
    episodes = [
        [list(map(number_of, column)) if column.ndim == 4 else column.tolist() for column in own]
        for own in read_back(form, tmp_path)
    ]
    return [Read(*own[:7], *{*own[7]} if own[7:] else ()) for own in episodes]


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("form", PYTHONS)
def test_every_row_shows_what_its_step_names(tmp_path, form, stride):
    episodes = awkward_episodes(tmp_path / "data")
    check_alignment(episodes, export_and_read(form, tmp_path, "--rate", 30 // stride), stride)


@pytest.mark.parametrize("form", PYTHONS)
def test_a_rig_that_declares_29_97(tmp_path, form):
    ntsc = {
        n: spec.model_copy(update={"rate_hz": 29.97}) for n, spec in RIG.items() if spec.is_image
    }
    episode = record(tmp_path / "data", seconds=20, specs=RIG | ntsc, rate_hz=29.97)
    check_alignment([episode], export_and_read(form, tmp_path))


@pytest.mark.parametrize(
    ("form", "trainer"), [("lerobot-v3", "lerobot_train"), ("lerobot-v2.1", "train")]
)
def test_a_policy_trains(tmp_path, form, trainer):
    load = {"arm/load": StreamSpec(kind="vector", names=["load"], rate_hz=50, role="state")}
    for minute in range(3):
        record(tmp_path / "data", minute, 2, RIG | load, drops={"top/color": [20]})
    run_rig("export", tmp_path / "data", "--format", form, "--out", tmp_path / "out")
    train(form, trainer, tmp_path)


def train(form, trainer, tmp_path):
    """Trains ACT on `out` for five steps."""
    settings = {
        "dataset": {"repo_id": "local/export", "root": tmp_path / "out", "video_backend": "pyav"},
        "policy": {
            "type": "act",
            "device": "cpu",
            "push_to_hub": "false",
            "pretrained_backbone_weights": "null",
            "chunk_size": 8,
            "n_action_steps": 8,
            "dim_model": 64,
            "dim_feedforward": 64,
        },
    }
    arguments = [
        f"--{top}.{key}={value}" for top in settings for key, value in settings[top].items()
    ]
    arguments += ["--steps=5", "--batch_size=4", "--log_freq=1", "--num_workers=1"]
    log = run_peer(form, tmp_path, "-m", f"lerobot.scripts.{trainer}", *arguments)
    losses = [float(loss) for loss in re.findall(r" loss:(\S+)", log)]
    assert len(losses) == 5, log
    assert all(map(math.isfinite, losses))
    assert list(tmp_path.glob("outputs/**/model.safetensors"))
