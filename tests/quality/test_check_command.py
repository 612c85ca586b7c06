"""`rig check` on a data folder."""

import json
import threading

from rig.episode.hold import held
from rig.quality.check import check
from tests.support.harness import run_rig
from tests.support.stored import write_episode


def test_it_takes_a_selection(tmp_path):
    write_episode(tmp_path)
    failure = write_episode(tmp_path, outcome="failure")
    results = json.loads(run_rig("check", tmp_path, "--outcome", "failure", "--json").stdout)
    assert [result["id"] for result in results] == [failure.id]


def test_an_episode_that_is_being_freed_is_left_out_not_damaged(tmp_path):
    episode, results = write_episode(tmp_path), []
    checking = threading.Thread(target=lambda: results.append(check(episode.path)))
    with held(episode.path, alone=True):  # as `rig sync --free` does
        checking.start()
        checking.join(0.3)
        episode.path.rename(tmp_path / "leaving")
    checking.join()
    assert results == [None] == [check(episode.path)]
