"""The real `lerobot-rollout`, with an untrained ACT on emulated arms. `.ci/lerobot` runs this."""

import os
import pty
import subprocess

import numpy as np
import pytest

from tests.support.harness import wait_for
from tests.tap.test_lerobot_real import (
    DEG_PER_COUNT,
    DEVICES,
    NEWEST,
    python_of,
    rig_lerobot,
    teleoperation,
)

POLICY = """
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors

config = ACTConfig(
    input_features={
        "observation.state": PolicyFeature(FeatureType.STATE, (6,)),
        "observation.images.top": PolicyFeature(FeatureType.VISUAL, (3, 120, 160)),
    },
    output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
    pretrained_backbone_weights=None, use_vae=False, device="cpu",
    dim_model=32, dim_feedforward=32, n_encoder_layers=1,
)
for part in (ACTPolicy(config), *make_pre_post_processors(config)):
    part.save_pretrained("80k")
"""
SPACE, TAB = b" ", b"\t"


@pytest.mark.timeout(600)
def test_a_dagger_correction_is_an_intervention(make_rig, tmp_path):
    subprocess.run([python_of(NEWEST), "-c", POLICY], cwd=tmp_path, check=True)
    rig = make_rig(DEVICES, "rate_hz = 20")
    command = [*rig_lerobot(NEWEST), "rollout", "--policy.path=80k", "--strategy.type=dagger"]
    command += ["--dataset.repo_id=lab/rollout_pick", f"--dataset.root={tmp_path / 'own'}"]
    command += ["--dataset.fps=25", "--dataset.push_to_hub=false", "--task=pick"]
    command += ["--play_sounds=false", "--robot.use_degrees=true", "--teleop.use_degrees=true"]
    command += ["--strategy.smooth_handover=false"]
    keyboard, terminal = pty.openpty()
    log = tmp_path / "log"
    with (
        log.open("wb") as errors,
        teleoperation(command, rig, tmp_path, stdin=terminal, stderr=errors) as (program, lead_to),
    ):

        def is_running():
            assert program.poll() is None, log.read_text()
            return all(stream["up"] for stream in rig.status()["streams"].values())

        def press(key, transition):
            os.write(keyboard, key)
            wait_for(lambda: transition in log.read_text(), transition)

        wait_for(is_running, "the policy to run", 400)
        rig.begin()
        rig.record_until(0.5)
        press(SPACE, "autonomous -> paused")
        press(TAB, "paused -> correcting")
        lead_to(2848)
        press(TAB, "correcting -> paused")
        wait_for(lambda: not rig.status()["take"]["intervening"], "the intervention to end")
        episode = rig.end()
    os.close(keyboard)
    os.close(terminal)

    assert (episode.metadata.source, episode.metadata.tags) == ("policy", {"checkpoint": "80k"})
    (span,) = episode.standing.corrections
    commands = episode.streams["arm/command"]
    pan_deg = commands[:][:, 0]
    by_policy, inside = commands.t_ns < span.start_ns, commands.t_ns < span.stop_ns
    assert by_policy.sum() > 3 and np.abs(pan_deg[by_policy]).max() < 10
    assert pan_deg[inside][-1] == pytest.approx(800 * DEG_PER_COUNT, abs=0.1)
