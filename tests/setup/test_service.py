"""The unit as it is written, and the daemon's side of systemd's protocols."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rig.config import load_config
from rig.daemon.locks import lock_sockets
from rig.errors import RigError
from rig.setup.service.unit import FILES, SyncUnit, Unit
from rig.storage.location import locate
from tests.support.harness import need, run_rig, wait_for

CONFIGS = Path(__file__).parents[2] / "configs"
ARM = '[devices.arm]\ndriver = "sim"\npart = "arm"\n'


def analyze(*arguments):
    need(shutil.which("systemd-analyze"), "needs systemd")
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("system", [True, False])
@pytest.mark.parametrize("host", [None, "vision"])
def test_each_kind_of_unit_verifies(tmp_path, host, system):
    config = tmp_path / "a 100% rig.toml"
    config.write_text((CONFIGS / "two-pcs.toml").read_text().replace("~/", "../"))
    unit = Unit(load_config(config), host, system)
    (tmp_path / unit.name).write_text(unit.text())
    done = analyze("verify", "--recursive-errors=no", tmp_path / unit.name)
    assert (done.returncode, done.stderr) == (0, "")
    assert ("User=rig" in unit.text()) == system


@pytest.mark.parametrize(("dest", "system"), [("s3://lab/50% done", True), ("/mnt/my nas", False)])
def test_the_timer_verifies(tmp_path, dest, system):
    unit = SyncUnit(load_config(CONFIGS / "sim.toml"), None, system, locate(dest), ())
    for name, text in unit.files().items():
        (tmp_path / name).write_text(text)
    done = analyze("verify", "--recursive-errors=no", *tmp_path.iterdir())
    assert (done.returncode, done.stderr) == (0, "")
    assert f' "{dest.replace("%", "%%")}"\n' in unit.text() and "--free" not in unit.text()
    assert ("ProtectSystem=strict" in unit.text()) == system


def test_the_system_unit_is_hardened(tmp_path):
    unit = Unit(load_config(CONFIGS / "sim.toml"), None, system=True)
    gate = ("security", "--offline=true", "--threshold=30", tmp_path / unit.name)
    gate[-1].write_text(unit.text())
    assert (done := analyze(*gate)).returncode == 0, done.stdout
    gate[-1].write_text(unit.text().replace("CapabilityBoundingSet=", ""))
    assert analyze(*gate).returncode == 1


def test_a_dry_run_shows_everything_and_changes_nothing(tmp_path):
    env = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    command = ("service", "install", "--dry-run", "--config", CONFIGS / "sim.toml")
    shown = run_rig(*command, "--user", env=env).stdout
    assert f"would write {tmp_path}/systemd/user/rig-sim.service" in shown
    assert f"ExecStart={sys.executable} -P -m rig daemon --config {CONFIGS}/sim.toml" in shown
    assert "would run systemctl --user enable --now rig-sim.service" in shown
    assert not any(tmp_path.iterdir())
    assert "latency_timer" in run_rig(*command).stdout
    assert run_rig("service", "files").stdout == f"{FILES}\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [("a\\nUser=root", "cannot be given"), ("$HOME", "cannot be given"), ("~/data", "in full")],
)
def test_a_path_that_would_mean_something_else_is_refused(tmp_path, data, cause):
    (config := tmp_path / "rig.toml").write_text(f'[rig]\nid = "a"\ndata = "{data}"\n{ARM}')
    with pytest.raises(RigError, match=cause):
        Unit(load_config(config), None, system=True).text()


def test_ready_comes_after_starting_and_stopping_is_announced(make_rig):
    address = f"rig-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + address)
        manager.settimeout(30)
        rig = make_rig(ARM, env={"NOTIFY_SOCKET": "@" + address, "JOURNAL_STREAM": "1:1"})
        assert manager.recv(4096) == b"WATCHDOG=1\nSTATUS=starting"
        wait_for(lambda: manager.recv(4096).endswith(b"\nREADY=1"))
        assert b"NOTIFY_SOCKET" not in Path(f"/proc/{rig.pid('arm')}/environ").read_bytes()
        os.kill(rig.pid("arm"), signal.SIGSTOP)  # makes the shutdown last
        rig.process.terminate()
        wait_for(lambda: manager.recv(4096).endswith(b"\nSTOPPING=1"))
    assert "<6>" not in rig.log  # that variable was inherited, and names another stream


def test_a_socket_folder_of_another_user_is_not_used(tmp_path):
    need(os.geteuid() == 0, "needs root to give a folder away")
    os.chown(tmp_path, 61001, 61001)
    with pytest.raises(RigError, match="belongs to user 61001"):
        lock_sockets(tmp_path)
    os.chown(tmp_path, 0, 61001)
    os.close(lock_sockets(tmp_path))
    assert (tmp_path.stat().st_gid, tmp_path.stat().st_mode & 0o777) == (os.getegid(), 0o750)
