"""How every child process is started, is tied to its parent, and is described when it ends."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def module_command(module: str) -> list[str]:
    # -P: a folder in the working directory must not shadow a library.
    return [sys.executable, "-P", "-m", module]


def borrowing_command(python: Path, module: str, packages: Iterable[str]) -> list[str]:
    """Returns a command that runs `module` under `python`, lending it `rig` and `packages`."""
    specs = filter(None, map(find_spec, packages))
    paths = [(spec.submodule_search_locations or [str(spec.origin)]) for spec in specs]
    launcher = Path(__file__).with_name("borrow.py")
    return [str(python), str(launcher), os.pathsep.join(path for path, *_ in paths), module]


def parent_arguments(descriptor: int) -> list[str]:
    """The first arguments of a child, which `join_parent` reads."""
    return [str(descriptor), str(os.getpid())]


def end_with_parent(by: signal.Signals) -> None:
    """Has the kernel signal this process when the thread that started it ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, by)


def join_parent() -> int:
    """Leaves this process's life to its parent, and returns the descriptor of their socket."""
    descriptor, parent_pid = map(int, sys.argv[1:3])
    end_with_parent(signal.SIGKILL)  # even when hung
    if os.getppid() != parent_pid:
        sys.exit(1)
    # Ctrl-C and a closing terminal signal the whole group; the parent stops its children.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    return descriptor


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
