"""A throw-away machine: a real systemd as PID 1, on an overlay of this one's root.

It has its own mounts, processes, network, devices and control group, and cannot set the clock.
Accounts, units and files made in it vanish with it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.harness import need, wait_for

SYSTEMD = Path("/lib/systemd/systemd")
RIG = (sys.executable, "-P", "-m", "rig")
_WITHHELD = "-sys_time,-sys_module,-sys_boot,-sys_rawio"
_POWERLESS = ("setpriv", "--bounding-set", _WITHHELD, "--inh-caps", _WITHHELD)
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

# Arguments: an empty folder, then the folders on other file systems that must be seen too.
_BOOT = rf"""
mount -t tmpfs tmpfs "$1"; cd "$1"; shift
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
for folder; do mkdir -p "root$folder"; mount --bind -o ro "$folder" "root$folder"; done
cd root
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for folder in dev run etc/systemd/system; do mount -t tmpfs -o mode=755 tmpfs $folder; done
cp -a /dev/null /dev/zero /dev/random /dev/urandom dev/
mkdir .old; pivot_root . .old; cd /; umount -l /.old

cd /etc/systemd/system
for target in sysinit basic multi-user; do
    printf '[Unit]\nDefaultDependencies=no\nWants=journal.service\n' > $target.target
done
cat > journal.service <<END
[Unit]
DefaultDependencies=no
[Service]
Type=notify
StandardOutput=null
ExecStart={SYSTEMD}-journald
END
cd /; rm -rf /var/log/journal
exec {" ".join(_POWERLESS)} env container=test SYSTEMD_UNIT_PATH=/etc/systemd/system \
    SYSTEMD_GENERATOR_PATH=/none {SYSTEMD} --system --unit=multi-user.target
"""


class Machine:
    def __init__(self, pid):
        self.pid = pid

    def path(self, inside):
        return Path(f"/proc/{self.pid}/root{inside}")

    def run(self, *command, user=None, groups=(), check=True):
        """`user` and `groups` are numbers, and need no account."""
        prefix = ["nsenter", "-t", self.pid, "-a", *_POWERLESS]
        if user:
            prefix += ["--reuid", user, "--regid", user]
            prefix += ["--groups", ",".join(map(str, [user, *groups]))]
        words = list(map(str, [*prefix, *command]))
        done = subprocess.run(words, capture_output=True, text=True, timeout=100, env=_ENVIRONMENT)
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), done.stderr + self.journal()
        return done

    def show(self, unit, key):
        return self.run("systemctl", "show", "--value", "-p", key, unit).stdout.strip()

    def journal(self, *options):
        return self.run("journalctl", "-o", "cat", *options, check=False).stdout

    def open_python_to_all(self):
        """Here it may be in a closed home."""
        for folder in {*Path(sys.base_prefix).resolve().parents, *Path(__file__).parents}:
            self.run("chmod", "o+x", folder, check=False)


def _remove_group(group):
    with suppress(OSError):
        for folder, _, _ in os.walk(group, topdown=False):
            Path(folder).rmdir()
    return not group.exists()


@contextmanager
def booted():
    mounts = [
        mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2"
    ]
    tools = SYSTEMD.exists() and all(map(shutil.which, ("unshare", "nsenter", "setpriv")))
    allowed = tools and os.geteuid() == 0 and mounts and os.access(mounts[0], os.W_OK)
    need(allowed, "needs root, systemd, and a writable cgroup2")
    needed = {Path(sys.prefix), Path(sys.base_prefix), Path(__file__).resolve().parents[2]}
    apart = sorted(path for path in needed if path.stat().st_dev != Path("/").stat().st_dev)
    group = Path(tempfile.mkdtemp(prefix="rig-test-", dir=mounts[0]))
    group.chmod(0o755)
    with tempfile.TemporaryDirectory() as folder:
        enter = ["sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', group]
        unshare = ["unshare", "-mpnuiC", "--kill-child", "sh", "-ec", _BOOT, "boot", folder, *apart]
        with subprocess.Popen(enter + unshare, stdin=subprocess.DEVNULL, env=_ENVIRONMENT) as outer:

            def child():
                assert outer.poll() is None, "the machine did not boot"
                return [
                    child
                    for child in psutil.Process(outer.pid).children()
                    if child.name() == "systemd"
                ]

            try:
                machine = Machine(wait_for(child, "systemd to start")[0].pid)
                wait_for(machine.path("/run/systemd/journal/stdout").exists, "the journal")
                yield machine
            finally:
                outer.kill()
                wait_for(lambda: _remove_group(group), "the machine's processes to end")
