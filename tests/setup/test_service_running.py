"""`rig service install` and the service itself, under a real systemd."""

import json
import sys
from pathlib import Path

import pytest

from rig.tap import socket_folder
from tests.support.harness import wait_for
from tests.support.machine import RIG, SYSTEMD, booted

MEMBER, STRANGER = 61001, 61002
HOME = "/home/operator"
CONFIG, DATA, UNIT = f"{HOME}/my 100% rig/rig.toml", f"{HOME}/my 100% rig/data", "rig-cell.service"
CAMERA = '[devices.top]\ndriver = "sim"\nwidth = 160\nheight = 120\ndepth = false\n'
BUTTON = """[devices.desk]
driver = "tap"
streams.button = { kind = "joints", names = ["a"], unit = "rad" }
"""
PUBLISH = f"from rig.tap import Tap; print(Tap('desk', {CONFIG!r}).publish('button', [1.0]))"


def write_config(machine, path, text, rig_id="cell"):
    machine.path(path).parent.mkdir(parents=True, exist_ok=True)
    machine.path(path).write_text(f'[rig]\nid = "{rig_id}"\ndata = "data"\n{text}')


def rig(machine, *arguments, config=CONFIG, **options):
    return machine.run(*RIG, *arguments, "--config", config, **options)


def status(machine):
    return json.loads(rig(machine, "status", "--json").stdout)


def record(machine):
    wait_for(lambda: not any(alert["blocks"] for alert in status(machine)["alerts"]))
    rig(machine, "start")
    return wait_for(lambda: (take := status(machine)["take"])["elapsed_s"] > 1.2 and take["id"])


@pytest.fixture(scope="module")
def machine():
    with booted() as machine:
        write_config(machine, CONFIG, CAMERA + BUTTON)
        machine.path(HOME).chmod(0o700)
        machine.run("groupadd", "-f", "ptp")
        rig(machine, "service", "install")
        machine.open_python_to_all()
        yield machine


def test_it_is_ready_unprivileged_and_confined(machine):
    now = status(machine)  # no waiting: the install returned only once the daemon said READY
    assert now["state"] == "ready" and now["streams"]["top/color"]["up"]
    assert machine.show(UNIT, "UnitFileState") == "enabled"
    pid = now["processes"]["drivers"]["top"]["pid"]
    lines = machine.run("cat", f"/proc/{pid}/status").stdout.splitlines()
    facts = {key: value.split() for key, _, value in (line.partition(":") for line in lines)}
    assert facts["Uid"][0] == machine.run("id", "-u", "rig").stdout.strip() != "0"
    assert int(facts["CapBnd"][0], 16) == 0 and facts["Seccomp"] == ["2"]
    names = machine.run("getent", "group", *facts["Groups"]).stdout
    groups = {line.split(":")[0] for line in names.splitlines()}
    assert {"audio", "dialout", "video", "ptp"} <= groups and "input" not in groups
    machine.path(f"{HOME}/diary").touch()
    assert machine.run("ls", f"/proc/{pid}/root{HOME}").stdout == "my 100% rig\n"
    assert machine.run("touch", f"/proc/{pid}/root/etc/new", check=False).returncode


def test_the_sandbox_reaches_devices_tcp_and_the_clocks_state(machine):
    for node, group in (("/dev/ttyUSB0", "dialout"), ("/dev/pcm", "audio"), ("/dev/sdx", "disk")):
        machine.run("mknod", "-m", "660", node, "c", 1, 3)  # /dev/null under other names
        machine.run("chgrp", group, node)
    machine.path("/etc/probe.py").write_text(
        "import ctypes, os, socket\n"
        "open('/dev/ttyUSB0', 'wb'), open('/dev/pcm', 'wb')\n"
        "assert not os.access('/dev/sdx', os.R_OK)\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "socket.create_connection(server.getsockname())\n"
        "assert ctypes.CDLL(None).adjtimex(bytes(512)) >= 0\n"  # no mode bits: it only reads
        "print('reached')\n"
    )
    override = f"Type=oneshot\nRestart=no\nExecStart=\nExecStart={sys.executable} /etc/probe.py\n"
    unit = machine.path(f"/etc/systemd/system/{UNIT}").read_text()
    machine.path("/etc/systemd/system/probe.service").write_text(unit + override)
    machine.run("systemctl", "start", "probe.service")
    wait_for(lambda: "reached" in machine.journal("-t", "rig").splitlines())


def test_only_the_group_controls_publishes_and_reads(machine):
    member = {"user": MEMBER, "groups": [machine.run("id", "-g", "rig").stdout.strip()]}
    rig(machine, "start", **member)
    refusal = rig(machine, "stop", user=STRANGER, check=False)
    assert refusal.returncode == 1 and "the group 'rig'" in refusal.stderr
    assert machine.run(sys.executable, "-c", PUBLISH, user=STRANGER).stdout == "False\n"
    wait_for(lambda: machine.run(sys.executable, "-c", PUBLISH, **member).stdout == "True\n")
    assert wait_for(lambda: status(machine)["streams"]["desk/button"]["received"]) == 1
    saved = json.loads(rig(machine, "stop", "--json", **member).stdout)

    machine.path(HOME).chmod(0o711)
    machine.run("cat", f"{saved['path']}/manifest.json", **member)
    machine.run("test", "-w", f"{saved['path']}/labels", **member)
    assert machine.run("ls", DATA, user=STRANGER, check=False).returncode


def test_stopping_seals_the_take_and_keeps_the_socket_folder(machine):
    take = record(machine)
    pid = machine.show(UNIT, "MainPID")
    assert "To apply changes" in rig(machine, "service", "install").stdout
    assert machine.show(UNIT, "MainPID") == pid and machine.show(UNIT, "StatusText")[:3] == "rec"
    machine.run("systemctl", "stop", UNIT)
    assert machine.show(UNIT, "Result") == "success"
    last = json.loads(machine.run(*RIG, "ls", DATA, "--json").stdout)[-1]
    assert last["id"] == take and last["interrupted"] and last["duration_s"] > 1.2
    assert f"take {take} started" in machine.journal("-t", "rig", "-p", "6..6").splitlines()

    sockets = socket_folder(CONFIG)
    assert machine.run("stat", "-c", "%U:%G %a", sockets).stdout == "rig:rig 750\n"
    machine.run("rmdir", sockets)  # as a reboot does
    machine.run("systemd-tmpfiles", "--create", "--boot", f"--prefix={sockets}")
    assert machine.run("stat", "-c", "%U:%G %a", sockets).stdout == "rig:rig 750\n"
    machine.run("systemctl", "start", UNIT)


def test_the_watchdog_restarts_a_hung_daemon_and_the_take_is_recovered(machine):
    folder = machine.path(f"/etc/systemd/system/{UNIT}.d")
    folder.mkdir()
    (folder / "soon.conf").write_text("[Service]\nWatchdogSec=3\nRestartSec=0\n")
    machine.run("systemctl", "daemon-reload")
    machine.run("systemctl", "restart", UNIT)
    take = record(machine)
    wait_for(lambda: status(machine)["take"]["elapsed_s"] > 3.5)
    assert machine.show(UNIT, "NRestarts") == "0"
    machine.run("kill", "-STOP", machine.show(UNIT, "MainPID"))
    wait_for(lambda: machine.show(UNIT, "NRestarts") == "1", "the restart")
    wait_for(lambda: machine.show(UNIT, "ActiveState") == "active", "the new daemon")
    last = wait_for(lambda: [row for row in status(machine)["recent"] if row["id"] == take])[0]
    assert last["interrupted"] and last["duration_s"] > 3
    assert "Fatal Python error: Aborted" in machine.journal("-t", "rig")
    wait_for(lambda: "was interrupted" in machine.journal("-t", "rig", "-p", "err"))
    machine.run("systemctl", "stop", UNIT)


def test_the_timer_is_off_until_asked_for_and_then_syncs_from_the_sandbox(machine):
    assert "rig-sync" not in machine.run("systemctl", "list-unit-files").stdout
    machine.run("systemctl", "start", UNIT)
    record(machine), rig(machine, "stop")
    machine.run("systemctl", "stop", UNIT)
    taken = [row["id"] for row in json.loads(machine.run(*RIG, "ls", DATA, "--json").stdout)]

    nas, timer = "/mnt/my nas", "rig-sync-cell.timer"
    install = ("service", "sync", nas, "--free", "--keep-days", "0")
    assert "mount it or make it" in rig(machine, *install, check=False).stderr
    machine.run("mkdir", nas)
    assert "rig cannot write" in rig(machine, *install, check=False).stderr
    machine.run("mount", "-t", "tmpfs", "-o", "mode=1777", "nas", nas)
    rig(machine, *install)
    assert machine.show(timer, "SubState") == "waiting"
    assert machine.show(timer, "UnitFileState") == "enabled"
    machine.run("systemctl", "start", machine.show(timer, "Unit"))
    assert [row["id"] for row in json.loads(machine.run(*RIG, "ls", nas, "--json").stdout)] == taken
    assert machine.run("find", f"{DATA}/episodes", "-type", "f").stdout == ""


def test_a_second_pc_starts_once_the_printed_remedy_is_run(machine):
    config = "/srv/side/rig.toml"
    remote = '[remote]\naddress = "127.0.0.1"\nhosts.side.devices = ["top"]\n'
    write_config(machine, config, CAMERA + remote, "two")
    rig(machine, "keys", config=config)
    install = ("service", "install", "--host", "side")
    assert "needs root" in rig(machine, *install, config=config, user=MEMBER, check=False).stderr
    machine.path(config).chmod(0o600)
    _, *fixes = rig(machine, *install, config=config, check=False).stderr.splitlines()
    assert len(fixes) == 2 and not machine.path("/srv/side/data").exists()
    machine.run("sh", "-ec", "\n".join(fixes).replace("sudo ", ""))
    rig(machine, *install, config=config)
    assert machine.show("rig-remote-two.service", "StatusText") == "calling"
    machine.run("systemctl", "stop", "rig-remote-two.service")
    assert machine.show("rig-remote-two.service", "Result") == "success"


def test_a_users_own_service(machine):
    home, runtime = Path("/home/member"), f"/run/user/{MEMBER}"
    machine.run("useradd", "-u", MEMBER, "-U", "-d", home, "member")
    write_config(machine, home / ".config/rig/rig.toml", CAMERA)
    machine.run("mkdir", "-p", runtime)
    machine.run("chown", "-R", f"{MEMBER}:{MEMBER}", home, runtime)
    machine.run("systemd-run", "--uid=member", "-pType=notify", "-pDelegate=yes",
                f"-EXDG_RUNTIME_DIR={runtime}", SYSTEMD, "--user")  # fmt: skip
    machine.run("chmod", "o+x", Path.home())  # where uv or pyenv may keep this Python
    login = ("env", f"HOME={home}", f"XDG_RUNTIME_DIR={runtime}")
    machine.run(*login, *RIG, "service", "install", "--user", user=MEMBER)
    assert machine.run(*login, *RIG, "status", user=MEMBER).stdout.startswith("cell: ready")
    assert machine.path(home / ".config/systemd/user/default.target.wants" / UNIT).is_symlink()
