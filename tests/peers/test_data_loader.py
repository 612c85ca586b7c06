"""`rig.Dataset` under the real PyTorch DataLoader. `.ci/peers` runs this."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.support.stored import write_episode

PYTHON = os.environ.get("RIG_TORCH_PYTHON")
LOAD = """
import json, sys
sys.path += sys.argv[3:]  # rig, and those of its libraries that the peer lacks
import rig, torch

dataset = rig.Dataset(sys.argv[1], windows={"top/color": [-1, 0], "arm/state": range(3)})
loader = torch.utils.data.DataLoader(
    dataset, batch_size=8, shuffle=True, num_workers=1, multiprocessing_context=sys.argv[2]
)
rows = []
for batch in loader:
    assert batch["top/color"].shape == (8, 2, 32, 64, 3)
    bits = (batch["top/color"][:, :, 24, 2::4, 1] > 128).long()
    shown = (bits << torch.arange(16)).sum(-1)
    columns = batch["arm/state"][..., 0], batch["arm/state_is_pad"], shown
    rows += zip(*(column.tolist() for column in columns))
print(json.dumps(sorted(rows)))
"""


@pytest.mark.skipif(not PYTHON, reason="`.ci/peers` runs this")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_shuffled_batches_of_windows(tmp_path, method):
    expected = []
    for first in (0, 100):
        write_episode(tmp_path, first=first)
        for n in range(first, first + 12):
            ahead, last = range(n, n + 3), first + 11
            chunk = [min(step, last) for step in ahead]
            expected.append([chunk, [step > last for step in ahead], [max(n - 1, first), n]])
    paths = Path(__file__).parents[2], sysconfig.get_path("purelib")
    printed = subprocess.check_output([PYTHON, "-c", LOAD, tmp_path, method, *paths], cwd=tmp_path)
    assert json.loads(printed) == expected


EPOCHS = """
import json, sys
sys.path += sys.argv[3:]
import rig

shuffled = rig.Dataset(sys.argv[1], ["top/color", "arm/state"]).shuffled(seed=5)
from torch.utils.data import DataLoader

loader = DataLoader(shuffled, batch_size=8, num_workers=2, multiprocessing_context=sys.argv[2])
print(json.dumps([
    [number for batch in loader for number in batch["arm/state"][:, 0].tolist()] for _ in range(2)
]))
"""


@pytest.mark.skipif(not PYTHON, reason="`.ci/peers` runs this")
def test_workers_share_out_a_shuffled_dataset_anew_in_each_epoch(tmp_path):
    for first in (0, 100, 200):
        write_episode(tmp_path, frames=27, first=first)
    paths = Path(__file__).parents[2], sysconfig.get_path("purelib")
    forked, served = (
        json.loads(subprocess.check_output([PYTHON, "-c", EPOCHS, tmp_path, method, *paths]))
        for method in ("fork", "forkserver")
    )
    assert forked == served and forked[0] != forked[1]
    every = [first + number for first in (0, 100, 200) for number in range(27)]
    assert sorted(forked[0]) == sorted(forked[1]) == every
