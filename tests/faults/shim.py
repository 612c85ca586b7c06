"""Steers shim.c, which sits between the C library and the processes that are given `env`."""

import ctypes
import mmap
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.harness import need

NEVER = 1 << 62
_NUMBERS = ("wall_step_ns", "skip_syncs", "tracing", "calls", "first", "last", "error", "struck_ns")


class _Page(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in _NUMBERS),
        *((name, ctypes.c_char * 512) for name in ("within", "struck")),
    )


class Shim:
    def __init__(self, folder, data):
        need(shutil.which("gcc"), "needs gcc")
        library, page = folder / "shim.so", folder / "shim.page"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        page.write_bytes(bytes(_Page()))
        with page.open("r+b") as file:
            self.page = _Page.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(library), "FAULT_PAGE": str(page)}
        self._data, self._trace = data, folder / "shim.trace"
        self.env["FAULT_TRACE"] = str(self._trace)

    def strike(self, call, error=0, lasting=True, within=""):
        """Fails the n-th call from now with `error`; without one, holds it until `mend`.

        `within` is the start of the paths that count, from the data folder on.
        """
        page = self.page
        page.calls = page.struck_ns = 0
        page.within, page.struck = os.fsencode(f"{self._data}/{within}"), b""
        page.error, page.last = error, NEVER if lasting else call
        page.first = call

    def trace(self):
        """From now on, `calls` gives every call on the data folder as its name and its paths."""
        self.page.tracing = True
        self.strike(NEVER)

    def calls(self):
        lines = (line.split("\t") for line in self._trace.read_text().splitlines())
        return [(call, *map(Path, paths)) for call, *paths in lines]

    def mend(self):
        self.page.first = 0

    @property
    def struck(self):
        """The first call that was struck, with its path; or "" while none was."""
        return (
            self.page.struck.decode().replace(f"{self._data}/", "") if self.page.struck_ns else ""
        )
