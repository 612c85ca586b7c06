"""What LeRobot's own readers load, we import with the same rows, frames and tasks."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.foreign import faults, imported
from tests.support.lerobot_variants import VARIATIONS, mixture, rows_of, varied

MIXTURES = int(os.environ.get("RIG_LEROBOT_MIXTURES", "10"))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("python", ["RIG_LEROBOT_PYTHON", "RIG_LEROBOT_V2_PYTHON"])
def test_the_same_rows_frames_and_tasks(tmp_path, python):
    if python not in os.environ:
        pytest.skip("`.ci/peers` runs this")
    cases = [[], *([vary] for vary in VARIATIONS), *map(mixture, range(MIXTURES))]
    names = {}
    for number, case in enumerate(cases):
        varied(tmp_path / f"sets/{number}", "V2" not in python, *case, fps=(10, 30)[number % 2])
        names[str(number)] = [vary.__name__ for vary in case]
    script, env = Path(__file__).with_name("lerobot_rows.py"), {"HF_HUB_OFFLINE": "1"}
    command = [os.environ[python], script, tmp_path / "sets", tmp_path / "loaded.json"]
    subprocess.run(command, env=os.environ | env | {"HF_HOME": str(tmp_path / "hf")}, check=True)
    counts, wrong = dict.fromkeys(("same", "reordered", "only ours"), 0), []
    for name, theirs in json.loads((tmp_path / "loaded.json").read_text()).items():
        summary, episodes = imported(tmp_path / "sets" / name, tmp_path / "data" / name)
        assert (summary["imported"], summary["failed"]) == (3, 0), names[name]
        for number, episode in enumerate(episodes):
            ours = rows_of(episode)
            if isinstance(theirs, str):  # LeRobot refuses it; a row's picture is still its own
                is_right = all(row[0] == row[2] for row in ours) or faults(episode)
                counts["only ours"] += 1
            elif ours == theirs[str(number)]:
                is_right, counts["same"] = True, counts["same"] + 1
            else:
                is_right = ours == theirs[str(number)][::-1] and faults(episode)
                counts["reordered"] += 1
            if not is_right:
                wrong.append((names[name], number, ours, theirs))
    print(counts)
    assert not wrong
    assert counts["same"] > counts["only ours"]
