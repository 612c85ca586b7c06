"""Two PCs joined by a cable, as network namespaces that reach nothing else."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.harness import need, wait_for

NO_CLOCK_CHANGES = ("setpriv", "--bounding-set", "-sys_time", "--inh-caps", "-sys_time")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Pc:
    def __init__(self, holder, address):
        self.pid, self.address = holder.pid, address
        namespace = Path(f"/proc/{holder.pid}/ns/net")
        wait_for(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink())
        self.prefix = ("nsenter", f"--net={namespace}", *NO_CLOCK_CHANGES)

    def run(self, command):
        subprocess.run([*self.prefix, *command.split()], check=True)


@contextmanager
def two_pcs():
    """Each has the interface eth0."""
    tools = all(map(shutil.which, ("ip", "tc", "nsenter", "setpriv", "unshare")))
    allowed = tools and os.geteuid() == 0 and not subprocess.call(["unshare", "-nT", "true"])
    need(allowed, "needs root, iproute2, and network and time namespaces")
    with ExitStack() as stack:
        first, second = (
            Pc(stack.enter_context(running("unshare", "-n", "sleep", 600)), f"192.0.2.{number}")
            for number in (1, 2)
        )
        first.run(f"ip link add eth0 type veth peer name eth0 netns {second.pid}")
        for pc in (first, second):
            pc.run(f"ip address add {pc.address}/24 dev eth0")
            pc.run("ip link set eth0 up")
        yield first, second
