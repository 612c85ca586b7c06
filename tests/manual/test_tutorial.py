"""The tutorial's commands, run in a shell as they are printed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.harness import run_rig
from tests.support.manual import code_blocks

LEROBOT = os.environ.get("RIG_LEROBOT_PYTHON")
pytestmark = pytest.mark.timeout(900)
START, *STEPS, TRAIN = code_blocks("tutorial.md", "sh")
STOP_AT_EXIT = "trap 'kill %1; wait' EXIT"
# A reader takes longer to type the next command than the daemon to start.
WAIT_UNTIL_READY = "until rig status 2>&1 | grep -q ': ready'; do kill -0 $!; sleep 0.2; done"


def shell(script, folder, python, **variables):
    """Runs a script with the programs of a Python's environment."""
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Gives the reader's folder after the export, with what they saw in `output.txt`."""
    folder = tmp_path_factory.mktemp("tutorial")
    (config,) = code_blocks("tutorial.md", "toml")
    (folder / "rig.toml").write_text(config)
    script = "\n".join([STOP_AT_EXIT, START, WAIT_UNTIL_READY, *STEPS])
    (folder / "output.txt").write_text(shell(script, folder, sys.executable))
    return folder


def test_the_covered_take_is_caught_and_stays_out_of_the_export(folder):
    *timed, covered = json.loads(run_rig("ls", folder / "data", "--json").stdout)
    assert (covered["verdict"], covered["usable"]) == ("fail", False)
    (shown,) = code_blocks("tutorial.md", "text")
    assert shown.strip().rpartition(":")[2] in (folder / "output.txt").read_text()
    info = json.loads((folder / "pick/meta/info.json").read_text())
    assert 0 < info["total_episodes"] == sum(episode["usable"] for episode in timed)


@pytest.mark.skipif(not LEROBOT, reason="`.ci/peers` runs this")
def test_lerobot_trains_a_policy_on_the_export(folder):
    # The backbone's weights would be a download.
    script = f"{TRAIN.strip()} --policy.pretrained_backbone_weights=null"
    shell(script, folder, LEROBOT, HF_HUB_OFFLINE="1", HF_HOME=str(folder / "hf"))
    assert (folder / "act/checkpoints/last/pretrained_model/model.safetensors").exists()
