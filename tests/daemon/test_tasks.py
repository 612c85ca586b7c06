import re
import shutil
from collections import Counter

import pytest

from rig.catalog.folder import set_discarded
from rig.config import ConfigError, load_config
from rig.config.operator import TaskSettings
from rig.daemon.operator.prompts import next_prompt
from rig.daemon.operator.tally import CountedTake
from tests.support.harness import wait_for
from tests.support.operating import EVENTS


def test_prompts_fill_the_matrix_evenly():
    task = TaskSettings(
        instruction="Pick",
        coverage={"object": ["cup", "ball", "pen"], "light": ["dim", "bright"]},
        pose={"x_m": (0.12, 0.37), "yaw_deg": (-90, 90)},
        recovery_share=0.2,
    )
    usable, poses, filled = [], [], Counter()
    for number in range(120):
        prompt = next_prompt(task, usable, "seed")
        usable.append(CountedTake(str(number), 0, True, "pick", prompt.cell, prompt.recovery, 0))
        poses.append(prompt.pose)
        filled[tuple(prompt.cell.values())] += 1
        assert max(filled.values()) == number // 6 + 1
        assert ("recovery" in prompt.text) == prompt.recovery
    recoveries = [tuple(entry.cell.values()) for entry in usable if entry.recovery]
    assert (len(filled), len(recoveries), len(set(recoveries))) == (6, 24, 6)
    x_m = [pose["x_m"] for pose in poses]
    assert 0.12 <= min(x_m) < 0.15 and 0.34 < max(x_m) <= 0.37
    assert next_prompt(TaskSettings(instruction="Pick"), usable, "seed") is None


def test_progress_follows_labels_made_elsewhere_and_outlasts_moved_episodes(make_rig):
    rig = make_rig(EVENTS + '[tasks.pick]\ninstruction = "Pick"\n')
    moved, rejected = rig.take(0), rig.take(0)
    wait_for(lambda: rejected.id in (rig.data / "tally.jsonl").read_text())
    rig.stop()
    shutil.move(moved.path, rig.data.parent / "archive")
    set_discarded(rig.data, rejected.id, True)
    with (rig.data / "tally.jsonl").open("a") as file:
        file.write('\n["torn')
    assert rig.start().ask("task", id="pick")["usable"] == 1


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('[tasks.a]\ninstruction = "x"\npose.x = [2, 1]', "[lowest, highest]"),
        ('[tasks.a]\ninstruction = "x"\ncoverage.o = ["cup", "Cup"]', "twice"),
        ('[tasks.a]\ninstruction = "x"\ntaget = 3', "did you mean 'target'"),
        (
            '[tasks.a]\ninstruction = "x"\n'
            + "".join(f"coverage.{name} = {list(range(50))}\n" for name in "abcdef"),
            "over the limit",
        ),
        ("[pedals.a]", "either `device`"),
        ('[pedals.a]\ndevice = "x"\nkeys.spase = "take"', "did you mean 'space'"),
        ('[pedals.a]\nport = "x"\nkeys.b = "take"', "`keys` is for"),
        ("[operator]\nblock_minutes = 0", "greater than 0"),
    ],
)
def test_bad_tables_name_their_cause(tmp_path, table, words):
    (tmp_path / "rig.toml").write_text(f'[rig]\nid = "a"\ndata = "d"\n{EVENTS}{table}')
    with pytest.raises(ConfigError, match=re.escape(words)):
        load_config(tmp_path / "rig.toml")
