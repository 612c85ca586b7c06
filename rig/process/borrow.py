"""`borrow.py PATHS MODULE ARGS` runs MODULE with `rig` and the packages at PATHS made importable.

Their folder cannot simply join `sys.path`: it also holds libraries built for another Python.
"""

import os
import runpy
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class BorrowedPackages:
    def __init__(self, *packages: Path) -> None:
        self._folders = {package.stem: str(package.parent) for package in packages}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


if __name__ == "__main__":
    paths, module = sys.argv.pop(1), sys.argv.pop(1)
    here = Path(__file__).resolve().parent
    sys.path = [folder for folder in sys.path if folder != str(here)]
    sys.meta_path.insert(0, BorrowedPackages(here.parent))
    # Last, so that the environment's own copies are preferred.
    sys.meta_path.append(BorrowedPackages(*map(Path, paths.split(os.pathsep))))
    runpy.run_module(module, run_name="__main__", alter_sys=True)
